"""The default decoder. It reads what FFmpeg reads, and skips the frames that no wanted one depends on."""

import heapq
from bisect import bisect_right, insort
from collections import deque
from collections.abc import Callable, Collection, Iterator

import av
import numpy as np

from vcd_torch.video.decoding.av1 import without_unneeded_frames
from vcd_torch.video.decoding.groups import Packets
from vcd_torch.video.decoding.length import Ending, clock_for, format_has, packets_of, size_of
from vcd_torch.video.decoding.scaling import Scaler
from vcd_torch.video.decoding.sublayers import Sublayers
from vcd_torch.video.decoding.tails import without_tails
from vcd_torch.video.decoding.units import has_plain_units
from vcd_torch.video.decoding.vp9 import without_loop_filter
from vcd_torch.video.decoding.waveform import Soundtracks
from vcd_torch.video.frames import Pixels, View, Views
from vcd_torch.video.sampling import MAX_PIXELS

# More than any codec reorders, so that the packet shown next after a given one has always been read.
_LOOKAHEAD = 34
# Deblocking changes nothing visible once a frame is shrunk to this share of its area.
_SHRUNK_ENOUGH = 1 / 3
SMALL_FRAME = 450_000
# Skipped frames hold threads without using them. The decoders of VP9 and AV1 skip none, and only lose by more threads.
_THREADS_A_CORE = {"h264": 4, "hevc": 4}
BRIEF = 0.045  # in seconds: a frame of film, or of any faster video
_MOST_STRETCH = 50
_LOST_FRAMES = "some frames could not be decoded"
_CUT_SHORT = "the file ends too soon"


class PyAVSource:
    scaler_type = Scaler

    def __init__(self, stream: av.VideoStream, views: Views, threads: int, alive: Callable[[], None]) -> None:
        """`alive` is called at every packet, so that a watchdog can tell slow from stuck."""
        self.sound: Soundtracks | None = None
        """Is shown its packets as they come by."""
        self.origin: float | None = None
        """The timestamp of the first frame shown."""
        self.width = self.height = 0
        self.damage: str | None = None
        self._stream, self._alive = stream, alive
        self._scalers = {view: self.scaler_type(view.colour) for view in views.values()}
        self._exact = [view for view in self._scalers if view.exact]
        self._stored_stamps: list[int] = []
        self._transposed, self._right, self._down = False, 1, 1

        self._unstamped = format_has(stream, av.format.Flags.no_timestamps)
        # AVI stamps packets in the order stored, which B-frames make differ from the order shown.
        self._stamped_in_storage_order = stream.container.format.name == "avi"
        self._tick = float(stream.time_base or 1)
        self._clock = clock_for(stream)

        decoder = stream.codec_context
        pixels = decoder.width * decoder.height
        deep = min(16, _THREADS_A_CORE.get(decoder.name, 1) * threads, max(threads, MAX_PIXELS // max(pixels, 1)))
        decoder.thread_type, decoder.thread_count = "AUTO", deep if threads > 1 and pixels >= SMALL_FRAME else 1
        decoder.options = {"max_pixels": str(MAX_PIXELS)}
        self._is_shrunk = all(view.rough or view.area <= _SHRUNK_ENOUGH * pixels for view in views.values())
        if self._is_shrunk:
            decoder.options["skip_loop_filter"] = "all"

    def spans(self) -> Iterator[tuple[av.VideoFrame, float]]:
        shown = None
        for frame, timestamp in self._frames():
            time = self._clock.tell(timestamp)
            if shown is not None:
                yield shown, time
            else:
                self.origin = timestamp
                if not self.width:
                    self._measure(frame)
            shown = frame
        if shown is not None:
            end = self._clock.end(0 if self._unstamped else (shown.duration or 0) * self._tick)
            self.damage = self.damage or ("some timestamps are wrong" if self._clock.doubted else None)
            if self.sound:
                self.sound.finish(self.origin)
                self.damage = self.damage or self.sound.damage
            yield shown, end

    def first_timestamp(self) -> float | None:
        """In seconds. This uses up the stream."""
        return next(self._frames(), (None, None))[1]

    def shrink(self, frame: av.VideoFrame, view: View) -> Pixels:
        height, width = view.size(self.width / self.height)
        if self._transposed:
            pixels = self._scalers[view](frame, width, height).swapaxes(-2, -1)
        else:
            pixels = self._scalers[view](frame, height, width)
        return pixels[..., :: self._down, :: self._right]

    def _measure(self, frame: av.VideoFrame) -> None:
        """Learn from the first frame how the video is displayed."""
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            # The stored pixel (x, y) is shown at (a x + c y, b x + d y).
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
            self._transposed = abs(b) > abs(a)
            self._right, self._down = (-1 if step < 0 else 1 for step in ((c, b) if self._transposed else (a, d)))
        stretch = self._stream.sample_aspect_ratio or 1
        size = (
            max(1, round(frame.width * (stretch if 1 / _MOST_STRETCH < stretch < _MOST_STRETCH else 1))),
            frame.height,
        )
        self.width, self.height = size[::-1] if self._transposed else size

    def _frames(self) -> Iterator[tuple[av.VideoFrame, float | None]]:
        """Decoded frames in display order, with their timestamps in seconds."""
        stored = self._stored_stamps
        for frame in self._decoded(self._lightened(self._packets())):
            stamp = heapq.heappop(stored) if stored else frame.pts
            yield frame, None if stamp is None or self._unstamped else stamp * self._tick

    def _lightened(self, packets: Packets) -> Packets:
        """Without the work that the decoder cannot be told to leave out."""
        decoder = self._stream.codec_context
        # A view that is not exact still counts on all frames that others depend on.
        codec, all_exact = decoder.codec.canonical_name, len(self._exact) == len(self._scalers)
        if all_exact and (codec == "vp9" or (codec == "h264" and has_plain_units(self._stream))):
            packets = without_tails(packets, codec)
        if all_exact and codec == "av1":
            packets = without_unneeded_frames(packets)
        if self._is_shrunk and codec == "vp9" and not decoder.is_hwaccel:
            packets = without_loop_filter(packets)
        return packets

    def _decoded(self, packets: Packets) -> Iterator[av.VideoFrame]:
        return self._decode(self._stream.codec_context, packets)

    def _decode(self, decoder: av.VideoCodecContext, packets: Packets) -> Iterator[av.VideoFrame]:
        for packet, wanted in packets:
            if self._stamped_in_storage_order and packet is not None and packet.dts is not None:
                heapq.heappush(self._stored_stamps, packet.dts)
            # AV1's decoder keeps to what is set when its first packet opens it.
            decoder.skip_frame = "DEFAULT" if wanted or not decoder.is_open else "NONREF"
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                self.damage = self.damage or _LOST_FRAMES
                continue
            if any(frame.is_corrupt for frame in frames):
                self.damage = self.damage or _LOST_FRAMES
            yield from frames

    def _packets(self) -> Iterator[tuple[av.Packet | None, bool]]:
        """Each packet, and whether its frame must be decoded however it is marked. `None` drains the decoder."""
        decoder = self._stream.codec_context
        sublayers = Sublayers(decoder.extradata or b"") if decoder.name == "hevc" else None
        queue: deque[tuple[av.Packet, bool]] = deque()
        stamps: list[int] = []
        can_skip = not (self._unstamped or self._stamped_in_storage_order)
        for packet in self._demux():
            queue.append((packet, sublayers is not None and sublayers.may_be_needed(packet)))
            if packet.pts is None or (stamps and packet.pts < stamps[0] and len(stamps) > _LOOKAHEAD):
                can_skip = False  # the timestamps cannot say what is shown when
            else:
                insort(stamps, packet.pts)
                del stamps[: -3 * _LOOKAHEAD]
            if len(queue) > _LOOKAHEAD:
                oldest, needed = queue.popleft()
                yield oldest, needed or not can_skip or self._is_wanted(oldest, stamps)
        for packet, needed in queue:
            yield packet, needed or not can_skip or self._is_wanted(packet, stamps)
        yield None, True

    def _is_wanted(self, packet: av.Packet, stamps: list[int]) -> bool:
        if (stamp := packet.pts) is None or (following := bisect_right(stamps, stamp)) == len(stamps):
            return True
        is_brief = (stamps[following] - stamp) * self._tick < BRIEF
        return self._has_tick(stamp, stamps[following], self._exact if is_brief else self._scalers)

    def _has_tick(self, first_stamp: float, next_stamp: float, views: Collection[View]) -> bool:
        if (origin := self._clock.origin) is None:
            return True
        start, end = first_stamp * self._tick - origin, next_stamp * self._tick - origin
        return any(view.ticks_before(end) > view.ticks_before(start) for view in views)

    def _demux(self) -> Iterator[av.Packet]:
        ending, index = Ending(self._stream), self._stream.index
        most, heard = size_of(self._stream) + _LOOKAHEAD, self.sound.streams if self.sound else []
        try:
            for count, packet in enumerate(packets_of(self._stream, *ending.streams, *heard)):
                self._alive()
                if count > most:  # more packets than bytes: a damaged table could go on for days
                    raise EOFError
                if packet.size:
                    ending.see(packet)
                    if self.sound:
                        self.sound.see(packet)
                if packet.stream_index == index:
                    if packet.is_corrupt:
                        self.damage = _LOST_FRAMES
                    if packet.size:
                        yield packet
        except (av.FFmpegError, EOFError):
            self.damage = "the end of the file could not be read"
        if ending.is_early:
            self.damage = _CUT_SHORT
