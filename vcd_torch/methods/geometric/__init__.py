"""The default method: find with codewords, then verify with geometry and pixels. See `docs/geometric.md`."""
