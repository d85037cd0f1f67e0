"""Holds what every world shares: `World`, canvases, steering, templates and the YAML loader."""
