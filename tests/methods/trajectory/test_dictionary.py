import pytest
import torch

from vcd_torch import VcdError
from vcd_torch.index.shard import KEY, ROW
from vcd_torch.methods.trajectory.dictionary import COUNT, learn_dictionary, stored_form
from vcd_torch.methods.trajectory.settings import TrainSettings


def test_the_dictionary_stops_the_stationary_word_however_common_it_is(device):
    moving = torch.rand(300, 5, generator=torch.Generator().manual_seed(0)).mul(3).softmax(1)
    histograms = torch.cat([torch.eye(5)[:1].expand(3000, 5), moving]).to(device)
    dictionary = learn_dictionary(histograms, TrainSettings(words=8))
    assert (dictionary["frequency"] > 0).all()
    assert dictionary["frequency"][dictionary["stopped"]].tolist() == [pytest.approx(3000 / 3300, abs=0.01)]
    with pytest.raises(VcdError, match="more motion"):
        learn_dictionary(histograms[:3000], TrainSettings(words=8))


def test_postings_count_the_words_that_are_not_stopped(device):
    words = torch.eye(5, device=device)
    subshots = {
        "frames": torch.tensor([[0, 4], [4, 6], [6, 9]], device=device),
        "histograms": words[[0, 2, 2, 4, 0, 1]] * 0.9 + 0.02,
        "owner": torch.tensor([0, 0, 0, 0, 1, 2], device=device),
    }
    form = stored_form(subshots, {"words": words, "stopped": words[0].bool()}, first_row=10)
    assert [form[name].tolist() for name in (ROW, KEY, COUNT)] == [[10, 10, 12], [2, 4, 1], [2, 1, 1]]
