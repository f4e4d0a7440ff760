"""Give a benchmark of silent videos sound, to measure what pictures and sound find together.

    python scripts/add_soundtracks.py BENCHMARK REFERENCES OUTPUT --sound DIR --other-sound DIR

BENCHMARK holds `queries/` and `ground_truth.csv`. Each reference gets a file of --sound to itself, and each copy the
stretch of it that its pictures came with. A change of speed moves the pitch along or keeps it, by chance. The rest of
a query gets --other-sound. OUTPUT gets `references/`, `queries/` and the CSV files. It needs `ffmpeg`, and does not
encode the pictures again.
"""

import argparse
import csv
import random
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import av

RATE = 16000


def seconds_of(path: Path) -> float:
    with av.open(path) as file:
        return file.duration / av.time_base


def mux(video: Path, pieces: list[tuple[Path, float, float, str]], target: Path) -> None:
    """A piece is a file, which is looped, the second from which it is taken, the seconds it fills, and a filter."""
    inputs = [part for path, *_ in pieces for part in ("-stream_loop", "-1", "-i", path)]
    graph = [
        f"[{at}:a]aresample={RATE},aformat=channel_layouts=mono,atrim=start_sample={round(start * RATE)},{edit},"
        f"asetpts=N/SR/TB,atrim=end_sample={max(1, round(seconds * RATE))}[p{at}]"
        for at, (_, start, seconds, edit) in enumerate(pieces, 1)
    ]
    graph.append("".join(f"[p{at + 1}]" for at in range(len(pieces))) + f"concat={len(pieces)}:0:1[sound]")
    outputs = "-map", "0:v", "-map", "[sound]", "-c:v", "copy", "-b:a", "48k", target
    command = "ffmpeg", "-nostdin", "-v", "error", "-i", video, *inputs, "-filter_complex", ";".join(graph), *outputs
    subprocess.run(command, check=True)


def played_at(speed: float, keeps_pitch: bool) -> str:
    if abs(speed - 1) < 0.005:
        return "anull"
    return f"atempo={speed}" if keeps_pitch and speed >= 0.5 else f"asetrate={RATE * speed:.0f},aresample={RATE}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("benchmark", "references", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--sound", type=Path, required=True, help="with a file for each reference")
    parser.add_argument("--other-sound", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    chance, output = random.Random(arguments.seed), arguments.output
    references, sounds, others = (
        sorted(folder.iterdir()) for folder in (arguments.references, arguments.sound, arguments.other_sound)
    )
    if len(sounds) < len(references):
        parser.error(f"{len(references)} references need as many files of sound")
    for name in ("references", "queries"):
        (output / name).mkdir(parents=True)
    for table in arguments.benchmark.glob("*.csv"):
        shutil.copy(table, output)

    sound_of = {}
    for video, sound in zip(references, sounds, strict=False):
        mux(video, [(sound, 0, seconds_of(video), "anull")], output / "references" / video.name)
        sound_of[video.stem] = output / "references" / video.name

    copies = defaultdict(list)
    for row in csv.DictReader((output / "ground_truth.csv").read_text().splitlines()):
        times = (float(row[name]) for name in ("query_start", "query_end", "ref_start", "ref_end"))
        copies[row["query_id"]].append((*times, sound_of[row["ref_id"]]))

    def other(seconds: float) -> tuple[Path, float, float, str]:
        return (path := chance.choice(others)), chance.uniform(0, seconds_of(path)), seconds, "anull"

    for video in sorted((arguments.benchmark / "queries").iterdir()):
        pieces, reached = [], 0.0
        for start, end, ref_start, ref_end, sound in sorted(copies[video.stem]):
            edit = played_at((ref_end - ref_start) / (end - start), keeps_pitch=chance.random() < 0.5)
            pieces += [other(start - reached), (sound, ref_start, end - start, edit)]
            reached = end
        mux(video, [*pieces, other(seconds_of(video) - reached)], output / "queries" / video.name)


if __name__ == "__main__":
    main()
