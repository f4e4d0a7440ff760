"""Goes through all of a file but its frames, in one pass."""

import hashlib
import math
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import av
from av.stream import Disposition

from vcd_torch.errors import UnreadableVideo
from vcd_torch.video.contents import Contents
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.length import container_of, packets_during, packets_of, size_of
from vcd_torch.video.decoding.sound import SpectrogramWriter
from vcd_torch.video.frames import Clip

# PQ and HLG, as H.273 numbers them.
_HDR_CURVES = (16, 18)
_MARKUP = re.compile(rb"<[^>]*>|\{[^}]*\}|\\[Nnh]|\s")


def read_contents(
    path: Path, scratch: Path, alive: Callable[[], None] = lambda: None, clip: Clip | None = None
) -> Contents:
    """The spectrograms are written into the empty folder `scratch`. Raises `UnreadableVideo`."""
    with open_stream(path) as video, ExitStack() as files:
        container = container_of(video)
        origin = (video.start_time or 0) * float(video.time_base or 0)
        others = [stream for stream in container.streams if stream.index != video.index]
        start, end = clip or (0.0, math.inf)
        packets = packets_during(clip, origin, video, *others) if clip else packets_of(video, *others) if others else ()
        sound = {
            stream.index: SpectrogramWriter(
                stream, origin + start, files.enter_context((scratch / str(at)).open("w+b"))
            )
            for at, stream in enumerate(others)
            if isinstance(stream, av.AudioStream) and stream.codec_context is not None
        }
        digests = {stream.index: hashlib.sha256(stream.data) for stream in container.streams.attachments}

        size, video_bytes, other_bytes = size_of(video), 0, 0
        with suppress(av.FFmpegError):  # the frames' decoder reports a file that breaks off
            for count, packet in enumerate(packets):
                alive()
                if count > size + len(others):
                    raise UnreadableVideo("it lists more packets than it has bytes")
                if not packet.size or (index := packet.stream_index) == video.index:
                    video_bytes += packet.size
                    continue
                other_bytes += packet.size
                if index in sound:
                    sound[index].add(packet)
                elif content := _content(packet, container.streams[index]):
                    digests.setdefault(index, hashlib.sha256()).update(content)

        chapters = [
            (chapter["start"] * float(chapter["time_base"] or 0), _text(chapter.get("metadata", {}).get("title", "")))
            for chapter in container.chapters()
        ]
        return Contents(
            sound=[writer.finish() for writer in sound.values()],
            streams={digest.hexdigest(): _describe(container.streams[index]) for index, digest in digests.items()},
            chapters=[(at - start, title) for at, title in chapters if not clip or start <= at < end],
            tags={_text(name).lower(): _text(value) for name, value in (video.metadata | container.metadata).items()},
            frame_rate=float(video.average_rate or 0),
            is_hdr=video.codec_context.color_trc in _HDR_CURVES,
            video_bytes=video_bytes if clip else max(size - other_bytes, 0),
        )


def _content(packet: "av.Packet[Any]", stream: av.stream.Stream) -> bytes:
    """Of subtitles, the bare text, which stays the same from one container to another."""
    data = bytes(packet)
    codec = stream.codec_context.codec.canonical_name if stream.type == "subtitle" and stream.codec_context else ""
    if codec == "mov_text":
        data = data[2 : 2 + int.from_bytes(data[:2])]
    elif codec == "ass":
        data = data.split(b",", 8)[-1]
    elif codec not in ("subrip", "webvtt", "text"):
        return data
    return _MARKUP.sub(b"", data)


def _describe(stream: av.stream.Stream) -> str:
    if stream.disposition & Disposition.attached_pic:
        return "a cover picture"
    kinds = {
        "subtitle": "subtitles",
        "video": "a further video stream",
        "audio": "a sound track in an unknown format",
        "attachment": "an attachment",
    }
    name = stream.metadata.get("filename") or (stream.language if stream.type != "data" else None)
    return kinds.get(stream.type, "a data stream") + (f" ({_text(name)})" if name and name != "und" else "")


def _text(tag: str) -> str:
    """Tags may hold any bytes, and messages only valid text."""
    return tag.encode(errors="backslashreplace").decode()
