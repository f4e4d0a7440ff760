import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from vcd_torch import VcdError, dedup, move
from vcd_torch.api.records import as_document
from vcd_torch.duplicates import moving
from vcd_torch.duplicates.aside import RECORD_NAME, locked_record

CONTENT = bytes(range(256)) * 4096
KEPT, FIRST, SECOND = map(Path, ("videos/a.mp4", "videos/one/a.mp4", "videos/two/a.mp4"))


def aside(path):
    return Path(f"aside{path.absolute()}")


def files(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".json"}


def reasons(moves):
    return [problem.reason for problem in moves.skipped]


def edit_decisions(change):
    change(document := json.loads(Path("found.json").read_text()))
    Path("found.json").write_text(json.dumps(document))


@pytest.fixture(autouse=True)
def found(in_own_folder):
    for path in (KEPT, FIRST, SECOND):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(CONTENT)
        os.utime(path, (1e9, 1e9))
    Path("found.json").write_text(json.dumps(as_document(result := dedup("videos", exact=True), False)))
    return result


@pytest.fixture(params=["one disk", "two disks"])
def disks(request, monkeypatch):
    def rename(source, target):
        if ("aside" in source.parts) != ("aside" in target.parts):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        os.rename(source, target)  # noqa: PTH104

    if request.param == "two disks":
        monkeypatch.setattr(Path, "rename", rename)


two_disks = pytest.mark.parametrize("disks", ["two disks"], indirect=True)


def test_files_go_under_their_own_paths_and_come_back_as_they_were(disks, found):
    FIRST.chmod(0o640)
    before = files()
    assert move("found.json", "aside").moved == [str(FIRST.absolute()), str(SECOND.absolute())]
    assert set(files()) == {KEPT, aside(FIRST), aside(SECOND), Path("aside", RECORD_NAME)}
    again = move(found, "aside")
    assert (again.moved, len(again.already), again.skipped) == ([], 2, [])
    shutil.rmtree(FIRST.parent)
    assert len(move(None, "aside", undo=True).moved) == 2
    assert (files(), list(Path("aside").iterdir())) == (before, [])
    assert (FIRST.stat().st_mtime, FIRST.stat().st_mode & 0o777) == (1e9, 0o640)
    assert not move("found.json", "aside", undo=True).skipped


def change_one_byte(path):
    """Between the samples of a digest, and under the old time."""
    path.write_bytes(CONTENT[:100_000] + b"!" + CONTENT[100_001:])
    os.utime(path, (1e9, 1e9))


def link_to_first(path):
    path.unlink()
    path.symlink_to(FIRST.absolute())


@pytest.mark.parametrize(
    ("change", "path", "reason"),
    [
        (change_one_byte, FIRST, "it has changed"),
        (change_one_byte, KEPT, "a.mp4 has changed"),
        (Path.unlink, KEPT, "a.mp4 is no longer there"),
        (link_to_first, KEPT, "only a link"),
    ],
)
def test_a_file_stays_unless_both_are_what_was_compared(change, path, reason):
    change(path)
    assert reason in reasons(move("found.json", "aside"))[0]
    assert FIRST.exists()


def test_a_keeper_that_changes_during_the_run_is_noticed(monkeypatch):
    rename = moving._rename
    monkeypatch.setattr(moving, "_rename", lambda *paths: (rename(*paths), KEPT.write_bytes(CONTENT[::-1])))
    moves = move("found.json", "aside")
    assert (len(moves.moved), SECOND.exists()) == (1, True)


@pytest.mark.parametrize("content", [b"something else", CONTENT])
def test_nothing_that_lies_aside_is_overwritten_or_taken(disks, content):
    aside(FIRST).parent.mkdir(parents=True)
    aside(FIRST).write_bytes(content)
    before = files()
    assert "another file lies at" in reasons(move("found.json", "aside"))[0]
    assert not move("found.json", "aside", undo=True).skipped
    assert files() == before


def test_an_undo_overwrites_nothing(disks):
    move("found.json", "aside")
    FIRST.write_bytes(b"a new video")
    assert "another file lies at" in reasons(move("found.json", "aside", undo=True))[0]
    assert (FIRST.read_bytes(), aside(FIRST).read_bytes(), SECOND.exists()) == (b"a new video", CONTENT, True)


@two_disks
@pytest.mark.parametrize("undo", [False, True])
def test_a_run_that_stopped_with_two_copies_is_finished_or_undone(disks, monkeypatch, undo):
    def stop(_):
        if aside(FIRST).exists():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(moving, "_sync", stop)
        move("found.json", "aside")
    assert FIRST.exists()
    assert not move("found.json", "aside", undo=undo).skipped
    assert (FIRST.exists(), aside(FIRST).exists()) == (undo, not undo)


@two_disks
@pytest.mark.parametrize("is_full", [False, True])
def test_a_bad_copy_is_thrown_away(disks, monkeypatch, is_full):
    def copy_half(source, target, **_):
        target.write_bytes(CONTENT[:1000])
        if is_full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = files()
    monkeypatch.setattr(shutil, "copyfile", copy_half)
    assert ("No space left" if is_full else "differs") in reasons(move("found.json", "aside"))[0]
    assert files() == before


def test_two_files_never_stand_in_for_each_other():
    def reverse_too(document):
        document["groups"].append({"keep": str(FIRST), "duplicates": [str(KEPT)]})
        document["removable"].append(str(KEPT))

    edit_decisions(reverse_too)
    assert [reason.endswith("listed to go too") for reason in reasons(move("found.json", "aside"))] == [True] * 3


def test_a_file_taken_out_of_the_json_stays():
    edit_decisions(lambda document: document["removable"].remove(str(FIRST)))
    assert move("found.json", "aside").moved == [str(SECOND.absolute())]


def test_no_kept_file_lies_among_those_aside():
    assert "lies in" in reasons(move("found.json", "videos"))[0]
    move("found.json", "videos/aside")
    os.utime(KEPT)
    assert [group.keep for group in dedup("videos", exact=True).groups] == [str(KEPT)]


def test_one_run_at_a_time():
    Path("aside").mkdir()
    with locked_record(Path("aside")), pytest.raises(VcdError, match="another run"):
        move("found.json", "aside")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"/videos/a.mp4\n", "it is no JSON"),
        (b'{"matches": []}', "other JSON"),
        (b'{"groups": [], "removable": []}', "no checksums"),
        (b'{"vcd_decisions": 2}', "later release"),
        (b'{"vcd_decisions": 1, "remove": [{"file": {"path": "/a\\u0000"}, "keeper": {"path": "/b"}}]}', "zero byte"),
    ],
)
def test_other_files_are_refused(content, message):
    Path("other.json").write_bytes(content)
    with pytest.raises(VcdError, match=message):
        move("other.json", "aside")
    assert not Path("aside").exists()


def test_the_commands_say_what_they_did_and_load_no_torch():
    def vcd(*words):
        done = subprocess.run([sys.executable, "-X", "importtime", "-m", "vcd_torch", *words], capture_output=True)
        assert b" torch\n" not in done.stderr
        return done.returncode, done.stdout.decode()

    assert vcd("dedup", "videos", "--exact", "--output", "new.json") == (0, "")
    change_one_byte(FIRST)
    assert vcd("move", "new.json", "--to", "aside") == (3, "Moved 1 file aside; 1 could not be moved.\n")
