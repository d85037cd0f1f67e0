"""Plays a world of method `spec`, whose spec was induced from tool-call logs."""
