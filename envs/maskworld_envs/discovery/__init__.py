"""Finds the rules of a world in its logs, after DiVE (arXiv 2407.17695)."""
