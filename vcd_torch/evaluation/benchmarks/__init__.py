"""Reads and scores the files of the public benchmarks. Nothing here imports torch."""
