"""Real engines behind small interfaces, for tests and benchmarks. Each needs its own extra."""
