"""The locations of videos that are only part of a file: a clip, a sample of a tar shard, or a row of Parquet.

Each is a URL that ends in that of its file, such as `clip://3-6.5::file:///data/a.mp4`. So nothing can take it for a
path, and delete or move the whole file in its place.
"""

import math
import re
from typing import NamedTuple

from vcd_torch.sources.urls import Url
from vcd_torch.video.frames import Clip

_PART = re.compile(r"(clip|sample|row)://(.*?)::((?:\w+::)*[\w+-]+://.*)", re.DOTALL)


class Part(NamedTuple):
    kind: str
    where: str
    """For a clip `START-END`, for a sample `OFFSET/NAME`, and for a row `GROUP/NUMBER`."""
    file: str
    """An absolute path, or a `Url`."""

    @classmethod
    def at(cls, location: str) -> "Part | None":
        if not (found := _PART.fullmatch(getattr(location, "full", location))):
            return None
        kind, where, file = found.groups()
        return cls(kind, where, file.removeprefix("file://") if file.startswith("file://") else Url(file))

    @classmethod
    def of_clip(cls, file: str, clip: Clip) -> "Part":
        return cls("clip", "-".join(f"{time:.3f}".rstrip("0").rstrip(".") for time in clip if time < math.inf), file)

    @property
    def location(self) -> Url:
        file = self.file.full if isinstance(self.file, Url) else f"file://{self.file}"
        return Url(f"{self.kind}://{self.where}::{file}")

    @property
    def clip(self) -> Clip | None:
        start, _, end = self.where.partition("-")
        return Clip(float(start), float(end or math.inf)) if self.kind == "clip" else None

    @property
    def block(self) -> int:
        """The offset of a sample, or the group of a row."""
        return int(self.where.partition("/")[0])
