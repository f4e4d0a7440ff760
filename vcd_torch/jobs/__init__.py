"""What the engine is given to do: indexing, searching and training."""
