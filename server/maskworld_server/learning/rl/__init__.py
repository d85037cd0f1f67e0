"""Reinforcement learning of a world model: one loop and three objectives, for any `Learner`."""
