"""Policy evaluation: `runner.rollout(config)` plays an OpenAI-compatible policy, and scores it."""
