"""Adapts maskworld to the trainers `trl`, `verl` and `skyrl`, and to the API of `alfworld`."""
