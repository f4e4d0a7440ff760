"""Decodes several groups of pictures of one stream at once.

FFmpeg's own threads hand over every frame, which for small frames costs more than it gains.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice, pairwise

import av

from vcd_torch.video.decoding.units import share_of_settings

Packets = Iterable[tuple[av.Packet | None, bool]]
"""Each packet and whether its frame is wanted. `None` comes last, and drains the decoder."""

# A group's frames are held until their turn, so these bound the memory.
_SHORTEST, _LONGEST = 50, 400
_MOST_THREADS = 4


def decode_groups(
    first_decoder: av.VideoCodecContext,
    packets: Packets,
    decode: Callable[[av.VideoCodecContext, Packets], Iterator[av.VideoFrame]],
    threads: int,
) -> Iterator[av.VideoFrame]:
    """The frames that `decode(first_decoder, packets)` gives, for a stream with plain units."""
    threads = min(threads, _MOST_THREADS)
    # Opening a decoder uses up its options.
    options, decoder = dict(first_decoder.options), first_decoder
    pending: deque[Future[list[av.VideoFrame]]] = deque()
    group: list[tuple[av.Packet | None, bool]] = []
    pairs = pairwise(chain(packets, [(None, True)]))
    kept = _LONGEST + 1
    header_holds = True  # joined files bring new settings on the way, which a fresh decoder would not know
    with ThreadPoolExecutor(threads) as pool:
        for (packet, wanted), (following, _) in pairs:
            if packet is not None and packet.is_keyframe:
                settings = share_of_settings(packet, first_decoder.name)
                header_holds = header_holds and not settings
                if (header_holds or settings == 1) and len(group) >= _SHORTEST and _is_closed(packet, following):
                    frames = decode(decoder, [*group, (None, True)])
                    if decoder is first_decoder:  # its first frame starts the clock, without which none is skipped
                        yield from islice(frames, 1)
                    pending.append(pool.submit(list, frames))
                    group, decoder = [], _decoder_like(first_decoder, options)
                    # Where few frames are kept, more groups fit, and bridge the time in which the caller is busy.
                    while len(pending) > threads + min(3 * threads, 1 + _LONGEST // max(kept, 1)):
                        yield from (ready := pending.popleft().result())
                        kept = len(ready)
            group.append((packet, wanted))
            if len(group) > _LONGEST or (packet is not None and packet.has_sidedata("new_extradata")):
                break  # one decoder does the rest
        while pending:
            yield from pending.popleft().result()
    yield from decode(decoder, chain(group, (entry for entry, _ in pairs)))


def _is_closed(keyframe: av.Packet, following: av.Packet | None) -> bool:
    """False if the next frame is shown before the keyframe, and so leans on the group before."""
    if following is None or keyframe.pts is None or following.pts is None:
        return False
    return following.pts > keyframe.pts


def _decoder_like(model: av.VideoCodecContext, options: dict[str, str]) -> av.VideoCodecContext:
    decoder = av.CodecContext.create(model.name, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.extradata, decoder.color_range = model.extradata, model.color_range
    decoder.options, decoder.thread_count = dict(options), 1
    return decoder
