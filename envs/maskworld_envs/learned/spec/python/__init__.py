"""Runs the functions of a learned folder's `tools.py`, each of which replaces a tool's steps."""
