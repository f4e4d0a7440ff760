import tomllib
from pathlib import Path

import msgspec

from vcd_torch.methods.minhash.settings import DescribeSettings, SearchSettings, TrainSettings


def test_the_preset_lists_the_defaults():
    preset = tomllib.loads((Path(__file__).parents[3] / "configs" / "minhash.toml").read_text())
    defaults = {"describe": DescribeSettings(), "search": SearchSettings(), "train": TrainSettings()}
    assert preset == {"method": "minhash", **msgspec.to_builtins(defaults)}
