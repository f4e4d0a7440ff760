import av
import pytest

from tests.evaluation.queries.numbered import FRAMES, SOURCE_RATE, number_on, numbered_frames
from tests.footage import clip, write_video
from vcd_torch import Progress, VcdError
from vcd_torch.evaluation.queries.edits import EDITS
from vcd_torch.evaluation.queries.planning import RATE, Footage, plan_embedded_copies, plan_whole_copies
from vcd_torch.evaluation.queries.rendering import render_queries
from vcd_torch.options import Runtime
from vcd_torch.results import Video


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
