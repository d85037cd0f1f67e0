"""Tracks the state through a log, and finds what each action refers to."""
