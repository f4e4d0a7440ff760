import numpy as np
import pytest

from tests.footage import clip
from tests.report.made import match, on_disk, result_of
from vcd_torch.cli.tables import as_tables
from vcd_torch.engine.progress import Progress
from vcd_torch.report.retouching import FOR_A_PAGE, find_retouching

MIRRORED = {"mirrored": True, "transform": (-1, 0, 0, 0, 1, 0, 0, 0, 1)}


def pasted(frames, rows, columns):
    frames = frames.copy()
    frames[:, rows, columns] = clip("bigbuckbunny", 160, 90)[0, rows, columns]
    return frames


EDITS = {
    "": (lambda frames: frames[:, ::2, ::2][:, :44], {}),
    "covered at the bottom": (lambda frames: pasted(frames, np.s_[74:84], np.s_[40:120]), {}),
    "covered at the top right": (lambda frames: pasted(frames[:, :, ::-1], np.s_[6:20], np.s_[130:152]), MIRRORED),
    "no colour": (lambda frames: (frames @ [0.3, 0.59, 0.11]).astype(np.uint8)[..., None].repeat(3, 3), {}),
    "brightness or colour changed": (lambda frames: frames // 2 + 100, {}),
}


@pytest.fixture(scope="module")
def result(original, tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("retouched"), clip("bikes", 160, 90)[150:225]
    queries = [on_disk(folder / f"{at}.mp4", change(frames)) for at, (change, _) in enumerate(EDITS.values())]
    queries.append(queries[0]._replace(id="gone", location=""))
    edits = [edits for _, edits in EDITS.values()] + [{}]
    matches = [match(query, original, (0, 3), (6, 9), **own) for query, own in zip(queries, edits, strict=True)]
    return result_of([*matches, match(queries[0], original, (0, 3), (0, 3))], original, *queries)


def test_the_table_names_overlays_and_colours_and_claims_nothing_unseen(result):
    found = find_retouching(result.matches, result.videos, FOR_A_PAGE, Progress())
    assert found == {number: [words] * bool(words) for number, words in enumerate(EDITS)}
    edits = [line.split("1.00   ")[1] for line in as_tables(result, False, False, found).splitlines()[1:]]
    assert edits[:3] == ["none", "covered at the bottom", "mirrored, covered at the top right"]
    assert edits[5:] == ["none in speed or framing"] * 2


def test_the_effort_is_bounded_and_goes_to_matches_that_seem_plain(result):
    matches = result.matches[2:4]
    assert find_retouching(matches, result.videos, FOR_A_PAGE._replace(matches=1), Progress()) == {1: ["no colour"]}
    assert find_retouching(matches, result.videos, FOR_A_PAGE._replace(work=0), Progress()) == {}
