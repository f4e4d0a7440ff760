"""Files and folders become chunks of timed frames. Nothing in this layer imports torch."""
