"""Finds the line of a pairwise matrix along which the query follows the reference."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.comparison import Comparison, Readings
from vcd_torch.methods.geometric.evidence import LEAST_LIKENESS, picture_evidence, step_evidence
from vcd_torch.methods.geometric.settings import QUERY_RATE, THUMBNAIL_RATE
from vcd_torch.methods.stretches import best_stretches

UNIT_SLOPE = QUERY_RATE / THUMBNAIL_RATE
SLOWEST, FASTEST = 0.22, 4.5
_PRESET_SPEEDS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4)
_NEAR = 1.5 * QUERY_RATE
# Copies end at cuts, so a run goes on to one through this much contrary evidence.
_NATURAL_END = 1.5
_PEAKS = 12
_SPEED_STEPS = 40


@dataclass(frozen=True)
class Run:
    """Thumbnails `first` to `last` are shown in the query at the pictures `offset + slope * thumbnail`."""

    offset: float
    slope: float
    first: int
    last: int
    total: float = 0.0
    """All evidence along it."""

    def picture(self, thumbnail: float) -> float:
        return self.offset + self.slope * thumbnail

    def thumbnail(self, picture: float) -> float:
        return (picture - self.offset) / self.slope

    def __len__(self) -> int:
        return self.last - self.first + 1

    def path(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """(T,) picture numbers, not rounded, and (T,) thumbnail numbers."""
        steps = torch.arange(len(self), device=device)
        return self.picture(self.first) + self.slope * steps, self.first + steps

    def read(self, comparison: Comparison) -> Readings:
        pictures, thumbnails = self.path(comparison.device)
        return comparison.read(pictures[None], thumbnails[None])

    def over(self, first: int, last: int) -> "Run":
        return Run(self.offset, self.slope, first, last, self.total)


def search_lines(comparison: Comparison, around: float) -> Run:
    """The best run at any speed, forwards or backwards, among those that pass near the picture `around`."""
    rows, columns = _peaks(comparison, around)
    device = rows.device
    speeds = torch.logspace(math.log2(SLOWEST), math.log2(FASTEST), _SPEED_STEPS, base=2, device=device)
    fan = UNIT_SLOPE / torch.cat([speeds, -speeds])
    joining = (rows[:, None] - rows) / (columns[:, None] - columns)
    joining = joining.where((joining.abs() > UNIT_SLOPE / FASTEST) & (joining.abs() < UNIT_SLOPE / SLOWEST), UNIT_SLOPE)
    nudges = torch.arange(-4, 5, device=device)
    # Lines through the two best peaks at every speed, through each pair of peaks, and near each at the usual speed.
    families = [(rows[:2, None], columns[:2, None], fan), (rows[:, None], columns[:, None], joining)]
    families.append((rows[:, None] + nudges, columns[:, None], fan.new_tensor(UNIT_SLOPE)))
    pictures, thumbnails, slopes = (
        torch.cat([part.flatten() for part in parts])
        for parts in zip(*(torch.broadcast_tensors(*family) for family in families), strict=True)
    )
    return _best_run(comparison, pictures, thumbnails, slopes, around)


def follow(comparison: Comparison, run: Run, slack: float) -> Run:
    """The best run through the middle of `run`, on lines that stray from it by up to `slack` pictures at its ends."""
    middle = (run.first + run.last) // 2
    strays = torch.linspace(-slack, slack, 9 if slack else 1, device=comparison.device)
    shifts, tilts = torch.cartesian_prod(strays[::2] / 2, strays * 2 / max(len(run), 2)).unbind(1)
    slopes = run.slope + tilts.clamp(-0.3 * abs(run.slope), 0.3 * abs(run.slope))
    thumbnails = torch.full_like(shifts, middle, dtype=torch.long)
    typical = float(run.read(comparison).likeness.median())
    return _best_run(comparison, run.picture(middle) + shifts, thumbnails, slopes, run.picture(middle), typical)


def _best_run(
    comparison: Comparison,
    pictures: Tensor,
    thumbnails: Tensor,
    slopes: Tensor,
    around: float,
    typical: float | None = None,
) -> Run:
    """Among (L,) lines, each through a picture and a thumbnail, the best stretch that comes near `around`.

    A run that is being followed has a `typical` likeness: it is held to half of that, and drawn on to cuts.
    """
    edges = pictures.new_tensor([comparison.pictures.start, comparison.pictures.stop])
    entry = ((edges - pictures[:, None]) / slopes[:, None]).amin(1).floor().long()
    first = (thumbnails + entry).clamp_min(comparison.thumbnails.start)
    length = min(len(comparison.thumbnails), math.ceil(len(comparison.pictures) / float(slopes.abs().min())) + 2)
    columns = first[:, None] + torch.arange(length, device=first.device)
    rows = pictures[:, None] + slopes[:, None] * (columns - thumbnails[:, None])
    readings = comparison.read(rows, columns)

    # A fast line meets more thumbnails in the same time, and falls between pictures more: it gains less by mere
    # likeness, and loses less by misfits.
    pace = (slopes.abs()[:, None] / UNIT_SLOPE).clamp_max(1)
    own = pace * picture_evidence(readings, max(LEAST_LIKENESS, (typical or 0) / 2))
    steps = step_evidence(readings)
    steps = torch.maximum(steps, pace * steps)
    past = (rows - around) * slopes.sign()[:, None]
    at_ends = None
    if typical is not None:
        before = _cuts_between(comparison, rows, rows - slopes[:, None]) | (columns == 0)
        after = _cuts_between(comparison, rows, rows + slopes[:, None]) | (
            columns == len(comparison.pair.thumbnails) - 1
        )
        at_ends = _NATURAL_END * before, _NATURAL_END * after
    totals, starts, stops = best_stretches(own, steps, past <= _NEAR, past >= -_NEAR, at_ends)

    table = torch.stack([pictures, thumbnails, slopes, first + starts, first + stops, totals], dim=1)
    picture, thumbnail, slope, start, stop, total = table[(totals - _unusual(slopes)).argmax()].tolist()
    return Run(picture - slope * thumbnail, slope, int(start), int(stop), total)


def _cuts_between(comparison: Comparison, pictures: Tensor, others: Tensor) -> Tensor:
    passed = F.pad((comparison.cuts.amax(0) > 0.15).cumsum(0), (1, 0))
    low, high = torch.minimum(pictures, others), torch.maximum(pictures, others)
    start, count = comparison.pictures.start, len(comparison.pictures) + 1
    before, after = ((edge.round().long() + 1 - start).clamp(0, count) for edge in (low, high))
    return passed[after] > passed[before]


def polish(comparison: Comparison, run: Run) -> Run:
    """Place the line to a fraction of a picture. A speed that editors offer is kept unless another fits better."""
    device = comparison.device
    pictures, thumbnails = run.path(device)
    along = torch.linspace(-1, 1, len(run), device=device) if len(run) > 1 else pictures.new_zeros(1)
    reach = max(2.0, 0.2 * abs(run.slope))
    strays = torch.linspace(-reach, reach, 17, device=device)
    nearest = min(_PRESET_SPEEDS, key=lambda speed: abs(math.log(speed * abs(run.slope) / UNIT_SLOPE)))
    presets = [math.copysign(UNIT_SLOPE / speed, run.slope) for speed in (1, nearest)]
    tilts = torch.cat([strays, strays.new_tensor([(slope - run.slope) * (len(run) - 1) / 2 for slope in presets])])
    rows = pictures + strays[:, None, None] + tilts[:, None] * along
    rows = rows.flatten(0, 1).clamp(comparison.pictures.start, comparison.pictures.stop - 1)
    readings = comparison.read(rows, thumbnails.expand_as(rows), exact=True)
    fit = (step_evidence(readings) - 0.5 * torch.log((1.01 - readings.likeness).clamp_min(0.01))).sum(1)
    fit = fit.view(len(strays), len(tilts))

    # Rounding to whole pictures makes plateaus: take the centre of the best one.
    sharpness = 30 / max(len(run), 4)
    free = (sharpness * fit[:, :-2]).flatten().softmax(0).view(len(strays), -1)
    shifts = strays @ torch.cat([(sharpness * fit[:, -2:]).softmax(0), free.sum(1, keepdim=True)], dim=1)
    losses = fit.max() - fit[:, -2:].amax(0)
    *shift, usual_loss, preset_loss, tilt = torch.cat([shifts, losses, free.sum(0)[None] @ strays]).tolist()
    choice = (
        0
        if usual_loss < 0.5 + 0.08 * len(run)
        else 1
        if preset_loss < 0.3 + 0.05 * len(run) * max(nearest, 1) ** 1.5
        else 2
    )
    slope = [*presets, run.slope + 2 * tilt / max(len(run) - 1, 1)][choice]
    middle = (run.first + run.last) / 2
    return Run(run.picture(middle) + shift[choice] - slope * middle, slope, run.first, run.last, run.total)


def _peaks(comparison: Comparison, around: float) -> tuple[Tensor, Tensor]:
    """(P,) picture and thumbnail numbers where the videos look and move most alike, best first."""
    device = comparison.device
    rows = torch.arange(comparison.pictures.start, comparison.pictures.stop, device=device)
    columns = torch.arange(comparison.thumbnails.start, comparison.thumbnails.stop, device=device)
    # What a pair shares beyond what each shares with the other side's neighbours in time.
    query, reference = (
        _without_trend(comparison.query, QUERY_RATE),
        _without_trend(comparison.reference, THUMBNAIL_RATE),
    )
    merit = comparison.likeness + 0.5 * (query @ reference.T) - 0.002 * (rows[:, None] - around).abs()
    best, row = merit.max(0)
    column = best.topk(min(_PEAKS, len(best))).indices
    return rows[row[column]].float(), columns[column]


def _without_trend(textures: Tensor, reach: int) -> Tensor:
    sums = F.pad(textures.cumsum(0), (0, 0, 1, 0))
    at = torch.arange(len(textures), device=textures.device)
    low, high = (at - reach).clamp_min(0), (at + reach + 1).clamp_max(len(textures))
    rest = textures - (sums[high] - sums[low]) / (high - low)[:, None]
    return rest * (rest.square().sum(1, keepdim=True) + 0.002).rsqrt()


def _unusual(slopes: Tensor) -> Tensor:
    """The evidence that a line must have in hand to beat one at the usual speed."""
    return 0.6 * ((slopes.abs() / UNIT_SLOPE - 1).abs() > 0.02) + 0.6 * (slopes < 0)
