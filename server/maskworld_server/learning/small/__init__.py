"""Trains the small models that fill a world's canvases."""
