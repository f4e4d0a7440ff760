"""Makes edited copies of videos, with exact truth."""
