from contextlib import closing
from itertools import count

import pytest
import torch

from vcd_torch.devices import CPU
from vcd_torch.engine.threads import computed_ahead


def test_items_come_in_order_and_an_error_comes_in_its_turn():
    def items():
        yield from (torch.is_inference_mode_enabled(), torch.get_num_threads())
        raise KeyError

    ready = computed_ahead(items(), 5, CPU)
    assert [next(ready), next(ready)] == [True, 1]
    with pytest.raises(KeyError):
        next(ready)


def test_no_more_is_made_than_was_allowed_ahead():
    with closing(computed_ahead(numbers := count(), 3, CPU)) as ready:
        assert next(ready) == 0
    assert next(numbers) <= 4
