"""What the OpenAPI document says of bodies and answers."""

from typing import Any, get_type_hints

from pydantic import BaseModel, create_model

from vcd_torch import results
from vcd_torch.results.rows import MATCH_FIELDS


class Region(BaseModel):
    left: float
    top: float
    right: float
    bottom: float


_KINDS = get_type_hints(results.Match)
_FIELDS: dict[str, Any] = {name: Region if _KINDS[name] is results.Region else _KINDS[name] for name in MATCH_FIELDS}
Match: Any = create_model("Match", **_FIELDS)


class Found(BaseModel):
    matches: list[Match]
    skipped: list[results.Problem]
    damaged: list[results.Problem]
    labels: dict[str, dict[str, Any]]


class Video(BaseModel):
    id: str
    duration: float
    width: int
    height: int
    damage: str | None
    labels: dict[str, Any]


class Videos(BaseModel):
    total: int
    videos: list[Video]


class Health(BaseModel):
    status: str


class Refusal(BaseModel):
    detail: str


def body(kind: str, schema: dict[str, str]) -> dict[str, Any]:
    """For a route that reads its body by itself."""
    return {"requestBody": {"required": True, "content": {kind: {"schema": schema}}}}


VIDEO_BODY = body("application/octet-stream", {"type": "string", "format": "binary"})
LABELS_BODY = body("application/json", {"type": "object"})
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "The request is refused, for the reason given."},
    503: {"model": Refusal, "description": "Too many uploads are waiting. Try again."},
}
