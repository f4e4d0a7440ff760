"""Videos become chunks of timed frames."""
