"""Persists episodes in SQLite, Redis or Valkey, so that they survive a restart."""
