"""The network of the `transcript` method, and the code that serves it."""
