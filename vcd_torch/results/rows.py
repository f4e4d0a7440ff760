"""Matches as the rows of a table, and rows as CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, get_type_hints

from vcd_torch.files import reads_as_formula
from vcd_torch.results.matches import Match, Region

VSC_FIELDS = ("query_id", "ref_id", "score", "query_start", "query_end", "ref_start", "ref_end")
MATCH_FIELDS = (
    *VSC_FIELDS,
    *("speed", "reversed", "mirrored", "rotation", "query_region", "ref_region"),
    *("query_coverage", "ref_coverage", "timing_determined", "signal", "pitch"),
)


class Rows(NamedTuple):
    columns: dict[str, type]
    rows: list[list[Any]]


def match_rows(matches: Iterable[Match]) -> Rows:
    kinds = get_type_hints(Match) | {"signal": str}
    columns = {
        column: float if kinds[name] is Region else kinds[name]
        for name in MATCH_FIELDS
        for column in ([name.replace("region", side) for side in Region._fields] if kinds[name] is Region else [name])
    }
    values = ([getattr(match, name) for name in MATCH_FIELDS] for match in matches)
    return Rows(
        columns, [plain([cell for v in row for cell in (v if isinstance(v, Region) else [v])]) for row in values]
    )


def csv_lines(table: Rows, guard: str = "./") -> Iterator[str]:
    """The heading, and each row. With ./ in front, a name is the same path and no formula."""

    def shown(cell: Any) -> str:
        if not isinstance(cell, str):
            return json.dumps(cell, default=float)
        return guard + cell if reads_as_formula(cell) else cell

    for row in (table.columns, *table.rows):
        csv.writer(line := io.StringIO(), lineterminator="\n").writerow(map(shown, row))
        yield line.getvalue()


def plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return [plain(part) for part in value]
    return round(value, 4) + 0.0 if isinstance(value, float) else value
