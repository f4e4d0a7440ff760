"""Opens a video file with FFmpeg's libraries, without letting it open anything else, or says what the file is."""

import errno
import io
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.codec.hwaccel import HWAccel
from av.stream import Disposition

from vcd_torch.errors import NotAVideo, UnreadableVideo
from vcd_torch.video.decoding.allowance import allow_for
from vcd_torch.video.decoding.length import may_be_too_long, refuse_if_too_long
from vcd_torch.video.sampling import check_size

# FFmpeg plays these as video: lists of other files, and text.
_NOT_VIDEO = {"concat", "dash", "hls", "imf", "tty"}
HEAD_BYTES = 1024
_ARCHIVES = {"tar": rb".{257}ustar(\x0000|  \x00)", "zip": rb"PK\x03\x04"}
_REASONS = {
    rb"\s*(#EXTM3U|ffconcat|\[playlist\]|(<[?!].*?)?<(MPD|CompositionPlaylist|playlist|smil)\b)": (
        "it is a playlist, which may not open other files; give the videos that it lists, or join them into one"
    ),
    rb"\x1f\x8b\x08|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": "it is a compressed file; unpack it first",
    rb"version https://git-lfs": "it is a pointer of Git LFS; fetch the video with `git lfs pull`",
    rb"(?i)\s*<(!doctype html|html)": "it is a web page; download the video itself",
}


class OnlySound(NotAVideo):
    """An audio file."""


class _File(io.BufferedReader):
    def seek(self, offset: int, whence: int = 0, /) -> int:
        """A damaged table can name an impossible place. FFmpeg gets over an error code, but not over an exception."""
        try:
            return super().seek(offset, whence)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return -errno.EINVAL


@contextmanager
def open_stream(path: Path, hwaccel: HWAccel | None = None) -> Iterator[av.VideoStream]:
    """The main video stream of a file. Errors inside the block become `UnreadableVideo`."""
    with _open_stream(path, hwaccel) as stream:
        if not may_be_too_long(stream, path.stat().st_size):
            yield stream
            return
        refuse_if_too_long(stream)
    with _open_stream(path, hwaccel) as stream:
        yield stream


@contextmanager
def _open_stream(path: Path, hwaccel: HWAccel | None) -> Iterator[av.VideoStream]:
    with open_container(path, hwaccel) as video:
        streams = [stream for stream in video.streams.video if not stream.disposition & Disposition.attached_pic]
        if not streams and video.streams.audio:
            raise OnlySound("it holds no video stream, only sound; to use that, give --sound or sound=True")
        if not streams:
            raise NotAVideo(what_else(_head_of(path)) or "it holds no video stream")
        best = video.streams.best("video")
        stream = next((stream for stream in streams if stream is best), streams[0])
        if stream.codec_context is None:
            raise UnreadableVideo("no decoder for its video codec; convert it to H.264")
        check_size(stream.codec_context.width, stream.codec_context.height)
        allow_for(stream.codec_context.width * stream.codec_context.height)
        try:
            yield stream
        except av.FFmpegError as error:
            raise UnreadableVideo(f"FFmpeg cannot read or convert its pictures ({error.strerror})") from None


@contextmanager
def open_container(path: Path, hwaccel: HWAccel | None = None) -> Iterator[av.container.InputContainer]:
    """Errors inside the block become `UnreadableVideo`."""
    allow_for(0)
    head, is_open = b"", False
    try:
        if not (head := _head_of(path)):
            raise NotAVideo("the file is empty")
        if reason := misread_as_video(head):
            raise NotAVideo(reason)
        # From a file object, and with no protocol allowed, FFmpeg can reach no other file and no network.
        options = {"protocol_whitelist": "none"}
        with (
            _File(io.FileIO(str(path))) as file,
            av.open(file, "r", container_options=options, hwaccel=hwaccel) as container,
        ):
            if container.format.name in _NOT_VIDEO:
                raise NotAVideo(what_else(head) or "it holds no video stream")
            is_open = True
            yield container
    except av.FFmpegError as error:
        if is_open:
            raise UnreadableVideo(f"FFmpeg cannot read or convert it ({error.strerror})") from None
        raise NotAVideo(what_else(head) or f"not a video, or damaged beyond reading ({error.strerror})") from None
    except OSError as error:
        raise UnreadableVideo(error.strerror or str(error)) from None


def _head_of(path: Path) -> bytes:
    """Raises unless it is a regular file, since opening anything else may never return."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        next(path.iterdir(), None)  # a folder comes here only if it could not be listed, and this says why
    if not stat.S_ISREG(mode):
        kind = "a pipe" if stat.S_ISFIFO(mode) else "a folder" if stat.S_ISDIR(mode) else "a device or socket"
        raise UnreadableVideo(f"it is {kind}, not a regular file")
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def what_else(head: bytes) -> str | None:
    """Why a file that begins so is no video, if it is of a known kind."""
    head = head.removeprefix(b"\xef\xbb\xbf")
    for pattern, reason in _REASONS.items():
        if re.match(pattern, head, re.DOTALL):
            return reason
    return None


def misread_as_video(head: bytes) -> str | None:
    """Why it is no video, though FFmpeg may play it: that would join the streams inside an archive into one."""
    for kind, pattern in _ARCHIVES.items():
        if re.match(pattern, head, re.DOTALL):
            return f"it is a {kind} archive; unpack it, or give it as {kind}://::PATH"
    return None
