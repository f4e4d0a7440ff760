"""The program of a decoding process: reads the files that it is sent, until its input closes."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from vcd_torch.errors import NotAVideo, UnreadableVideo
from vcd_torch.video.decoding.allowance import confine
from vcd_torch.video.decoding.contents import read_contents
from vcd_torch.video.decoding.messages import (
    Alive,
    AnyRequest,
    ChunkHeader,
    ContentsRequest,
    Finished,
    SamplesHeader,
    StreamRequest,
    private_output,
    receive,
    send,
)
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.decoding.stream import read_stream
from vcd_torch.video.samples import Samples


def serve(request: AnyRequest, output: IO[bytes]) -> None:
    last_sign = time.monotonic()

    def alive() -> None:
        nonlocal last_sign
        if time.monotonic() - last_sign > 1:
            send(output, Alive())
            last_sign = time.monotonic()

    def pass_on(samples: Samples) -> None:
        send(output, SamplesHeader(samples.track, len(samples.data), samples.start), samples.data.data)

    try:
        if isinstance(request, ContentsRequest):
            path, scratch = (Path(os.fsdecode(name)) for name in (request.path, request.scratch))
            send(output, Finished(contents=read_contents(path, scratch, alive, request.clip)))
            return
        if isinstance(request, StreamRequest):
            chunks = read_stream(request.source, request.views, alive)
        else:
            how = request.views, request.decoder, request.threads, alive, request.stretches
            chunks = read_video(Path(os.fsdecode(request.path)), *how, pass_on if request.sound else None, request.clip)
        for chunk in chunks:
            shapes = {name: pixels.shape for name, pixels in chunk.frames.items()}
            header = ChunkHeader(shapes, *(getattr(chunk, name) for name in ChunkHeader.__struct_fields__[1:]))
            send(output, header, *(pixels.ravel().data for pixels in chunk.frames.values()))
    except UnreadableVideo as error:
        send(output, Finished(str(error), is_video=not isinstance(error, NotAVideo)))
    except MemoryError:
        send(output, Finished("the decoder asked for more memory than it may have"))
    except Exception as error:
        send(output, Finished(f"the decoder failed ({error!r})"))
    else:
        send(output, Finished())


def main() -> None:
    output = private_output()
    confine()
    with suppress(EOFError, BrokenPipeError):
        while isinstance(request := receive(sys.stdin.buffer), AnyRequest):
            serve(request, output)
