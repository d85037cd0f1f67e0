"""Builds a server from its configuration, and runs it."""
