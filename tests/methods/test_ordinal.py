from pathlib import Path

import numpy as np
import pytest
import torch

from tests.footage import clip, write_video
from vcd_torch import Index
from vcd_torch.methods.ordinal import ordinal_measure, rank_distances, warp_paths


def test_ranks_and_distances_by_hand(device):
    blocks = torch.tensor([[[30, 10], [90, 50]], [[60, 80], [5, 20]], [[7, 7], [8, 7]], [[30, 10], [50, 90]]])
    ranks = ordinal_measure(blocks.repeat_interleave(3, 1).repeat_interleave(4, 2).byte().to(device), 2)
    assert ranks.tolist() == [[1, 0, 3, 2], [2, 3, 0, 1], [0, 0, 0, 0], [1, 0, 2, 3]]
    assert rank_distances(ranks[[0, 2]], ranks).tolist() == [[0, 1, 1, 0.25], [1, 1, 1, 1]]


@pytest.mark.parametrize("seed", range(5))
def test_warping_matches_a_plain_loop(device, seed):
    gains = torch.randn(17, 23, generator=torch.Generator().manual_seed(seed)) - 0.2
    position = [*range(9), *range(14)]
    cells = {}
    for i, row in enumerate(gains.tolist()):
        for j, gain in enumerate(row):
            options = [(0.0, i, j)]
            for rows, columns, extra in ((1, 1, 0), (1, 2, -0.5), (2, 1, gains[i - 1, j].item() - 0.5)):
                if i >= rows and position[j] >= columns and (before := cells[i - rows, j - columns])[0] > 0:
                    options.append((before[0] + extra, *before[1:]))
            total, *start = max(options)
            cells[i, j] = (total + gain, *start)
    expected = max((*value, *end) for end, value in cells.items())
    paths = warp_paths(gains.to(device).split(5), torch.tensor(position, device=device), 1.0)
    assert tuple(max(paths)) == pytest.approx(expected)


def test_a_path_stops_at_the_end_of_its_reference(device):
    paths = warp_paths([2 * torch.eye(6, device=device) - 1], torch.tensor([0, 1, 2, 3, 0, 1], device=device), 1.0)
    assert sorted(paths) == [(2, 4, 4, 5, 5), (4, 0, 0, 3, 3)]


def test_an_index_finds_a_slowed_copy_and_nothing_in_black(tmp_path, device):
    bikes = clip("bikes")
    references = [write_video(tmp_path / f"{name}.mp4", clip(name)) for name in ("bikes", "bigbuckbunny")]
    odd = [write_video(tmp_path / "black.mp4", np.zeros_like(bikes)), write_video(tmp_path / "one.mp4", bikes[:1])]
    query = write_video(tmp_path / "query.mp4", bikes[50:225] // 2, rate=20)
    index = Index(tmp_path / "index", method="ordinal", device=str(device), workers=0)
    index.add(references + odd)
    (match,) = index.search([query, *odd])
    assert (Path(match.query_id).name, Path(match.ref_id).name) == ("query.mp4", "bikes.mp4")
    assert (match.query_start, match.query_end, match.ref_start, match.ref_end) == pytest.approx(
        (0, 8.75, 2, 9), abs=0.5
    )
    assert match.speed == pytest.approx(0.8, abs=0.08)
