"""One video as a job sees it, wherever it comes from."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vcd_torch.sources.decoded import FrameBatch, Frames, ReadVideo, TensorLike
from vcd_torch.sources.held import BinaryFile, Bytes
from vcd_torch.sources.parts import Part
from vcd_torch.sources.waveforms import AudioSamples, Waveform
from vcd_torch.video.frames import Clip

PathLike = str | os.PathLike[str]
OneVideo = (
    PathLike | Bytes | BinaryFile | Frames | FrameBatch | ReadVideo | Waveform | AudioSamples | Mapping[str, TensorLike]
)
"""A path, a URL or a video in memory. The mapping is a fingerprint."""
Videos = OneVideo | Iterable[OneVideo] | Mapping[Any, OneVideo]
"""A video, folder, manifest, shard or dataset; several of them; or a mapping from ids to single videos."""


def user_path(path: PathLike) -> Path:
    """With `~` as a shell reads it: a folder that is really named so invites a fatal `rm -r ~`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises at a name such as ~draft.mp4


@dataclass(frozen=True, eq=False)
class Input:
    id: str
    """What results call it."""
    location: str = ""
    """A URL, or an absolute path with links resolved. Empty for a video in memory."""
    held: Any = None
    """The video in memory: see `held.py`."""
    named: bool = False
    """Whether the user chose the id."""
    certain: bool = True
    """False for a file without a suffix that was met in a folder: if it holds no video, that is no failure."""
    size: int = 0
    digest: bytes = b""
    """These two are known of a sample or a row, whose bytes came by when it was listed."""
    copy: str = ""
    """A temporary file with those bytes, which saves reading them again."""
    labels: dict[str, Any] | None = None
    """`None` unless labels were asked for."""
    fault: str = ""
    """Why it cannot be read, where its listing has shown that."""

    @classmethod
    def of_file(cls, path: PathLike, certain: bool = True) -> "Input":
        return cls(str(path), os.path.realpath(path), certain=certain)

    @property
    def is_file(self) -> bool:
        return Path(self.location).is_absolute()

    @property
    def clip(self) -> Clip | None:
        return part.clip if (part := Part.at(self.location)) else None

    @property
    def is_numbered(self) -> bool:
        """Whether its id is only its place in a list."""
        return self.held is not None and not self.named

    @property
    def stored_id(self) -> str:
        """Its id in an index, which must not depend on the working directory."""
        return self.id if self.named else self.location
