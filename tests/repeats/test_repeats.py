import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.footage import RATE, clip, write_video
from tests.report.conftest import browsers, page  # noqa: F401
from vcd_torch import Frames, VcdError, repeats, write_report
from vcd_torch.cli.app import app
from vcd_torch.cli.output import Format, write_text

SIZE = 192, 108


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """One advert lasts 5 s, and one 4 s. They run together on both days."""
    folder, bikes = tmp_path_factory.mktemp("recordings"), clip("bikes", *SIZE)
    one, other, filler = bikes[125:], clip("bigbuckbunny", *SIZE)[:100], clip("carphone_pristine", *SIZE)[:75]
    days = {"monday": [filler, one, other, bikes[:50], one], "tuesday": [bikes[124:49:-1], one, other]}
    return [write_video(folder / f"{day}.mp4", np.concatenate(parts)) for day, parts in days.items()]


@pytest.fixture(scope="module")
def found(recordings):
    return repeats(recordings, workers=0)


def test_airings_are_grouped_within_recordings_and_between_them(recordings, found):
    monday, tuesday = map(str, recordings)
    assert [[airing.video for airing in group] for group in found.groups] == [
        [monday, monday, tuesday],
        [monday, tuesday],
    ]
    times = [airing[1:] for group in found.groups for airing in group]
    np.testing.assert_allclose(times, [(3, 8), (14, 19), (3, 8), (8, 12), (8, 12)], atol=0.2)
    np.testing.assert_allclose([match.query_start for match in found], [14, 3, 8], atol=0.2)
    assert "2 groups" in repr(found)


def test_each_format_has_the_groups(recordings, found):
    rows = list(csv.DictReader(write_text(found, Format.csv, False).splitlines()))
    assert [list(rows[0]), [row["group"] for row in rows]] == [["group", "video", "start", "end"], list("11122")]
    document = json.loads(write_text(found, Format.json, False))
    assert [(group["group"], len(group["airings"])) for group in document["groups"]] == [(1, 3), (2, 2)]
    assert write_text(found, Format.paths, False).split() == list(map(str, recordings))
    assert write_text(found, Format.table, False).endswith("2 groups with 5 airings in 2 videos.\n")
    assert len(write_text(found, Format.vsc, False).splitlines()) == 4


def test_the_report_lists_every_airing(found, page):  # noqa: F811
    write_report(found, page.path)
    page.open()
    assert page.texts("#totals dd") == ["2", "2", "5"]
    assert page.texts(".finding h2") == ["Shown 3 times"]
    assert page.texts(".file .path strong") == ["monday.mp4", "monday.mp4", "tuesday.mp4"]


def test_the_command_passes_over_what_is_ignored_or_unreadable(recordings, tmp_path):
    ignored = write_video(tmp_path / "ignored.mp4", clip("bikes", *SIZE)[125:])
    (broken := tmp_path / "broken.mp4").write_text("no video")
    words = ["repeats", *recordings, broken, "--ignore", ignored, "--workers", "0", "--json"]
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    (group,) = json.loads(done.stdout)["groups"]
    assert (done.exit_code, [round(airing["start"]) for airing in group["airings"]]) == (3, [8, 8])


def test_a_pan_does_not_repeat_itself():
    scene = clip("bigbuckbunny", 640, 360)[60]
    pan = np.stack([scene[100 : 100 + SIZE[1], at // 2 : at // 2 + SIZE[0]] for at in range(12 * RATE)])
    result = repeats(Frames(pan, RATE))
    assert (result.groups, bool(result)) == ([], False)
    assert write_text(result, Format.table, False) == "No repeats in 1 video.\n"


def test_what_it_cannot_do_is_named(recordings):
    with pytest.raises(VcdError, match="only the method geometric"):
        repeats(recordings, method="ordinal")
    with pytest.raises(VcdError, match="only pictures"):
        repeats(recordings, sound=True)
