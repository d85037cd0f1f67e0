"""Wraps real environments, to record logs and to replay actions in. Each is installed apart."""
