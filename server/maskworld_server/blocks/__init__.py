"""Block sizes, after Block-R1 (arXiv 2605.11726): finding them, and serving with them."""
