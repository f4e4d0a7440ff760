"""Names the files that people take for videos, which FFmpeg would misread or only call invalid."""

import re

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
    return "it is a still picture" if is_still_webp(head) else None


def is_still_webp(head: bytes) -> bool:
    is_animated = head[12:16] == b"VP8X" and int.from_bytes(head[20:21]) & 2
    return head[:4] + head[8:12] == b"RIFFWEBP" and not is_animated
