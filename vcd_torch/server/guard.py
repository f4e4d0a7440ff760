"""Decides who may use the server."""

import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

# These tell nothing of the index, and a browser must get them before it can send a token.
_PUBLIC = {"/", "/docs", "/openapi.json", "/health"}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope["path"], Headers(scope=scope)) or self._app)(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        if self._token is not None:
            # A browser sends this header only for a page that knows the token, so no other check is needed.
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if path in _PUBLIC or (
                scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode())
            ):
                return None
            detail = "send the server's token, as the header Authorization: Bearer TOKEN"
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        # Another site's name may be made to resolve to this machine, and its pages would then count as ours.
        if not is_loopback(re.sub(r":\d+$", "", host := headers.get("host", "")).strip("[]")):
            return JSONResponse({"detail": "without a token, this server answers only as localhost"}, 403)
        is_ours = headers.get("origin", f"http://{host}") == f"http://{host}"
        if path in _PUBLIC or (is_ours and headers.get("sec-fetch-site", "none") in ("none", "same-origin")):
            return None
        return JSONResponse({"detail": "pages of other sites may not use this server"}, 403)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
