"""Measures of speed and fidelity."""
