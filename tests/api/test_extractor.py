import copy

import pytest
import safetensors.numpy
import safetensors.torch
import torch
from torch.utils.data import DataLoader, default_collate

import vcd_torch
from tests.footage import RATE, clip, write_video
from vcd_torch import Extractor, Frames, Index, VcdError
from vcd_torch.methods import METHODS


@pytest.fixture(scope="module")
def bikes():
    return torch.tensor(clip("bikes"))


@pytest.fixture(scope="module")
def original(bikes):
    return Frames(bikes, RATE)


@pytest.fixture(scope="module")
def excerpt(bikes):
    return Frames(bikes[50:175], RATE)


@pytest.fixture(scope="module")
def extractor():
    return Extractor(workers=0)


@pytest.fixture(scope="module")
def fingerprint(extractor, excerpt):
    return extractor.fingerprint(excerpt)


@pytest.fixture(scope="module")
def file(tmp_path_factory, bikes):
    return write_video(tmp_path_factory.mktemp("extractor") / "bikes.mp4", bikes[:50].numpy())


def same(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def shared_keys(one, other):
    return float(torch.isin(one.key[one.valid].cpu(), other.key[other.valid].cpu()).float().mean())


@pytest.mark.parametrize("method", METHODS)
def test_saved_fingerprints_give_the_matches_of_their_videos(method, original, excerpt, device, tmp_path):
    extractor, options = Extractor(method=method).to(device), {"method": method, "device": str(device)}
    for name, video, form in [("original", original, "stored"), ("excerpt", excerpt, "both")]:
        safetensors.torch.save_file(extractor.fingerprint(video, form), tmp_path / name)
    reference, query = (safetensors.torch.load_file(tmp_path / name) for name in ("original", "excerpt"))
    expected = vcd_torch.compare({"new": excerpt}, {"old": original}, **options)
    assert [(match.query_id, match.ref_id) for match in expected[:1]] == [("new", "old")]
    for _ in range(2):
        found = vcd_torch.compare({"new": query}, {"old": reference}, **options)
        assert (found[0].ref_start, found[0].ref_end) == pytest.approx(
            (expected[0].ref_start, expected[0].ref_end), 0.05
        )
        assert device.type == "cuda" or list(found) == list(expected)  # CUDA sums in no fixed order


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("count", "rate"), [(1, 60), (20, 1.2)], ids=["one frame", "two chunks"])
def test_both_forms_at_once_are_those_made_apart(method, bikes, count, rate):
    options = {"method": method, "config": {"describe": {"rate": 4}} if method == "trajectory" else None}
    extractor, video = Extractor(**options), Frames(bikes[:count], rate)
    both = extractor.fingerprint(video)
    assert same(both, extractor.fingerprint(video, "stored") | extractor.fingerprint(video, "query"))
    assert list(vcd_torch.compare(both, both, **options)) == list(vcd_torch.compare(video, video, **options))


def test_a_fingerprint_is_stored_as_its_file_would_be(extractor, file, tmp_path):
    shards = []
    for name, video in ("file", file), ("fingerprint", extractor.fingerprint(file, "stored")):
        Index(tmp_path / name, workers=0).add({"id": video})
        shards += [path.read_bytes() for path in (tmp_path / name).glob("shards/*")]
        assert [video[:4] for video in Index(tmp_path / name).info().videos] == [("id", 2, 320, 180)]
    assert len(shards) == 2 and shards[0] == shards[1]


def test_a_fingerprint_is_made_of_ordinary_tensors(extractor, excerpt):
    with torch.inference_mode():
        made = extractor.fingerprint(excerpt)
    assert type(made) is dict
    assert {(type(part), part.is_inference(), part.is_cpu) for part in made.values()} == {(torch.Tensor, False, True)}
    assert (made["duration"].item(), made["size"].tolist()) == (5, [320, 180])


def test_a_fingerprint_may_be_arrays_and_carry_labels(fingerprint):
    arrays = safetensors.numpy.load(safetensors.torch.save(fingerprint)) | {"label": 3}
    assert len(vcd_torch.compare(arrays, arrays)) == 1


def without(fingerprint, prefix):
    return {name: tensor for name, tensor in fingerprint.items() if not name.startswith(prefix)}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: without(good, "stored."), "no stored form, which a reference needs"),
        (lambda good: default_collate([good]), "collated.*batch_size=None"),
        (lambda good: without(good, "stored.stills"), "not as the Extractor gave it"),
        (lambda good: without(good, "size"), "not as the Extractor gave it"),
        (lambda good: {name: tensor.float() for name, tensor in good.items()}, "not as the Extractor gave it"),
        (lambda good: good | {"stored.postings.row": good["stored.postings.row"] + 9}, "not as the Extractor gave it"),
        (lambda good: good | {"duration": good["duration"] * 0}, "not as the Extractor gave it"),
        (lambda good: good | {"vcd_fingerprint": torch.tensor(2)}, "format 2; upgrade"),
    ],
)
def test_a_spoilt_fingerprint_is_refused_and_leaves_the_index_whole(spoil, message, fingerprint, tmp_path):
    (index := Index(tmp_path / "index")).add({"good": fingerprint})
    before = index.info()
    with pytest.raises(VcdError, match=message):
        index.add({"good": spoil(fingerprint)})
    assert index.info() == before


def test_a_fingerprint_must_suit_its_use(extractor, fingerprint, excerpt, tmp_path):
    (index := Index(tmp_path / "index", config={"describe": {"points": 32}})).add({"old": excerpt})
    for use, message in [
        (lambda: index.add({"new": fingerprint}), "another method, codebook or"),
        (lambda: index.search(fingerprint), "another method, codebook or"),
        (lambda: index.search(without(fingerprint, "query.")), "no query form"),
        (lambda: vcd_torch.train(fingerprint, tmp_path / "a.safetensors"), "pass the video itself"),
        (lambda: Extractor(index, method="minhash"), "brings its own method"),
    ]:
        with pytest.raises(VcdError, match=message):
            use()
    query = Extractor(Index(index.folder)).fingerprint(excerpt, "query")
    assert [match.ref_id for match in index.search(query)] == ["old"]
    empty = Index(method="ordinal")
    assert empty.add({"new": Extractor(empty).fingerprint(excerpt)}).added == ["new"]


def test_mistakes_in_a_call_are_named(extractor, excerpt, bikes):
    for call, message in [
        (lambda: extractor.fingerprint(b"no video"), "cannot read the video: not a video"),
        (lambda: extractor.fingerprint([excerpt, excerpt]), "one video, but 2"),
        (lambda: extractor.fingerprint(excerpt, "all"), "unknown form"),
        (lambda: extractor.fingerprint(bikes), "no frame rate"),
        (lambda: extractor(excerpt), "call `fingerprint`"),
        (lambda: extractor(bikes[:2] / 64 - 2), "normalisation"),
        (lambda: extractor(bikes[:2].to("meta")), "on meta and the Extractor on cpu"),
        (lambda: Extractor(method="ordinal")(bikes[:2]), "no single frames"),
        (lambda: Extractor("minhash"), r"Extractor\(method="),
    ]:
        with pytest.raises(VcdError, match=message):
            call()


def test_another_default_dtype_is_refused(extractor, excerpt, fingerprint, bikes):
    torch.set_default_dtype(torch.float64)
    try:
        for call in lambda: extractor(bikes[:1]), lambda: vcd_torch.compare(fingerprint, fingerprint):
            with pytest.raises(VcdError, match="default dtype"):
                call()
        with pytest.raises(VcdError, match="default dtype"):
            extractor.fingerprint(excerpt)
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_points_of_frames_are_those_that_are_stored(extractor, bikes, fingerprint, device):
    frames = bikes[50:175:RATE].permute(0, 3, 1, 2).to(device)
    points = Extractor().to(device)(frames)
    assert [tuple(part.shape) for part in points] == [(5, 60, 2), (5, 60, 128), (5, 60), (5, 60)]
    assert {part.device.type for part in points} == {device.type}
    assert torch.isin(fingerprint["stored.postings.key"], points.key.cpu()).float().mean() > 0.9


def test_the_extractor_follows_its_parent_to_a_device(extractor):
    parent = torch.nn.Sequential(Extractor(config={"describe": {"points": 8}})).to("meta")
    points = parent(torch.empty(2, 3, 90, 160, dtype=torch.uint8, device="meta"))
    assert {part.device.type for part in (*points, *parent.buffers())} == {"meta"}
    assert same(dict(parent.to_empty(device="cpu")[0].named_buffers()), dict(extractor.named_buffers()))
    assert parent.state_dict() == {}


def test_lower_precision_and_grad_mode_change_nothing(bikes, excerpt, device):
    extractor, frames = Extractor().to(device), bikes[:3].to(device) / 255
    with torch.inference_mode():
        points, fingerprint = extractor(frames), extractor.fingerprint(excerpt)
    with torch.enable_grad(), torch.autocast(device.type):
        halved = copy.deepcopy(extractor).half()
        again = halved(frames.requires_grad_())
        lowered = halved.fingerprint(excerpt)
    assert shared_keys(again, points) > 0.97
    assert torch.isin(lowered["query.keys"], fingerprint["query.keys"]).float().mean() > 0.97
    assert device.type == "cuda" or (same(lowered, fingerprint) and same(again._asdict(), points._asdict()))
    (again.descriptor * (weight := torch.ones((), device=device, requires_grad=True))).sum().backward()
    assert weight.grad > 0


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_extractor_compiles_to_one_graph(bikes, device):
    extractor = Extractor(config={"describe": {"points": 8}}).to(device)
    compiled = torch.compile(extractor, backend="aot_eager", fullgraph=True, dynamic=False)
    for frames in (bikes[:4].to(device) / 255, bikes[99:103].to(device) / 255):
        with torch.autocast(device.type):
            assert shared_keys(compiled(frames, (0, 1)), extractor(frames)) > 0.9


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_fingerprints_are_made_in_a_loaders_workers(start, excerpt, fingerprint, file):
    extractor, videos = Extractor(), [file, excerpt, file.read_bytes()]
    expected = extractor.fingerprint(file)
    loader = DataLoader(
        videos, None, num_workers=1, collate_fn=extractor.fingerprint, multiprocessing_context=start, timeout=120
    )
    assert list(map(same, loader, [expected, fingerprint, expected])) == [True] * 3
