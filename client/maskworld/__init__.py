"""maskworld client."""
