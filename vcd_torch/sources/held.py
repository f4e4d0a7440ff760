"""Videos given in memory: as frames, samples, a fingerprint, or bytes, which meet the usual guarded decoder."""

import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

from vcd_torch.errors import UnreadableVideo, VcdError
from vcd_torch.sources.decoded import as_frames, read_frames, sound_of
from vcd_torch.sources.waveforms import as_waveform, read_waveform
from vcd_torch.video.arrays import is_array
from vcd_torch.video.frames import Chunk, Views
from vcd_torch.video.samples import Listener

FINGERPRINT = "vcd_fingerprint"
"""The entry that marks a dict as a fingerprint. It holds the number of its format."""
Bytes = bytes | bytearray | memoryview

# One file object may be given to several threads, but has only one position.
_LOCKS = [threading.Lock() for _ in range(61)]


def is_held(video: object) -> bool:
    """Whether this is one video in memory, and no path or collection. Raises `VcdError` for one that is unusable."""
    return is_fingerprint(video) or bool(as_waveform(video) or as_frames(video)) or is_encoded(video)


def is_fingerprint(video: object) -> bool:
    if not (isinstance(video, Mapping) and is_array(video.get(FINGERPRINT))):
        return False
    if video[FINGERPRINT].shape:
        raise VcdError(
            "these fingerprints were collated into a batch; give the DataLoader batch_size=None or collate_fn=list"
        )
    return True


def read_held(
    video: Any,
    views: Views,
    device: str,
    read_file: Callable[[Path], Iterator[Chunk]],
    listener: Listener | None = None,
) -> Iterator[Chunk]:
    if is_fingerprint(video):
        raise VcdError("a fingerprint cannot stand in for its video here; pass the video itself")
    if waveform := as_waveform(video):
        if listener is None:
            raise UnreadableVideo("it is only sound; to use that, give sound=True")
        yield from read_waveform(waveform, listener)
    elif frames := as_frames(video):
        if listener and (waveform := sound_of(video)):
            deque(read_waveform(waveform, listener), maxlen=0)
        height, width = frames.data.shape[2:]
        yield from (
            read_frames(frames, views, device) if views else [Chunk({}, 0.0, frames.ends[-1].item(), width, height)]
        )
    else:
        with as_file(video) as path:
            yield from read_file(path)


class BinaryFile(Protocol):
    def read(self, size: int, /) -> bytes: ...


def is_encoded(video: object) -> bool:
    if isinstance(video, Bytes):
        return True
    if not hasattr(video, "read"):
        return False
    try:
        binary = isinstance(video.read(0), bytes)
    except (OSError, TypeError, ValueError) as error:
        raise VcdError(f"cannot read the {type(video).__name__} as a file ({error}); pass one open as 'rb'") from None
    if not binary:
        raise VcdError("the file object gives text; open it with the mode 'rb'")
    return True


@contextmanager
def as_file(video: Any) -> Iterator[Path]:
    """A copy on disk, for the time of the block."""
    with ExitStack() as stack:
        try:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vcd-")), "video")
            with path.open("wb") as copy:
                if isinstance(video, Bytes):
                    copy.write(video)
                else:
                    _copy_whole(video, copy)
        except OSError as error:
            reason = f"cannot copy it to a temporary file: {error.strerror or error}"
            raise UnreadableVideo(f"{reason}; if that disk is full, set TMPDIR to a folder on another") from None
        yield path


def _copy_whole(file: Any, copy: IO[bytes]) -> None:
    """From its start, leaving its position as it was. A stream that cannot seek is used up."""
    with _LOCKS[id(file) % len(_LOCKS)], ExitStack() as stack:
        try:
            position = file.tell()
            file.seek(0)
        except (AttributeError, OSError):
            shutil.copyfileobj(file, copy)
            if not copy.tell():
                raise UnreadableVideo("the stream is used up; to use a video twice, pass its bytes") from None
        else:
            stack.callback(file.seek, position)
            shutil.copyfileobj(file, copy)
