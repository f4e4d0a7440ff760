"""What passes through the pipes of a decoding process: MessagePack records, and raw data after a header."""

import os
import signal
from typing import IO, Any

import msgspec

from vcd_torch.options import ReadingMode
from vcd_torch.video.contents import Contents
from vcd_torch.video.frames import Clip, Stretch, View


class Request(msgspec.Struct, tag=True):
    path: bytes
    views: dict[str, View]
    decoder: ReadingMode
    threads: int
    stretches: list[Stretch]
    sound: bool = False
    clip: Clip | None = None


class ContentsRequest(msgspec.Struct, tag=True):
    path: bytes
    scratch: bytes
    clip: Clip | None = None


class StreamRequest(msgspec.Struct, tag=True):
    source: str | int
    views: dict[str, View]


class ChunkHeader(msgspec.Struct, tag=True):
    shapes: dict[str, tuple[int, ...]]
    start: float
    end: float
    width: int
    height: int
    damage: str | None


class SamplesHeader(msgspec.Struct, tag=True):
    track: int
    count: int
    start: float


class Alive(msgspec.Struct, tag=True):
    """Decoding is slow, but it advances."""


class Finished(msgspec.Struct, tag=True):
    error: str | None = None
    is_video: bool = True
    contents: Contents | None = None


AnyRequest = Request | ContentsRequest | StreamRequest
Message = AnyRequest | ChunkHeader | SamplesHeader | Alive | Finished
_decoder: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


def send(pipe: IO[bytes], message: Message, *payloads: Any) -> None:
    record = msgspec.msgpack.encode(message)
    pipe.writelines([len(record).to_bytes(4), record, *payloads])
    pipe.flush()


def receive(pipe: IO[bytes]) -> Message:
    """Raises `EOFError` once the other side is gone."""
    length = int.from_bytes(pipe.read(4))
    if not length or len(record := pipe.read(length)) < length:
        raise EOFError
    return _decoder.decode(record)


def private_output() -> IO[bytes]:
    """Makes this process a servant of its parent, and gives the pipe for replies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends this process
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must stay out of the pipe
    return output
