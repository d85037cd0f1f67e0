"""Reinforcement learning on a small world model: one loop, and three objectives."""
