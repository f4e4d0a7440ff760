"""Videos at fsspec URLs."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def fetched(url: str) -> Iterator[Path]:
    """A local copy, for the time of the block."""
    import fsspec

    with tempfile.TemporaryDirectory() as folder:
        system, name = fsspec.url_to_fs(url)
        system.get_file(name, str(path := Path(folder, "video")))
        yield path
