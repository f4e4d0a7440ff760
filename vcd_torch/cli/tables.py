"""Results for people to read in a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console

from vcd_torch.cli.terminal import count, printable
from vcd_torch.results import Duplicates, Match, Matches, Relation, Repeats, summarise

_LISTED_APPEARANCES = 5
_UNSEEN = "none in speed or framing"


class Table(NamedTuple):
    titles: Sequence[str]
    rows: Iterable[Sequence[str]]


def as_tables(
    result: Matches | Duplicates, summary: bool, to_terminal: bool, retouching: Mapping[int, list[str]] | None = None
) -> str:
    """`retouching` has further edits, by the number of each match whose files were looked at for them."""
    parts: Iterable[Table | str]
    if isinstance(result, Duplicates):
        parts = [_pairs(result.matches)] if summary and result else _findings(result, retouching or {})
    elif isinstance(result, Repeats) and not (summary and result):
        parts = _repeats(result)
    elif not result:
        parts = ["No copies found."]
    else:
        parts = [_pairs(result.matches) if summary else _matches(result.matches, retouching or {})]
    terminal = Console() if to_terminal else None
    return "".join(
        f"{line}\n" for part in parts for line in ([part] if isinstance(part, str) else _lines(part, terminal))
    )


def _lines(table: Table, terminal: Console | None) -> list[str]:
    """Into a file or a pipe, each row is one line. No name is ever split, so that it can be read and copied."""
    rows = [table.titles, *table.rows]
    lines, heading = _aligned(rows), 1
    if terminal and max(map(cell_len, lines)) > terminal.width:
        # The first column becomes a line above its rows.
        lines, heading = [], 2
        for first, below in groupby(zip(rows, _aligned([row[1:] for row in rows]), strict=True), lambda r: r[0][0]):
            lines += [first] * bool(first) + [f"    {line}" for _, line in below]
    if terminal:
        with terminal.capture() as bold:
            terminal.out(*lines[:heading], sep="\n", end="", style="bold", highlight=False)
        lines[:heading] = [bold.get()]
    return lines


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = ((cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)) for row in rows)
    return ["  ".join(cells).rstrip() for cells in padded]


def _matches(matches: Sequence[Match], retouching: Mapping[int, list[str]]) -> Table:
    def edits(number: int, match: Match) -> str:
        named = [edit for edit in match.edits() if edit != "sound only"] + retouching.get(number, [])
        return ", ".join(named) or ("none" if number in retouching or match.signal == "sound" else _UNSEEN)

    by_sound = any(match.signal != "picture" for match in matches)

    rows = (
        [
            *(_short(match.query_id), _span(match.query_start, match.query_end)),
            *(_short(match.ref_id), _span(match.ref_start, match.ref_end)),
            *(f"{match.score:.2f}", *[match.signal] * by_sound, edits(number, match)),
        ]
        for number, match in enumerate(matches)
    )
    return Table(("Query", "Time", "Reference", "Time", "Score", *["Signal"] * by_sound, "Edits"), rows)


def _pairs(matches: Sequence[Match]) -> Table:
    rows = (
        [
            *(_short(pair.query_id), f"{_time(pair.query_seconds)} ({pair.query_coverage:.0%})"),
            *(_short(pair.ref_id), f"{_time(pair.ref_seconds)} ({pair.ref_coverage:.0%})"),
            *(f"{pair.score:.2f}", str(pair.matches)),
        ]
        for pair in summarise(matches)
    )
    return Table(("Query", "Time", "Reference", "Time", "Score", "Matches"), rows)


def _findings(result: Duplicates, retouching: Mapping[int, list[str]]) -> Iterator[Table | str]:
    if removable := set(result.removable):
        rows = (
            ["" if at else _short(group.keep), _short(duplicate), group.reasons[duplicate]]
            for group in result.groups
            for at, duplicate in enumerate(group.duplicates)
        )
        yield from (Table(("Keep", "Duplicate", "Why it can go"), rows), "")
    versions = [
        ["" if at else _short(group.keep), _short(version), reason]
        for group in result.groups
        for at, (version, reason) in enumerate(group.versions.items())
    ]
    if versions:
        yield from (Table(("Keep", "Other version", "Why it stays"), versions), "")
    seen = {relation: retouching[number] for relation, number in result.evidence().items() if number in retouching}
    if result.contained:
        yield from (_relations(("Clip", "Contained in", "Time", "Edits"), result.contained, removable, seen), "")
    if result.derived:
        yield from (_relations(("Derived work", "From", "Time", "Difference"), result.derived, removable, seen), "")
    for part in (*result.shared, *result.sound):
        shown = [[_short(video), _span(start, end)] for video, start, end in part.appearances[:_LISTED_APPEARANCES]]
        yield Table((f"One {part.kind} in {count(len(part.appearances), 'place')}", "Time"), shown)
        if more := len(part.appearances) - len(shown):
            yield f"and {more:,} more, which csv and json list"
        yield ""
    if result.scenes:
        rows = ([_short(one.video), _short(one.source), _span(one.start, one.end)] for one in result.scenes)
        yield from (Table(("Another moment", "Of a scene in", "Time"), rows), "")
    freed = sum(group.freed for group in result.groups) / 1e6
    total = count(len(result.removable), "duplicate") + f" ({freed:,.1f} MB)" if result.removable else "No duplicates"
    # These are leaks too, and set the exit status of --fail-on-copy.
    kinds = {
        "other version": len(versions),
        "contained clip": len({clip.video for clip in result.contained}),
        "derived work": len({work.video for work in result.derived}),
        "shared part": len(result.shared),
        "shared sound": len(result.sound),
        "other moment": len({scene.video for scene in result.scenes}),
    }
    others = ", ".join(count(number, kind) for kind, number in kinds.items() if number)
    among = f"{total} among {count(len(result.videos), 'video')}{others and f'; also found: {others}'}"
    yield f"{among}. No file was changed."
    if note := leak_note(result):
        yield note


def _repeats(result: Repeats) -> Iterator[Table | str]:
    rows = [
        ["" if at else str(number), _short(video), _span(start, end), _time(end - start)]
        for number, group in enumerate(result.groups, 1)
        for at, (video, start, end) in enumerate(group)
    ]
    if rows:
        yield from (Table(("Group", "Video", "Time", "Length"), rows), "")
    found = f"{count(len(result.groups), 'group')} with {count(len(rows), 'airing')}" if rows else "No repeats"
    yield f"{found} in {count(len(result.videos), 'video')}."


def leak_note(result: Duplicates) -> str | None:
    """For whoever would delete the removable files and think the set clean."""
    if not (staying := len(result.leaks_that_stay)):
        return None
    leaks = count(len(result.leaks), "leak")
    return f"{leaks}, of which {staying:,} cannot be deleted without loss; --format leaks lists all."


def _relations(
    titles: Sequence[str], relations: Sequence[Relation], removable: set[str], retouching: Mapping[Relation, list[str]]
) -> Table:
    def name(video: str) -> str:
        return _short(video) + " (can go)" * (video in removable)

    def detail(relation: Relation) -> str:
        named = [relation.detail] * (relation.detail != "none") + retouching.get(relation, [])
        return ", ".join(named) or ("none" if relation in retouching else _UNSEEN)

    return Table(titles, ([name(r.video), name(r.source), _span(r.start, r.end), detail(r)] for r in relations))


def _short(name: str) -> str:
    here = Path.cwd()
    return printable(str(Path(name).relative_to(here)) if Path(name).is_relative_to(here) else name)


def _span(start: float, end: float) -> str:
    return f"{_time(start)}-{_time(end)}"


def _time(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"
