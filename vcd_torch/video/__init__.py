"""Videos become chunks of timed pictures."""
