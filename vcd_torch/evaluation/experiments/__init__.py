"""Searches for the edited copies, and turns what was found into tables and plots."""
