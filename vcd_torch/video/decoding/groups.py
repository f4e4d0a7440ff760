"""Decodes several groups of pictures of one stream at once.

FFmpeg's own threads hand over every frame, which costs more than it gains for small frames, and a tenth for large ones.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, pairwise

import av

from vcd_torch.video.decoding.units import share_of_settings

Entry = tuple[av.Packet | None, bool]
"""A packet and whether its frame is wanted. `None` comes last, and drains the decoder."""
Packets = Iterable[Entry]
Decode = Callable[[av.VideoCodecContext, Packets], Iterator[av.VideoFrame]]

# A group's frames are held until their turn, so these bound the memory.
_SHORTEST, _LONGEST = 50, 400
_SPARE_PIXELS = 1 << 27


def decode_groups(
    model: av.VideoCodecContext,
    packets: Packets,
    decode: Decode,
    threads: int,
    breaks_off: Callable[[av.Packet, av.Packet], bool],
) -> Iterator[av.VideoFrame]:
    """The frames that `decode(model, packets)` gives, for a stream with plain units.

    The model itself does the rest, from a group that is too long, or in which `breaks_off` holds of two packets.
    """
    pending: deque[Future[list[av.VideoFrame]]] = deque()
    idle: list[av.VideoCodecContext] = []

    def run(group: Packets, may_reuse: bool) -> list[av.VideoFrame]:
        """A used decoder has its memory already, but remembers the settings that it has met."""
        try:
            decoder = (idle if may_reuse else []).pop()
        except IndexError:
            decoder = decoder_like(model)
        frames = list(decode(decoder, chain(group, [(None, True)])))
        if may_reuse:
            decoder.flush_buffers()
            idle.append(decoder)
        return frames

    group: list[Entry] = []
    pairs = pairwise(chain(packets, [(None, True)]))
    spare, header_holds = 1, True  # joined files bring new settings on the way, which a fresh decoder would not know
    with ThreadPoolExecutor(threads) as pool:
        for (packet, wanted), (following, _) in pairs:
            restarts = packet is None and bool(pending)
            if packet is not None and packet.is_keyframe:
                settings = share_of_settings(packet, model.name)
                header_holds = header_holds and not settings
                restarts = (header_holds or settings == 1) and len(group) >= _SHORTEST and _is_closed(packet, following)
            if restarts:
                pending.append(pool.submit(run, group, header_holds))
                group = []
                # Where few pixels are kept, more groups fit, and bridge the time in which the caller is busy.
                while len(pending) > threads + spare:
                    yield from (ready := pending.popleft().result())
                    spare = min(3 * threads, 1 + _SPARE_PIXELS // max(1, len(ready) * model.width * model.height))
            group.append((packet, wanted))
            if len(group) > _LONGEST or (
                packet is not None and following is not None and breaks_off(packet, following)
            ):
                break
        while pending:
            yield from pending.popleft().result()
    yield from decode(model, chain(group, (entry for entry, _ in pairs)))


def decoder_like(model: av.VideoCodecContext, threads: int = 1) -> av.VideoCodecContext:
    decoder = av.CodecContext.create(model.name, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.extradata, decoder.color_range = model.extradata, model.color_range
    decoder.reorder_depth = model.reorder_depth  # not every stream states it, and guessing it anew loses a frame
    decoder.width, decoder.height = model.width, model.height
    decoder.options, decoder.thread_type, decoder.thread_count = dict(model.options), "AUTO", threads
    return decoder


def _is_closed(keyframe: av.Packet, following: av.Packet | None) -> bool:
    """False if the next frame is shown before the keyframe, and so leans on the group before."""
    if following is None or keyframe.pts is None or following.pts is None:
        return False
    return following.pts > keyframe.pts
