"""What released versions stored of the clip `bigbuckbunny` (Blender Foundation, CC BY 3.0).

These files are never written again: later versions must open them as they are, or migrate them.
"""

import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file

from tests.footage import clip, write_video
from tests.index.stores import read_only
from vcd_torch import Index, VcdError
from vcd_torch.index import schema

RELEASED = Path(__file__).parent / "released"
BUNNY = "/videos/bunny.mp4"


@pytest.fixture(params=sorted(path.name for path in RELEASED.glob("format-*")))
def index(request, tmp_path):
    return Index(shutil.copytree(RELEASED / request.param, tmp_path / request.param), workers=0)


@pytest.fixture(scope="module")
def query(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("query") / "query.mp4", clip("bigbuckbunny")[25:75])


def files(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*.*")}


def test_a_released_index_is_read_without_being_changed(index, query):
    (match,) = index.search(query)
    assert (match.ref_id, match.ref_start - match.query_start) == (BUNNY, pytest.approx(1, abs=0.5))
    assert f"format-{index.info().format}" == index.folder.name
    assert Index().merge(index).added == [BUNNY]
    assert files(index.folder) == files(RELEASED / index.folder.name)
    videos = index.info().videos
    with read_only(index.folder) as folder:
        Index(folder).check()
        assert Index(folder).store.snapshot().videos == videos


def test_a_released_fingerprint_serves_as_a_query_and_as_a_reference(index, query):
    fingerprint = {"saved": load_file(RELEASED / "fingerprint-1.safetensors")}
    (match,) = index.search(fingerprint)
    assert (match.ref_id, match.ref_start, match.ref_end) == (
        BUNNY,
        pytest.approx(1, abs=0.2),
        pytest.approx(3, abs=0.2),
    )
    index.add(fingerprint)
    assert {match.ref_id for match in index.search(query)} == {BUNNY, "saved"}


def test_a_released_index_grows_and_keeps_what_it_held(index, query, tmp_path):
    before, (bunny,) = index.info(), index.search(query)
    index.add({"bikes": write_video(tmp_path / "bikes.mp4", clip("bikes")[:50])})
    after = index.info()
    assert (after.format, after.settings, after.videos[0]) == (schema.FORMAT_VERSION, before.settings, before.videos[0])
    assert [(match.ref_id, match.ref_start) for match in index.search(query)] == [
        (BUNNY, pytest.approx(bunny.ref_start, abs=0.05))
    ]


def test_damage_to_a_released_shard_is_found(index, query):
    (shard,) = (index.folder / "shards").iterdir()
    shard.write_bytes(shard.read_bytes()[:-9] + bytes(9))
    with pytest.raises(VcdError, match="has changed"):
        index.search(query)
    assert index.repair() == [BUNNY]


def test_a_migration_that_is_interrupted_changes_nothing(tmp_path, monkeypatch):
    def interrupt(connection):
        schema.migrate_format_1(connection)
        raise KeyboardInterrupt

    monkeypatch.setattr("vcd_torch.index.folder.migrate_format_1", interrupt)
    with pytest.raises(KeyboardInterrupt):
        Index(folder := shutil.copytree(RELEASED / "format-1", tmp_path / "index")).remove(BUNNY)
    assert files(folder) == files(RELEASED / "format-1")
