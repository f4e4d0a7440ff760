"""Opens the port, and runs the server on it."""

import socket

import uvicorn
from fastapi import FastAPI

from vcd_torch.errors import VcdError
from vcd_torch.server.guard import is_loopback

# Requests in progress get this many seconds to finish once the server is told to stop.
_GRACE_SECONDS = 30


def listen(host: str, port: int, has_token: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (has_token or is_loopback(str(address[0]))):
            raise VcdError(f"other machines could reach {host}, so it needs a token; set the variable VCD_TOKEN")
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise VcdError(f"cannot listen on {host}, port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or the body of an answer may wait 40 ms
    return listener


def make_server(app: FastAPI) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=_GRACE_SECONDS)
    )
