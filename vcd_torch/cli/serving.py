"""The command that serves an index over HTTP."""

import os
from importlib.util import find_spec
from typing import Annotated

import typer

from vcd_torch.api.index import Index
from vcd_torch.cli import options as o
from vcd_torch.cli.terminal import count, say
from vcd_torch.errors import VcdError, to_install

_UPLOADS_A_THREAD = 8
_SHORTEST_TOKEN = 16


def serve(
    folder: o.IndexFolder,
    setup: o.Setup,
    host: Annotated[
        str, o.option("--host", "ADDRESS", "Any but a loopback address needs a token, in the variable VCD_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")] = 8000,
    max_upload: Annotated[int, typer.Option(min=1, metavar="MB", help="Refuse larger uploads.")] = 500,
    max_queue: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Refuse uploads beyond so many at once. The default is 8 a worker."),
    ] = None,
    sound: o.Sound = None,
) -> None:
    """Keep an index ready, to search it and to add videos to it over HTTP or in a browser."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise VcdError(f"the server needs FastAPI, uvicorn and prometheus-client; {to_install('serve')}")
    token = os.environ.get("VCD_TOKEN")
    if token is not None and not (len(token) >= _SHORTEST_TOKEN and all("!" <= letter <= "~" for letter in token)):
        raise VcdError(f"VCD_TOKEN must be {_SHORTEST_TOKEN} or more ASCII characters, without spaces")
    from vcd_torch.server.running import listen, make_server

    with listen(host, port, token is not None) as listener:
        from vcd_torch.server.app import make_app
        from vcd_torch.server.service import Service
        from vcd_torch.server.uploads import Uploads

        with Service(Index(folder, **setup.options(sound=sound))) as service:
            uploads = Uploads(max_upload * 10**6, max_queue or _UPLOADS_A_THREAD * service.threads)
            address, port = listener.getsockname()[:2]
            url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
            say(f"Serving {count(service.count(), 'video')} of {folder} at {url}")
            make_server(make_app(service, uploads, token)).run([listener])
