"""Mines a world's rules from its logs, after DiVE (arXiv 2407.17695)."""
