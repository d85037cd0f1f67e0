"""Episodes of any environment, as logs hold them."""
