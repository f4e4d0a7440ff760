"""Take screenshots from a benchmark's queries, and score a search with them.

    python scripts/screenshots.py BENCHMARK INDEX [--each 2] [--seed 1]

BENCHMARK holds `queries/`, `queries.csv` and `ground_truth.csv`. Each copy gives so many JPEG files from random
moments, and so does each query without a copy. They are kept in BENCHMARK/screenshots.
"""

import argparse
import csv
import random
from collections import Counter, defaultdict
from itertools import takewhile
from pathlib import Path

import av

from vcd_torch import Index

# In seconds: kept clear of a copy's ends, and by which the moment that is found may be off.
MARGIN, TOLERANCE = 0.15, 0.5


def rows_of(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def write_screenshot(video: Path, second: float, target: Path) -> None:
    with av.open(video) as source, av.open(target, "w", format="mjpeg") as image:
        source.seek(round(second * av.time_base))
        *_, frame = takewhile(lambda frame: frame.time <= second, source.decode(video=0))
        stream = image.add_stream("mjpeg", options={"qmin": "4", "qmax": "4"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, "yuvj420p"
        image.mux([*stream.encode(frame), *stream.encode()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", type=Path)
    parser.add_argument("index", type=Path)
    parser.add_argument("--each", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    folder, chance, copies, shots = arguments.benchmark, random.Random(arguments.seed), defaultdict(list), {}
    (folder / "screenshots").mkdir(exist_ok=True)
    for row in rows_of(folder / "ground_truth.csv"):
        times = (float(row[name]) for name in ("query_start", "query_end", "ref_start", "ref_end"))
        copies[row["query_id"]].append((row["ref_id"], *times))
    for row in rows_of(folder / "queries.csv"):
        for reference, start, end, ref_start, ref_end in (
            copies[row["query_id"]] or [(None, 0, 5, 0, 5)]
        ) * arguments.each:
            second = chance.uniform(start + MARGIN, end - MARGIN)
            if not (path := folder / "screenshots" / f"{row['query_id']}-{second:.2f}.jpg").exists():
                write_screenshot(folder / "queries" / f"{row['query_id']}.mp4", second, path)
            shots[str(path)] = (
                row["kind"],
                reference,
                ref_start + (second - start) * (ref_end - ref_start) / (end - start),
            )

    found, tally, missed = defaultdict(list), Counter[str](), Counter[str]()
    for match in Index(arguments.index, workers=0).search(list(shots)):
        found[match.query_id].append(match)
    for path, (kind, reference, moment) in shots.items():
        right = [match for match in found[path] if Path(match.ref_id).stem == reference]
        group = "copies" if reference else kind
        tally[group] += 1
        tally[f"{group} with another reference"] += len(found[path]) > len(right)
        if reference:
            tally["copies with the right reference"] += bool(right)
            tally["copies with the right moment"] += any(
                one.ref_start - TOLERANCE < moment < one.ref_end + TOLERANCE for one in right
            )
            missed[kind] += not right
    print(*(f"{name}: {count}" for name, count in sorted(tally.items())), f"Missed: {dict(+missed)}", sep="\n")


if __name__ == "__main__":
    main()
