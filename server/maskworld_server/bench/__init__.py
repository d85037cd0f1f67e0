"""Measures the server's throughput, for `maskworld bench`."""
