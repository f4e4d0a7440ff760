"""PyAV as a decoder for one file on several cores, which each take a group of pictures."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

import av

from vcd_torch.video.decoding.groups import Entry, Packets, decode_groups, decoder_like
from vcd_torch.video.decoding.length import stated_seconds
from vcd_torch.video.decoding.pyav import SMALL_FRAME, PyAVSource
from vcd_torch.video.decoding.units import has_plain_units
from vcd_torch.video.frames import Views

_MOST_THREADS = 4
# Large frames are decoded in groups only if each thread gets several, and if few of their pixels have to be held.
_SECONDS_A_THREAD, _MOST_PIXELS_A_SECOND = 15, 2 * 3840 * 2160
_MOST_PACKETS_TO_FIRST_FRAME = 34
# In seconds. The clock doubts no step as short as these.
_LONGEST_GAP, _LEAP = 1.0, 2.0


def groups_pay(stream: av.VideoStream, views: Views, threads: int) -> bool:
    if threads < 2 or not has_plain_units(stream):
        return False
    pixels = stream.codec_context.width * stream.codec_context.height
    return pixels < SMALL_FRAME or (
        threads <= min(_MOST_THREADS, (stated_seconds(stream) or 0) / _SECONDS_A_THREAD)
        and pixels * max(view.rate for view in views.values()) <= _MOST_PIXELS_A_SECOND
    )


class GroupedSource(PyAVSource):
    def __init__(self, stream: av.VideoStream, views: Views, threads: int, alive: Callable[[], None]) -> None:
        super().__init__(stream, views, threads, alive)
        self._threads = min(threads, _MOST_THREADS)

    def _decoded(self, packets: Packets) -> Iterator[av.VideoFrame]:
        model = decoder_like(self._stream.codec_context, self._stream.codec_context.thread_count)
        head = self._up_to_first_frame(rest := iter(packets))
        if self._clock.origin is None:
            return self._decode(model, chain(head, rest))
        return decode_groups(model, chain(head, rest), self._decode_shown, self._threads, self._breaks_off)

    def _up_to_first_frame(self, packets: Iterator[Entry]) -> list[Entry]:
        """Groups are planned far ahead, and no frame can be skipped until it is known when the first is shown.

        Only the stream's own decoder knows how that frame is turned.
        """
        decoder, head = self._stream.codec_context, list[Entry]()
        decoder.thread_count = 1
        while not self.width and len(head) < _MOST_PACKETS_TO_FIRST_FRAME and (entry := next(packets, None)):
            head.append(entry)
            with suppress(av.FFmpegError):
                for frame in decoder.decode(entry[0])[:1]:
                    self._measure(frame)
                    self._clock.origin = None if frame.pts is None else frame.pts * self._tick
        return head

    def _breaks_off(self, packet: av.Packet, following: av.Packet) -> bool:
        """Where the timestamps leap, the clock may be set anew, and what was planned by it would be wrong."""
        if packet.pts is None or following.pts is None or packet.has_sidedata("new_extradata"):
            return True
        return abs(following.pts - packet.pts) * self._tick > _LEAP

    def _decode_shown(self, decoder: av.VideoCodecContext, packets: Packets) -> Iterator[av.VideoFrame]:
        """Without most frames between ticks, whose memory the decoder can then reuse while it is in the cache."""
        held = kept = None
        for frame in self._decode(decoder, packets):
            if held is not None and not (kept and self._is_passed_over(kept.pts, held.pts, frame.pts)):
                yield (kept := held)
            held = frame
        if held is not None:
            yield held

    def _is_passed_over(self, before: int | None, start: int | None, end: int | None) -> bool:
        if before is None or start is None or end is None:
            return False
        is_close = before < start < end <= before + _LONGEST_GAP / self._tick
        return is_close and not self._has_tick(start, end, self._scalers)
