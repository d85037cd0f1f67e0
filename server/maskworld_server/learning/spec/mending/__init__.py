"""Mends an induced world in Python: scores its `tools.py`, and shows what is still wrong."""
