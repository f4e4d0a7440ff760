"""Rules for the files that are written for users."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def reads_as_formula(text: str) -> bool:
    """Whether a spreadsheet would run a cell that holds this text."""
    return text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))


@contextmanager
def whole_or_absent(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the name `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
