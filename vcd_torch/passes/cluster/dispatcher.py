"""The process that joins Ray and hands out passes through Ray Data. It sees only lines of JSON, and no torch."""

import json
import os
import socket
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from unittest.mock import patch

from vcd_torch.errors import VcdError
from vcd_torch.options import Runtime, core_count
from vcd_torch.passes.cluster.actor import Actor
from vcd_torch.video.decoding.messages import private_output

CONNECT_SECONDS = 30
# Enough to hide the cost of a block and of its shard, and little enough to lose with a node.
_BATCH_BYTES = 32 << 20
_MOST_BLOCKS = 50_000
_FRUITLESS_ROUNDS = 2
_CRASHED = "the decoder crashed"
_DIED = json.dumps({"error": "its Ray worker died each time, perhaps for lack of memory"})

Send = Callable[..., None]


class Pool(NamedTuple):
    actors: int
    lanes: int
    """Files in progress in each actor."""
    gpus: int
    cpus: float
    """These two are what each actor reserves."""

    @property
    def total(self) -> int:
        return self.actors * self.lanes


def plan_pool(nodes: Sequence[Mapping[str, float]], runtime: Runtime, files: int) -> Pool:
    """An actor for each GPU, with its share of the node's cores for decoding; without GPUs, one for each core."""
    with_gpus = [node for node in nodes if node.get("GPU", 0) >= 1 and runtime.device != "cpu"]
    if with_gpus:
        actors = min(sum(int(node["GPU"]) for node in with_gpus), runtime.workers or files, files)
        cores = min(node.get("CPU", 0) // int(node["GPU"]) for node in with_gpus)
        lanes = max(1, runtime.workers // actors if runtime.workers else int(cores))
        return Pool(actors, lanes, 1, min(cores, lanes))
    if runtime.device == "cuda":
        raise VcdError("the Ray cluster has no GPU; use the device auto")
    if not (actors := runtime.workers or sum(int(node.get("CPU", 0)) for node in nodes)):
        raise VcdError("the Ray cluster has no CPUs; if it starts nodes on demand, give a number of workers")
    return Pool(min(actors, files), 1, 0, 1)


def shrinking_batches(sizes: Mapping[int, int], lanes: int, largest: int) -> Iterator[list[int]]:
    """Of up to `largest` bytes, and down to single files at the end, so that all lanes finish together."""
    left, room = sum(sizes.values()), 0
    batch: list[int] = []
    for number, size in sizes.items():
        if size > room:
            if batch:
                yield batch
            batch, room = [], min(largest, left // (3 * lanes))
        batch.append(number)
        left, room = left - size, room - size
    yield batch


def start_here(cpus: int, **options: Any) -> None:
    """Start a Ray that is reachable from this machine only, and calls nobody. Ray must not be imported yet."""
    os.environ |= {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, what keeps Ray on loopback on every system
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    import ray

    # With the dashboard and the statistics off, this server would still start, only to probe for cloud metadata.
    # So would the detection of TPUs.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init("local", num_cpus=cpus, resources={"TPU": 0}, include_dashboard=False, log_to_driver=False, **options)


def _join(address: str, environment: dict[str, Any] | None, send: Send) -> None:
    def give_up() -> None:
        send(error=f"cannot join Ray at {address}: no cluster answered in {CONNECT_SECONDS} s")
        os._exit(1)

    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if "://" in address:
        raise VcdError(f"Ray Data cannot work through {address}; run on a node of the cluster, and give HOST:PORT")
    if environment is not None:
        os.environ.pop("RAY_JOB_CONFIG_JSON_ENV_VAR", None)  # it is merged into that already
    # Ray itself would keep trying for many minutes.
    (patience := threading.Timer(CONNECT_SECONDS, give_up)).start()
    try:
        if address != "auto":
            host, _, port = address.rpartition(":")
            if not (host and port.isdecimal()):
                raise ValueError("an address is HOST:PORT, or auto")
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS / 3).close()
        import ray

        ray.init(address, runtime_env=environment or None, log_to_driver=False)
    except Exception as error:
        raise VcdError(f"cannot join Ray at {address}: {_gist(error)}") from None
    finally:
        patience.cancel()


def _run_pass(runtime: Runtime, assignment: str, inputs: list[str], sizes: list[int], send: Send) -> None:
    """In rounds: what is lost with a worker goes into the next one, on the nodes that are left."""
    import ray

    waiting = dict(enumerate(inputs))
    crashed: set[int] = set()
    largest, fruitless = max(_BATCH_BYTES, sum(sizes) // _MOST_BLOCKS), 0
    while waiting and fruitless < _FRUITLESS_ROUNDS:
        before, failure = len(waiting), None
        pool = plan_pool([node["Resources"] for node in ray.nodes() if node["Alive"]], runtime, before)
        if fruitless:  # a file that kills its worker must take no other with it
            pool, largest = pool._replace(lanes=1), 0
        batches = [
            [(number, waiting[number]) for number in batch]
            for batch in shrinking_batches({number: sizes[number] for number in waiting}, pool.total, largest)
        ]
        try:
            for reply in _round(runtime, pool, assignment, batches, queued=not fruitless):
                if "error" in reply:
                    raise VcdError(reply["error"])
                # A worker that is shut down kills its decoder first, and may still get to reply.
                if reply["number"] not in crashed and json.loads(reply["finished"]).get("error") == _CRASHED:
                    crashed.add(reply["number"])
                elif waiting.pop(reply["number"], None):
                    send(**reply)
        except ray.exceptions.RayError as error:
            failure = error
        fruitless = 0 if len(waiting) < before else fruitless + 1
        if failure and fruitless == _FRUITLESS_ROUNDS:
            raise VcdError(f"Ray's workers do not start; is vcd-torch installed on every node? {_gist(failure)}")
    for number in waiting:
        send(number=number, finished=_DIED)


def _round(
    runtime: Runtime, pool: Pool, assignment: str, batches: list[list[tuple[int, str]]], queued: bool
) -> Iterator[dict[str, Any]]:
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.max_errored_blocks = -1
    context.execution_no_progress_timeout_s = -1  # a long video is no hang, and decoders are watched already
    context.op_resource_reservation_enabled = False  # there is one operator, which may have all

    rows = [{"batch": json.dumps(batch)} for batch in batches]
    # A waiting batch keeps an actor busy between Ray Data's turns, but among few files it would starve another.
    spare = int(queued and len(rows) > 2 * pool.total)
    in_actor = Runtime(
        runtime.device if pool.gpus else "cpu", runtime.decoder, 0 if runtime.workers == 0 else pool.lanes
    )
    replies = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
        Actor,
        fn_constructor_args=(assignment, in_actor),
        batch_size=1,  # a row is a batch of files
        compute=ray.data.ActorPoolStrategy(
            size=pool.actors,
            max_concurrent_calls_per_actor=pool.lanes,
            max_tasks_in_flight_per_actor=pool.lanes + spare,
            enable_true_multi_threading=True,
        ),
        num_cpus=pool.cpus,
        num_gpus=pool.gpus,
        # Ray would retry on the same actor, and wait for ever if no node has room to bring that back.
        max_task_retries=0,
    )
    for block in replies.iter_batches(batch_size=None, prefetch_batches=0):
        yield from map(json.loads, block["reply"])


def _gist(error: BaseException) -> str:
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[-1] if lines else type(error).__name__


def main() -> None:
    output = private_output()

    def send(**reply: Any) -> None:
        output.write(f"{json.dumps(reply)}\n".encode())
        output.flush()

    def reporting(work: Callable[..., None], *arguments: Any) -> None:
        try:
            work(*arguments, send)
        except Exception as error:
            send(error=str(error) if isinstance(error, VcdError) else f"Ray failed: {_gist(error)}")

    def connect(send: Send) -> None:
        if runtime.ray == "local":
            # Other users of this machine can reach loopback too.
            os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": uuid.uuid4().hex}
            start_here(max(core_count(), runtime.workers or 0))
        else:
            _join(str(runtime.ray), opening["environment"], send)
        send()

    opening = json.loads(sys.stdin.readline())
    runtime = Runtime(**opening["runtime"])
    try:
        reporting(connect)
        # Passes run aside, so that the end of the input is seen at once, also when the caller was killed.
        for request in map(json.loads, sys.stdin):
            arguments = (_run_pass, runtime, request["assignment"], request["inputs"], request["sizes"])
            threading.Thread(target=reporting, args=arguments, daemon=True).start()
    finally:
        if ray := sys.modules.get("ray"):
            ray.shutdown()
        os._exit(0)
