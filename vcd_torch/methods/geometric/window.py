"""Searches a query a minute at a time, so that memory does not grow with its length."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torch import Tensor

from vcd_torch.index.shard import Tensors
from vcd_torch.methods.base import concatenate
from vcd_torch.methods.geometric.settings import QUERY_RATE

WINDOW_SECONDS, OVERLAP_SECONDS = 64, 8


@dataclass(frozen=True)
class Window:
    start: float
    """In seconds of the query. All other times in a window count from here."""
    duration: float
    aspect: float
    pictures: Tensor
    """(N, H, W) uint8, at `QUERY_RATE`."""
    points: Tensors
    """As `query_points` gives them."""


def windows(pieces: Iterable[Tensors]) -> Iterator[Window]:
    """Overlapping windows over the pieces of a query form."""
    held: list[Tensors] = []
    start = 0.0
    for piece in pieces:
        if sum(len(part["pictures"]) for part in held) >= WINDOW_SECONDS * QUERY_RATE:
            whole = concatenate(held)
            yield _window(whole, start)
            start += len(whole["pictures"]) / QUERY_RATE - OVERLAP_SECONDS
            recent = whole["time"] >= start
            held = [
                {name: points[recent] for name, points in _points(whole).items()}
                | {"pictures": whole["pictures"][-OVERLAP_SECONDS * QUERY_RATE :], "extent": whole["extent"][-1:]}
            ]
        held.append(piece)
    yield _window(concatenate(held), start)


def _window(whole: Tensors, start: float) -> Window:
    end, aspect = whole["extent"][-1].tolist()
    points = _points(whole) | {"time": (whole["time"] - start).float()}
    return Window(start, end - start, aspect, whole["pictures"], points)


def _points(piece: Tensors) -> Tensors:
    return {name: tensor for name, tensor in piece.items() if name not in ("pictures", "extent")}
