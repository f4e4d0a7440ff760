"""Videos as bytes and file objects. They pass through a file, and so meet the same guarded decoder as any other."""

import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

from vcd_torch.errors import UnreadableVideo, VcdError

Bytes = bytes | bytearray | memoryview

# One file object may be given to several lanes, but has only one position.
_LOCKS = [threading.Lock() for _ in range(61)]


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
