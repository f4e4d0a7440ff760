"""Compare a warm request to `vcd serve` with a warm Python call, and then send four times what the server can take.

    python scripts/live serving QUERIES INDEX [--files 12] [--seconds 40] [--workers N]

QUERIES is a folder of videos. Every answer is compared with that of the Python call. CPU seconds include the decoders',
and tell the throughput where other programs share the machine. Needs Linux.
"""

import argparse
import http.client
import json
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle
from pathlib import Path
from statistics import median

from live._usage import usage_of

from tests.server.running import serving
from vcd_torch import Index

ROUNDS, CLIENTS, OVERLOAD = 3, 8, 4


def is_same(answer: list[dict], matches: list) -> bool:
    return len(answer) == len(matches) and all(
        one["ref_id"] == other.ref_id and abs(one["query_start"] - other.query_start) < 0.1
        for one, other in zip(answer, matches, strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("queries", type=Path)
    parser.add_argument("index", type=Path)
    parser.add_argument("--files", type=int, default=12)
    parser.add_argument("--seconds", type=float, default=40, help="of each load")
    parser.add_argument("--workers", type=int, default=os.process_cpu_count())
    arguments = parser.parse_args()
    paths = sorted(arguments.queries.glob("*.mp4"))
    bodies = {path: path.read_bytes() for path in paths[:: max(1, len(paths) // arguments.files)]}
    index = Index(arguments.index, workers=arguments.workers)
    expected = {path: index.search(path).matches for path in bodies}

    with serving(arguments.index, "--workers", arguments.workers) as (server, url):

        def request(path: Path) -> int | str:
            with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=600)) as connection:
                connection.request("POST", "/search", bodies[path])
                answer = connection.getresponse()
                is_right = answer.status != 200 or is_same(json.load(answer)["matches"], expected[path])
                return answer.status if is_right else "wrong"

        for path in bodies:
            request(path)
        ratios, cpu = [], Counter[str]()
        for path in [*bodies] * ROUNDS:
            seconds = {}
            for name, call, pid in (("call", index.search, os.getpid()), ("request", request, server.pid)):
                cpu[name] -= usage_of(pid).cpu_seconds
                began = time.perf_counter()
                call(path)
                seconds[name] = time.perf_counter() - began
                cpu[name] += usage_of(pid).cpu_seconds
            ratios.append(seconds["request"] / seconds["call"])
        print(f"A request against a call: {median(ratios):.2f} times the time (median of {len(ratios)}),", end=" ")
        print(f"and {cpu['request'] / cpu['call']:.2f} times the CPU time\n")

        def load(name: str, rate: float | None) -> float:
            """Without a rate, each of a few clients waits for its answer. Returns the answers a second."""
            before, began, peak, sent = usage_of(server.pid), time.monotonic(), 0.0, []
            coming, looked = cycle(bodies), 0.0
            with ThreadPoolExecutor(256) as clients:
                while (passed := time.monotonic() - began) < arguments.seconds:
                    due = int(passed * rate) + 1 if rate else CLIENTS + sum(one.done() for one in sent)
                    sent += [clients.submit(request, next(coming)) for _ in range(due - len(sent))]
                    if passed > looked + 1:
                        peak, looked = max(peak, usage_of(server.pid).megabytes), passed
                    time.sleep(0.02)
            statuses, spent = Counter(one.result() for one in sent), usage_of(server.pid)[0] - before.cpu_seconds
            served = statuses[200] / (time.monotonic() - began)
            print(
                f"| {name} | {served:.2f} | {statuses[200] / spent:.2f} | {peak:.0f} | {dict(statuses)} |", flush=True
            )
            return served

        print("| Load | Answers a second | Answers a CPU second | Peak MB | Statuses |\n|---|--:|--:|--:|---|")
        load(f"{OVERLOAD} times that", OVERLOAD * load(f"{CLIENTS} clients", None))
