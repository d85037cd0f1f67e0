"""Searches for each world's best block size, after Block-R1 (arXiv 2605.11726)."""
