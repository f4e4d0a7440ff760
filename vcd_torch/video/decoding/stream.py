"""Reads one connection to a live stream, or a pipe, as steps."""

import io
import select
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import av

from vcd_torch.errors import UnreadableVideo
from vcd_torch.video.decoding.allowance import allow_for
from vcd_torch.video.decoding.groups import Packets
from vcd_torch.video.decoding.length import packets_of
from vcd_torch.video.decoding.pyav import BRIEF, PyAVSource
from vcd_torch.video.decoding.sublayers import Sublayers
from vcd_torch.video.frames import Chunk, Views
from vcd_torch.video.sampling import check_size
from vcd_torch.video.steps import Stepper
from vcd_torch.video.streams import protocols_for

SILENCE_SECONDS = 20.0
# FFmpeg would look at 5 s of a stream before it gives the first frame.
_PROBING = {"analyzeduration": "1000000"}
# A frame stays no longer than this. Up to the second, timestamps tell how much is missing, and beyond it they leapt.
_LONGEST_HOLD, _LONGEST_LOSS = 2.0, 10.0
# A frame that is stamped up to so many seconds before the last one came out of order. Beyond that, time leapt back.
_MOST_DISORDER = 0.5
_NO_STREAM = "it is damaged, or in no format that can be read while it arrives, as MPEG-TS, FLV and Matroska can"


def read_stream(source: str | int, views: Views, alive: Callable[[], None] = lambda: None) -> Iterator[Chunk]:
    """From a URL or a file descriptor. Raises `UnreadableVideo` unless the stream was meant to end."""
    allow_for(0)
    stepper = Stepper(views)
    try:
        with _open(source, alive) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise UnreadableVideo("it holds no video stream that can be decoded")
            yield from _LiveSource(stream, views, 1, alive).steps(stepper)
            # Only a recording states its length.
            failure = None if isinstance(source, int) or container.duration else "the stream ended"
    except av.ExitError:
        failure = f"nothing came for {SILENCE_SECONDS:.0f} s"
    except av.FFmpegError as error:
        failure = _NO_STREAM if isinstance(error, av.InvalidDataError) else error.strerror or "FFmpeg cannot read it"
    yield from stepper.skip()
    if failure:
        raise UnreadableVideo(failure)


def _open(source: str | int, alive: Callable[[], None]) -> av.container.InputContainer:
    """FFmpeg applies the list of protocols to all that a playlist or a redirect names as well."""
    if isinstance(source, int):
        options = _PROBING | {"protocol_whitelist": "none"}
        return av.open(_Pipe(source, alive), "r", container_options=options)
    options = _PROBING | {"protocol_whitelist": protocols_for(source), "rtsp_transport": "tcp"}
    return av.open(source, "r", container_options=options, timeout=SILENCE_SECONDS)


class _Pipe:
    """It may be silent for as long as its writer likes."""

    def __init__(self, descriptor: int, alive: Callable[[], None]) -> None:
        self._file, self._alive = io.FileIO(descriptor, closefd=False), alive

    def read(self, size: int) -> bytes:
        while not select.select([self._file], [], [], 1)[0]:
            self._alive()
        return self._file.read(size)


class _LiveSource(PyAVSource):
    """Unlike that of a file, it reads no packet ahead."""

    _coded_size = (0, 0)

    def steps(self, stepper: Stepper) -> Iterator[Chunk]:
        shown: av.VideoFrame | None = None
        stamp_before, asked, usual = None, 0.0, self._clock.interval
        for frame, stamp in self._frames():
            if shown is not None:
                step = usual if stamp is None or stamp_before is None else stamp - stamp_before
                if -_MOST_DISORDER < step <= 0:
                    continue
                waited, is_held = time.monotonic() - asked, 0 < step <= _LONGEST_HOLD
                yield from self._show(stepper, shown, step if is_held else usual)
                missed = step - usual if 0 < step <= _LONGEST_LOSS else waited * (waited > _LONGEST_HOLD)
                if missed and not is_held:
                    yield from stepper.skip(missed, "no frames came")
                elif not is_held:
                    stepper.damage = f"its timestamps jumped by {step:+.1f} s"
            shown, stamp_before, asked = frame, stamp, time.monotonic()
        if shown is None:
            raise UnreadableVideo("no frame could be decoded")
        yield from self._show(stepper, shown, usual)

    def _show(self, stepper: Stepper, frame: av.VideoFrame, seconds: float) -> Iterator[Chunk]:
        if (frame.width, frame.height) != self._coded_size:
            self._coded_size = frame.width, frame.height
            check_size(*self._coded_size)
            allow_for(frame.width * frame.height)
            self._measure(frame)
        return stepper.show(partial(self.shrink, frame), self.width, self.height, seconds)

    def _lightened(self, packets: Packets) -> Packets:
        """None may be held back."""
        return packets

    def _packets(self) -> Iterator[tuple[av.Packet | None, bool]]:
        decoder, before = self._stream.codec_context, None
        sublayers = Sublayers(decoder.extradata or b"") if decoder.name == "hevc" else None
        with suppress(av.EOFError):
            for packet in packets_of(self._stream):
                self._alive()
                if packet.size:
                    is_brief = before is not None and 0 < ((packet.dts or 0) - before) * self._tick < BRIEF
                    is_needed = sublayers is not None and sublayers.may_be_needed(packet)
                    yield packet, is_needed or not is_brief or self._unstamped or self._stamped_in_storage_order
                    before = packet.dts
        yield None, True
