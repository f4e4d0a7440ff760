import tomllib
from pathlib import Path

import msgspec

from vcd_torch.methods.trajectory.settings import DescribeSettings, SearchSettings, TrainSettings

PRESET = Path(__file__).parents[3] / "configs" / "trajectory.toml"


def test_the_preset_states_every_default():
    defaults = {"describe": DescribeSettings(), "search": SearchSettings(), "train": TrainSettings()}
    assert tomllib.loads(PRESET.read_text()) == {"method": "trajectory", **msgspec.to_builtins(defaults)}
