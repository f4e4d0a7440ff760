"""Fill an index up with sound that copies nothing, to measure what a large library costs in recall and time.

    python scripts/large_sound_library.py INDEX SOUND... --extracted 30 --hours 1000

The first hours are really extracted: from pieces of SOUND, played backwards at another speed and pitch, and mixed.
The rest repeat those entries with a tenth of every key's signs flipped, so their cells are as crowded, and their votes
come in runs like real ones.
"""

import argparse
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import torch
import torch.nn.functional as F
from fit_sound import read_waveform, uniform
from torch import Tensor

from vcd_torch.index.folder import FolderStore
from vcd_torch.index.shard import KEY, SOUND, Tensors
from vcd_torch.methods.sound.extraction import Extraction, sound_codebook
from vcd_torch.methods.sound.keys import BAND_BITS, SIGNS
from vcd_torch.results import Video
from vcd_torch.video.samples import SAMPLE_RATE, Samples

SECONDS, PIECE_SECONDS = 240, 10
FLIPPED = 0.1
ENTRIES_A_SHARD = 1100


def extracted(sound: Tensor, codebook: Tensors) -> Tensors:
    def piece() -> Tensor:
        length = round(PIECE_SECONDS * SAMPLE_RATE * 2 ** uniform(-0.6, 0.6))
        first = int(torch.randint(len(sound) - length, ()))
        taken = sound[None, None, first : first + length].flip(2)
        return F.interpolate(taken / taken.std().clamp_min(1e-4), PIECE_SECONDS * SAMPLE_RATE, mode="linear").flatten()

    listener = Extraction.stored(codebook)
    for _ in range(SECONDS // PIECE_SECONDS):
        listener(Samples(0, (0.05 * (piece() + uniform(0, 1) ** 3 * piece())).numpy(), 0.0))
    return listener.finish()


def simulated(real: list[Tensors]) -> Iterator[Tensors]:
    masks = ((torch.rand(1 << 20, SIGNS) < FLIPPED).long() << torch.arange(BAND_BITS, BAND_BITS + SIGNS)).sum(1)
    yield from real
    for model in cycle(real):
        yield model | {KEY: model[KEY] ^ masks[torch.randint(len(masks), model[KEY].shape)]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("index", type=Path, help="one that holds sound")
    parser.add_argument("sound", type=Path, nargs="+")
    parser.add_argument("--extracted", type=float, default=30, help="hours")
    parser.add_argument("--hours", type=float, required=True)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    store = FolderStore(arguments.index)
    codebook = sound_codebook(store.index_config().sound, torch.device("cpu"))
    sound = torch.cat([read_waveform(path) for path in arguments.sound])
    real = [extracted(sound, codebook) for _ in range(round(arguments.extracted * 3600 / SECONDS))]
    entries = (
        (Video(f"/simulated/{number}", SECONDS, 0, 0), {SOUND + name: tensor for name, tensor in own.items()})
        for number, own in enumerate(islice(simulated(real), round(arguments.hours * 3600 / SECONDS)))
    )
    while batch := list(islice(entries, ENTRIES_A_SHARD)):
        store.add(batch)


if __name__ == "__main__":
    with torch.inference_mode():
        main()
