"""The settings of `minhash`; `configs/minhash.toml` explains each."""

from typing import Annotated, Literal

from msgspec import Meta

from vcd_torch.config import Settings

RATE = 2
"""Frames a second."""

Share = Annotated[float, Meta(ge=0, le=1)]


class DescribeSettings(Settings, frozen=True):
    points: Annotated[int, Meta(ge=4, le=256)] = 12
    extractor: Literal["hessian", "kornia"] = "hessian"


class SearchSettings(Settings, frozen=True):
    window_hashes: Annotated[int, Meta(ge=1, le=4096)] = 40
    """k"""
    frame_hashes: Annotated[int, Meta(ge=1, le=256)] = 5
    """g"""
    threshold: Share = 0.8
    """θ, or θ' with the adaptive threshold"""
    slack: Share = 0.5
    """δ"""
    varied_length: bool = True
    adaptive_threshold: bool = True
    snippet: Annotated[int, Meta(ge=1, le=7200)] = 10
    """e"""
    max_speed: Annotated[float, Meta(ge=1, le=8)] = 2.0
    min_score: Annotated[float, Meta(gt=0, le=1)] = 0.07


class TrainSettings(Settings, frozen=True):
    words: Annotated[int, Meta(ge=16, le=4096)] = 1024
    """L"""
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 10
    order: Literal["rare-first", "random"] = "rare-first"
