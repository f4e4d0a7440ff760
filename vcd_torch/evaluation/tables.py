"""Tables of results, as CSV for programs and as Markdown for people."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vcd_torch.files import reads_as_formula, whole_or_absent

Cell = str | int | float | None
"""`None` is a measure that is undefined, such as the precision of no detections."""


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its CSV file."""
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def column(self, name: str) -> list[Cell]:
        return [row[self.columns.index(name)] for row in self.rows]

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def markdown(self) -> str:
        """Aligned, so that it also reads well in a terminal."""
        lines = [list(self.columns), *([_shown(cell) for cell in row] for row in self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        is_text = [any(isinstance(cell, str) for cell in self.column(name)) for name in self.columns]
        layout = list(zip(widths, is_text, strict=True))
        lines.insert(1, ["-" * (width - 1) + ("-" if text else ":") for width, text in layout])
        template = " | ".join(f"{{:{'<' if text else '>'}{width}}}" for width, text in layout)
        return "\n".join(f"| {template.format(*line)} |" for line in lines)

    def write_csv(self, folder: Path) -> None:
        with (
            whole_or_absent(folder / f"{self.name}.csv") as partial,
            partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            csv.writer(file, lineterminator="\n").writerows(map(_stored, row) for row in (self.columns, *self.rows))


def as_markdown(tables: Sequence[Table]) -> str:
    return "\n".join(f"## {table.title}\n\n{table.markdown()}\n" for table in tables)


def _shown(cell: Cell) -> str:
    return "-" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell)


def _stored(cell: Cell) -> Cell:
    if isinstance(cell, str) and reads_as_formula(cell):
        return f"'{cell}"
    # Sure matches score within a millionth of 1, and must keep their order.
    return round(cell, 12) if isinstance(cell, float) else cell
