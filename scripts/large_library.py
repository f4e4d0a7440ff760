"""Build large libraries, and measure a search and an addition in them.

    python scripts/large_library.py distract FOOTAGE INDEX --hours 10   # add distractors, really extracted
    python scripts/large_library.py simulate INDEX --hours 1000         # fill up with simulated entries
    python scripts/large_library.py measure INDEX QUERY                 # time and memory

Distractors are pieces of FOOTAGE, recombined as collages and warped, and then described like any video. Simulated
entries are drawn from the postings that the index holds, so their cells are as crowded as real ones; they are good
for time and memory, and say nothing about accuracy.
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from vcd_torch import Index
from vcd_torch.config import Config
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.shard import KEY, ROW, Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Method
from vcd_torch.methods.factory import build_method
from vcd_torch.methods.geometric.keys import CELL_SHIFT
from vcd_torch.methods.geometric.settings import POINT_RATE, THUMBNAIL_RATE
from vcd_torch.methods.geometric.thumbnails import shrink
from vcd_torch.results import Video
from vcd_torch.sources.discovery import find_videos
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import Chunk, View

SECONDS, PIECE_SECONDS, ASPECT = 240, 8, 16 / 9


def method_of(index: Path) -> Method:
    return build_method(FolderStore(index).index_config(), Config(), torch.device("cpu"))


def distract(footage: Path, index: Path, hours: float) -> None:
    method = method_of(index)
    views = method.stored_views
    size = views["detail"].size(ASPECT)
    pool = torch.cat(
        [
            shrink(torch.from_numpy(chunk.frames["all"]), size).byte()
            for file in find_videos(footage)
            for chunk in read_video(Path(file.id), {"all": View(THUMBNAIL_RATE, views["detail"].area)})
        ]
    )

    def warped() -> torch.Tensor:
        first = int(torch.randint(len(pool) - PIECE_SECONDS * THUMBNAIL_RATE, ()))
        pictures = pool[None, first : first + PIECE_SECONDS * THUMBNAIL_RATE].float()
        warp = torch.eye(2, 3) * torch.empty(2, 1).uniform_(0.5, 1.3) + 0.25 * torch.randn(2, 3)
        ripple = F.interpolate(0.06 * torch.randn(1, 2, 5, 8), size, mode="bicubic").permute(0, 2, 3, 1)
        grid = F.affine_grid(warp[None], [1, 1, *size], align_corners=False) + ripple
        return F.grid_sample(pictures, grid, padding_mode="reflection", align_corners=False)[0]

    def chunks() -> Iterator[Chunk]:
        for start in range(0, SECONDS, 2 * PIECE_SECONDS):
            share = (6 * F.interpolate(torch.randn(2, 1, 2, 3), size, mode="bicubic")).sigmoid()
            pictures = torch.cat([warped().lerp(warped(), part) for part in share])
            detail = pictures[:: THUMBNAIL_RATE // POINT_RATE]
            small = shrink(pictures, views["small"].size(ASPECT))
            yield Chunk({"detail": detail.byte().numpy(), "small": small.byte().numpy()}, start, start + 16, 480, 270)

    for number in range(round(hours * 3600 / SECONDS)):
        FolderStore(index).add([(Video(f"/distractors/{number}", SECONDS, 480, 270), method.extract(chunks()))])


def simulate(index: Path, hours: float) -> None:
    for batch in simulated(FolderStore(index).snapshot(), hours):
        FolderStore(index).add(list(batch))


def simulated(snapshot: Snapshot, hours: float, length: int = SECONDS) -> list[Iterator[tuple[Video, Tensors]]]:
    """The entries that fill it up to so many hours, in batches as large as the shards that merging ends up with."""
    real = snapshot.lookup(torch.tensor([0]), torch.tensor([2**62])).columns
    thumbnails, _ = snapshot.joined("thumbnails", torch.device("cpu"))
    seconds = sum(video.duration for video in snapshot.videos)
    count = round(len(real["key"]) / seconds * length)
    signs = (1 << CELL_SHIFT) - (1 << CELL_SHIFT - 32)

    def entry(number: int) -> tuple[Video, Tensors]:
        draw = partial(torch.randint, generator=torch.Generator().manual_seed(number))
        cell, code, place = draw(len(real["key"]), (3, count))
        first = int(draw(len(thumbnails) - length * THUMBNAIL_RATE, ()))
        return Video(f"/simulated/{number}", length, 480, 270), {
            KEY: real["key"][cell] & ~signs | real["key"][code] & signs,
            ROW: draw(length * POINT_RATE, (count,), dtype=torch.int32),
            "postings.position": real["position"][place],
            "thumbnails": thumbnails[first : first + length * THUMBNAIL_RATE],
            "stills": snapshot.tensor(0, "stills")[:0],
            "still_spans": snapshot.tensor(0, "still_spans")[:0],
        }

    numbers = range(round((hours * 3600 - seconds) / length))
    return [map(entry, numbers[first : first + 300]) for first in range(0, len(numbers), 300)]


def measure(index: Path, query: Path) -> None:
    torch.set_num_threads(1)
    method, library = method_of(index), Index(index)
    started = time.perf_counter()
    stored = FolderStore(index).snapshot()
    opened = time.perf_counter() - started

    searches, additions = [], []
    for _ in range(5):
        started = time.perf_counter()
        found = method.search(method.extract_query(read_video(query, method.query_views)), stored)
        searches.append(time.perf_counter() - started)
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    peak, mapped = (int(status[name].split()[0]) / 1e6 for name in ("VmHWM", "RssFile"))
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copy(query, folder)
            started = time.perf_counter()
            library.add(copy)
            additions.append(time.perf_counter() - started)
            library.remove(copy)
    facts = library.info()
    figures = {
        "hours": facts.seconds / 3600,
        "megabytes_an_hour": facts.size_bytes / 1e6 / (facts.seconds / 3600),
        "open_s": opened,
        "first_search_s": searches[0],
        "median_search_s": np.median(searches),
        "matches": len(found),
        "peak_gigabytes_beside_mapped_files": peak - mapped,
        "median_addition_s": np.median(additions),
    }
    print(json.dumps({name: round(float(value), 3) for name, value in figures.items()}, indent=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for command, paths in ((distract, ("footage", "index")), (simulate, ("index",)), (measure, ("index", "query"))):
        options = commands.add_parser(command.__name__)
        options.set_defaults(command=command)
        for name in paths:
            options.add_argument(name, type=Path)
        if command is not measure:
            options.add_argument("--hours", type=float, required=True)
    arguments = vars(parser.parse_args())
    torch.manual_seed(0)
    with torch.inference_mode():
        arguments.pop("command")(**arguments)


if __name__ == "__main__":
    main()
