"""Worlds with no rules: a model predicts the observation and the change of state."""
