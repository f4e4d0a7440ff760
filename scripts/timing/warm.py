"""Time repeated calls of `Index.search` with its decoder processes, and with `workers=0`.

    python scripts/timing warm [INPUT...]

Each figure is the median of alternating calls, in milliseconds of wall time.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from made_inputs import make_input

from vcd_torch import Index


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="*", default=["one-frame", "10-seconds"], help="names from made_inputs.py")
    parser.add_argument("--calls", type=int, default=15)
    arguments = parser.parse_args()
    print("| Query | Default | `workers=0` | Ratio |\n|---|--:|--:|--:|")
    for name in arguments.inputs:
        with tempfile.TemporaryDirectory() as scratch:
            video, folder = make_input(name, Path(scratch)) / "0.mp4", Path(scratch, "index")
            Index(folder).add(video)
            times: dict[Index, list[float]] = {Index(folder): [], Index(folder, workers=0): []}
            for _ in range(arguments.calls):
                for index, own in times.items():
                    began = time.perf_counter()
                    index.search(video)
                    own.append(1000 * (time.perf_counter() - began))
        default, in_process = map(statistics.median, times.values())
        print(f"| {name} | {default:.0f} | {in_process:.0f} | {default / in_process:.2f} |")
