import re
from pathlib import Path

import pytest

from vcd_torch import Duplicates, Match, Matches, VcdError
from vcd_torch.cli.output import Format, write_text
from vcd_torch.results import Group, Relation, Video


def video(name, location=None):
    return Video(name, 10.0, 160, 90, location=str(Path(location or name).resolve()))


def copies(*queries):
    matches = [Match.of_whole(query, video("film.mp4")) for query in queries]
    return Matches(matches=matches, videos={query.id: query for query in queries})


def on_terminal(result, width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    return re.sub(r"\x1b\[\d+m", "", write_text(result, Format.table, False, to_terminal=True)).splitlines()


def test_a_narrow_terminal_splits_no_name(monkeypatch):
    long = video("I react to the film, and you will not believe it.mp4")
    result = copies(long, long, video("b.mp4"))
    row = "    0:00.0-0:10.0  film.mp4   0:00.0-0:10.0  1.00   none in speed or framing"
    titles = ["Query", "    Time           Reference  Time           Score  Edits"]
    assert on_terminal(result, 80, monkeypatch) == [*titles, long.id, row, row, "b.mp4", row]
    assert on_terminal(result, 140, monkeypatch) == write_text(result, Format.table, False).splitlines()


def test_wide_characters_keep_the_columns_in_line():
    lines = write_text(copies(video("映画.mp4"), video("abcd.mp4")), Format.table, False).splitlines()
    assert lines[1].replace("映画", "abcd") == lines[2]


@pytest.mark.parametrize(
    ("name", "escaped"), [("at 10.11\u202fAM.mov", False), ("👩\u200d👧.mp4", False), ("a\u202e4pm.exe", True)]
)
def test_only_what_could_mislead_is_escaped(name, escaped):
    assert (name not in write_text(copies(video(name)), Format.table, False)) == escaped


def test_the_last_line_counts_what_cannot_go():
    result = Duplicates(contained=[Relation("a", "b", 0, 5, "none")], videos={name: video(name) for name in "ab"})
    last = write_text(result, Format.table, False).splitlines()[-1]
    assert last.startswith("No duplicates among 2 videos; also found: 1 contained clip.")


def test_paths_name_each_file_that_can_go_and_no_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("link.mp4").symlink_to("elsewhere.mp4")
    kept, *others = video("kept"), video("-a.mp4"), video("link.mp4"), video("an id", "b.mp4")
    result = Duplicates(
        groups=[Group(kept.id, [other.id for other in others], {})],
        contained=[Relation("clip", kept.id, 0, 5, "none")],
        videos={one.id: one for one in (kept, *others, video("clip"))},
    )
    expected = [str(Path.cwd() / name) for name in ("-a.mp4", "link.mp4", "b.mp4")]
    assert write_text(result, Format.paths, False).splitlines() == expected


def test_paths_name_a_query_once_and_refuse_a_line_break():
    assert write_text(copies(video("a.mp4"), video("a.mp4")), Format.paths, False) == f"{Path.cwd() / 'a.mp4'}\n"
    with pytest.raises(VcdError, match="line break"):
        write_text(copies(video("a.mp4\nb.mp4")), Format.paths, False)
