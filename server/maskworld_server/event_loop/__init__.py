"""Keeps the event loop responsive, by time slicing, coalescing and short GC pauses."""
