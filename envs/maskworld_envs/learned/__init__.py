"""Worlds learned from logs. Each method has a folder, and world.py defines their interface."""
