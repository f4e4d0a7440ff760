"""Indexes as released versions wrote them, of the clip `bigbuckbunny` (Blender Foundation, CC BY 3.0).

They are never written again: later versions must open them as they are, or migrate them.
"""

import shutil
from pathlib import Path

import pytest

from tests.footage import clip, write_video
from vcd_torch import Index


@pytest.mark.parametrize("stored", sorted((Path(__file__).parent / "released").iterdir()), ids=lambda path: path.name)
def test_a_released_index_is_searched_and_grows(stored, tmp_path):
    index = Index(shutil.copytree(stored, tmp_path / "index"), workers=0)
    index.add(write_video(tmp_path / "bikes.mp4", clip("bikes")))
    (match,) = index.search(write_video(tmp_path / "query.mp4", clip("bigbuckbunny")[25:]))
    assert match.ref_id == "/videos/bunny.mp4"
    assert match.ref_start - match.query_start == pytest.approx(1, abs=0.5)
