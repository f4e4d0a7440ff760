"""Decodes the sound tracks of a file into mono samples, from the packets that its frames are read among."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import numpy as np

from vcd_torch.errors import UnreadableVideo
from vcd_torch.video.decoding.container import open_container
from vcd_torch.video.decoding.length import Ending, format_has, packets_during, packets_of, size_of
from vcd_torch.video.frames import Chunk, Clip
from vcd_torch.video.samples import SAMPLE_RATE, Listener, Samples
from vcd_torch.video.sampling import CHUNK_SECONDS, MAX_HOURS, SPARSE_HOURS

LOST_SOUND = "some sound could not be decoded"
_STRETCH = round(CHUNK_SECONDS * SAMPLE_RATE)
# In seconds. Timestamps are rounded, and a step beyond the longest gap is a restart of the clock.
_LEAST_GAP, _LONGEST_GAP, _LONGEST_BROADCAST_GAP = 0.05, 3600, 10
# Samples that the resampler is given at once: a call costs more than a short frame does.
_AT_ONCE = 1 << 15
# Two channels whose difference has this many times the energy of their sum are the same sound, one turned over.
_CANCELLING = 30


class SoundClock:
    """Lays the frames of a track end to end, though their timestamps go missing, restart or leap."""

    def __init__(self, stream: av.AudioStream) -> None:
        self.first: float | None = None
        """The timestamp of its first sample, in seconds."""
        self.seconds = 0.0
        self._leaps = self._gaps = 0.0
        self._longest = _LONGEST_BROADCAST_GAP if format_has(stream, av.format.Flags.ts_discont) else _LONGEST_GAP

    def gap_before(self, timestamp: float | None) -> float:
        """The seconds of silence that come first. Sound that overlaps what came before follows it instead."""
        if timestamp is None:
            return 0.0
        if self.first is None:
            self.first = timestamp - self.seconds
        gap = timestamp - self._leaps - self.first - self.seconds
        if not -1 < gap < min(self._longest, SPARSE_HOURS * 3600 - self._gaps):
            self._leaps += gap
        elif gap > _LEAST_GAP:
            self.seconds, self._gaps = self.seconds + gap, self._gaps + gap
            return gap
        return 0.0


class Downmix:
    """Turns frames of any form into stretches of mono at `SAMPLE_RATE`."""

    def __init__(self, deliver: Callable[[np.ndarray], None]) -> None:
        self._deliver, self._form = deliver, ()
        self._waiting, self._resampler = av.AudioFifo(), av.AudioResampler()
        self._held: list[np.ndarray] = []
        self._held_samples = 0

    def add(self, frame: av.AudioFrame) -> None:
        if self._form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
            self.drain()
            # FFmpeg's own downmix leaves some channels out, and fails for a layout that it does not know.
            self._resampler = av.AudioResampler("flt", frame.layout, SAMPLE_RATE)
            self._form, self._waiting = form, av.AudioFifo()  # type: ignore[assignment]
        frame.pts = None
        self._waiting.write(frame)
        if self._waiting.samples >= _AT_ONCE:
            self._resample(self._waiting.read())

    def add_silence(self, seconds: float) -> None:
        self.drain()
        for left in range(round(seconds * SAMPLE_RATE), 0, -_STRETCH):
            self._hold(np.zeros(min(left, _STRETCH), np.float32))

    def finish(self) -> None:
        self.drain()
        self._pass_on()

    def drain(self) -> None:
        if self._form:
            self._form = ()
            if self._waiting.samples:
                self._resample(self._waiting.read())
            self._resample(None)

    def _resample(self, frame: av.AudioFrame | None) -> None:
        for part in self._resampler.resample(frame):
            channels = np.nan_to_num(part.to_ndarray().reshape(part.samples, -1).T.copy()).clip(-8, 8)
            mono = channels.mean(0)
            side = channels[0] - mono
            self._hold(channels[0] if len(channels) == 2 and side @ side > _CANCELLING * (mono @ mono) else mono)

    def _hold(self, samples: np.ndarray) -> None:
        self._held.append(samples)
        self._held_samples += len(samples)
        if self._held_samples >= _STRETCH:
            self._pass_on()

    def _pass_on(self) -> None:
        samples, self._held, self._held_samples = np.concatenate([np.zeros(0, np.float32), *self._held]), [], 0
        self._deliver(samples)


class Soundtracks:
    """Is shown the packets of `streams`."""

    def __init__(self, container: av.container.InputContainer, listener: Listener) -> None:
        self.streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
        self._tracks = {stream.index: _Track(stream, at, listener) for at, stream in enumerate(self.streams)}

    @property
    def damage(self) -> str | None:
        return LOST_SOUND if any(track.is_damaged for track in self._tracks.values()) else None

    @property
    def seconds(self) -> float:
        """Until the last of them ends."""
        return max((track.start + track.clock.seconds for track in self._tracks.values()), default=0.0)

    def see(self, packet: "av.Packet[Any]") -> None:
        if track := self._tracks.get(packet.stream_index):
            track.add(packet)

    def finish(self, origin: float | None) -> None:
        """`origin` is the timestamp of the first frame shown. Without frames, time begins with the first sound."""
        for track in self._tracks.values():
            track.add(None)
        firsts = {track: first for track in self._tracks.values() if (first := track.clock.first) is not None}
        for track in self._tracks.values():
            if track in firsts:
                track.start = firsts[track] - (min(firsts.values()) if origin is None else origin)
            track.downmix.finish()


class _Track:
    def __init__(self, stream: av.AudioStream, number: int, listener: Listener) -> None:
        self.clock, self.start, self.is_damaged = SoundClock(stream), 0.0, False
        self.downmix = Downmix(lambda data: listener(Samples(number, data, self.start)))
        self._decoder, self._packets = stream.codec_context, 0

    def add(self, packet: "av.Packet[Any] | None") -> None:
        self._packets += 1
        try:
            for frame in self._decoder.decode(packet):
                if gap := self.clock.gap_before(frame.time):
                    self.downmix.add_silence(gap)
                self.clock.seconds += frame.samples / frame.sample_rate
                self.downmix.add(frame)
            if packet is None:
                self.downmix.drain()
        except (av.FFmpegError, ValueError):
            # A track that was cut out of a longer one may begin with half a packet.
            self.is_damaged |= self._packets > 2 and packet is not None
        if self.clock.seconds > MAX_HOURS * 3600:
            raise UnreadableVideo(f"its sound is longer than the limit of {MAX_HOURS} hours; split the file")


def read_sound(
    path: Path,
    listener: Listener,
    origin: float | None = None,
    alive: Callable[[], None] = lambda: None,
    clip: Clip | None = None,
) -> Iterator[Chunk]:
    """The sound alone. Its chunks have no frames and no size, and say how far it has been read."""
    with open_container(path) as container:
        tracks, start, damage = Soundtracks(container, listener), 0.0, None
        if not tracks.streams:
            return
        ending, most = Ending(tracks.streams[0]), size_of(tracks.streams[0]) + len(container.streams)
        packets = packets_of(*tracks.streams, *ending.streams)
        if clip:
            first = (container.start_time or 0) / av.time_base if origin is None else origin
            packets, origin = packets_during(clip, first, *tracks.streams), first + clip.start
        with suppress(av.FFmpegError):
            damage = "the end of the file could not be read"
            for count, packet in enumerate(packets):
                if count > most:
                    raise UnreadableVideo("it lists more packets than it has bytes")
                if packet.size:
                    ending.see(packet)
                    tracks.see(packet)
                if not count % 1024:
                    alive()
                    if (end := tracks.seconds) >= start + CHUNK_SECONDS:
                        yield Chunk({}, start, start := end, 0, 0, tracks.damage)
            damage = "the file ends too soon" if ending.is_early and not clip else None
        tracks.finish(origin)
        if tracks.seconds:
            yield Chunk({}, start, tracks.seconds, 0, 0, damage or tracks.damage)
