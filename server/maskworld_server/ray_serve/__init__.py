"""Replicas on Ray Serve. Neither kind holds anything that the store lacks."""
