import os
import shutil
import threading

import pytest
import torch

import vcd_torch
from tests.footage import clip, write_video
from vcd_torch import Index, VcdError
from vcd_torch.features import codebook


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    write_video(folder / "bikes.mp4", clip("bikes"))
    write_video(folder / "bunny.mp4", clip("bigbuckbunny"))
    return folder


@pytest.fixture(scope="module")
def query(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("query") / "query.mp4", clip("bikes")[50:150, :, ::-1])


@pytest.fixture
def originals(footage, tmp_path):
    return shutil.copytree(footage, tmp_path / "originals")


@pytest.fixture
def index(tmp_path):
    return Index(tmp_path / "index", workers=0)


def found(matches):
    return [(os.path.basename(match.ref_id), round(match.ref_start), round(match.ref_end)) for match in matches]  # noqa: PTH119


def test_an_index_grows_shrinks_and_needs_no_reference_files(index, originals, query):
    index.add(originals / "bunny.mp4")
    assert found(index.search(query)) == []
    additions = index.add(originals)
    assert (additions.added, additions.unchanged) == ([str(originals / "bikes.mp4")], [str(originals / "bunny.mp4")])
    shutil.rmtree(originals)
    assert found(index.search(query)) == [("bikes.mp4", 2, 6)]
    assert index.remove(originals / "bikes.mp4") == [str(originals / "bikes.mp4")]
    assert (found(index.search(query)), index.info().seconds) == ([], pytest.approx(5.28))
    index.remove(originals)
    with pytest.raises(VcdError, match="empty"):
        index.search(query)


def test_moved_files_are_followed_and_changed_ones_read_again(index, originals, query, tmp_path):
    index.add(originals)
    moved = originals.rename(tmp_path / "moved")
    shutil.copy(query, moved / "bunny.mp4")
    additions = index.add(moved)
    assert (additions.moved, additions.added) == ([str(moved / "bikes.mp4")], [str(moved / "bunny.mp4")])
    write_video(moved / "bunny.mp4", clip("carphone_pristine"))
    index.add(moved)
    assert [match.ref_id for match in index.search(query)] == [str(moved / "bikes.mp4")]


def test_removing_a_folder_spares_its_namesakes(index, originals, tmp_path):
    index.add(originals)
    with pytest.raises(VcdError, match="not in the index"):
        index.remove([originals / "bikes.mp4", tmp_path / "orig"])
    assert len(index.info().videos) == 2


def test_a_name_that_is_no_valid_text_is_kept(index, originals):
    odd = (originals / "bikes.mp4").rename(originals / os.fsdecode(b"caf\xe9.mp4"))
    index.add(odd)
    assert [video.id for video in index.info().videos] == index.add(odd).unchanged == [str(odd)]


def test_unreadable_files_are_reported_and_the_rest_is_done(index, originals):
    (originals / "text.mp4").write_text("no video")
    (originals / "README").write_text("no video either, and nobody said it was")
    additions = index.add(originals)
    assert (len(additions.added), [problem.path for problem in additions.skipped]) == (2, [str(originals / "text.mp4")])
    with pytest.raises(VcdError, match=r"no video could be read.*text\.mp4"):
        index.search(originals / "text.mp4")


def test_an_index_keeps_its_own_settings(index, originals, query):
    Index(index.folder, config={"describe": {"points": 32}}, workers=0).add(originals / "bunny.mp4")
    index.add(originals)
    assert (index.info().settings, found(index.search(query))) == ({"points": 32}, [("bikes.mp4", 2, 6)])
    with pytest.raises(VcdError, match="built with points = 32, not 64"):
        Index(index.folder, config={"describe": {"points": 64}}).add(originals)
    with pytest.raises(VcdError, match="built with the method geometric"):
        Index(index.folder, method="minhash").search(query)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"config": {"search": {"min_scor": 1}}}, r"\[search\].*min_scor"),
        ({"config": {"describe": {"points": "many"}}}, r"\[describe\].*points"),
        ({"config": {"serach": {}}}, "serach"),
        ({"config": "missing.toml"}, "missing.toml"),
        ({"codebook": __file__}, "cannot read the codebook"),
        ({"method": "magic"}, "choose from geometric"),
        ({"device": "cuda:99"}, "not available"),
        ({"device": "gpu"}, "unknown device"),
        ({"decoder": "vlc"}, "unknown decoder"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_index(index, footage, options, message):
    with pytest.raises(VcdError, match=message):
        Index(index.folder, **options).add(footage)
    assert not index.folder.exists()


def test_a_folder_of_other_files_is_never_made_an_index(originals):
    with pytest.raises(VcdError, match="is not an index"):
        Index(originals).add(originals)
    assert sorted(path.name for path in originals.iterdir()) == ["bikes.mp4", "bunny.mp4"]


def test_a_trained_codebook_is_used_and_kept(index, footage, query, tmp_path):
    mine = tmp_path / "mine.safetensors"
    vcd_torch.train(footage, mine, config={"train": {"words": 64}}, workers=0)
    Index(index.folder, codebook=mine, workers=0).add(footage)
    with pytest.raises(VcdError, match="not a codebook for the method minhash"):
        vcd_torch.compare(query, footage, codebook=mine, method="minhash")
    mine.unlink()
    assert found(index.search(query)) == [("bikes.mp4", 2, 6)]


def test_workers_decoders_and_faiss_change_no_result(footage, query, monkeypatch):
    pytest.importorskip("decord")
    results = [vcd_torch.compare(query, footage, workers=2), vcd_torch.compare(query, footage, decoder="decord")]
    monkeypatch.setattr(codebook, "load_faiss", lambda: None)
    results.append(vcd_torch.compare(query, footage, workers=0))
    assert [found(result) for result in results] == [[("bikes.mp4", 2, 6)]] * 3


def test_a_job_leaves_no_trace_in_the_process(footage, query, capfd):
    def state():
        in_new_thread = []
        thread = threading.Thread(target=lambda: in_new_thread.append(torch.get_num_threads()))
        thread.start()
        thread.join()
        return torch.get_num_threads(), in_new_thread, torch.is_grad_enabled(), torch.get_rng_state().tolist()

    before = state()
    vcd_torch.compare(query, footage)
    assert state() == before
    assert capfd.readouterr() == ("", "")


@pytest.mark.cuda
@pytest.mark.parametrize(("indexing", "searching"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_an_index_built_on_one_device_is_searched_on_the_other(index, footage, query, indexing, searching):
    Index(index.folder, device=indexing).add(footage)
    (here,), (there,) = (Index(index.folder, device=device).search(query) for device in (indexing, searching))
    assert (there.ref_start, there.ref_end) == pytest.approx((here.ref_start, here.ref_end), abs=0.1)
