"""Names for the files that later runs reuse, which change with whatever they were made from."""

import hashlib
import os
from contextlib import suppress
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
