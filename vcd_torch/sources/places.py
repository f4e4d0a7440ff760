"""A place is a local path as a string, or a `Url`."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from vcd_torch.errors import VcdError
from vcd_torch.sources.inputs import Input, PathLike, user_path
from vcd_torch.sources.remote import check_protocol
from vcd_torch.sources.urls import Url, is_url

_SUFFIXES = """
    264 265 3g2 3gp apng asf av1 avi dav divx dv dvr-ms f4v flv gif h264 h265 hevc insv ivf lrv m1v m2t m2ts m2v m4v
    mjpeg mjpg mk3d mkv mod mov mp4 mpe mpeg mpg mpv mts mxf nut obu ogg ogm ogv qt rm rmvb tod ts vob webm webp wmv
    wtv xvid y4m
"""
VIDEO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
_AUDIO = "aac ac3 aif aifc aiff amr ape au caf dts eac3 flac m4a m4b mka mp2 mp3 oga opus spx w64 wav weba wma wv"
AUDIO_SUFFIXES = frozenset(f".{suffix}" for suffix in _AUDIO.split())
IMAGE_SUFFIXES = frozenset((".avif", ".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"))
UNCERTAIN_SUFFIXES = ("", ".webp")
"""A file with one of these that is met in a folder may well be something else, such as a photo."""
# In other URLs, two colons may be part of an address or a query.
_ENDS_IN_A_PATH = re.compile(
    r"((?:\w+::)*(?:zip|tar|libarchive)://.*)::(?!.*(?:://|::))(?![\da-f:.]*\])(.+)", re.IGNORECASE
)


def as_place(entry: PathLike) -> str:
    if "\0" in (text := os.fsdecode(entry)):
        raise VcdError("a path cannot hold a zero byte; give the content of a video as bytes")
    if not (is_url(text) or _can_be_spelt(text)):
        raise VcdError(f"the path {text!a} has letters that this locale lacks; set PYTHONUTF8=1")
    if os.path.lexists(text):
        return str(text)
    if local := re.match(r"(?:file|local)://(?:localhost(?=/))?(.*)", text, re.IGNORECASE):
        # fsspec takes the path as it stands, while browsers and `Path.as_uri` quote it.
        return local[1] if os.path.lexists(local[1]) else unquote(local[1], errors="surrogateescape")
    if is_url(text):
        check_protocol(url := Url(_anchored(text, "")))
        return url
    if not isinstance(entry, str) and re.match(r"\w\w+:/", text):
        raise VcdError("give a URL as a string, not as a Path, which drops one of its slashes")
    return os.path.expanduser(text)  # noqa: PTH111 - a place is a string


def numbered(place: str) -> Iterator[str] | None:
    """The names that a range such as `{00000..00999}` stands for, as in a shell. `None` if it has no range."""
    text = place.full if isinstance(place, Url) else place
    if not (found := re.search(r"\{(\d+)\.\.(\d+)\}", text)) or os.path.lexists(text):
        return None
    first, last = sorted(found.groups(), key=int)
    width = len(first) if first.startswith("0") else 0
    names = (
        type(place)(f"{text[: found.start()]}{number:0{width}}{text[found.end() :]}")
        for number in range(int(first), int(last) + 1)
    )
    return (whole for name in names for whole in numbered(name) or [name])


def is_still_webp(path: Path) -> bool:
    """Downloaders save one beside a video, and its suffix is that of an animated one too."""
    with suppress(OSError):
        if path.suffix.lower() == ".webp" and path.is_file():
            with path.open("rb") as file:
                head = file.read(21)
            is_animated = head[12:16] == b"VP8X" and int.from_bytes(head[20:]) & 2
            return head[:4] + head[8:12] == b"RIFFWEBP" and not is_animated
    return False


def beside(manifest: str, path: str) -> str:
    if is_url(path):
        return path if isinstance(manifest, Url) else _anchored(path, str(Path(manifest).parent))
    if Path(path).is_absolute():
        return path
    return manifest.beside(path) if isinstance(manifest, Url) else str(Path(manifest).parent / path)


def file_at(place: str, certain: bool = True) -> Input:
    if isinstance(place, Url):
        return Input(str(place), place, certain=certain)
    file = Input.of_file(Path(place), certain)
    # As for /dev/stdin and a shell's <(...), which lead to no name that a decoder's process could open.
    if certain and os.path.exists(place) and not os.path.exists(file.location):  # noqa: PTH110 - it never raises
        raise VcdError(f"{place} is a pipe or a deleted file, which cannot be read twice; save it to a file first")
    return file


def is_folder(place: str) -> bool:
    # Unlike `Path.is_dir`, this never raises.
    return place.path.endswith("/") if isinstance(place, Url) else os.path.isdir(place)  # noqa: PTH112


def suffix_of(place: str) -> str:
    return PurePosixPath(place.path if isinstance(place, Url) else place).suffix.lower()


def missing(place: str) -> VcdError:
    try:
        if not isinstance(place, Url):
            os.lstat(place)
    except OSError as error:
        if not isinstance(error, FileNotFoundError):
            return VcdError(f"cannot reach {place}: {error.strerror}")
    where = "" if isinstance(place, Url) or Path(place).is_absolute() else " and the working directory"
    return VcdError(f"no such file or folder: {place}; check the spelling{where}")


def _anchored(url: str, folder: str) -> str:
    """A chain may end in a plain path, as `zip://sub::all.zip` does. That becomes a URL that holds in any directory."""
    if not (chain := _ENDS_IN_A_PATH.fullmatch(url)):
        return url
    return f"{chain[1]}::file://{Path(folder, user_path(chain[2])).resolve().as_posix()}"


def _can_be_spelt(path: str) -> bool:
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        return False
    return True
