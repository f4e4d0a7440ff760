"""The settings of the method `trajectory`; `configs/trajectory.toml` explains each."""

from typing import Annotated

from msgspec import Meta

from vcd_torch.config import Settings

AREA = 192 * 108


class DescribeSettings(Settings, frozen=True):
    rate: Annotated[int, Meta(ge=2, le=60)] = 30
    points: Annotated[int, Meta(ge=8, le=255)] = 64
    still_radius: Annotated[float, Meta(ge=0, le=16)] = 0.1
    survival: Annotated[float, Meta(ge=0, le=1)] = 0.5
    peak_radius: Annotated[int, Meta(ge=0, le=30)] = 2
    longest: Annotated[int, Meta(ge=1, le=1000)] = 60


class SearchSettings(Settings, frozen=True):
    level: Annotated[float, Meta(gt=0, lt=1)] = 0.5
    min_score: Annotated[float, Meta(ge=0, le=1)] = 0.5


class TrainSettings(Settings, frozen=True):
    words: Annotated[int, Meta(ge=2, le=4096)] = 32
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 25
    stop_stillness: Annotated[float, Meta(gt=0, le=1)] = 0.8
