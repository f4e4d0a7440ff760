"""Lists of videos, with or without ids: text, CSV and Parquet."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vcd_torch.csv_text import likeliest_header, plain_names, rows_under
from vcd_torch.errors import VcdError, to_install

MANIFEST_SUFFIXES = frozenset({".txt", ".lst", ".csv", ".tsv", ".parquet", ".pq"})
# The first of each wins over the others.
_PATH_COLUMNS = ("path", "url", "uri", "file", "filename", "filepath", "video", "videopath", "videourl")
_ID_COLUMNS = ("id", "videoid")
# What datasets call the ends of a clip within a file, such as `start`, `time_end`, `clip_start_sec` or `stop_frame`.
_OF_A_CLIP = "(?:clip|seg|segment|video|trim|time|timestamp|frame|seconds?|secs?|ms|pts|idx|index|offset|[st])*"
_RANGE_COLUMN = re.compile(f"{_OF_A_CLIP}(?:start|begin|end|stop){_OF_A_CLIP}|(?:in|out)point|(?:time|frame|clip)range")
_NO_RANGES = "clip ranges are not supported, and whole files would be compared; cut the clips, or delete the range"


class Entry(NamedTuple):
    place: str
    """Where the manifest has it, such as `line 3`."""
    path: str
    id: str | None


def read_manifest(file: Path, suffix: str, name: str) -> list[Entry]:
    """`name` is for messages."""
    try:
        if suffix in (".parquet", ".pq"):
            entries = list(_parquet(file))
        else:
            text = _text(file)
            entries = list(_table(text) if suffix in (".csv", ".tsv") else _lines(text))
        places: dict[str | None, str] = {}
        for place, path, video_id in entries:
            if not path or video_id == "":
                raise ValueError(f"{place} has no {'id' if path else 'path'}; fill it in, or delete that entry")
            if video_id and (first := places.setdefault(video_id, place)) != place:
                raise ValueError(f"{first} and {place} have the same id, {video_id!r}; give each its own")
    except (OSError, ValueError) as error:
        raise VcdError(f"cannot use the manifest {name}: {getattr(error, 'strerror', None) or error}") from None
    return entries


def _text(file: Path) -> str:
    text = file.read_text("utf-8-sig", errors="replace")
    if wrong := re.search("[\0\ufffd]", text):
        line = text.count("\n", 0, wrong.start()) + 1
        raise ValueError(f"line {line} is not in UTF-8; save the file in that encoding")
    return text


def _lines(text: str) -> Iterator[Entry]:
    """A path on each line, and after a tab its id."""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not re.match(r"#+(\s|$)", line):
            path, *rest = (re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in line.split("\t"))
            if sum(bool(re.fullmatch(r"\d[\d:.,]*", cell)) for cell in rest[-2:]) == 2:
                raise ValueError(f"line {number} seems to have a start and an end: {_NO_RANGES}")
            yield Entry(f"line {number}", path, next(filter(None, rest), None))


def _table(text: str) -> Iterator[Entry]:
    header = likeliest_header(text, _likeness)
    columns = _columns(header.cells)
    ranges = _range_columns(header.cells)
    for place, row in rows_under(header, text, strict=True):  # any text would pass for a path
        for at in ranges:
            if at < len(row) and row[at]:
                raise ValueError(f"{place} has {row[at]} in the column {header.cells[at].strip()}: {_NO_RANGES}")
        yield _entry(place, [row[at] if at < len(row) else "" for at in columns])


def _parquet(file: Path) -> Iterator[Entry]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ValueError(f"reading Parquet needs pyarrow; {to_install('parquet')}") from None
    with file.open("rb") as opened:
        table = pyarrow.parquet.ParquetFile(opened)
        for name in (table.schema_arrow.names[at] for at in _range_columns(table.schema_arrow.names)):
            if table.read([name]).drop_null():
                raise ValueError(f"it has the column {name}: {_NO_RANGES}")
        names = [table.schema_arrow.names[at] for at in _columns(table.schema_arrow.names)]
        columns = [column.to_pylist() for column in table.read(names).select(names).columns]
    for number, cells in enumerate(zip(*columns, strict=True), 1):
        if not isinstance(cells[0], str | None):
            raise ValueError(f"its column {names[0]} must hold text, not {type(cells[0]).__name__}")
        yield _entry(f"row {number}", cells)


def _entry(place: str, cells: Iterable[Any]) -> Entry:
    path, *ids = ("" if cell is None else str(cell).strip() for cell in cells)
    return Entry(place, path, ids[0] if ids else None)


def _likeness(header: Sequence[str]) -> tuple[int, bool, int]:
    """A title may hold one of the words too, but the header holds more of them."""
    names = plain_names(header)
    return sum(name in _PATH_COLUMNS + _ID_COLUMNS for name in names), "path" in names, len(names)


def _range_columns(header: Sequence[str]) -> list[int]:
    return [at for at, name in enumerate(plain_names(header)) if _RANGE_COLUMN.fullmatch(name)]


def _columns(header: Sequence[str]) -> list[int]:
    """The position of the paths, and that of the ids if there are any."""
    names = plain_names(header)
    found: list[int] = []
    for known in (_PATH_COLUMNS, _ID_COLUMNS):
        wanted = known[:1] if known[0] in names else known
        if len(fitting := [at for at, name in enumerate(names) if name in wanted]) > 1:
            both = " and ".join(header[at].strip() for at in fitting)
            raise ValueError(f"the columns {both} could each be meant; call only the right one `{known[0]}`")
        if not (found := found + fitting):
            raise ValueError("it needs a header with a column `path` or `url`, and may have one called `id`")
    return found
