"""Makes a world by the `references` method."""
