import pytest
import torch

from vcd_torch.index.postings import places_in


@pytest.mark.parametrize("count", [0, 1, 8192, 8193, 16383, 50_001])
@pytest.mark.parametrize("spread", [100, 1 << 62])
def test_places_are_those_of_searchsorted(count, spread, device):
    generator = torch.Generator().manual_seed(count)
    keys = torch.randint(spread, (count,), generator=generator).sort().values
    sought = torch.cat([torch.randint(spread, (9000,), generator=generator), keys, torch.tensor([-1, spread])])
    assert torch.equal(places_in(keys.to(device), sought.to(device)).cpu(), torch.searchsorted(keys, sought))
