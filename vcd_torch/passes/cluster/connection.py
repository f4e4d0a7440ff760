"""Runs passes on Ray, through a process of our own: see `dispatcher.py`.

Joining Ray replaces a process's signal handlers, logging and excepthook, prints to its terminal, and can end it when
the cluster goes away. So the caller's process never joins, and any Ray that it has initialised stays as it is.
"""

import json
import subprocess
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vcd_torch.errors import VcdError, to_install
from vcd_torch.options import Runtime
from vcd_torch.passes.tasks import Finished, Task
from vcd_torch.passes.worker import encode, read_finished, write_input
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.urls import Url
from vcd_torch.video.decoding.process import start_python

_SHUTDOWN_SECONDS = 20
_LEAST_BYTES, _UNKNOWN_BYTES = 1 << 19, 1 << 22


def check_cluster(runtime: Runtime) -> None:
    if not (find_spec("ray") and find_spec("pyarrow")):
        raise VcdError(f"Ray is not installed; {to_install('ray')}")
    if runtime.device.startswith("cuda:"):
        raise VcdError(f"Ray hands out the GPUs itself, so it cannot use the device {runtime.device}; choose cuda")


class Cluster:
    """One connection, for one pass at a time. It ends with this object."""

    def __init__(self, runtime: Runtime) -> None:
        address, environment = _users_own(runtime.ray) or (runtime.ray, None)
        self._process = start_python("vcd_torch.passes.cluster.dispatcher")
        self.close = weakref.finalize(self, _stop, self._process)
        try:
            self._send(encode({"runtime": vars(runtime) | {"ray": address}, "environment": environment}))
            self._receive()
        except BaseException:
            self._process.kill()
            self.close()
            raise

    def run(self, assignment: str, task: Task, inputs: Sequence[Input]) -> Iterator[tuple[Input, Finished]]:
        """In the order of finishing, each input once. After an interrupted pass, close the connection."""
        requests = {"inputs": list(map(write_input, inputs)), "sizes": list(map(_size, inputs))}
        self._send(encode({"assignment": assignment, **requests}))
        for _ in inputs:
            reply = self._receive()
            yield inputs[reply["number"]], read_finished(reply["finished"], task)

    def _send(self, line: str) -> None:
        assert self._process.stdin
        with suppress(OSError):  # the next reply says why
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()

    def _receive(self) -> dict[str, Any]:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()).endswith(b"\n"):
            raise VcdError("the connection to Ray was lost; see Ray's logs, and run again")
        if "error" in (reply := json.loads(line)):
            raise VcdError(reply["error"])
        return reply


def _size(source: Input) -> int:
    """In bytes, as a guess at its work: even an empty file makes some."""
    size = _UNKNOWN_BYTES
    if isinstance(source.location, Url):
        size = source.location.stamp[0] if source.location.stamp else size
    else:
        with suppress(OSError):
            size = Path(source.location).stat().st_size
    return max(size, _LEAST_BYTES)


def _users_own(address: str | None) -> tuple[str, dict[str, Any]] | None:
    """The address and the runtime environment of the Ray that the caller has initialised, if that one is meant."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    if address not in ("local", "auto", context.gcs_address):
        return None
    return context.gcs_address, dict(context.runtime_env)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """The end of its input tells it to leave the cluster, or to stop the one that it started."""
    with suppress(subprocess.TimeoutExpired, OSError):
        process.communicate(timeout=_SHUTDOWN_SECONDS)
    process.kill()
    process.wait()
