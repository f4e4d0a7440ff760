"""Measure how soon `Watcher` announces copies, and how well its events agree with a search of the recording.

    python scripts/live delay BENCH INDEX [--every N]

BENCH holds `queries/` and `ground_truth.csv`. Each query is decoded as `vcd watch` decodes a stream, and is searched
step by step, as it is by a watcher that keeps up. So all times are those of the stream, whatever the machine's load.
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import av
import numpy as np

from vcd_torch import Index, Watcher
from vcd_torch.live.looks import Step
from vcd_torch.video.decoding.stream import read_stream

SOON, CLOSE = 3.0, 0.3
TIMES = ("query_start", "query_end", "ref_start", "ref_end")


def events_of(path: Path, watcher: Watcher) -> list:
    stream = watcher._stream(path.stem)
    with tempfile.TemporaryFile(buffering=0) as file:
        with av.open(path) as video, av.open(file, "w", format="mpegts") as sent:
            copy = sent.add_stream_from_template(video.streams.video[0])
            for packet in (packet for packet in video.demux(video=0) if packet.size):
                packet.stream = copy
                sent.mux(packet)
        file.seek(0)
        chunks = list(read_stream(file.fileno(), watcher._views))
    return [*(event for chunk in chunks for event in stream.advance([Step(chunk, 0.0)])), *stream.finish()]


def shows(match, row: dict[str, str]) -> bool:
    overlaps = match.query_start < float(row["query_end"]) and float(row["query_start"]) < match.query_end
    return overlaps and Path(match.ref_id).stem == row["ref_id"]


def is_close(one, other) -> bool:
    return one.ref_id == other.ref_id and all(abs(getattr(one, name) - getattr(other, name)) <= CLOSE for name in TIMES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bench", type=Path)
    parser.add_argument("index", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take only every so-manyth query")
    parser.add_argument("--verbose", action="store_true", help="list what is late or differs")
    arguments = parser.parse_args()
    with (arguments.bench / "ground_truth.csv").open() as file:
        truth = list(csv.DictReader(file))
    index, delays, searched, equal, further, doubted = Index(arguments.index, workers=0), [], 0, 0, 0, 0
    seconds = spent = 0.0
    with Watcher(index) as watcher:
        for path in sorted((arguments.bench / "queries").glob("*.mp4"))[:: arguments.every]:
            began = time.process_time()
            events = events_of(path, watcher)
            spent, matches = spent + time.process_time() - began, index.search(path)
            seconds += matches.videos[str(path)].duration
            ends, notes = [one.match for one in events if one.confirmed], []
            for row in (row for row in truth if row["query_id"] == path.stem):
                starts = [one.stream_time for one in events if one.event == "start" and shows(one.match, row)]
                delays.append(min(starts, default=np.inf) - float(row["query_start"]))
                notes += [f"late by {delays[-1]:.1f} s: {list(row.values())}"] * (delays[-1] > SOON)
            missing = [match for match in matches if not any(is_close(match, one) for one in ends)]
            alone = [one for one in ends if not any(is_close(match, one) for match in matches)]
            retracted = [one.match for one in events if one.confirmed is False]
            searched, equal = searched + len(matches), equal + len(matches) - len(missing)
            further, doubted = further + len(alone), doubted + len(retracted)
            kinds = {"only searched": missing, "only watched": alone, "not confirmed": retracted}
            for note in (notes + [f"{kind}: {one}" for kind, own in kinds.items() for one in own]) * arguments.verbose:
                print(path.stem, note, flush=True)
    soon = sum(delay <= SOON for delay in delays)
    print(f"Copies announced within {SOON:g} s: {soon} of {len(delays)}; median delay {np.median(delays):.1f} s")
    print(f"Matches of a search that an end equals within {CLOSE} s: {equal} of {searched}")
    print(f"Other confirmed ends: {further}; starts that were not confirmed: {doubted}")
    print(f"{seconds:.0f} s of stream took {spent:.0f} CPU s")
