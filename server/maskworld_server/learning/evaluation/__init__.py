"""Scores a model's predictions against logs, beside baselines."""
