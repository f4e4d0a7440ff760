"""Check that Ray gives the results of a local run, whatever is killed, or compare the two in speed.

    python scripts/survive cluster REFERENCES QUERIES
    python scripts/survive cluster REFERENCES QUERIES --throughput [--repeat 3]

The first starts two nodes on loopback, with one core each. The second starts Ray as `--ray` does, on the cores that the
local run has, and takes each rate from the difference between a short and a long run, in which the start cancels out.
"""

import argparse
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vcd_torch import Index, Matches, Progress
from vcd_torch.sources.discovery import find_videos

# For every process that starts or joins the cluster.
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
    # A dead node is noticed in two seconds instead of fifteen.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "400",
}
_HEAD = """
import sys
from vcd_torch.engine.ray_driver import start_here
answers, sys.stdout = sys.stdout, sys.stderr
start_here(int(sys.argv[1]), num_gpus=0, object_store_memory=200 << 20)
import ray
print(ray.get_runtime_context().gcs_address, file=answers, flush=True)
for line in sys.stdin:
    print(sum(node["Alive"] for node in ray.nodes()), file=answers, flush=True)
"""
# As `ray.cluster_utils` adds a node, but in a process group of its own. `ray start` does not stay on loopback.
_NODE = """
import sys, ray
options = ray._private.parameter.RayParams(
    gcs_address=sys.argv[1], num_cpus=1, num_gpus=0, resources={"TPU": 0}, object_store_memory=200 << 20,
    include_log_monitor=False, node_manager_port=0, min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0,
)
node = ray._private.node.Node(options, head=False)
sys.stdin.read()
"""
_DOOMED_DRIVER = """
import os, signal, sys, vcd_torch
videos, folder, address, last = sys.argv[1:]
class Doom(vcd_torch.Progress):
    left = int(last)
    def finished_file(self):
        self.left -= 1
        if not self.left:
            os.kill(os.getpid(), signal.SIGKILL)
vcd_torch.Index(folder, ray=address, progress=Doom()).add(videos)
"""


class LoopbackCluster:
    def __init__(self, head: subprocess.Popen[str]) -> None:
        self._head = head
        self.address = self._answer()

    @contextmanager
    def second_node(self) -> Iterator[Callable[[], None]]:
        """Yields a way to kill all of its processes at once."""

        def kill() -> None:
            with suppress(ProcessLookupError):
                os.killpg(node.pid, signal.SIGKILL)

        self._await_nodes(1)
        quiet = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, "-c", _NODE, self.address], start_new_session=True, **quiet) as node:
            try:
                self._await_nodes(2)
                yield kill
            finally:
                kill()

    def _await_nodes(self, count: int) -> None:
        for _ in range(300):
            print(file=self._head.stdin, flush=True)
            if int(self._answer()) == count:
                return
            time.sleep(0.2)
        raise TimeoutError(f"the cluster did not come to {count} nodes")

    def _answer(self) -> str:
        assert self._head.stdout
        if not (line := self._head.stdout.readline().strip()):
            raise RuntimeError("the head node has ended")
        return line


@contextmanager
def loopback_cluster(cores: int = 1) -> Iterator[LoopbackCluster]:
    """A head node. `ENVIRONMENT` must be set."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", _HEAD, str(cores)], text=True, **pipes) as head:
        yield LoopbackCluster(head)


class Halfway(Progress):
    """Does something once, when half of a pass is done."""

    def __init__(self, act: Callable[[], None]) -> None:
        self._act, self._left, self.acted = act, 0, False

    def started(self, stage: str, files: int) -> None:
        self._left = files // 2

    def finished_file(self) -> None:
        self._left -= 1
        if not self._left and not self.acted:
            self.acted = True
            self._act()


def mapped_shards(folder: Path) -> list[set[str]]:
    """For each other process on Linux that maps shards below the folder, their names."""
    mapped = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            paths = [Path(line.split(maxsplit=5)[-1]) for line in (process / "maps").read_text().splitlines()]
            if process.name != str(os.getpid()):
                mapped.append(
                    {str(path) for path in paths if path.is_relative_to(folder) and path.parent.name == "shards"}
                )
    return list(filter(None, mapped))


def index_until_killed(videos: Path, folder: Path, address: str, files: int) -> None:
    """In a driver of its own, which gets SIGKILL after so many files."""
    ended = subprocess.run([sys.executable, "-c", _DOOMED_DRIVER, videos, folder, address, str(files)], check=False)
    if ended.returncode != -signal.SIGKILL:
        raise RuntimeError(f"the driver ended by itself, with the status {ended.returncode}")


def differing_entries(*pair: Index) -> list[str]:
    """The ids of the videos that two indexes do not hold alike, bit for bit."""
    ours, theirs = (
        {
            video.id: (video, shard.keep([slot]))
            for shard, videos in index.store.snapshot().shards
            for slot, video in videos.items()
        }
        for index in pair
    )
    alike = {
        name
        for name in ours.keys() & theirs.keys()
        if ours[name][0] == theirs[name][0] and ours[name][1].equals(theirs[name][1])
    }
    return sorted((ours.keys() | theirs.keys()) - alike)


def agree(*pair: Matches) -> bool:
    """Closely, since results depend a little on how an index is split into shards, and queries into batches."""
    ours, theirs = (sorted(each, key=lambda m: (m.query_id, m.ref_id, m.query_start, m.ref_start)) for each in pair)
    ends = ("query_start", "query_end", "ref_start", "ref_end")
    return len(ours) == len(theirs) and all(
        (one.query_id, one.ref_id) == (other.query_id, other.ref_id)
        and abs(one.score - other.score) <= 0.01
        and all(abs(getattr(one, end) - getattr(other, end)) <= 0.1 for end in ends)
        for one, other in zip(ours, theirs, strict=True)
    )


def survive(references: Path, queries: Path, scratch: Path) -> bool:
    local = Index(scratch / "local", device="cpu")
    count, expected = len(local.add(references).added), local.search(queries)
    print(f"local run: {count} videos, {len(expected)} matches")
    verdicts = [bool(expected)]

    def judge(trial: str, folder: Path, on_ray: Matches | None = None) -> None:
        here = (index := Index(folder, device="cpu")).search(queries)
        faults = [f"the entry of {name}" for name in differing_entries(index, local)]
        faults += ["the matches"] * (not agree(here, expected))
        faults += ["Ray's search"] * (on_ray is not None and not agree(on_ray, here))
        verdicts.append(not faults)
        print(f"{trial}: {'DIFFERENT in ' + ', '.join(faults) if faults else 'the same'}", flush=True)

    with loopback_cluster() as cluster:
        with cluster.second_node() as kill:
            (index := Index(scratch / "whole", ray=cluster.address)).add(references)
            judge("two nodes", index.folder, index.search(queries))

            index_until_killed(references, folder := scratch / "driver", cluster.address, count // 2)
            again = Index(folder, ray=cluster.address).add(references)
            judge(f"driver killed, and run again for {len(again.added)} videos", folder)

            Index(folder := scratch / "node", ray=cluster.address, progress=Halfway(kill)).add(references)
            judge("node killed while indexing", folder)
        parts = [scratch.resolve() / "parts" / str(number) for number in range(4)]
        for number, part in enumerate(parts):
            Index(part).merge(local)
            Index(part).remove(video.id for at, video in enumerate(local.info().videos) if at % len(parts) != number)
        with cluster.second_node() as kill:

            def measure_and_kill() -> None:
                sizes = [sum(Path(name).stat().st_size for name in own) for own in mapped_shards(parts[0].parent)]
                print(f"of four indexes, the nodes map {' and '.join(f'{size / sum(sizes):.0%}' for size in sizes)}")
                kill()

            found = Index(parts, ray=cluster.address, progress=Halfway(measure_and_kill)).search(queries)
            judge("node killed while searching", folder, found)
    return all(verdicts)


def throughput(references: Path, queries: Path, scratch: Path, repeat: int) -> bool:
    def timed(stage: str, ray: bool, turns: int) -> tuple[int, float]:
        found = find_videos(references if stage == "index" else queries)
        videos = {f"{turn}/{video.id}": video.location for turn in range(turns) for video in found}
        began = time.monotonic()
        if stage == "index":
            Index(scratch / f"{ray}-{turns}", ray=ray).add(videos)
        else:
            Index(scratch / "library", ray=ray).search(videos)
        return len(videos), time.monotonic() - began

    Index(scratch / "library").add(references)
    shares = []
    for stage in ("index", "search"):
        rates = []
        for name, ray in (("local", False), ("Ray", True)):
            (few, short), (many, long) = timed(stage, ray, 1), timed(stage, ray, 1 + repeat)
            rates.append((many - few) / (long - short))
            print(
                f"{stage}, {name}: {rates[-1]:.2f} files/s ({few} in {short:.1f} s, {many} in {long:.1f} s)", flush=True
            )
        shares.append(rates[1] / rates[0])
        print(f"{stage}: Ray has {shares[-1]:.0%} of the local throughput")
    return min(shares) >= 0.8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("references", type=Path)
    parser.add_argument("queries", type=Path, help="some must copy a reference")
    parser.add_argument("--throughput", action="store_true")
    parser.add_argument("--repeat", type=int, default=3, help="further times that the long run takes each file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.throughput:
            passed = throughput(options.references, options.queries, Path(scratch), options.repeat)
        else:
            os.environ |= ENVIRONMENT
            passed = survive(options.references, options.queries, Path(scratch))
    sys.exit(not passed)
