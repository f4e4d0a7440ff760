"""Lists of videos, read a row at a time: text, CSV, Parquet, and datasets of Hugging Face."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from vcd_torch.csv_text import likeliest_header, plain_names, rows_under
from vcd_torch.errors import VcdError, to_install
from vcd_torch.sources.labels import LabelChoice
from vcd_torch.sources.ranges import RangeColumns, clip_between, seconds
from vcd_torch.video.frames import Clip

PARQUET_SUFFIXES = frozenset({".parquet", ".pq"})
MANIFEST_SUFFIXES = frozenset({".txt", ".lst", ".csv", ".tsv"}) | PARQUET_SUFFIXES
# The first of each wins over the others.
_PATH_COLUMNS = ("path", "url", "uri", "file", "filename", "filepath", "video", "videopath", "videourl")
_ID_COLUMNS = ("id", "videoid")
_BYTES_COLUMNS = ("video", "videobytes", "bytes", "mp4", "webm", "mkv", "mov", "avi")
_OPENING_LINES = 1000
# Rows at a time, with and without the bytes of videos.
_FEW_ROWS, _MANY_ROWS = 4, 4096


class Entry(NamedTuple):
    place: str
    """Where the manifest has it, such as `line 3`."""
    path: str
    id: str | None
    clip: Clip | None = None
    labels: dict[str, Any] | None = None
    content: memoryview | None = None
    """The video itself, in a table that has a column of bytes."""
    row: tuple[int, int] = (0, 0)
    """In such a table: its row group, and its number from 0."""


def read_manifest(file: Path, suffix: str, name: str, labels: LabelChoice) -> Iterator[Entry]:
    """`name` is for messages."""
    if suffix in PARQUET_SUFFIXES:
        return _checked(_parquet(file, labels), f"the manifest {name}")
    entries = _table(_text(file), labels) if suffix in (".csv", ".tsv") else _lines(_text(file))
    return _checked(entries, f"the manifest {name}")


def is_dataset(videos: object) -> bool:
    return type(videos).__module__.startswith("datasets.") and hasattr(videos, "with_format")


def read_dataset(dataset: Any, labels: LabelChoice) -> Iterator[Entry]:
    """In Arrow's format it decodes nothing, and lends the bytes that it has mapped from its files."""
    if isinstance(dataset, dict):
        raise VcdError(f"this dataset has the splits {', '.join(map(str, dataset))}; give one of them")
    return _checked(_rows(((0, rows) for rows in dataset.with_format("arrow").iter(_FEW_ROWS)), labels), "the dataset")


def read_row_group(file: Path, group: int) -> Iterator[Entry]:
    """Raises `OSError` or `ValueError`."""
    return _parquet(file, LabelChoice(), [group])


def holds_videos(file: Path) -> bool:
    """Whether it is Parquet with a column of their bytes."""
    try:
        with _opened(file) as table:
            return _bytes_column(table.schema_arrow) is not None
    except (OSError, ValueError):
        return True  # so that reading it says what is wrong


def _checked(entries: Iterator[Entry], name: str) -> Iterator[Entry]:
    places: dict[str, str] = {}
    try:
        for entry in entries:
            if entry.id == "" or not (entry.path or entry.content is not None):
                lacking = "id" if entry.id == "" and (entry.path or entry.content is not None) else "path"
                raise ValueError(f"{entry.place} has no {lacking}; fill it in, or delete that entry")
            if entry.id and (first := places.setdefault(entry.id, entry.place)) != entry.place:
                raise ValueError(f"{first} and {entry.place} have the same id, {entry.id!r}; give each its own")
            yield entry
    except (OSError, ValueError) as error:
        raise VcdError(f"cannot use {name}: {getattr(error, 'strerror', None) or error}") from None


def _text(file: Path) -> Iterator[str]:
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            if "\0" in line or "\ufffd" in line:
                raise ValueError(f"line {number} is not in UTF-8; save the file in that encoding")
            yield line


def _lines(lines: Iterable[str]) -> Iterator[Entry]:
    """A path on each line, and after tabs its id, or a start and an end, or all three."""
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not re.match(r"#+(\s|$)", line):
            path, *rest = (re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in line.split("\t"))
            place, clip = f"line {number}", None
            if sum(bool(re.fullmatch(r"\d[\d:.,]*", cell)) for cell in rest[-2:]) == 2:
                clip, rest = clip_between(place, seconds(place, rest[-2]), seconds(place, rest[-1])), rest[:-2]
            yield Entry(place, path, next(filter(None, rest), None), clip)


def _table(lines: Iterator[str], labels: LabelChoice) -> Iterator[Entry]:
    opening = list(islice(lines, _OPENING_LINES))
    header = likeliest_header("".join(opening), _likeness)
    columns, width = _Columns(header.cells, labels), len(header.cells)
    for place, row in rows_under(header, chain(opening, lines), strict=True):  # any text would pass for a path
        yield columns.entry(place, row + [""] * (width - len(row)))


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ValueError(f"reading Parquet needs pyarrow; {to_install('parquet')}") from None
    with file.open("rb") as opened:
        # With a buffer, it holds a page at a time and not a row group's whole column.
        yield pyarrow.parquet.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False)


def _parquet(file: Path, labels: LabelChoice, groups: Iterable[int] | None = None) -> Iterator[Entry]:
    with _opened(file) as table:
        schema = table.schema_arrow
        columns = _Columns(schema.names, labels, _bytes_column(schema))
        size, names = _MANY_ROWS if columns.video is None else _FEW_ROWS, [schema.names[at] for at in columns.used]
        batches = (
            (group, batch)
            for group in groups or range(table.num_row_groups)
            for batch in table.iter_batches(size, [group], names, use_threads=False)
        )
        yield from _rows(batches, labels, columns)


def _rows(
    batches: Iterable[tuple[int, Any]], labels: LabelChoice, columns: "_Columns | None" = None
) -> Iterator[Entry]:
    """Of Arrow's tables, each with the number of its row group."""
    number = 0
    for group, batch in batches:
        columns = columns or _Columns(batch.schema.names, labels, _bytes_column(batch.schema))
        cells = {at: batch[columns.header[at]] for at in columns.used}
        videos = cells.pop(columns.video, None)  # type: ignore[arg-type]
        values = [cells[at].to_pylist() if at in cells else [None] * len(batch) for at in range(len(columns.header))]
        for at, row in enumerate(zip(*values, strict=True)):
            entry = columns.entry(f"row {number + 1}", row)
            yield entry if videos is None else _with_video(entry, videos[at])._replace(row=(group, number))
            number += 1


def _with_video(entry: Entry, cell: Any) -> Entry:
    """Hugging Face stores a video as `bytes` and `path`, and may leave out either."""
    if cell.type.num_fields and cell.is_valid:
        entry, cell = entry._replace(path=entry.path or ("path" in cell and cell["path"].as_py()) or ""), cell["bytes"]
    if cell.is_valid:  # the clip is cut already, and a range would say where it came from
        return entry._replace(content=memoryview(cell.as_buffer()).cast("B"))
    return entry if entry.path else entry._replace(content=memoryview(b""))


class _Columns:
    """What each column of a table is for."""

    def __init__(self, header: Sequence[str], labels: LabelChoice, video: int | None = None) -> None:
        """`video` is the position of a column of bytes."""
        self.header, self.video, self._labels = header, video, labels
        names = ["" if at == video else name for at, name in enumerate(header)]
        self._ranges = RangeColumns(names if video is None else [])
        self._path = _column(names, _PATH_COLUMNS if video is None else _PATH_COLUMNS[:1])
        if self._path is None and video is None:
            raise ValueError("it needs a header with a column `path` or `url`, and may have one called `id`")
        # Where a row is a clip, `video_id` names the video that it is from.
        is_clip = video is not None or self._ranges.positions
        known = [("id",), ("clipid",), ("key",), _ID_COLUMNS] if is_clip else [_ID_COLUMNS]
        self._id = next((at for own in known if (at := _column(names, own)) is not None), None)
        own = {self._path, self._id, video}
        self._further = [at for at, name in enumerate(header) if at not in own and name.strip() in labels]
        self.used = sorted({at for at in own if at is not None}.union(self._further, self._ranges.positions))

    def entry(self, place: str, row: Sequence[Any]) -> Entry:
        path = None if self._path is None else row[self._path]
        if not isinstance(path, str | None):
            raise ValueError(f"its column {self.header[self._path or 0]} must hold text, not {type(path).__name__}")
        name = None if self._id is None else "" if row[self._id] is None else str(row[self._id]).strip()
        labels = self._labels.pick({self.header[at].strip(): row[at] for at in self._further})
        return Entry(place, (path or "").strip(), name, self._ranges.clip(place, row), labels)


def _likeness(header: Sequence[str]) -> tuple[int, bool, int]:
    """A title may hold one of the words too, but the header holds more of them."""
    names = plain_names(header)
    return sum(name in _PATH_COLUMNS + _ID_COLUMNS for name in names), "path" in names, len(names)


def _column(header: Sequence[str], known: Sequence[str]) -> int | None:
    names = plain_names(header)
    wanted = known[:1] if known[0] in names else known
    if len(fitting := [at for at, name in enumerate(names) if name in wanted]) > 1:
        both = " and ".join(header[at].strip() for at in fitting)
        raise ValueError(f"the columns {both} could each be meant; call only the right one `{known[0]}`")
    return fitting[0] if fitting else None


def _bytes_column(schema: Any) -> int | None:
    """One with a video's name or, in a table without paths, the only one."""

    def holds_bytes(kind: Any) -> bool:
        return str(kind) in ("binary", "large_binary", "binary_view") or (
            str(kind).startswith("struct<") and "bytes" in kind.names
        )

    names = [field.name if holds_bytes(field.type) else "" for field in schema]
    if (at := _column(names, _BYTES_COLUMNS)) is not None or set(plain_names(schema.names)) & set(_PATH_COLUMNS):
        return at
    return _column(names, ["video", *filter(None, plain_names(names))])
