import pytest
import torch

from vcd_torch.index import postings
from vcd_torch.index.postings import places_in


@pytest.mark.parametrize("count", [0, 1, 8192, 8193, 16383, 50_001])
@pytest.mark.parametrize("spread", [100, 1 << 62])
def test_places_are_those_of_searchsorted(count, spread, device):
    generator = torch.Generator().manual_seed(count)
    keys = torch.randint(spread, (count,), generator=generator).sort().values
    sought = torch.cat([torch.randint(spread, (9000,), generator=generator), keys, torch.tensor([-1, spread])])
    assert torch.equal(places_in(keys.to(device), sought.to(device)).cpu(), torch.searchsorted(keys, sought))


@pytest.mark.parametrize("limit", [4, 1000])
def test_cells_give_what_a_scan_gives_around_each_key(limit, device, monkeypatch):
    monkeypatch.setitem(postings._AT_ONCE, device.type, 50)
    keys, sought = (
        part.sort().values for part in torch.randint(1024, (2, 300), generator=torch.Generator().manual_seed(0))
    )
    probe, at = postings.Cells(sought, 5, limit, lambda one, other: (one + other) % 3 > 0).find(keys.to(device))
    expected = []
    for number, key in enumerate(sought.tolist()):
        cell = (keys >> 5 == key >> 5).nonzero()[:, 0].tolist()
        start = max(0, min(int((keys[cell] < key).sum()) - limit // 2, len(cell) - limit))
        expected += [(number, place) for place in cell[start : start + limit] if (key + keys[place]) % 3]
    assert list(zip(probe.tolist(), at.tolist(), strict=True)) == expected
