from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

import vcd_torch
from tests.footage import clip, write_video
from vcd_torch.methods.hoad_zobel import colour_histograms, colour_shifts, edit_distances


def plain_edit_distance(query, stretch, gap_cost):
    @cache
    def cost(i, j):
        if not i or not j:
            return (i + j) * gap_cost
        replacement = min(1, np.abs(query[i - 1] - stretch[j - 1]).mean())
        return min(cost(i - 1, j - 1) + replacement, cost(i - 1, j) + gap_cost, cost(i, j - 1) + gap_cost)

    return cost(len(query), len(stretch))


def test_colour_shifts_by_hand(device):
    pictures = torch.zeros(4, 3, 2, 2, dtype=torch.uint8, device=device)
    pictures[1] = 15  # the same bin
    pictures[2, 0, 0] = 16  # half of one plane in three
    pictures[3] = 255
    assert colour_shifts(colour_histograms(pictures)).tolist() == pytest.approx([0, 0, 1 / 6, 1])


def test_edit_distances_by_hand(device):
    query, target = (torch.tensor([row, row], device=device) for row in ([2.0, 4, 6], [9.0, 2, 4, 9, 6.25, 9]))
    costs, starts = edit_distances(query, target, torch.zeros(6, dtype=torch.long, device=device), 0.5)
    assert costs[[2, 4]].tolist() == pytest.approx([0.5, 0.75])
    assert starts[[2, 4]].tolist() == [1, 1]


@pytest.mark.parametrize("gap_cost", [0.2, 0.8])
def test_edit_distances_are_those_of_a_plain_loop_in_each_video(device, gap_cost):
    target = np.random.default_rng(0).normal(size=(20, 2))
    query, videos = target[5:11] + 0.05, [0] * 8 + [1] + [2] * 11
    costs, starts = edit_distances(*(torch.tensor(one, device=device) for one in (query.T, target.T, videos)), gap_cost)
    for end, (cost, start) in enumerate(zip(costs.tolist(), starts.tolist(), strict=True)):
        first = videos.index(videos[end])
        options = [plain_edit_distance(query, target[at : end + 1], gap_cost) for at in range(first, end + 2)]
        assert cost == pytest.approx(min(options))
        assert start >= first
        assert options[start - first] == pytest.approx(cost) or options[-1] == pytest.approx(cost)


def test_finds_a_copy_but_nothing_in_black_or_one_frame(tmp_path, device):
    for folder in ("queries", "references"):
        (tmp_path / folder).mkdir()
        write_video(tmp_path / folder / "black.mp4", np.zeros_like(clip("bikes")[:30]), rate=5)
        write_video(tmp_path / folder / "one-frame.mp4", clip("bikes")[:1])
    write_video(tmp_path / "references" / "bikes.mp4", clip("bikes")[::5], rate=2)
    write_video(tmp_path / "references" / "bunny.mp4", clip("bigbuckbunny")[::5], rate=2)
    write_video(tmp_path / "queries" / "copy.mp4", clip("bikes")[50:200:5, ::2, ::2], rate=2)
    options = {"method": "hoad-zobel", "workers": 0, "device": str(device)}
    [match] = vcd_torch.compare(tmp_path / "queries", tmp_path / "references", **options)
    assert [Path(name).stem for name in (match.query_id, match.ref_id)] == ["copy", "bikes"]
    assert (match.ref_start, match.ref_end, match.speed) == (5, 20, 1)
