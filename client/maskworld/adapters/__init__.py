"""Adapts maskworld to RL trainers, with a module for each, and to the API of `alfworld`."""
