"""Trains the small models."""
