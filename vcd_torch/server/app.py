"""The routes."""

import json
from collections.abc import Callable
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from fastapi.docs import SwaggerUI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from vcd_torch.errors import UnreadableVideo, VcdError
from vcd_torch.index.catalogue import MOST_LABEL_BYTES, Labels, encode_labels
from vcd_torch.jobs.filters import MatchFilter
from vcd_torch.results import Matches
from vcd_torch.server import schemas
from vcd_torch.server.guard import Guard
from vcd_torch.server.metrics import Measured, Metrics
from vcd_torch.server.service import NoSuchVideo, NothingStored, Service
from vcd_torch.server.uploads import Uploads, body_of

_STATUSES = {UnreadableVideo: 422, NoSuchVideo: 404, NothingStored: 409, VcdError: 500}

Id = Annotated[str, InPath(min_length=1, max_length=4096)]
Name = Annotated[str, Query(min_length=1, max_length=4096, description="What the answer calls the upload.")]
Seconds = Annotated[float, Query(ge=0, description="Leaves out shorter matches.")]
Share = Annotated[float, Query(ge=0, le=1, description="Leaves out pairs that share less of both videos.")]


class _Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """As ASCII, since an id may be a file name that is no valid text."""
        return json.dumps(content).encode()


def make_app(service: Service, uploads: Uploads, token: str | None) -> FastAPI:
    about = f"Finds copies of an index's videos. Uploads may have up to {uploads.most_bytes:,} bytes."
    app = FastAPI(
        title="vcd", description=about, version=version("vcd-torch"), docs=SwaggerUI(), redirect_slashes=False
    )
    metrics = Metrics(service.count, lambda: uploads.at_once)
    app.add_middleware(Guard, token=token)
    app.add_middleware(Measured, metrics=metrics)
    app.add_exception_handler(VcdError, _refuse)
    app.add_exception_handler(RequestValidationError, _refuse)
    # The guard checks the token. This only tells the docs to ask for it.
    documented = [Depends(HTTPBearer(auto_error=False))] if token else []
    for router in (_searching(service, uploads, metrics), _keeping(service, uploads)):
        app.include_router(router, dependencies=documented, responses=schemas.REFUSALS)
    start_page = (files("vcd_torch.server") / "start.html").read_text(encoding="utf-8")

    @app.get("/", include_in_schema=False)
    async def start() -> Response:
        return HTMLResponse(start_page, headers={"X-Frame-Options": "DENY"})

    @app.get("/health", response_model=schemas.Health)
    def health() -> Response:
        """Succeeds while the index can be read, however busy the server is."""
        try:
            service.count()
        except VcdError:
            return _Json({"status": "the index cannot be read"}, 503)
        return _Json({"status": "ok"})

    @app.get("/metrics", response_class=Response, dependencies=documented, name="metrics")
    def read_metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def _searching(service: Service, uploads: Uploads, metrics: Metrics) -> APIRouter:
    router = APIRouter()

    async def answer(request: Request, name: str, wanted: MatchFilter, form: Callable[[Matches], Any]) -> Any:
        def work(upload: Path) -> Any:
            result = service.search(upload, name, wanted)
            metrics.searched.inc(result.videos[name].duration)
            metrics.matches.inc(len(result))
            return form(result)

        return await uploads.work_on(request, work)

    @router.post("/search", response_model=schemas.Found, openapi_extra=schemas.VIDEO_BODY)
    async def search(
        request: Request, name: Name = "upload", min_duration: Seconds = 0, min_coverage: Share = 0
    ) -> Response:
        """Finds what the video in the body copies from the index."""
        return _Json(await answer(request, name, MatchFilter(min_duration, min_coverage), service.as_document))

    @router.post("/report", response_class=Response, openapi_extra=schemas.VIDEO_BODY)
    async def report(
        request: Request, name: Name = "upload", min_duration: Seconds = 0, min_coverage: Share = 0
    ) -> Response:
        """The same, as an HTML page with pictures."""
        return HTMLResponse(await answer(request, name, MatchFilter(min_duration, min_coverage), service.as_page))

    return router


def _keeping(service: Service, uploads: Uploads) -> APIRouter:
    router = APIRouter()

    @router.get("/videos", response_model=schemas.Videos)
    def list_videos(
        offset: Annotated[int, Query(ge=0)] = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 100
    ) -> Response:
        """In order of their ids."""
        return _Json(service.videos(offset, limit))

    @router.get("/videos/{id:path}", response_model=schemas.Video)
    def get_video(id: Id) -> Response:
        return _Json(service.video(id))

    @router.put("/videos/{id:path}", response_model=schemas.Video, openapi_extra=schemas.VIDEO_BODY)
    async def add_video(
        request: Request, id: Id, labels: Annotated[str | None, Query(description="A JSON object.")] = None
    ) -> Response:
        """Stores the video in the body, in place of any with this id. It is on the disk before the answer is sent."""
        given = None if labels is None else _labels(labels)
        return _Json(await uploads.work_on(request, lambda upload: service.add(upload, id, given)))

    @router.delete("/videos/{id:path}", status_code=204)
    def remove_video(id: Id) -> None:
        service.remove(id)

    @router.put("/labels/{id:path}", response_model=schemas.Video, openapi_extra=schemas.LABELS_BODY)
    async def set_labels(request: Request, id: Id) -> Response:
        """Replaces the labels of a video."""
        labels = _labels(b"".join([piece async for piece in body_of(request, MOST_LABEL_BYTES)]))
        return _Json(await run_in_threadpool(service.label, id, labels))

    return router


def _labels(text: str | bytes) -> Labels:
    try:
        encode_labels(labels := json.loads(text))
    except (ValueError, RecursionError, VcdError) as error:
        raise HTTPException(422, f"the labels cannot be used: {error}") from None
    return labels


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return _Json({"detail": "; ".join(f"{one['loc'][-1]}: {one['msg']}" for one in error.errors())}, 422)
    return _Json({"detail": str(error)}, next(status for kind, status in _STATUSES.items() if isinstance(error, kind)))
