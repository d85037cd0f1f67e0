"""Makes worlds and trains models. Each method of `maskworld learn` has a folder here."""
