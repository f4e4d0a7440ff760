import pytest

from tests.evaluation.queries.numbered import FRAMES, SOURCE_RATE, number_on, numbered_frames
from tests.footage import write_video
from vcd_torch import VcdError
from vcd_torch.evaluation.queries.rendering import read_excerpt


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("open-gop.mp4", "libx264", {"x264-params": "keyint=10:open-gop=1:scenecut=0"}),
        ("a.mkv", "libx264", {"g": "10"}),
        ("a.ts", "libx264", {"g": "10"}),
        ("a.avi", "mpeg4", {}),
    ],
)
def test_an_excerpt_begins_at_the_right_frame(tmp_path, name, codec, options):
    path = write_video(tmp_path / name, numbered_frames(0), codec=codec, options=options)
    for first in range(FRAMES - 2):
        frames = read_excerpt(path, first / SOURCE_RATE, SOURCE_RATE, 3, (36, 64))
        assert list(map(number_on, frames)) == [first, first + 1, first + 2]
    with pytest.raises(VcdError, match="ends sooner"):
        list(read_excerpt(path, 1.9, SOURCE_RATE, 10, (36, 64)))
