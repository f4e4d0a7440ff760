"""Stores any method's named tensors: a SQLite catalogue and shards, in a folder or in memory.

`docs/index-format.md` describes the files. The catalogue can be used without importing torch.
"""
