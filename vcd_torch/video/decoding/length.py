"""A file's time: seconds from the first frame shown, and how long it says that it is against what it holds."""

from collections.abc import Iterator
from contextlib import suppress
from typing import cast

import av
from av.stream import Stream

from vcd_torch.video.frames import Clip
from vcd_torch.video.sampling import SPARSE_HOURS, check_length

_LONGEST_HOLD = 3600.0
_LONGEST_BROADCAST_HOLD = 10.0
# A step no longer than this needs no support from the stated length.
_PLAIN_STEP = 2.0
_MOST_PACKETS, _MOST_BYTES = 100_000, 1 << 25
_SMALL_FILE = 1 << 22
_SLACK_SECONDS = 0.5
# In seconds: how far apart the streams of a file may be stored.
_INTERLEAVED = 2.0


class Clock:
    """Times that always rise, though timestamps go missing, restart or leap."""

    def __init__(self, interval: float, may_leap: bool, stated: float | None = None) -> None:
        """`may_leap` is for broadcast formats, whose timestamps jump where recordings were joined.

        `stated` is the length that the file gives, if any.
        """
        self.interval = min(interval, _LONGEST_HOLD)
        self.doubted = False
        """Whether a timestamp lay far beyond the stated end."""
        self.origin: float | None = None
        self._latest = -self.interval
        self._stated = None if may_leap else stated
        self._longest_hold = _LONGEST_BROADCAST_HOLD if may_leap else _LONGEST_HOLD

    def tell(self, timestamp: float | None) -> float:
        """The time of the next frame in display order."""
        if timestamp is None:
            self._latest += self.interval
            return self._latest
        if self.origin is None or not self._is_credible(timestamp - self.origin - self._latest):
            self.origin = timestamp - (self._latest + self.interval)
        self._latest = max(self._latest, timestamp - self.origin)
        return self._latest

    def end(self, hold: float) -> float:
        """When the last frame leaves the screen, which it says is after `hold` seconds."""
        fits = self._stated is not None and self._latest + hold <= self._stated + 1
        return self._latest + (hold if hold > 0 and (fits or self._is_credible(hold)) else self.interval)

    def _is_credible(self, step: float) -> bool:
        if self._stated and step > _PLAIN_STEP and self._latest <= self._stated + 1 < self._latest + step:
            self.doubted = True
            return False
        return -1 < step < self._longest_hold


def container_of(stream: Stream) -> av.container.InputContainer:
    return cast(av.container.InputContainer, stream.container)


def size_of(stream: Stream) -> int:
    """Of its file, in bytes."""
    return container_of(stream).size or 0


def packets_of(stream: Stream, *others: Stream) -> Iterator[av.Packet]:
    # After the last packet, PyAV trips over any stream that began in the middle of the file.
    with suppress(IndexError):
        yield from container_of(stream).demux(stream, *others)


def can_seek(stream: Stream) -> bool:
    """The timestamps of other formats may leap."""
    return stream.container.format.name.startswith(("mov", "matroska"))


def packets_during(clip: Clip, origin: float, stream: Stream, *others: Stream) -> Iterator[av.Packet]:
    """Those that are shown or heard in a clip, whose file's time begins at the timestamp `origin`."""
    start, end = origin + clip.start, origin + clip.end
    if can_seek(stream) and clip.start > _INTERLEAVED:
        container_of(stream).seek(int((start - _INTERLEAVED) * av.time_base))
    for packet in packets_of(stream, *others):
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            tick = float(packet.time_base or 0)
            if stamp * tick > end + _INTERLEAVED:
                return
            if start < (stamp + (packet.duration or 1)) * tick and stamp * tick < end:
                yield packet


def format_has(stream: Stream, flag: av.format.Flags) -> bool:
    return bool(stream.container.format.flags & cast(int, flag.value))


def stated_seconds(stream: av.VideoStream) -> float | None:
    own = (stream.duration or 0) * float(stream.time_base or 0)
    return max(own, (container_of(stream).duration or 0) / av.time_base, 0) or None


def clock_for(stream: av.VideoStream) -> Clock:
    unstamped = format_has(stream, av.format.Flags.no_timestamps)
    rate = (stream.codec_context.framerate if unstamped else None) or stream.guessed_rate or 25
    return Clock(1 / float(rate), format_has(stream, av.format.Flags.ts_discont), stated_seconds(stream))


def may_be_too_long(stream: av.VideoStream, size: int) -> bool:
    stated = stated_seconds(stream)
    return stated > SPARSE_HOURS * 3600 if stated else size <= _SMALL_FILE


def refuse_if_too_long(stream: av.VideoStream) -> None:
    """From the packets' times, without decoding. This uses up the stream.

    The header is believed only for a file with too many packets to go through, since it may be the damaged part.
    """
    stamps, size = [], 0
    with suppress(av.FFmpegError):
        for count, packet in enumerate(packets_of(stream)):
            if count > _MOST_PACKETS or (size := size + packet.size) > _MOST_BYTES:
                if not format_has(stream, av.format.Flags.no_timestamps):  # for those, the length is a guess
                    check_length(stated_seconds(stream) or 0, _MOST_PACKETS)
                return
            if packet.size and packet.pts is not None:
                stamps.append(packet.pts)
    clock, tick = clock_for(stream), float(stream.time_base or 0)
    for frames, stamp in enumerate(sorted(stamps), 1):
        check_length(clock.tell(stamp * tick), frames)


class Ending:
    """Is shown the packets of `streams`, and tells whether the file stops before the end that it states."""

    def __init__(self, stream: Stream) -> None:
        container, name = container_of(stream), stream.container.format.name
        self.streams: list[Stream] = [stream]
        self._reached = self._longest_step = self._stated = 0.0
        self._torn = name == "mpegts" and all(size_of(stream) % packet for packet in (188, 192, 204))
        if name.startswith("mov"):
            self._stated = ((stream.start_time or 0) + (stream.duration or 0)) * float(stream.time_base or 0)
        elif name == "avi":
            self._stated = stream.frames * float(stream.time_base or 0)
        elif name.startswith(("matroska", "flv")):
            # These state the length of their longest stream only.
            self.streams, self._stated = list(container.streams), (container.duration or 0) / av.time_base
        self._ticks = {own.index: float(own.time_base or 0) for own in self.streams}
        self._video = stream.index
        self._video_reached: int | None = None

    def see(self, packet: av.Packet) -> None:
        tick = self._ticks.get(packet.stream_index)
        if tick is None or (stamp := packet.dts if packet.pts is None else packet.pts) is None:
            return
        self._reached = max(self._reached, (stamp + (packet.duration or 0)) * tick)
        if packet.stream_index == self._video:
            # Not every format says how long the last frame is held.
            step = 0 if self._video_reached is None else stamp - self._video_reached
            self._longest_step = max(self._longest_step, step * tick)
            self._video_reached = stamp

    @property
    def is_early(self) -> bool:
        return self._torn or self._reached + self._longest_step + _SLACK_SECONDS < self._stated
