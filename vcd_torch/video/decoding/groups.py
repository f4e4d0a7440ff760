"""Decodes several groups of pictures of one stream at once.

FFmpeg's own threads hand over every frame, which for small frames costs more than it gains.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, pairwise

import av

Packets = Iterable[tuple[av.Packet | None, bool]]
"""Each packet and whether its frame is wanted. `None` comes last, and drains the decoder."""

# A group's frames are held until their turn, so these bound the memory.
_SHORTEST, _LONGEST = 50, 400
_MOST_THREADS = 4


def can_split(stream: av.VideoStream) -> bool:
    """Whether a fresh decoder can start at any keyframe, knowing only the file's header."""
    container, decoder = stream.container.format.name, stream.codec_context
    return decoder.name in ("h264", "hevc") and bool(decoder.extradata) and container.startswith(("mov", "matroska"))


def decode_groups(
    first_decoder: av.VideoCodecContext,
    packets: Packets,
    decode: Callable[[av.VideoCodecContext, Packets], Iterator[av.VideoFrame]],
    threads: int,
) -> Iterator[av.VideoFrame]:
    """The frames that `decode(first_decoder, packets)` gives."""
    threads = min(threads, _MOST_THREADS)
    # Opening a decoder uses up its options.
    options, decoder = dict(first_decoder.options), first_decoder
    pending: deque[Future[list[av.VideoFrame]]] = deque()
    group: list[tuple[av.Packet | None, bool]] = []
    pairs = pairwise(chain(packets, [(None, True)]))
    with ThreadPoolExecutor(threads) as pool:
        for (packet, wanted), (following, _) in pairs:
            if len(group) >= _SHORTEST and _opens_group(packet, following):
                pending.append(pool.submit(list, decode(decoder, [*group, (None, True)])))
                group, decoder = [], _decoder_like(first_decoder, options)
                if len(pending) > threads + 1:
                    yield from pending.popleft().result()
            group.append((packet, wanted))
            if len(group) > _LONGEST or (packet is not None and packet.has_sidedata("new_extradata")):
                break  # one decoder does the rest
        while pending:
            yield from pending.popleft().result()
    yield from decode(decoder, chain(group, (entry for entry, _ in pairs)))


def _opens_group(packet: av.Packet | None, following: av.Packet | None) -> bool:
    """False also for a keyframe whose next frame is shown before it, and so leans on the group before."""
    if packet is None or following is None or packet.pts is None or following.pts is None:
        return False
    return packet.is_keyframe and following.pts > packet.pts


def _decoder_like(model: av.VideoCodecContext, options: dict[str, str]) -> av.VideoCodecContext:
    decoder = av.CodecContext.create(model.name, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.extradata, decoder.color_range = model.extradata, model.color_range
    decoder.options, decoder.thread_count = dict(options), 1
    return decoder
