"""Writes the report: the markup, style and scripts of `assets/` and the result's data, in one file."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files
from itertools import accumulate
from pathlib import Path
from string import Template
from typing import Any

from vcd_torch.engine.progress import Progress
from vcd_torch.errors import VcdError
from vcd_torch.files import whole_or_absent
from vcd_torch.report.document import describe
from vcd_torch.report.pictures import Thumbnails, gather_covers, gather_pictures
from vcd_torch.report.retouching import Retouching
from vcd_torch.results import Duplicates, Matches

# They become one module, in which each uses only those before it.
_SCRIPTS = (
    *("dom", "data", "review", "export", "list", "timelines", "matrix", "sound", "player"),
    *("match", "findings", "tabs", "header", "main"),
)


def write_page(
    result: Matches | Duplicates,
    path: Path,
    thumbnails: Thumbnails = lambda _: None,
    progress: Progress | None = None,
    retouching: Retouching | None = None,
    renamed: Mapping[str, str] | None = None,
) -> None:
    """`thumbnails` gives a video's (T, h, w) uint8 pictures from the index, to stand in where its file cannot be read.

    `renamed` has the true id of each video that has another one here.
    An earlier page at `path` is replaced only by a complete one.
    """
    progress, keepers = progress or Progress(), []
    if isinstance(result, Duplicates) and result.exact:  # their matches have no times
        result, keepers = replace(result, matches=[]), [result.videos[group.keep] for group in result.groups]
    pictures = gather_pictures(result.matches, result.videos, thumbnails, progress)
    pictures.covers = gather_covers(keepers, progress)
    page = _render(describe(result, pictures, retouching or {}, renamed or {}))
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
    # These two are most of the page, and are read only as they are needed.
    frames, csv = document.pop("frames"), document.pop("csv")
    data = _json(document | {"frameStarts": [0, *accumulate(map(len, frames))]})
    return Template(_asset("page.html")).substitute(
        policy=policy, style=style, script=script, data=data, frames="".join(frames), csv=_json(csv)
    )


def _json(value: object) -> str:
    """Without a "<", no name can end the element that holds it. Regions may hold NumPy's floats."""
    return json.dumps(value, separators=(",", ":"), default=float).replace("<", "\\u003c")


def _asset(name: str) -> str:
    return (files("vcd_torch.report") / "assets" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
