"""The process that joins Ray and passes questions on to its actors. It sees only lines of JSON, and no torch."""

import json
import os
import socket
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

from vcd_torch.engine.channel import Answer, serve
from vcd_torch.errors import VcdError

_HOME = "USERPROFILE" if sys.platform == "win32" else "HOME"
_homes: list[tempfile.TemporaryDirectory[str]] = []


class Actor:
    """A `Worker`, which is imported only where it runs."""

    _answer: Answer | None = None

    def ask(self, question: str) -> str:
        if self._answer:
            return self._answer(question)
        from vcd_torch.engine.worker import Worker

        self._answer = Worker(question).exchange
        return ""


class Holder:
    """A `Share`. It maps its shards at once, since a writer may merge them away during a long search."""

    def __init__(self, shards: str) -> None:
        from vcd_torch.engine.wire import open_share

        self._fault = ""
        try:
            self._share = open_share(shards)
        except VcdError as error:
            self._fault = f"a Ray node cannot hold its share of the index: {error}"

    def ask(self, question: str, keys: bytes) -> bytes | str:
        """Text says what is wrong."""
        try:
            return self._fault or self._share.answer(question, keys)
        except VcdError as error:
            return str(error)


def start_here(cpus: int, **options: Any) -> None:
    """Start a Ray that is reachable from this machine only, and calls nobody. Ray must not be imported yet."""
    # Even with its statistics off, Ray asks the metadata services of three clouds where it runs, unless the home folder
    # describes the cluster. So its own processes get a home that does, and its workers get the user's back.
    _homes.append(home := tempfile.TemporaryDirectory(prefix="vcd-"))
    Path(home.name, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    for_workers = {"env_vars": {_HOME: os.path.expanduser("~")}}  # noqa: PTH111 - it never raises
    os.environ |= {
        _HOME: home.name,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, what keeps Ray on loopback on every system
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    import ray

    quiet = {"include_dashboard": False, "log_to_driver": False}
    # Counting TPUs would ask a metadata service too.
    ray.init("local", num_cpus=cpus, resources={"TPU": 0}, runtime_env=for_workers, **quiet, **options)


def _join(address: str, environment: dict[str, Any] | None) -> None:
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if "://" in address:
        raise VcdError(f"cannot work through {address}; run on a node of the cluster, and give HOST:PORT")
    if environment is not None:
        os.environ.pop("RAY_JOB_CONFIG_JSON_ENV_VAR", None)  # it is merged into that already
    if address != "auto":
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal()):
            raise ValueError("an address is HOST:PORT, or auto")
        socket.create_connection((host.strip("[]"), int(port)), 10).close()  # which says why it fails, unlike Ray
    import ray

    ray.init(address, runtime_env=environment or None, log_to_driver=False)


def _start(opening: str) -> Answer:
    address, environment, cpus = json.loads(opening)
    if address == "local":
        # Other users of this machine can reach loopback too.
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": uuid.uuid4().hex}
        start_here(cpus)
    else:
        _join(address, environment)
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    actor_class, actors = ray.remote(Actor), {}
    # When its node dies, it starts on another and answers what was asked meanwhile.
    holder_class = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(Holder)

    def answer(question: str) -> str:
        match json.loads(question):
            case ["nodes"]:
                return json.dumps({node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]})
            case ["hold", name, node, threads, shards]:
                place = NodeAffinitySchedulingStrategy(node, soft=True)
                options = {"name": name, "scheduling_strategy": place, "max_concurrency": threads}
                actors[name] = holder_class.options(**options).remote(shards)
            case ["start", name, cpus, gpus]:
                actors[name] = actor_class.options(num_cpus=cpus, num_gpus=gpus).remote()
            case ["ask", name, text]:
                try:
                    return ray.get(actors[name].ask.remote(text))
                except ray.exceptions.RayTaskError as error:
                    raise error.cause from None
            case ["stop", name] if (actor := actors.pop(name, None)) is not None:
                ray.kill(actor)
        return ""

    return answer


def _stop() -> None:
    if ray := sys.modules.get("ray"):
        ray.shutdown()
    for home in _homes:
        home.cleanup()


def main() -> None:
    serve(_start, _stop)
