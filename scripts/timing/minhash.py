"""Times a `minhash` search of 30 s queries in 6.1 hours of features, beside a NumPy loop over window positions.

    python scripts/timing minhash FOOTAGE --output results

The features of FOOTAGE are repeated to fill the hours. They and the queries are kept in the output folder, which may be
that of `vcd eval --preset chiu-wang`. The loop runs only the coarse stage, and must pick the same windows.
"""

import argparse
import math
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np
import torch

from vcd_torch.config import Config
from vcd_torch.evaluation.experiments.bench import Bench
from vcd_torch.evaluation.experiments.chiu_wang import COST_EDIT, SECONDS
from vcd_torch.evaluation.queries.planning import plan_whole_copies
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.minhash.method import MinHash
from vcd_torch.methods.minhash.settings import RATE, SearchSettings
from vcd_torch.methods.minhash.windows import STILL, candidate_lengths
from vcd_torch.options import Runtime
from vcd_torch.sources.discovery import find_videos


class NumpyLoop:
    """CF+VL+AT's coarse stage, a window at a time. All that does not depend on the query is worked out beforehand."""

    def __init__(self, library: Snapshot, vocabulary: int, settings: SearchSettings) -> None:
        self.vocabulary, self.settings = vocabulary, settings
        words, starts = (tensor.numpy() for tensor in library.joined("words", torch.device("cpu")))
        distances = library.joined("distances", torch.device("cpu"))[0].numpy()
        self.words = words.astype(np.intp)
        self.signatures = np.full((len(words), settings.frame_hashes), vocabulary)
        for signature, frame in zip(self.signatures, words, strict=True):
            smallest = np.unique(frame)[: settings.frame_hashes]
            signature[: len(smallest)] = smallest
        positions = np.arange(len(words))
        self.remaining = np.repeat(starts[1:], np.diff(starts)) - positions
        snippets = np.minimum(self.remaining, settings.snippet)
        before = np.concatenate([[0], distances.cumsum(dtype=np.float64)])
        self.pace = (before[positions + snippets] - before[positions]) / snippets

    def candidate_lengths(self, query: Tensors) -> np.ndarray:
        settings, vocabulary, k = self.settings, self.vocabulary, self.settings.window_hashes
        count, travelled = len(query["words"]), float(query["distances"].double().sum())
        query_set = np.setdiff1d(query["words"].cpu().numpy(), [vocabulary])
        in_query = np.isin(np.arange(vocabulary), query_set[:k])
        shortest = math.ceil(count / settings.max_speed)
        moving = (self.pace >= STILL) & (travelled >= STILL * count)
        lengths = np.where(moving, travelled / np.maximum(self.pace, STILL), count).round()
        lengths = np.minimum(lengths.clip(shortest, int(count * settings.max_speed)).astype(int), self.remaining)

        candidates = np.zeros_like(lengths)
        for position, length in enumerate(lengths.tolist()):
            if length < shortest:
                continue
            seen = np.zeros(vocabulary + 1, bool)
            seen[self.signatures[position : position + length]] = True
            signature = seen[:vocabulary].nonzero()[0][:k]
            if not (shared := np.count_nonzero(in_query[signature])):
                continue
            similarity = shared / min(k, len(query_set) + len(signature) - shared)
            seen[self.words[position : position + length]] = True
            size = np.count_nonzero(seen[:vocabulary])
            overlap = settings.threshold * min(size, len(query_set))
            if similarity >= settings.slack * overlap / (size + len(query_set) - overlap) - 1e-6:
                candidates[position] = length
        return candidates


def best_milliseconds(work: Callable[[Tensors], Any], queries: list[Tensors], repeats: int) -> float:
    """The mean over the queries of each one's fastest run."""

    def seconds(query: Tensors) -> float:
        began = time.perf_counter()
        work(query)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter() - began

    return 1000 * fmean(min(seconds(query) for _ in range(repeats)) for query in queries)


@torch.inference_mode()  # as in the engine
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("footage", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--hours", type=float, default=6.1)
    parser.add_argument("--queries", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    torch.set_num_threads(1)

    bench = Bench(
        find_videos(options.footage), [], options.output, Config(method="minhash"), Runtime(options.device, workers=0)
    )
    footage, fingerprints = bench.footage(needs_unrelated=False), bench.fingerprints()
    rendered = bench.render(plan_whole_copies(footage, [COST_EDIT], options.queries, SECONDS, bench.seed))
    queries = [fingerprint.pieces[0] for fingerprint in fingerprints.queries([query.path for query in rendered])]
    entries, frames = [], 0
    for fingerprint in cycle(fingerprints.stored(footage.references)):
        entries.append((fingerprint.video, fingerprint.pieces[0]))
        if (frames := frames + len(fingerprint.pieces[0]["words"])) >= options.hours * 3600 * RATE:
            break
    library, method = Snapshot.in_memory(entries), cast(MinHash, fingerprints.method())
    target = method.target(library)
    loop = NumpyLoop(library, target.vocabulary, method.searching)

    def coarse(query: Tensors) -> torch.Tensor:
        return candidate_lengths(query, target, method.searching)

    if not all(np.array_equal(coarse(query).cpu(), loop.candidate_lengths(query)) for query in queries):
        raise SystemExit("the loop and the method chose different windows")
    slow = best_milliseconds(loop.candidate_lengths, queries, options.repeats)
    whole = best_milliseconds(lambda query: method.search([query], library), queries, options.repeats)
    print(f"{frames / RATE / 3600:.1f} hours, {frames} positions, {len(queries)} queries, one thread, {method.device}")
    print(f"NumPy loop, coarse stage only  {slow:7.1f} ms")
    print(f"minhash, coarse stage          {best_milliseconds(coarse, queries, options.repeats):7.1f} ms")
    print(f"minhash, whole search          {whole:7.1f} ms, {slow / whole:.1f} times as fast as the loop")
