"""Time each of Kornia's primitives against the one that stands in for it, in CPU time on one core.

python scripts/timing primitives
"""

import argparse
import time
from collections.abc import Callable

import torch

from vcd_torch.features import descriptors, keypoints, tracking

FRAMES, POINTS = 64, 60


def milliseconds(work: Callable[[], object], repeats: int = 9) -> float:
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(1000 * (time.process_time() - began))
    return min(times)


@torch.inference_mode()
def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.set_num_threads(1)
    start = time.process_time()
    import kornia

    print(f"Importing Kornia: {time.process_time() - start:.2f} s, after {start:.2f} s for Python and torch\n")
    frames = 255 * torch.rand(FRAMES, 108, 192)
    packed, level = frames[None].to(memory_format=torch.channels_last), next(keypoints.pyramid(frames, 1))
    patches = torch.rand(FRAMES * POINTS, descriptors.PATCH, descriptors.PATCH)
    inner, sift = patches[:, None, 1:-1, 1:-1].contiguous(), kornia.feature.SIFTDescriptor(descriptors.PATCH - 2)
    pairs = {
        "gaussian_blur2d": (
            lambda: kornia.filters.gaussian_blur2d(packed, 5, (1.0, 1.0), "replicate"),
            lambda: next(keypoints.pyramid(packed[0], 1)),
        ),
        "hessian_response": (
            lambda: kornia.feature.hessian_response(frames[:, None]),
            lambda: keypoints.hessian_response(level),
        ),
        "SIFTDescriptor": (lambda: sift(inner), lambda: descriptors.root_sift(patches)),
        "harris_response": (
            lambda: kornia.feature.harris_response(frames[:, None]),
            lambda: tracking.harris_response(frames),
        ),
    }
    print(f"| Milliseconds for {FRAMES} frames of 192x108 | Kornia | Ours | Ratio |\n|---|--:|--:|--:|")
    for name, works in pairs.items():
        theirs, ours = map(milliseconds, works)
        print(f"| `{name}` | {theirs:.1f} | {ours:.1f} | {theirs / ours:.0f} |")
