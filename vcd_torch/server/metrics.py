"""What Prometheus reads."""

import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Metrics:
    def __init__(self, videos: Callable[[], int], uploads: Callable[[], int]) -> None:
        self.registry = own = CollectorRegistry()
        self.requests = Counter("vcd_requests", "Requests answered.", ["route", "status"], registry=own)
        self.seconds = Histogram("vcd_request_seconds", "Time to an answer, of successes.", ["route"], registry=own)
        self.searched = Counter("vcd_searched_seconds", "Length of the videos searched.", registry=own)
        self.matches = Counter("vcd_matches", "Matches found.", registry=own)
        Gauge("vcd_videos", "Videos in the index.", registry=own).set_function(videos)
        Gauge("vcd_uploads", "Uploads that are arriving, waiting or in work.", registry=own).set_function(uploads)
        ProcessCollector(registry=own)


class Measured:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            # By name and not by path, so that clients cannot make series without end.
            route = getattr(scope.get("route"), "name", "other")
            self._metrics.requests.labels(route, status).inc()
            if status < 400:
                self._metrics.seconds.labels(route).observe(time.perf_counter() - began)
