"""Draws results with matplotlib, without a display and without touching its global state."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vcd_torch.files import whole_or_absent

SHARE = (-0.02, 1.02)
"""The limits of an axis that runs from 0 to 1."""
_COLUMNS = 3
_MARKERS = "os^Dvx+*"

Points = Sequence[tuple[float | str, float | None]]
"""(x, y), where x may be a category. A y of `None` is left out."""


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    series: Mapping[str, Points]
    """By legend entry. An entry looks the same in all panels of a figure."""
    style: Literal["lines", "points", "bars"] = "lines"
    """Bars need categories for x."""
    x_limits: tuple[float, float] | None = None
    y_limits: tuple[float, float] | None = None


def save_plot(path: Path, panels: Sequence[Panel], panel_inches: tuple[float, float] = (4.5, 3.6)) -> None:
    """Write the panels as one PNG, in a grid."""
    columns = min(_COLUMNS, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure((panel_inches[0] * columns, panel_inches[1] * rows), layout="constrained")
    entries = list(dict.fromkeys(name for panel in panels for name in panel.series))
    for place, panel in enumerate(panels, 1):
        _draw(figure.add_subplot(rows, columns, place), panel, entries)
    with whole_or_absent(path) as partial:
        figure.savefig(partial, format="png", dpi=100)


def _draw(axes: Axes, panel: Panel, entries: Sequence[str]) -> None:
    names = (x for points in panel.series.values() for x, _ in points if isinstance(x, str))
    categories = list(dict.fromkeys(names))
    for place, (name, points) in enumerate(panel.series.items()):
        xs = [categories.index(x) if isinstance(x, str) else x for x, _ in points]
        ys = [math.nan if y is None else y for _, y in points]
        look = entries.index(name)
        if panel.style == "bars":
            width = 0.8 / len(panel.series)
            axes.bar([x - 0.4 + (place + 0.5) * width for x in xs], ys, width, color=f"C{look}", label=name)
        else:
            marker = _MARKERS[look % len(_MARKERS)]
            line = "" if panel.style == "points" else "-"
            axes.plot(xs, ys, marker=marker, linestyle=line, fillstyle="none", color=f"C{look}", label=name)
    axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label, axisbelow=True)
    if categories:
        axes.set_xticks(range(len(categories)), categories, rotation=40, ha="right", rotation_mode="anchor")
    if panel.x_limits:
        axes.set_xlim(panel.x_limits)
    if panel.y_limits:
        axes.set_ylim(panel.y_limits)
    axes.grid(alpha=0.3, axis="y" if categories else "both")
    if len(panel.series) > 1:
        axes.legend(fontsize="small")
