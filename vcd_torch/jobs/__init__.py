"""What is done in passes: describing, indexing, searching and training."""
