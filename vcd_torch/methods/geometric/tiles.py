"""Takes one round's tiles of all windows to the device, and brings back what it measured, in one transfer."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vcd_torch.devices import download, upload
from vcd_torch.methods.geometric import freezes
from vcd_torch.methods.geometric.alignment import FRAMES, THUMBNAILS, align
from vcd_torch.methods.geometric.freezes import Freeze
from vcd_torch.methods.geometric.planning import Plan, Seed, Step
from vcd_torch.methods.geometric.scoring import Scorer
from vcd_torch.methods.geometric.settings import THUMBNAIL_RATE
from vcd_torch.methods.geometric.stills import Still, verify_stills
from vcd_torch.methods.geometric.thumbnails import SHAPE
from vcd_torch.methods.geometric.tracks import PAIR, Line
from vcd_torch.methods.geometric.verification import PAIRS, Tiles, verify
from vcd_torch.methods.geometric.warps import is_plausible
from vcd_torch.methods.geometric.windows import FRAME_SHAPE, Window

# On a CPU, the tiles of one call should stay in the cache. On a GPU, 512 take about 3 GB.
_AT_ONCE = {"cpu": 12, "cuda": 512}
# No pixel is ruled out for good.
_LEAST_WEIGHT = 0.02

Bounds = tuple[int, int]
"""The first and the last frame of a window in the buffer."""
Results = tuple[list[tuple[Seed | Step, Line, NDArray]], list[Still], list[Freeze]]


class FrameBuffer:
    """The frames of a batch of windows, end to end on the device. It gives each window its coarse frames."""

    def __init__(self, windows: Sequence[Window], scorer: Scorer) -> None:
        self._frames, self._scorer = torch.cat([window.frames for window in windows]), scorer
        self._device, self._at_once = self._frames.device, _AT_ONCE[self._frames.device.type]
        (coarse,) = download(torch.cat([_coarse(part) for part in self._frames.split(FRAMES * self._at_once)]))
        self._bounds: dict[Window, Bounds] = {}
        first = 0
        for window in windows:
            self._bounds[window] = first, first + window.length - 1
            window.coarse, first = coarse[first : first + window.length], first + window.length

    def measure(self, plans: Mapping[Window, Plan]) -> Iterator[Results]:
        """For each plan, what its planner is to absorb."""
        placed = [(plan, self._bounds[window]) for window, plan in plans.items()]
        seeds: list[tuple[Seed | Step, Bounds]] = [(seed, bounds) for plan, bounds in placed for seed in plan.seeds]
        steps: list[tuple[Seed | Step, Bounds]] = [(step, bounds) for plan, bounds in placed for step in plan.steps]
        stills = [(still, bounds) for plan, bounds in placed for still in plan.stills]
        frozen = [(freeze, bounds) for plan, bounds in placed for freeze in plan.freezes]
        measured = (
            self._verified(self._in_batches(self._aligned, seeds) + self._in_batches(self._on_lines, steps)),
            _joined(self._in_batches(self._of_stills, stills)),
            _joined(self._in_batches(self._of_freezes, frozen)),
        )
        arrays = iter(download(*chain(*measured)))
        on_lines, of_stills, of_freezes = (list(islice(arrays, len(tensors))) for tensors in measured)
        tiles = _as_pairs(seeds + steps, *on_lines) if on_lines else []
        of_seeds, of_steps = iter(tiles[: len(seeds)]), iter(tiles[len(seeds) :])
        still_rows, freeze_rows = zip(*of_stills, strict=True), zip(*of_freezes, strict=True)
        for plan in plans.values():
            yield (
                [*islice(of_seeds, len(plan.seeds)), *islice(of_steps, len(plan.steps))],
                [_as_still(still, *next(still_rows)) for still in plan.stills],
                [_as_freeze(freeze, *next(freeze_rows)) for freeze in plan.freezes],
            )

    def _in_batches(self, work: Callable[..., Sequence[Tensor]], tiles: list) -> list[Sequence[Tensor]]:
        return [work(*zip(*tiles[at : at + self._at_once], strict=True)) for at in range(0, len(tiles), self._at_once)]

    def _upload(self, values: Iterable, dtype: type | None = None) -> Tensor:
        return upload(np.array(list(values), dtype), self._device)

    def _verified(self, parts: list[Sequence[Tensor]]) -> list[Tensor]:
        if not parts:
            return []
        lines, *columns = _joined(parts)
        batches = zip(*(column.split(self._at_once) for column in columns), strict=True)
        measured = _joined([verify(self._frames, Tiles(*batch)) for batch in batches])
        return [lines, *measured, self._scorer.pairs(measured[-1])]

    def _aligned(self, seeds: Sequence[Seed], bounds: Sequence[Bounds]) -> Sequence[Tensor]:
        """(T, 3) each tile's first thumbnail, that one's frame and the slope; then the fields of `Tiles`."""
        # With a margin, since the tile around the best run may reach beyond what was compared.
        count, inner = THUMBNAILS + PAIRS, slice(PAIRS // 2, -PAIRS // 2)
        firsts = [seed.thumbnail - seed.stride * count // 2 for seed in seeds]
        stretches = (seed.reference.thumbnails(at, count, seed.stride) for seed, at in zip(seeds, firsts, strict=True))
        thumbnails, stored = map(self._upload, zip(*stretches, strict=True))
        limits, warps = self._upload(bounds), self._upload((seed.warp for seed in seeds), np.float32)
        masks = self._upload(seed.mask for seed in seeds) / 255 + _LEAST_WEIGHT
        middle, stride = self._upload([[seed.frame], [seed.stride]] for seed in seeds).unbind(1)
        start = limits[:, :1] + middle - stride * (FRAMES // 2)
        wanted = start + stride * torch.arange(FRAMES, device=self._device)
        places = wanted.clamp(limits[:, :1], limits[:, 1:])
        frames = self._frames.index_select(0, places.flatten()).unflatten(0, places.shape)
        row, column, slope = align(frames, places == wanted, thumbnails[:, inner], stored[:, inner], warps, masks).T

        steps, each = torch.arange(1, PAIRS + 1, device=self._device), torch.arange(len(seeds), device=self._device)
        chosen = each[:, None], column.long()[:, None] + steps
        rows = start + stride * (row[:, None] + slope[:, None] * (steps - PAIRS // 2))
        lines = torch.stack([self._upload(firsts) + stride[:, 0] * chosen[1][:, 0], rows[:, 0], slope], dim=1)
        warps, rigid = warps[:, None].expand(-1, PAIRS, -1, -1), torch.zeros_like(slope, dtype=torch.bool)
        facts = rigid, self._upload(seed.reference.tone.drawn for seed in seeds)
        tiles = Tiles(thumbnails[chosen], stored[chosen], rows, slope, stride[:, 0], limits, warps, masks, *facts)
        return lines, *tiles

    def _on_lines(self, steps: Sequence[Step], bounds: Sequence[Bounds]) -> Sequence[Tensor]:
        """As `_aligned`."""
        stretches = (step.reference.thumbnails(step.first, PAIRS) for step in steps)
        thumbnails, stored = map(self._upload, zip(*stretches, strict=True))
        starts = (low + step.line.frame(step.first) for step, (low, _) in zip(steps, bounds, strict=True))
        lines = self._upload(
            ((step.first, at, step.line.slope) for step, at in zip(steps, starts, strict=True)), np.float32
        )
        rows = lines[:, 1:2] + lines[:, 2:] * torch.arange(PAIRS, device=self._device)
        warps = self._upload((np.broadcast_to(step.warps, (PAIRS, 3, 3)) for step in steps), np.float32)
        masks = self._upload(step.mask for step in steps) / 255 + _LEAST_WEIGHT
        facts = self._upload([step.moving, step.reference.tone.drawn] for step in steps).T
        stride = torch.ones(len(steps), dtype=torch.long, device=self._device)
        return lines, *Tiles(thumbnails, stored, rows, lines[:, 2], stride, self._upload(bounds), warps, masks, *facts)

    def _of_stills(self, stills: Sequence[Still], bounds: Sequence[Bounds]) -> Sequence[Tensor]:
        shots = [(still.shot, low, high) for still, (low, high) in zip(stills, bounds, strict=True)]
        places = self._upload([low + shot[len(shot) * part // 8] for part in (1, 3, 5, 7)] for shot, low, _ in shots)
        return verify_stills(
            self._frames[places],
            self._upload(still.reference.still(still.number) for still in stills),
            self._upload((still.warp for still in stills), np.float32),
            self._upload(np.ones(SHAPE, bool) if still.mask is None else still.mask > 127 for still in stills).float(),
            self._upload(len(shot) > high - low for shot, low, high in shots),
        )

    def _of_freezes(self, frozen: Sequence[Freeze], bounds: Sequence[Bounds]) -> Sequence[Tensor]:
        places = self._upload(low + one.shot[len(one.shot) // 2] for one, (low, _) in zip(frozen, bounds, strict=True))
        stretches = (one.reference.thumbnails(one.first, freezes.THUMBNAILS) for one in frozen)
        thumbnails, stored = map(self._upload, zip(*stretches, strict=True))
        warps = self._upload((one.warp for one in frozen), np.float32)
        strengths = self._upload((one.strength for one in frozen), np.float32)
        measured = freezes.verify_freezes(self._frames[places], thumbnails, stored, warps, strengths)
        return self._scorer.freezes(measured[0]), *measured


def _as_still(still: Still, odds: NDArray, warp: NDArray) -> Still:
    return still._replace(odds=float(odds), warp=warp)


def _as_freeze(freeze: Freeze, odds: NDArray, features: NDArray, fitting: NDArray, warp: NDArray) -> Freeze:
    # Its moment is known to within half of the way to the next thumbnail.
    start, end = ((freeze.first + fitting + (-0.5, 0.5)) / THUMBNAIL_RATE).clip(0, freeze.reference.duration).tolist()
    return freeze._replace(
        odds=float(odds) if is_plausible(warp) else -np.inf, span=(start, end), warp=warp, features=features
    )


def _joined(batches: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [torch.cat(parts) for parts in zip(*batches, strict=True)]


def _coarse(frames: Tensor) -> Tensor:
    """(N, h, w) int16: the means of blocks, at the size of thumbnails."""
    step = FRAME_SHAPE[0] // SHAPE[0]
    rows = frames.unflatten(1, (-1, step)).sum(2, dtype=torch.int16)
    return sum((rows[:, :, at::step] for at in range(1, step)), rows[:, :, ::step]) // step**2


def _as_pairs(tiles: list[tuple[Seed | Step, Bounds]], *arrays: NDArray) -> list[tuple[Seed | Step, Line, NDArray]]:
    """With frames counted from the start of each tile's window."""
    lines, valid, frames, precision, warps, masks, features, odds = arrays
    lows, pairs = np.array([low for _, (low, _) in tiles]), np.empty(valid.shape, PAIR)
    steps = np.outer([tile.stride for tile, _ in tiles], np.arange(PAIRS))
    # A pair that failed says nothing of where its thumbnail is.
    frames = np.where(odds[..., 0] > 0, frames, lines[:, 1:2] + lines[:, 2:] * steps)
    pairs["thumbnail"], pairs["frame"] = lines[:, :1] + steps, frames - lows[:, None]
    pairs["precision"], pairs["warp"], pairs["mask"], pairs["features"] = (
        precision,
        warps,
        255 * masks[:, None],
        features,
    )
    pairs["gain"], pairs["evidence"] = odds[..., 0], odds[..., 1]
    pairs["moving"] = [[isinstance(tile, Step) and tile.moving] for tile, _ in tiles]
    return [
        (tile, Line(frame - low - slope * first, slope), own.compress(kept))
        for (tile, (low, _)), (first, frame, slope), own, kept in zip(tiles, lines.tolist(), pairs, valid, strict=True)
    ]
