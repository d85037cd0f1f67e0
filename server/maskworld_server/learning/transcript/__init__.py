"""Makes a world by the `transcript` method, in which the model alone is the world."""
