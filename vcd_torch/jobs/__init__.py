"""Whole tasks over many files: indexing, searching, comparing and training."""
