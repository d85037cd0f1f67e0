"""Turns a tool's result into its reply, with holes for a model to fill."""
