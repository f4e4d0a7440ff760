import threading
from contextlib import ExitStack
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

from tests.footage import clip, write_video
from tests.server.running import PATIENCE
from vcd_torch import Index

SIZE = 192, 108


@pytest.fixture(autouse=True)
def extra():
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client", "httpx"))):
        pytest.skip("the extra `serve`, or httpx, is not installed")


@pytest.fixture(scope="package")
def files(tmp_path_factory):
    """The bytes of two originals, and of a copy of each."""
    folder, bikes, bunny = tmp_path_factory.mktemp("uploads"), clip("bikes", *SIZE), clip("bigbuckbunny", *SIZE)
    other = clip("carphone_pristine", *SIZE)[:25]
    videos = {"bikes": bikes[:150], "bunny": bunny}
    videos |= {f"{name} copy": np.concatenate([other, frames[25:100]]) for name, frames in videos.items()}
    return {name: write_video(folder / f"{name}.mp4", frames).read_bytes() for name, frames in videos.items()}


@pytest.fixture
def start(tmp_path):
    """Starts a server in this process, on an empty index."""
    import httpx

    from vcd_torch.server.app import make_app
    from vcd_torch.server.running import listen, make_server
    from vcd_torch.server.service import Service
    from vcd_torch.server.uploads import Uploads

    def started(token=None, most_bytes=10**6, most_at_once=8):
        index, uploads = Index(tmp_path / "index", workers=1), Uploads(most_bytes, most_at_once)
        service, listener = stack.enter_context(Service(index)), stack.enter_context(listen("127.0.0.1", 0, False))
        server, address = make_server(make_app(service, uploads, token)), listener.getsockname()
        (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
        stack.callback(thread.join, PATIENCE)
        stack.callback(setattr, server, "should_exit", True)
        url = f"http://127.0.0.1:{address[1]}"
        client = stack.enter_context(httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False))
        return SimpleNamespace(client=client, index=index, service=service, uploads=uploads, url=url, address=address)

    with ExitStack() as stack:
        yield started
