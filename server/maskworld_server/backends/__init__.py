"""Back ends join worlds, which know text, to models, which know tokens."""
