"""Back ends connect worlds, which deal in text, to models, which deal in tokens."""
