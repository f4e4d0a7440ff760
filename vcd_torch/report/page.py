"""Writes the report: the markup, style and scripts of `assets/` and the result's data, in one file."""

import hashlib
import json
from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from vcd_torch.engine.progress import Progress
from vcd_torch.errors import VcdError
from vcd_torch.files import whole_or_absent
from vcd_torch.report.document import describe
from vcd_torch.report.pictures import Thumbnails, gather_pictures
from vcd_torch.results import Duplicates, Matches

# They become one module, in which each uses only those before it.
_SCRIPTS = ["dom", "data", "list", "timelines", "matrix", "player", "match", "findings", "tabs", "main"]


def write_page(
    result: Matches | Duplicates, path: Path, thumbnails: Thumbnails = lambda _: None, progress: Progress | None = None
) -> None:
    """`thumbnails` gives a video's (T, h, w) uint8 pictures from the index, to stand in where its file cannot be read.

    An earlier page at `path` is replaced only by a complete one.
    """
    pictures = gather_pictures(result.matches, result.videos, thumbnails, progress or Progress())
    page = _render(describe(result, pictures))
    try:
        with whole_or_absent(path) as partial:
            partial.write_bytes(page.encode())
    except OSError as error:
        raise VcdError(f"cannot write the report {path}: {error.strerror}") from None


def _render(document: dict[str, Any]) -> str:
    style, script = _asset("page.css"), "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; media-src file:; "
        "base-uri 'none'; form-action 'none'"
    )
    # Without a "<", no name can end the element that holds the data. Regions may hold NumPy's floats.
    data = json.dumps(document, separators=(",", ":"), default=float).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data)


def _asset(name: str) -> str:
    return (files("vcd_torch.report") / "assets" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
