"""Worlds, and turning them into state graphs."""
