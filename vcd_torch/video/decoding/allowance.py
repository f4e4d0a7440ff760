"""Bounds the memory of a decoding process, so that a decoder that allocates without end costs one file."""

import sys

# Small frames are held by the group, and a file may be of any size until its header is read.
BASE_BYTES = 4 << 30
# Room for 16 reference frames and as many in threads, at 16 bits without subsampled colour.
_BYTES_A_PIXEL = 200
_outer_limit: int | None = None


def confine() -> None:
    """Only Linux enforces such a limit."""
    global _outer_limit
    if sys.platform == "linux":
        import resource

        _outer_limit = resource.getrlimit(resource.RLIMIT_DATA)[0]
        allow_for(0)


def allow_for(pixels: int) -> None:
    """Does nothing in a process that is not confined."""
    if sys.platform == "linux" and _outer_limit is not None:
        import resource

        limit = BASE_BYTES + _BYTES_A_PIXEL * pixels
        limit = limit if _outer_limit == resource.RLIM_INFINITY else min(limit, _outer_limit)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, resource.getrlimit(resource.RLIMIT_DATA)[1]))
