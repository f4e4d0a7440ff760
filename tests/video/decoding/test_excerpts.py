import numpy as np
import pytest

from tests.footage import clip, write_video
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import View

VIEWS = {"only": View(4, 64 * 36)}
OPEN_GROUPS = {"x264-params": "keyint=60:open-gop=1"}


def by_tick(path, **options):
    chunks = read_video(path, VIEWS, **options)
    return {round(4 * chunk.start) + at: one for chunk in chunks for at, one in enumerate(chunk.frames["only"])}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("name", "rate", "options", "seeks"),
    [("a.mp4", 7, None, True), ("a.mkv", 7, OPEN_GROUPS, True), ("a.mov", 1, None, True), ("a.ts", 7, None, False)],
)
def test_excerpts_have_the_pictures_of_a_whole_reading(tmp_path, name, rate, options, seeks, threads):
    path = write_video(tmp_path / name, clip("bikes", 64, 36)[: 35 * rate], rate, options=options)
    whole, stretches = by_tick(path), [(0, 2), (9, 27), (33, 40)]
    part = by_tick(path, stretches=stretches, threads=threads)
    wanted = {tick for start, end in stretches for tick in range(4 * start, 4 * end)} & whole.keys()
    assert part.keys() == (wanted if seeks else whole.keys())
    assert [tick for tick in part if not np.array_equal(part[tick], whole[tick])] == []
