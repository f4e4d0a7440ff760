"""Finds the duplicates in a collection: searches it for itself, then inspects the pairs that might be the same."""
