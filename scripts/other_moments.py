"""Measure false alarms on the hardest negatives: two different moments of one video.

    python scripts/other_moments.py VIDEOS...

Every 6 s, five seconds are stored and the five that follow a second later are searched for. Prints how many such
pairs reach each score. A video that really repeats itself will be among them.
"""

import argparse
from bisect import bisect_left
from pathlib import Path

import numpy as np
import torch

from vcd_torch.config import Config
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.factory import build_method, new_index_config
from vcd_torch.results import Video
from vcd_torch.sources.discovery import find_videos
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import Chunk, Views

LENGTH, STEP = 5, 6
SCORES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)


def moments(chunks: list[Chunk], views: Views) -> list[Chunk]:
    whole = {name: np.concatenate([chunk.frames[name] for chunk in chunks]) for name in views}
    return [
        Chunk(
            {name: whole[name][view.ticks_before(at) : view.ticks_before(at + LENGTH)] for name, view in views.items()},
            0,
            LENGTH,
            chunks[0].width,
            chunks[0].height,
        )
        for at in range(0, int(chunks[-1].end) - LENGTH + 1, STEP)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", nargs="+")
    config = Config(search={"min_score": SCORES[0]})
    method = build_method(new_index_config(config), config, torch.device("cpu"))
    scores = []
    for file in find_videos(parser.parse_args().videos):
        stored, queries = (
            moments(list(read_video(Path(file.id), views)), views)
            for views in (method.stored_views, method.query_views)
        )
        for number, (earlier, later) in enumerate(zip(stored, queries[1:], strict=False)):
            library = Snapshot.in_memory(
                [(Video("", LENGTH, earlier.width, earlier.height), method.extract([earlier]))]
            )
            found = method.search(method.extract_query([later]), library)
            scores.append(max((segment.score for _, segment in found), default=0.0))
            if scores[-1] >= 0.5:
                print(f"{Path(file.id)} at {number * STEP} s: {scores[-1]:.2f}")
    scores.sort()
    for least in SCORES:
        print(f"score {least} or more: {len(scores) - bisect_left(scores, least)} of {len(scores)} pairs")


if __name__ == "__main__":
    with torch.inference_mode():
        main()
