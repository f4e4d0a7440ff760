"""Plans and rendered queries. The footage shows each frame's number in stripes, so pixels can check the truth."""

import av
import numpy as np
import pytest
import torch

from tests.footage import clip, write_video
from vcd_torch import Progress, VcdError
from vcd_torch.evaluation.edits import EDITS
from vcd_torch.evaluation.effects import Effects
from vcd_torch.evaluation.excerpts import read_excerpt
from vcd_torch.evaluation.planning import RATE, Footage, plan_embedded_copies, plan_negatives, plan_whole_copies
from vcd_torch.evaluation.rendering import render_queries
from vcd_torch.options import Runtime
from vcd_torch.results import Video

BITS, FRAMES, SOURCE_RATE = 8, 50, 25
MINUTES = Footage([Video(f"r{n}", 40 + 7.3 * n, 64, 36) for n in range(5)], [Video("u", 5, 64, 36)])


def numbered_frames(first):
    bits = (np.arange(first, first + FRAMES)[:, None] >> np.arange(BITS)) & 1
    return np.broadcast_to((bits * 255).astype(np.uint8).repeat(8, axis=1)[:, None, :, None], (FRAMES, 36, 64, 3))


def number_on(frame):
    height, width, _ = frame.shape
    return sum(int(frame[height // 2, int((bit + 0.5) * width / BITS), 1] > 127) << bit for bit in range(BITS))


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """Three videos of 2 s, whose frames count on from one to the next."""
    folder = tmp_path_factory.mktemp("numbered")
    paths = [write_video(folder / f"{n}.mp4", numbered_frames(n * FRAMES), options={"g": "10"}) for n in range(3)]
    videos = [Video(str(path), FRAMES / SOURCE_RATE, 64, 36) for path in paths]
    return Footage(videos[:2], videos[2:])


def render(plans, folder):
    return render_queries(plans, folder, Runtime(workers=0), Progress())


@pytest.mark.parametrize("edit", ["none", "half-speed", "double-speed"])
def test_every_frame_shows_what_the_truth_says(footage, tmp_path, edit):
    [query] = render(plan_embedded_copies(footage, [edit], 1, 0, seconds=(2.5, 3), margin=(0.2, 0.4)), tmp_path)
    with av.open(query.path) as video:
        shown = [(frame.time, number_on(frame.to_ndarray(format="rgb24"))) for frame in video.decode(video=0)]
    assert len(query.truth) == 2
    assert len(shown) == round(query.seconds * RATE)
    firsts = {video.id: n * FRAMES for n, video in enumerate(footage.references)}
    for time, number in shown:
        if copy := next((copy for copy in query.truth if copy.query_start <= time + 1e-6 < copy.query_end), None):
            speed = (copy.ref_end - copy.ref_start) / (copy.query_end - copy.query_start)
            assert speed == pytest.approx(EDITS[edit].speed)
            moment = copy.ref_start + (time - copy.query_start) * speed
            assert number == firsts[copy.ref_id] + int(moment * SOURCE_RATE + 1e-6)
        else:
            assert number >= 2 * FRAMES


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


def test_queries_are_reused_until_their_source_changes(tmp_path):
    source = write_video(tmp_path / "source.mp4", numbered_frames(0))
    plans = plan_whole_copies(Footage([Video(str(source), 2, 64, 36)], []), ["none"], 1, 0.2, 0)
    [first] = render(plans, tmp_path)
    first.path.write_bytes(b"kept")
    assert render(plans, tmp_path)[0].path.read_bytes() == b"kept"
    write_video(source, numbered_frames(FRAMES))
    assert render(plans, tmp_path)[0].path != first.path


def test_a_failed_query_leaves_no_file(footage, tmp_path):
    too_long = Footage([footage.references[0]._replace(duration=2.2)], [])
    with pytest.raises(VcdError, match="cannot take an excerpt"):
        render(plan_whole_copies(too_long, ["double-speed"], 1, 2.2, 0), tmp_path)
    assert not list(tmp_path.iterdir())


def test_every_edit_renders_and_coarser_coding_is_smaller(tmp_path):
    video = Video(str(write_video(tmp_path / "bikes.mp4", clip("bikes")[:10])), 0.4, 320, 180)
    queries = render(plan_whole_copies(Footage([video], [video]), list(EDITS), 1, 0.4, 0), tmp_path)
    content = {query.edit: query.path.read_bytes() for query in queries}
    assert len(set(content.values())) == len(EDITS)
    assert len(content["none"]) > len(content["compression"]) > len(content["re-encoding"])


def test_plans_follow_the_seed_and_not_the_other_edits():
    plans = plan_embedded_copies(MINUTES, ["flip"], 4, seed=1)
    assert plans == plan_embedded_copies(MINUTES, ["noise", "flip"], 4, seed=1)[1::2]
    assert plans != plan_embedded_copies(MINUTES, ["flip"], 4, seed=2)


def test_embedded_copies_cover_the_lengths_and_stay_inside_their_references():
    durations = {video.id: video.duration for video in MINUTES.references}
    truths = [plan.truth("q") for plan in plan_embedded_copies(MINUTES, ["none"], 40, 0)]
    for number, truth in enumerate(truths):
        length = truth[-1].query_end - truth[0].query_start
        assert 3 * 40 ** (number / 40) - 0.02 <= length <= 3 * 40 ** ((number + 1) / 40) + 0.02
        assert all(0 <= copy.ref_start < copy.ref_end <= durations[copy.ref_id] + 1e-9 for copy in truth)
    assert len(truths[0]) == 1 < len(truths[-1])


def test_whole_copies_share_their_excerpt_between_edits():
    slow, fast = plan_whole_copies(MINUTES, ["half-speed", "double-speed"], 1, 30, 0)
    assert (slow.seconds, fast.seconds) == (60, 15)
    assert slow.truth("q")[0].spans[1] == fast.truth("q")[0].spans[1]


def test_negatives_copy_nothing_and_need_unrelated_footage():
    [plan] = plan_negatives(MINUTES, ["none"], 1, 12, 0)
    assert (plan.seconds, plan.truth("q")) == (12, [])
    with pytest.raises(VcdError, match="--unrelated"):
        plan_negatives(MINUTES._replace(unrelated=[]), ["none"], 1, 12, 0)


def edited(edit, frames):
    """Of (N, H, W, 3) frames, over a black backdrop."""
    effects = Effects(EDITS[edit], 0, iter(np.zeros_like(frames)))
    return effects(torch.from_numpy(frames.copy()).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).numpy().astype(int)


def grey(level, count=2):
    return np.full((count, 80, 120, 3), level, np.uint8)


@pytest.mark.parametrize(
    ("edit", "level"), [("brightness", 60), ("contrast", 127.5 - 1.4 * 77.5), ("gamma", 255 * (50 / 255) ** 0.6)]
)
def test_levels(edit, level):
    assert edited(edit, grey(50)) == pytest.approx(grey(0) + float(level), abs=1.01)


@pytest.mark.parametrize(
    ("edit", "rows", "columns"),
    [
        ("crop", (8, 72), (0, 120)),
        ("letterbox", (10, 70), (0, 120)),
        ("shift", (8, 80), (12, 120)),
        ("picture-in-picture", (8, 48), (48, 108)),
    ],
)
def test_where_the_picture_remains(edit, rows, columns):
    expected = grey(0)
    expected[:, slice(*rows), slice(*columns)] = 200
    assert (edited(edit, grey(200)) == expected).all()


def test_zoom_flip_and_blur_of_a_ramp():
    ramp = grey(0) + np.arange(0, 240, 2, dtype=np.uint8)[:, None]
    assert edited("zoom", ramp) == pytest.approx(119 + (ramp - 119.0) / 1.1, abs=1)
    assert (edited("flip", ramp) == ramp[:, :, ::-1]).all()
    edge = edited("blur", (ramp >= 120) * np.uint8(200))[0, 40, :, 0]
    weights = np.exp(-(np.arange(-4, 5) ** 2) / 8)
    assert np.diff(edge)[55:64] == pytest.approx(200 * weights / weights.sum(), abs=1)


def test_noise_occlusion_and_dropped_frames_have_their_stated_size():
    grain = edited("noise", grey(128)) - 128
    assert (grain.min(), grain.max()) == (-26, 26)
    assert abs(np.corrcoef(grain.reshape(2, -1))[0, 1]) < 0.05
    assert (edited("occlusion", grey(128)) != 128).any(axis=-1).mean() == pytest.approx(0.15, abs=0.005)
    numbers = np.arange(250, dtype=np.uint8)
    shown = edited("dropped-frames", np.tile(numbers[:, None, None, None], (1, 2, 2, 3)))[:, 0, 0, 0]
    assert (shown != numbers).mean() == pytest.approx(0.2, abs=0.07)
    assert ((shown == numbers)[1:] | (np.diff(shown) == 0)).all()
