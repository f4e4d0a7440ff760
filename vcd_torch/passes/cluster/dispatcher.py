"""The process that joins Ray and hands out passes through Ray Data. It sees only lines of JSON, and no torch."""

import json
import os
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from vcd_torch.errors import VcdError
from vcd_torch.options import Runtime, core_count
from vcd_torch.passes.cluster.actor import Actor
from vcd_torch.passes.cluster.joining import Send, gist, join, start_here
from vcd_torch.passes.cluster.planning import Pool, plan_pool, shrinking_batches
from vcd_torch.video.decoding.messages import private_output
from vcd_torch.video.decoding.process import CRASHED

# Enough to hide the cost of a block and of its shard, and little enough to lose with a node.
_BATCH_BYTES = 32 << 20
_MOST_BLOCKS = 50_000
_FRUITLESS_ROUNDS = 2
_DIED = json.dumps({"error": "its Ray worker died each time, perhaps for lack of memory; try fewer workers"})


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
                if reply["number"] not in crashed and json.loads(reply["finished"]).get("error") == CRASHED:
                    crashed.add(reply["number"])
                elif waiting.pop(reply["number"], None):
                    send(**reply)
        except ray.exceptions.RayError as error:
            failure = error
        fruitless = 0 if len(waiting) < before else fruitless + 1
        if failure and fruitless == _FRUITLESS_ROUNDS:
            raise VcdError(f"Ray's workers do not start; is vcd-torch installed on every node? {gist(failure)}")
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


def main() -> None:
    output = private_output()

    def send(**reply: Any) -> None:
        output.write(f"{json.dumps(reply)}\n".encode())
        output.flush()

    def reporting(work: Callable[..., None], *arguments: Any) -> None:
        try:
            work(*arguments, send)
        except Exception as error:
            send(error=str(error) if isinstance(error, VcdError) else f"Ray failed: {gist(error)}; see Ray's logs")

    def connect(send: Send) -> None:
        if runtime.ray == "local":
            # Other users of this machine can reach loopback too.
            os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": uuid.uuid4().hex}
            start_here(max(core_count(), runtime.workers or 0))
        else:
            join(str(runtime.ray), opening["environment"], send)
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
