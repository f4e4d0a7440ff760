"""Starts workers as actors of Ray, through a process of our own: see `ray_driver.py`.

Joining Ray replaces a process's signal handlers, logging and excepthook, prints to its terminal, and can end it when
the cluster goes away. So the caller's process never joins, and any Ray that it has initialised stays as it is.
"""

import json
import sys
import threading
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any, NamedTuple

from vcd_torch.engine.channel import Channel, Lost
from vcd_torch.engine.remote import Connection
from vcd_torch.engine.wire import encode
from vcd_torch.errors import VcdError, to_install
from vcd_torch.index.catalogue import ShardFile
from vcd_torch.options import Runtime, core_count

# Ray itself would keep trying for many minutes.
CONNECT_SECONDS = 30
_SHUTDOWN_SECONDS = 20


class Plan(NamedTuple):
    actors: int
    threads: int
    """Files in progress in each actor."""
    gpus: int
    cpus: float
    """These two are what each actor reserves."""


def check_cluster(runtime: Runtime) -> None:
    if not find_spec("ray"):
        raise VcdError(f"Ray is not installed; {to_install('ray')}")
    if runtime.device.startswith("cuda:"):
        raise VcdError(f"Ray hands out the GPUs itself, so it cannot use the device {runtime.device}; choose cuda")


def plan_actors(nodes: Sequence[Mapping[str, float]], runtime: Runtime, files: int) -> Plan:
    """An actor for each GPU, with its share of the node's cores for decoding; without GPUs, one for each core."""
    with_gpus = [node for node in nodes if node.get("GPU", 0) >= 1 and runtime.device != "cpu"]
    if with_gpus:
        actors = min(sum(int(node["GPU"]) for node in with_gpus), runtime.workers or files, files)
        cores = min(node.get("CPU", 0) // int(node["GPU"]) for node in with_gpus)
        threads = max(1, runtime.workers // actors if runtime.workers else int(cores))
        return Plan(actors, threads, 1, min(cores, threads))
    if runtime.device == "cuda":
        raise VcdError("the Ray cluster has no GPU; use the device auto")
    if not (actors := runtime.workers or sum(int(node.get("CPU", 0)) for node in nodes)):
        raise VcdError("the Ray cluster has no CPUs; if it starts nodes on demand, give a number of workers")
    return Plan(min(actors, files), 1, 0, 1)


def share_out(shards: Sequence[tuple[str, ShardFile]], count: int) -> list[list[tuple[str, ShardFile]]]:
    """So many shares of about the same size: each shard goes to the smallest so far, the largest first."""
    shares: list[list[tuple[str, ShardFile]]] = [[] for _ in range(count)]
    sizes = [0] * count
    for shard in sorted(shards, key=lambda shard: -shard[1].size):
        shares[at := sizes.index(min(sizes))].append(shard)
        sizes[at] += shard[1].size
    return shares


class Cluster:
    """It connects at its first use, and stays connected for as long as it lives."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._connecting = runtime, threading.Lock()
        self._channel: Channel | None = None

    def plan(self, files: int | None) -> Plan:
        """For the nodes that are alive now."""
        return plan_actors(list(self._nodes().values()), self._runtime, files or sys.maxsize)

    @contextmanager
    def holding(self, shards: Sequence[tuple[str, ShardFile]]) -> Iterator[dict[str, str]]:
        """Spreads shards over the nodes that have cores, if those are several. Gives the holder of each, by name."""
        cores = {node: int(own["CPU"]) for node, own in self._nodes().items() if own.get("CPU", 0) >= 1}
        shares = zip(cores, share_out(shards, len(cores)), strict=True) if len(cores) > 1 else ()
        channel, holders = self._connect(), dict[str, str]()
        try:
            for node, share in ((node, share) for node, share in shares if share):
                name = uuid.uuid4().hex
                holders |= {file.name: name for _, file in share}
                self._ask("hold", name, node, cores[node], encode(share))
            yield holders
        finally:
            for name in set(holders.values()):
                with suppress(Lost):
                    channel.ask(json.dumps(["stop", name]), _SHUTDOWN_SECONDS)

    def start_actor(self, files: int | None) -> tuple[Connection, Runtime]:
        plan, channel, name = self.plan(files), self._connect(), uuid.uuid4().hex
        channel.ask(json.dumps(["start", name, plan.cpus, plan.gpus]), CONNECT_SECONDS)

        def ask(question: str, seconds: int | None) -> str:
            return channel.ask(json.dumps(["ask", name, question]), seconds)

        def close() -> None:
            with suppress(Lost):
                channel.ask(json.dumps(["stop", name]), _SHUTDOWN_SECONDS)

        device, workers = self._runtime.device if plan.gpus else "cpu", plan.threads * (self._runtime.workers != 0)
        return Connection(ask, close), Runtime(device, self._runtime.decoder, workers)

    def close(self) -> None:
        if self._channel:
            self._channel.close(_SHUTDOWN_SECONDS)

    def _nodes(self) -> dict[str, dict[str, float]]:
        """The resources of each."""
        return json.loads(self._ask("nodes"))

    def _ask(self, *question: object) -> str:
        try:
            return self._connect().ask(json.dumps(question), CONNECT_SECONDS)
        except Lost:
            raise VcdError("the connection to Ray was lost; see Ray's logs, and run again") from None

    def _connect(self) -> Channel:
        with self._connecting:
            if self._channel is None or self._channel.ended.done():
                address, environment = _users_own(self._runtime.ray) or (self._runtime.ray, None)
                opening = json.dumps([address, environment, max(core_count(), self._runtime.workers or 0)])
                channel = Channel("vcd_torch.engine.ray_driver")
                try:
                    channel.ask(opening, None if address == "local" else CONNECT_SECONDS)
                except BaseException as error:
                    channel.close(0)
                    if not isinstance(error, Lost):
                        raise
                    advice = "see Ray's logs" if address == "local" else "check the address with `ray status`"
                    raise VcdError(f"cannot join Ray at {address}: {error}; {advice}") from None
                self._channel = channel
                weakref.finalize(self, channel.close, _SHUTDOWN_SECONDS)
            return self._channel


def _users_own(address: str | None) -> tuple[str, dict[str, Any]] | None:
    """The address and the runtime environment of the Ray that the caller has initialised, if that one is meant."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    if address not in ("local", "auto", context.gcs_address):
        return None
    return context.gcs_address, dict(context.runtime_env)
