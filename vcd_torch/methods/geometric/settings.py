"""The settings of the default method; `configs/geometric.toml` explains each."""

from typing import Annotated

from msgspec import Meta

from vcd_torch.config import Settings

POINT_RATE = 1
THUMBNAIL_RATE = 2
# Not a multiple of `POINT_RATE`, so that some frames of any copy lie close to stored ones.
QUERY_POINT_RATE = 1.25
QUERY_RATE = 15
UNIT_SLOPE = QUERY_RATE / THUMBNAIL_RATE
"""Frames of the query to one thumbnail, at the usual speed."""


class DescribeSettings(Settings, frozen=True):
    points: Annotated[int, Meta(ge=8, le=512)] = 60


class SearchSettings(Settings, frozen=True):
    min_score: Annotated[float, Meta(ge=0, le=1)] = 0.5
    points: Annotated[int, Meta(ge=8, le=1024)] = 160
    postings: Annotated[int, Meta(ge=8, le=65536)] = 256


class TrainSettings(Settings, frozen=True):
    words: Annotated[int, Meta(ge=16, le=1024)] = 1024
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 25
