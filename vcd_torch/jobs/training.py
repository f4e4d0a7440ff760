"""Learns a method's codebook from videos."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch

from vcd_torch.config import Config, parse_settings
from vcd_torch.engine.engine import Engine, nothing_readable
from vcd_torch.engine.progress import Progress
from vcd_torch.errors import VcdError
from vcd_torch.files import whole_or_absent
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.base import concatenate
from vcd_torch.methods.factory import codebook_bytes, new_index_config
from vcd_torch.options import Runtime
from vcd_torch.precision import full_precision
from vcd_torch.results import Outcome
from vcd_torch.sources.inputs import Input
from vcd_torch.video.frames import Chunk

MAX_SAMPLES = 400_000
_LOT = "lot"


def train_codebook(
    files: Sequence[Input], output: Path, config: Config, runtime: Runtime, progress: Progress | None
) -> Outcome:
    index_config = new_index_config(config, untrained=True)
    engine = Engine(index_config, config, runtime, progress)
    if engine.method.train_settings_type is None:
        raise VcdError(f"the method {index_config.method} has no codebook to train")
    settings = parse_settings(engine.method.train_settings_type, config.train, "train")

    def sample(chunks: Iterator[Chunk]) -> Tensors:
        return _lowest_lots(map(_draw_lots, engine.method.training_samples(chunks, settings)))

    outcome = Outcome()
    samples = _lowest_lots(
        part for _, part in engine.map("Sampling", sample, files, engine.method.query_views, outcome)
    )
    if not samples:
        raise nothing_readable(outcome) if outcome.skipped else VcdError("the videos show nothing to train on")
    del samples[_LOT]
    with torch.no_grad(), full_precision():
        codebook = engine.method.train(samples, settings)
    with whole_or_absent(output) as partial:
        partial.write_bytes(codebook_bytes(index_config.method, codebook))
    return outcome


def _draw_lots(batch: Tensors) -> Tensors:
    """Seeded by the content, so that the choice does not depend on which file finishes first."""
    first = next(iter(batch.values()))
    generator = torch.Generator().manual_seed(zlib.crc32(first.cpu().numpy().tobytes()))
    return batch | {_LOT: torch.rand(len(first), generator=generator, dtype=torch.float64).to(first.device)}


def _lowest_lots(batches: Iterable[Tensors]) -> Tensors:
    """A uniform sample of a stream of any length, in bounded memory."""

    def thin(batches: list[Tensors]) -> Tensors:
        joined = concatenate(batches)
        order = joined[_LOT].argsort()[:MAX_SAMPLES]
        return {name: tensor[order] for name, tensor in joined.items()}

    held: list[Tensors] = []
    for batch in filter(None, batches):
        held.append(batch)
        if sum(len(part[_LOT]) for part in held) > 1.5 * MAX_SAMPLES:
            held = [thin(held)]
    return thin(held) if held else {}
