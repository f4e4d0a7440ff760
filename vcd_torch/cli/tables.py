"""Results for people to read in a terminal."""

import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from vcd_torch.cli.terminal import count, printable
from vcd_torch.results import Duplicates, Match, Matches, Relation, summarise

_LISTED_APPEARANCES = 5
_NO_SOUND = "Only pictures were compared, not sound."


def as_tables(result: Matches | Duplicates, summary: bool, to_terminal: bool) -> str:
    parts: Iterable[Table | str]
    if isinstance(result, Duplicates):
        parts = [_pairs(result.matches), _NO_SOUND] if summary and result else _findings(result)
    else:
        parts = ["No copies found." if not result else (_pairs if summary else _matches)(result.matches)]
    # Into a file or a pipe, each row stays on one line.
    width, text = None if to_terminal else 10_000, io.StringIO()
    console = Console(file=text, width=width, force_terminal=to_terminal, markup=False, emoji=False, highlight=False)
    for part in parts:
        console.print(part)
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines())


def _matches(matches: Sequence[Match]) -> Table:
    rows = (
        [
            *(_short(match.query_id), _span(match.query_start, match.query_end)),
            *(_short(match.ref_id), _span(match.ref_start, match.ref_end)),
            *(f"{match.score:.2f}", ", ".join(match.edits()) or "none"),
        ]
        for match in matches
    )
    return _table(("Query", "Time", "Reference", "Time", "Score", "Edits"), rows)


def _pairs(matches: Sequence[Match]) -> Table:
    rows = (
        [
            *(_short(pair.query_id), f"{_time(pair.query_seconds)} ({pair.query_coverage:.0%})"),
            *(_short(pair.ref_id), f"{_time(pair.ref_seconds)} ({pair.ref_coverage:.0%})"),
            *(f"{pair.score:.2f}", str(pair.matches)),
        ]
        for pair in summarise(matches)
    )
    return _table(("Query", "Time", "Reference", "Time", "Score", "Matches"), rows)


def _findings(result: Duplicates) -> Iterator[Table | str]:
    if result.groups:
        rows = (
            ["" if at else _short(group.keep), _short(duplicate), group.reasons[duplicate]]
            for group in result.groups
            for at, duplicate in enumerate(group.duplicates)
        )
        yield from (_table(("Keep", "Duplicate", "Why it can go"), rows), "")
    if result.contained:
        yield from (_relations(("Clip", "Contained in", "Time", "Edits"), result.contained), "")
    if result.derived:
        yield from (_relations(("Derived work", "From", "Time", "Difference"), result.derived), "")
    for part in result.shared:
        shown = [[_short(video), _span(start, end)] for video, start, end in part.appearances[:_LISTED_APPEARANCES]]
        yield _table((f"One {part.kind} in {count(len(part.appearances), 'place')}", "Time"), shown)
        if more := len(part.appearances) - len(shown):
            yield f"and {more:,} more, which csv and json list"
        yield ""
    freed = sum(result.videos[duplicate].size for duplicate in result.removable) / 1e6
    total = count(len(result.removable), "duplicate") + f" ({freed:,.1f} MB)" if result.groups else "No duplicates"
    yield f"{total} among {count(len(result.videos), 'video')}. {_NO_SOUND} No file was changed."


def _relations(titles: Sequence[str], relations: Sequence[Relation]) -> Table:
    return _table(titles, ([_short(r.video), _short(r.source), _span(r.start, r.end), r.detail] for r in relations))


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for title in titles:
        table.add_column(title, overflow="fold", no_wrap=title in ("Time", "Score"))
    for row in rows:
        table.add_row(*row)
    return table


def _short(name: str) -> str:
    here = Path.cwd()
    return printable(str(Path(name).relative_to(here)) if Path(name).is_relative_to(here) else name)


def _span(start: float, end: float) -> str:
    return f"{_time(start)}-{_time(end)}"


def _time(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"
