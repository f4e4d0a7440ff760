"""Serves an index over HTTP. It needs the extra `serve`."""
