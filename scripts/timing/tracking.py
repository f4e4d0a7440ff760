"""Times Harris corners and KLT tracking beside OpenCV's, on the same frames and one CPU thread.

    python scripts/timing tracking [VIDEO] [--device cuda]

Needs the extra `test`. Decoding is not counted.
"""

import argparse
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import cv2
import kornia
import numpy as np
import torch

from vcd_torch.evaluation.tables import Table
from vcd_torch.features.tracking import LEVELS, WINDOW, build_pyramid, harris_corners, track
from vcd_torch.jobs.demo import sample_clip
from vcd_torch.methods.trajectory.extraction import cut_spans, follow_corners
from vcd_torch.methods.trajectory.settings import AREA, DescribeSettings
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import Pixels, View

SETTINGS = DescribeSettings()
BATCH, CHUNKS, RUNS = 32, 2, 5
THREE_ITERATIONS = {"criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 3, 0.01)}


def milliseconds(work: Callable[[], object], pictures: int, device: torch.device) -> float:
    """For one frame, in the fastest of several runs."""
    times = []
    for _ in range(RUNS):
        began = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - began)
    return 1000 * min(times) / pictures


def opencv_corners(picture: Pixels) -> np.ndarray:
    corners = cv2.goodFeaturesToTrack(picture, SETTINGS.points, 1e-6, 4, useHarrisDetector=True)
    return np.zeros((0, 2), np.float32) if corners is None else corners[:, 0]


def opencv_track(before: Pixels, after: Pixels, points: np.ndarray, **options: tuple) -> np.ndarray:
    """The points that were found."""
    if not len(points):
        return points
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, points, None, winSize=(WINDOW, WINDOW), maxLevel=LEVELS - 1, **options
    )
    return moved[found[:, 0] == 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video", nargs="?", type=Path, help="the default is a clip of the demo")
    parser.add_argument("--device", type=torch.device, default="cpu")
    arguments = parser.parse_args()
    device = arguments.device
    torch.set_num_threads(1)
    cv2.setNumThreads(1)

    chunks = read_video(arguments.video or sample_clip("bikes"), {"grey": View(SETTINGS.rate, AREA)})
    batches = [torch.as_tensor(chunk.frames["grey"], device=device) for chunk in islice(chunks, CHUNKS)]
    pictures = torch.cat(batches)
    pixels = pictures.cpu().numpy()
    firsts = np.linspace(0, len(pictures) - 2, BATCH).astype(int)
    before, after = pictures[firsts], pictures[firsts + 1]
    points = harris_corners(before.float(), SETTINGS.points)[0]
    pairs = list(zip(pixels[firsts], pixels[firsts + 1], points.cpu().numpy(), strict=True))

    def subshots() -> torch.Tensor:
        spans = cut_spans(batches, SETTINGS.peak_radius, SETTINGS.longest)
        return torch.cat([follow_corners(part, SETTINGS.points, SETTINGS.survival).begins for part in spans])

    begins = subshots().tolist()

    def opencv_subshots(**options: tuple) -> None:
        """It is told where the sub-shots begin, for free."""
        for step, is_first in enumerate(begins):
            if is_first:
                corners = opencv_corners(pixels[step])
            corners = opencv_track(pixels[step], pixels[step + 1], corners, **options)

    def each(work: Callable[[], object], count: int = BATCH) -> float:
        return milliseconds(work, count, device)

    harris = each(lambda: [opencv_corners(pair[0]) for pair in pairs])
    rows = [
        ["Harris corners", each(lambda: harris_corners(before.float(), SETTINGS.points)), harris, None],
        [
            "KLT, with both pyramids",
            each(lambda: track(build_pyramid(before), build_pyramid(after), points)),
            each(lambda: [opencv_track(*pair) for pair in pairs]),
            each(lambda: [opencv_track(*pair, **THREE_ITERATIONS) for pair in pairs]),
        ],
        [
            "All sub-shots of the video",
            each(subshots, len(pictures)),
            each(opencv_subshots, len(pictures)),
            each(lambda: opencv_subshots(**THREE_ITERATIONS), len(pictures)),
        ],
    ]
    stock = each(lambda: kornia.feature.harris_response(before[:, None].float()))
    print(f"Milliseconds a picture of {pixels.shape[2]}x{pixels.shape[1]}, {SETTINGS.points} points, on {device}\n")
    print(Table("", "", ["stage", "vcd-torch", "OpenCV", "OpenCV, 3 iterations"], rows).markdown())
    print(f"\nKornia's harris_response alone: {stock:.3f}")
