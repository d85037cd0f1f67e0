"""Runs replicas on Ray Serve. They are stateless, since every episode is in the shared store."""
