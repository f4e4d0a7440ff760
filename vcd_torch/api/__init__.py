"""The public functions. Each checks its arguments before it imports torch, so that mistakes show at once."""
