"""Passes on Ray Data."""
