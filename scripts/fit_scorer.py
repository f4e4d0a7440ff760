"""Refit the models that score the default method's matches, or measure how well their scores are calibrated.

    python scripts/fit_scorer.py make OUT FOOTAGE... --seed 1    # needs ffmpeg, and MP4 files of 40 s or more
    python scripts/fit_scorer.py fit OUT...                      # rewrites vcd_torch/codebooks/scorer.safetensors
    python scripts/fit_scorer.py check OTHER_OUT                 # made of other footage, with another seed

Queries are searched in the sources whole, under edits of their own, and in every other piece of them: the piece next
to a copied one shows the same scene at another moment, which is the hardest negative. The search itself chooses
what is measured, so fitting goes in passes, each with the weights of the pass before.
"""

import argparse
import json
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor
from training_edits import RATE, make

import vcd_torch
from vcd_torch.config import Config
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.factory import build_method, new_index_config
from vcd_torch.methods.geometric.freezes import Freeze
from vcd_torch.methods.geometric.planning import Planner, Scope
from vcd_torch.methods.geometric.scoring import Scorer, freeze_odds, pair_odds, probability, shipped_weights
from vcd_torch.methods.geometric.search import Search
from vcd_torch.methods.geometric.settings import QUERY_POINT_RATE, QUERY_RATE, THUMBNAIL_RATE
from vcd_torch.methods.geometric.tracks import Line, Run, Track
from vcd_torch.methods.geometric.verification import PAIRS
from vcd_torch.methods.geometric.windows import same_place
from vcd_torch.results import Video
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import Chunk, joined_chunks

WEIGHTS = Path(vcd_torch.__file__).parent / "codebooks" / "scorer.safetensors"
PAIR_WIDTH, CONTEXT_WIDTH, FREEZE_WIDTH = 48, 32, 24
# In standard deviations of each feature. It keeps the weights from leaning on the particulars of so few scenes.
NOISE = 0.2
# Every second of these queries is a copy of something. In use, most scenes that look like a reference are no copy of
# it, so each wrong alignment counts this many times.
LOOK_ALIKES = 8
# One frame often cannot tell the moments of a slow scene apart, and the right video is then worth knowing. So another
# moment of it counts for little.
OTHER_MOMENT = 0.2
SCREENSHOTS = 2
METHOD = build_method(new_index_config(Config()), Config(), torch.device("cpu"))


class Truth(NamedTuple):
    """Of one query."""

    rate: float
    pieces: list[dict]

    def errors(self, reference: Video, frames: NDArray, thumbnails: NDArray) -> NDArray:
        """How far each thumbnail is from the moment that its frame shows, in multiples of what frames may be off."""
        times, hold = frames / QUERY_RATE, 1 / self.rate - 1 / RATE
        errors, start = np.full(len(frames), np.inf), 0.0
        for piece in self.pieces:
            speed, end = piece["speed"], start + piece["seconds"]
            if piece["source"] == reference.location:
                shown = piece["start"] + abs(speed) * (
                    times - hold / 2 - start if speed >= 0 else end - times + hold / 2
                )
                apart = abs(shown - float(reference.id) - thumbnails / THUMBNAIL_RATE)
                apart /= 0.12 + abs(speed) * (0.06 + hold * 0.6)
                # A paused frame is no copy of a stretch of time, and no mistake either.
                apart = np.maximum(apart, 1.5 * (speed == 0))
                errors = np.where((times > start - 0.04) & (times < end + hold), np.minimum(errors, apart), errors)
            start = end
        return errors


def labels(errors: NDArray) -> NDArray:
    """1 for right, 0 for wrong, and NaN for near misses."""
    return np.where(errors < 1, 1, np.where(errors > 2.5, 0, np.nan))


def libraries(folder: Path, sources: list[str]) -> list[Snapshot]:
    """A video's `location` is its source, and its `id` the second of that at which it begins."""
    entries: list[list] = [[], [], [], []]
    r = Random(0)

    def entry(chunk, source: str, start: int, end: float) -> tuple[Video, Tensors]:
        frames = {
            name: chunk.frames[name][start * view.rate : view.ticks_before(end)]
            for name, view in METHOD.stored_views.items()
        }
        stored = METHOD.extract([replace(chunk, frames=frames, end=end - start)])
        return Video(str(start), end - start, chunk.width, chunk.height, location=source), stored

    for number, source in enumerate(sources):
        paths = Path(source), folder / "edited" / f"{number}.mp4"
        plain, edited = (next(joined_chunks(read_video(path, METHOD.stored_views), 10**6)) for path in paths)
        entries[0].append(entry(plain, source, 0, plain.end))
        entries[1].append(entry(edited, source, 0, edited.end))
        start = 0
        while start < plain.end - 3:
            end = start + r.randint(4, 16)
            entries[2 + (len(entries[2]) > len(entries[3]))].append(entry(plain, source, start, min(end, plain.end)))
            start = end
    return [Snapshot.in_memory(own) for own in entries]


def unrivalled(tracks: list[Track]) -> Iterator[Track]:
    """Without those that a better one would mostly hide, whatever their score."""
    for track in tracks:
        rivals = (one.run for one in tracks if one.run.weight > track.run.weight and same_place(one.box, track.box))
        shared = (min(run.end, track.run.end) - max(run.start, track.run.start) for run in rivals)
        if max(shared, default=0) < track.run.frames / 2:
            yield track


def screenshot(chunk: Chunk, second: float) -> Chunk:
    """For a second of the chunk at which all views tick."""
    ticks = {name: round(second * view.rate) for name, view in METHOD.query_views.items()}
    return replace(chunk, frames={name: chunk.frames[name][at : at + 1] for name, at in ticks.items()}, end=1 / RATE)


def freeze_row(truth: Truth, second: float, library: Snapshot, freeze: Freeze) -> NDArray:
    thumbnails = np.linspace(*freeze.span, 40) * THUMBNAIL_RATE
    error = truth.errors(library.videos[freeze.reference.number], np.full(40, second * QUERY_RATE), thumbnails).min()
    count = 1 if error < 3 else LOOK_ALIKES if error == np.inf else OTHER_MOMENT * (error > 12)
    return np.array([error < 3, count, *freeze.features])


class Samples:
    """What a search measures, with the truth of it."""

    def __init__(self, folder: Path) -> None:
        facts, r = json.loads((folder / "truth.json").read_text()), Random(0)
        self.libraries, self.queries, self.screenshots = libraries(folder, facts["sources"]), [], []
        for number, truth in enumerate(facts["queries"]):
            chunks = list(read_video(folder / "queries" / f"{number}.mp4", METHOD.query_views))
            self.queries.append((Truth(**truth), list(METHOD.extract_query(chunks))))
            for tick in r.sample(range(len(chunks[0].frames["large"]) - 1), SCREENSHOTS):
                pieces = list(METHOD.extract_query([screenshot(chunks[0], second := tick / QUERY_POINT_RATE)]))
                self.screenshots.append((Truth(**truth), second, pieces))

    def collect(self, scorer: Scorer, turn: int) -> None:
        """Each query is searched in half of the libraries, which `turn` changes."""
        self.tiles, self.runs = [], []
        for number, library in enumerate(self.libraries):
            self._search(self.queries[(number + turn) % 2 :: 2], library, scorer)

    def freezes(self) -> list[NDArray]:
        """For each screenshot's comparisons: whether it is right, how much it counts, and its measurements."""
        rows = []
        for number, library in enumerate(self.libraries):
            own, planners = self.screenshots[number % 2 :: 2], deque()

            class Recorder(Planner):
                def __init__(self, *arguments: Any, planners: deque = planners) -> None:
                    super().__init__(*arguments)
                    planners.append(self)

            class Recording(Search):
                planner_type = Recorder

            search = Recording(library, METHOD.searching, METHOD.codebook, METHOD.scorer, METHOD.device)
            for (truth, second, _), _ in zip(own, search((pieces, Scope(enough=4)) for *_, pieces in own), strict=True):
                rows += (freeze_row(truth, second, library, one) for one in planners.popleft().shots.freezes)
        return [row for row in rows if row[1]]

    def _search(self, queries: list[tuple[Truth, list[Tensors]]], library: Snapshot, scorer: Scorer) -> None:
        waiting, truths = deque(), iter(truth for truth, _ in queries)
        add_tile = self.add_tile

        class Recorder(Planner):
            def __init__(self, *arguments: Any) -> None:
                super().__init__(*arguments)
                self.truth = next(truths)
                waiting.append(self)

            def absorb(self, results: list, *shots: list) -> None:
                for tile, line, pairs in results:
                    add_tile(self.truth, library.videos[tile.reference.number], line, pairs)
                super().absorb(results, *shots)

        class Recording(Search):
            planner_type = Recorder

        search = Recording(library, METHOD.searching, METHOD.codebook, scorer, METHOD.device)
        for _ in search((pieces, Scope(enough=4)) for _, pieces in queries):
            planner = waiting.popleft()
            for reference, tracks in planner.tracks.items():
                for track in unrivalled(tracks):
                    self.add_run(planner.truth, library.videos[reference.number], track.run)

    def add_tile(self, truth: Truth, reference: Video, line: Line, pairs: NDArray) -> None:
        if not len(pairs):
            return
        evidence = labels(truth.errors(reference, pairs["frame"], pairs["thumbnail"]))
        around = np.arange(pairs["thumbnail"][0] - 3, pairs["thumbnail"][-1] + 4)
        on_true_line = (truth.errors(reference, line.frame(around), around) < 1).sum() >= 2
        table = np.column_stack([evidence if on_true_line else evidence * np.nan, evidence, pairs["features"]])
        self.tiles.append(np.pad(table, ((0, PAIRS - len(pairs)), (0, 0)), constant_values=np.nan))

    def add_run(self, truth: Truth, reference: Video, run: Run) -> None:
        errors = truth.errors(reference, run.pairs["frame"], run.pairs["thumbnail"])
        if (right := (errors < 2.5).mean() >= 0.5) or not (errors < 6).any():
            self.runs.append(np.append(right, run.features))


def fitted(layers: dict, features: Tensor, loss: Callable[[Tensors, Tensor, Tensor], Tensor], steps: int) -> Tensors:
    """Layers of these shapes for (N, ..., F) features. They are fitted to standardised ones, which is then undone."""
    shapes = {
        f"{name}.{part}": shape[:size] for name, shape in layers.items() for part, size in (("weight", 2), ("bias", 1))
    }
    rows = features.flatten(0, -2)
    rows = rows[rows.abs().sum(1) > 0]
    mean, scale = rows.mean(0), rows.std(0).clamp_min(0.3)
    free = {
        name: (torch.randn(shape) * (len(shape) > 1) / (2 * shape[-1]) ** 0.5).requires_grad_()
        for name, shape in shapes.items()
    }

    def weights() -> Tensors:
        own = dict(free)
        name, bias = list(shapes)[:2]
        own[name] = free[name] / scale
        own[bias] = free[bias] - own[name] @ mean
        return own

    optimiser = torch.optim.AdamW(free.values(), 0.01, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in range(steps):
        chosen = torch.randint(len(features), (256,))
        noisy = features[chosen] + NOISE * scale * torch.randn_like(features[chosen]) * (features[chosen] != 0)
        optimiser.zero_grad()
        loss(weights(), noisy, chosen).backward()
        optimiser.step()
        schedule.step()
    print(f"  {len(features)} samples, loss {loss(weights(), features, torch.arange(len(features))).item():.4f}")
    return {name: tensor.detach() for name, tensor in weights().items()}


def fit_pairs(tiles: list[NDArray]) -> Tensors:
    table = torch.tensor(np.array(tiles), dtype=torch.float32)
    truth, features = table[..., :2], table[..., 2:].nan_to_num()
    widths = {
        "pair": (PAIR_WIDTH, features.shape[2]),
        "context": (CONTEXT_WIDTH, 4 * PAIR_WIDTH),
        "odds": (2, CONTEXT_WIDTH),
    }

    def loss(weights: Tensors, features: Tensor, chosen: Tensor) -> Tensor:
        known = ~truth[chosen].isnan()
        return F.binary_cross_entropy_with_logits(pair_odds(features, weights)[known], truth[chosen][known])

    return fitted(widths, features, loss, 8000)


def fit_runs(runs: list[NDArray]) -> Tensors:
    table = torch.tensor(np.array(runs), dtype=torch.float32)

    def loss(weights: Tensors, features: Tensor, chosen: Tensor) -> Tensor:
        odds = F.linear(features, weights["run.weight"], weights["run.bias"])
        return F.binary_cross_entropy_with_logits(odds, table[chosen, :1])

    weights = fitted({"run": (1, table.shape[1] - 1)}, table[:, 1:], loss, 3000)
    return weights | {"run.bias": weights["run.bias"] - math.log(LOOK_ALIKES)}


def fit_freezes(rows: list[NDArray]) -> Tensors:
    table = torch.tensor(np.array(rows), dtype=torch.float32)

    def loss(weights: Tensors, features: Tensor, chosen: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(freeze_odds(features, weights), table[chosen, 0], table[chosen, 1])

    return fitted({"freeze": (FREEZE_WIDTH, table.shape[1] - 2), "frozen": (1, FREEZE_WIDTH)}, table[:, 2:], loss, 4000)


def fit(folder: list[Path], passes: int) -> None:
    with torch.inference_mode():
        sets, tiles = [*map(Samples, folder)], []
        freezes = [row for samples in sets for row in samples.freezes()]
    weights = shipped_weights() | fit_freezes(freezes)
    for turn in range(passes):
        with torch.inference_mode():
            for samples in sets:
                samples.collect(Scorer(weights, METHOD.device), turn)
        tiles += (tile for samples in sets for tile in samples.tiles)
        # Runs are measured by the pairs' odds, so the last pass leaves those as they are.
        runs = [run for samples in sets for run in samples.runs]
        weights |= fit_runs(runs) | (fit_pairs(tiles) if turn < passes - 1 else {})
    safetensors.torch.save_file(weights, WEIGHTS)


@torch.inference_mode()
def check(folder: Path) -> None:
    samples, runs = Samples(folder), []
    for turn in range(2):
        samples.collect(METHOD.scorer, turn)
        runs += samples.runs
    right, scores = np.array([(run[0], probability(METHOD.scorer.run(run[1:]))) for run in runs]).T
    counts = np.where(right, 1, LOOK_ALIKES)
    print("| Score | Copies | Look-alikes | Mean score | Share of copies |\n|---|--:|--:|--:|--:|")
    for low, high in pairwise((0, 0.01, 0.1, 0.5, 0.9, 0.99, 1)):
        own = (scores > low) & (scores <= high)
        mean, share = (np.average(values[own], weights=counts[own]) for values in (scores, right))
        print(f"| {low} to {high} | {right[own].sum():.0f} | {(1 - right[own]).sum():.0f} | {mean:.3f} | {share:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    options = {command: commands.add_parser(command.__name__) for command in (make, fit, check)}
    for command, own in options.items():
        own.set_defaults(command=command)
        own.add_argument("folder", type=Path, nargs="+" if command is fit else None)
    options[make].add_argument("footage", type=Path, nargs="+")
    options[make].add_argument("--seed", type=int, default=1)
    options[make].add_argument("--count", type=int, default=700)
    options[make].add_argument("--workers", type=int, default=2)
    options[fit].add_argument("--passes", type=int, default=4, help="0 refits only the model for single frames")
    arguments = vars(parser.parse_args())
    torch.manual_seed(0)
    torch.set_num_threads(1)
    arguments.pop("command")(**arguments)


if __name__ == "__main__":
    main()
