"""One module for each trainer: `trl`, `verl` and `skyrl`. Each imports its own trainer."""
