"""Searches streams while they arrive."""
