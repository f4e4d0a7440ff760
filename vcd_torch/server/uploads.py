"""Takes in request bodies, within bounds on their size and their number."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

SILENCE_SECONDS = 30


class Uploads:
    """For the event loop's thread only."""

    def __init__(self, most_bytes: int, most_at_once: int) -> None:
        self.most_bytes, self.most_at_once, self.at_once = most_bytes, most_at_once, 0
        # These only wait for the engine. With threads of their own, they never hold up other requests.
        self._threads = ThreadPoolExecutor(most_at_once, "vcd-request")

    async def work_on[Value](self, request: Request, work: Callable[[Path], Value]) -> Value:
        """Calls `work` in a thread, with the body in a temporary file."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "send the video itself as the body, not a form, as curl --data-binary @FILE does")
        _check_stated_size(request, self.most_bytes)
        if self.at_once >= self.most_at_once:
            raise HTTPException(503, f"{self.at_once} uploads are waiting already; try again", {"Retry-After": "1"})
        self.at_once += 1
        try:
            with tempfile.TemporaryDirectory(prefix="vcd-") as folder:
                with (path := Path(folder, "upload")).open("wb") as file:
                    async for piece in body_of(request, self.most_bytes):
                        file.write(piece)
                return await asyncio.wrap_future(self._threads.submit(work, path))
        except OSError as error:
            raise HTTPException(507, f"the server cannot keep the upload: {error.strerror}") from None
        finally:
            self.at_once -= 1


async def body_of(request: Request, most_bytes: int) -> AsyncIterator[bytes]:
    _check_stated_size(request, most_bytes)
    pieces, size = request.stream(), 0
    try:
        while piece := await asyncio.wait_for(anext(pieces), SILENCE_SECONDS):
            if (size := size + len(piece)) > most_bytes:
                raise _too_large(most_bytes)
            yield piece
    except TimeoutError:
        raise HTTPException(408, f"nothing came for {SILENCE_SECONDS} s", {"Connection": "close"}) from None
    except ClientDisconnect:
        raise HTTPException(400, "the upload broke off") from None


def _check_stated_size(request: Request, most_bytes: int) -> None:
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise _too_large(most_bytes)


def _too_large(most_bytes: int) -> HTTPException:
    return HTTPException(413, f"the body is larger than {most_bytes:,} bytes")
