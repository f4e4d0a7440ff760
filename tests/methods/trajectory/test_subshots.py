from itertools import pairwise

import torch

from tests.methods.trajectory.made import bikes
from vcd_torch.features.tracking import build_pyramid, harris_corners, track
from vcd_torch.methods.trajectory.extraction import Spans, follow_corners


def test_tracking_all_spans_at_once_matches_tracking_frame_by_frame(device):
    pictures, cuts = bikes(device)[15:56], [0, 3, 25, 26, 40]
    repeated = torch.arange(40, device=device) == 8
    result = follow_corners(Spans(pictures, repeated, 0, cuts), 32, 0.5)

    begins, alive, initial = [], torch.zeros(1), 0
    for step, pair in enumerate(pairwise(pictures[:, None])):
        before, after = map(build_pyramid, pair)
        if step in cuts or alive.sum() <= initial / 2:
            points, alive = harris_corners(before[0], 32)
            initial = alive.sum()
            begins.append(step)
        moved, found = track(before, after, points)
        alive = alive & found
        assert torch.equal(result.observed[step], alive[0] & (step != 8))
        torch.testing.assert_close(result.moves[step][alive[0]], (moved - points)[alive], atol=0.01, rtol=0)
        points = moved
    assert result.begins.nonzero()[:, 0].tolist() == begins
    assert 15 in begins, "the tracks die at the clip's first change of shot"
