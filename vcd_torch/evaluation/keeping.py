"""Names and writes the files that later runs reuse."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def digest(*facts: object) -> str:
    """A file name that changes with any of the facts."""
    return hashlib.blake2b(ascii(facts).encode(), digest_size=8).hexdigest()


def file_facts(path: str | Path) -> tuple[str, int, int]:
    """Changes whenever the file does."""
    with suppress(OSError):  # the decoder will say what is wrong with it
        status = Path(path).stat()
        return os.path.realpath(path), status.st_size, status.st_mtime_ns
    return str(path), 0, 0


@contextmanager
def whole_or_absent(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the name `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
