import io
import os
import signal
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.footage import RATE, clip
from tests.report.made import absent, match, on_disk, result_of, thumbnails_of
from vcd_torch.engine.progress import Progress
from vcd_torch.errors import VcdError
from vcd_torch.report import files, pictures
from vcd_torch.report.page import write_page
from vcd_torch.report.pictures import gather_pictures
from vcd_torch.report.plan import MOST_ILLUSTRATED, plan_pictures
from vcd_torch.results import Region
from vcd_torch.video.decoding import process


def gather(matches, *videos, thumbnails=None, progress=None):
    return gather_pictures(matches, {v.id: v for v in videos}, (thumbnails or {}).get, progress or Progress())


def inset(frames):
    background = clip("bigbuckbunny", 160, 90)[: len(frames)].copy()
    background[:, 9:54, 64:144] = frames[:, ::2, ::2]
    return background


def slanted(frames):
    """Turned by 20 degrees clockwise, losing the corners."""
    y, x = np.mgrid[-45:45, -80:80] + 0.5
    cos, sin = np.cos(np.radians(20)), np.sin(np.radians(20))
    column, row = np.floor([80 + cos * x + sin * y, 45 - sin * x + cos * y]).astype(int)
    inside = (column >= 0) & (column < 160) & (row >= 0) & (row < 90)
    return frames[:, row.clip(0, 89), column.clip(0, 159)] * inside[..., None]


EDITS = {
    "mirrored": (lambda frames: frames[:, :, ::-1], {"mirrored": True}),
    "cropped": (lambda frames: frames[:, 36:, 64:], {"ref_region": Region(0.4, 0.4, 1, 1)}),
    "inset": (inset, {"query_region": Region(0.4, 0.1, 0.9, 0.6)}),
    "sped": (lambda frames: frames[::2], {"speed": 2}),
    "reversed": (lambda frames: frames[::-1], {"reversed": True}),
    "mirrored and turned": (
        lambda frames: np.rot90(frames[:, :, ::-1], -1, (1, 2)),
        {"mirrored": True, "rotation": 90},
    ),
    "slanted": (slanted, {"rotation": 20}),
}


@pytest.fixture(scope="module")
def edited(original, tmp_path_factory):
    """Each edit's match with the original's file and then with its thumbnails, and their pictures."""
    folder, frames = tmp_path_factory.mktemp("edits"), clip("bikes", 160, 90)
    matches, queries, gone = [], [], original._replace(id="gone", location="")
    for name, (change, edits) in EDITS.items():
        queries.append(query := on_disk(folder / f"{name}.mp4", change(frames[2 * RATE : 7 * RATE])))
        matches += [match(query, reference, (0, query.duration), (2, 7), **edits) for reference in (original, gone)]
    return matches, gather(matches, *queries, original, gone, thumbnails={"gone": thumbnails_of(frames)})


@pytest.mark.parametrize("from_index", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_the_matrix_shows_the_line(edited, edit, from_index):
    matches, found = edited
    number = 2 * list(EDITS).index(edit) + from_index
    across, up = (torch.tensor(side.axis.times) for side in found.plan.sides[number])
    share = across / matches[number].query_end
    due = 2 + 5 * (1 - share if edit == "reversed" else share)
    matrix, apart = found.matrices[number].float(), (up[:, None] - due).abs()
    assert (up[matrix.argmax(0)] - due).abs().median() <= 0.25
    assert matrix[apart < 0.01].median() > 100
    assert matrix[apart > 2].mean() < 20


def test_the_matrix_of_a_still_is_bright_throughout(tmp_path):
    still = on_disk(tmp_path / "still.mp4", clip("bikes", 160, 90)[[100] * 75])
    found = gather([match(still, still, (0, 3), (0, 3), timing_determined=False)], still)
    assert found.matrices[0].min() > 200


def test_frames_are_those_of_their_moments(original):
    found = gather([match(original, original, (1, 5), (5, 9))], original)
    for role, side in enumerate(found.plan.sides[0]):
        assert len(side.moments) == 5
        for time, jpeg in zip(side.moments, found.frames[0, role], strict=True):
            with av.open(io.BytesIO(jpeg)) as image:
                pixels = next(image.decode()).to_ndarray(format="rgb24")
            assert np.abs(pixels.astype(int) - clip("bikes", 160, 90)[int(time * RATE)]).mean() < 7


def test_a_file_is_decoded_once_and_only_where_needed(tmp_path):
    class Counting(Progress):
        seconds = files = 0

        def advanced(self, seconds):
            self.seconds += seconds

        def finished_file(self):
            self.files += 1

    long, progress = on_disk(tmp_path / "long.mp4", clip("bikes", 160, 90), rate=1), Counting()
    found = gather([match(long, long, (n, n + 3), (n + 200, n + 203)) for n in range(4)], long, progress=progress)
    assert (progress.files, progress.seconds, len(found.matrices)) == (1, 18, 4)


def test_files_that_cannot_stand_for_their_videos_are_explained(original, tmp_path):
    (tmp_path / "text.mp4").write_text("not a video")
    videos = {
        "no longer there": original._replace(id="a", location=str(tmp_path / "gone.mp4")),
        "has changed": original._replace(id="b", size=original.size + 1),
        "changed since": original._replace(id="f", digest=b"of other bytes"),
        "no local file": original._replace(id="c", location="s3://bucket/c.mp4"),
        "not a video": original._replace(id="d", location=str(tmp_path / "text.mp4"), size=0),
        "ends too early": original._replace(id="e", duration=30.0),
    }
    touched = original._replace(modified_ns=1)
    matches = [match(touched, video, (0, 4), (video.duration - 4, video.duration)) for video in videos.values()]
    found = gather(matches, touched, *videos.values(), thumbnails={"d": thumbnails_of(clip("bikes", 160, 90))})

    assert all(reason in found.not_decoded[video.id] for reason, video in videos.items())
    assert set(found.frames) == {(number, 0) for number in range(6)} | {(4, 1)}
    assert (found.from_index, set(found.matrices)) == ({"d"}, {4})


def test_the_budget_spares_only_files_that_have_thumbnails(original, monkeypatch):
    monkeypatch.setattr(pictures, "DECODING_BUDGET", 0)
    indexed = original._replace(id="indexed")
    thumbnails = {"indexed": thumbnails_of(clip("bikes", 160, 90))}
    found = gather([match(original, indexed, (0, 4), (0, 4))], original, indexed, thumbnails=thumbnails)
    assert set(found.not_decoded) == found.from_index == {"indexed"}
    assert set(found.matrices) == {0}


@pytest.mark.parametrize(("sign", "reason"), [(signal.SIGKILL, "crashed"), (signal.SIGSTOP, "stalled")])
def test_a_crash_or_a_hang_costs_one_files_pictures(original, tmp_path, monkeypatch, sign, reason):
    class Failing(process.DecodingProcess):
        def read(self, path, *arguments):
            for chunk in super().read(path, *arguments):
                yield chunk
                if path.name == "bad.mp4":
                    monkeypatch.setattr(process, "STALL_SECONDS", 1)
                    self._process.send_signal(sign)

    class Patient(Progress):
        def finished_file(self):
            monkeypatch.setattr(process, "STALL_SECONDS", 60)

    monkeypatch.setattr(files, "DecodingProcess", Failing)
    monkeypatch.setattr(files, "core_count", lambda: 1)
    bad = on_disk(tmp_path / "bad.mp4", clip("bikes", 160, 90), rate=3)
    found = gather([match(bad, original, (0, 80), (0, 4))], bad, original, progress=Patient())
    assert reason in found.not_decoded[bad.id]
    assert set(found.frames) == {(0, 1)}


@given(
    st.floats(0.04, 36_000), st.floats(0.04, 36_000), st.lists(st.floats(0, 1), min_size=4, max_size=4), st.booleans()
)
def test_planned_times_are_few_and_inside_both_videos(query_seconds, ref_seconds, shares, backwards):
    videos = absent("query", query_seconds), absent("reference", ref_seconds)
    spans = [sorted(share * video.duration for share in shares[n::2]) for n, video in enumerate(videos)]
    plan = plan_pictures([match(*videos, *spans, reversed=backwards)], {video.id: video for video in videos})
    for side, video in zip(plan.sides[0], videos, strict=True):
        assert 1 <= side.axis.cells <= plan.detail.cells
        assert all(-0.02 <= time <= video.duration + 0.02 for time in side.moments + side.axis.times)


def test_only_the_surest_matches_of_a_huge_result_get_pictures():
    video = absent("video")
    matches = [match(video, video, (0, 5), (9, 14), score=number / 9999) for number in range(MOST_ILLUSTRATED + 7)]
    plan = plan_pictures(matches, {"video": video})
    assert (set(plan.sides), plan.detail.moments) == (set(range(7, len(matches))), 1)


def test_a_failed_write_leaves_the_earlier_page(tmp_path, monkeypatch):
    def fill_disk(path, data):
        path.write_text("half")
        raise OSError(28, os.strerror(28))

    page = tmp_path / "report.html"
    page.write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", fill_disk)
    with pytest.raises(VcdError, match="No space left"):
        write_page(result_of([]), page)
    assert (list(tmp_path.iterdir()), page.read_text()) == ([page], "earlier")
