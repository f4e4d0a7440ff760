"""Makes this process a driver of Ray. It changes the whole process, so only the dispatcher's may use it."""

import os
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from vcd_torch.errors import VcdError

CONNECT_SECONDS = 30
_ADVICE = "check the address with `ray status`"

Send = Callable[..., None]
"""Replies to the caller, with its keywords."""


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


def join(address: str, environment: dict[str, Any] | None, send: Send) -> None:
    def give_up() -> None:
        send(error=f"cannot join Ray at {address}: no cluster answered in {CONNECT_SECONDS} s; {_ADVICE}")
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
        raise VcdError(f"cannot join Ray at {address}: {gist(error)}; {_ADVICE}") from None
    finally:
        patience.cancel()


def gist(error: BaseException) -> str:
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[-1] if lines else type(error).__name__
