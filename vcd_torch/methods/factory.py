"""Turns a user's config and an index's index config into a method that is ready to run."""

from importlib.resources import files
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
import torch

from vcd_torch.config import Config, parse_settings
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import IndexConfig
from vcd_torch.index.shard import Tensors
from vcd_torch.methods import DEFAULT_METHOD, method_class
from vcd_torch.methods.base import Method

CODEBOOK_FORMAT = 1


def new_index_config(config: Config, untrained: bool = False) -> IndexConfig:
    """The index config for a fresh library: the config, completed by the defaults and the shipped codebook."""
    name = config.method or DEFAULT_METHOD
    kind = method_class(name)
    settings = msgspec.to_builtins(parse_settings(kind.describe_settings_type, config.describe, "describe"))
    if config.codebook and not untrained:
        codebook = _read_codebook(Path(config.codebook), name)
    elif kind.train_settings_type and not untrained:
        codebook = shipped_codebook(name)
    else:
        codebook = codebook_bytes(name, {})
    return IndexConfig(name, settings, codebook, shipped_codebook("sound") if config.sound else b"")


def shipped_codebook(name: str) -> bytes:
    return (files("vcd_torch") / "codebooks" / f"{name}.safetensors").read_bytes()


def check_index_config(index_config: IndexConfig, config: Config) -> None:
    """Refuse a config under which new fingerprints would not match the stored ones."""
    advice = "leave the setting out, or use another index"
    if config.method not in (None, index_config.method):
        raise VcdError(f"the index was built with the method {index_config.method}, not {config.method}; {advice}")
    kind = method_class(index_config.method).describe_settings_type
    stored = parse_settings(kind, index_config.settings)
    asked = parse_settings(kind, index_config.settings | config.describe, "describe")
    for key in config.describe:
        if getattr(asked, key) != getattr(stored, key):
            raise VcdError(
                f"the index was built with {key} = {getattr(stored, key)}, not {getattr(asked, key)}; {advice}"
            )
    if config.codebook and _read_codebook(Path(config.codebook), index_config.method) != index_config.codebook:
        raise VcdError(f"the index was built with another codebook than {config.codebook}; {advice}")


def build_method(index_config: IndexConfig, config: Config, device: torch.device) -> Method:
    kind = method_class(index_config.method)
    return kind(
        parse_settings(kind.describe_settings_type, index_config.settings, "describe"),
        parse_settings(kind.search_settings_type, config.search, "search"),
        safetensors.torch.load(index_config.codebook),
        device,
    )


def codebook_bytes(method: str, codebook: Tensors) -> bytes:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in codebook.items()}
    # One key, since safetensors writes several in no fixed order.
    return safetensors.torch.save(tensors, {"vcd_torch": f"{method} {CODEBOOK_FORMAT}"})


def _read_codebook(path: Path, method: str) -> bytes:
    try:
        with safetensors.safe_open(path, "pt") as file:
            made_for, _, version = (file.metadata() or {}).get("vcd_torch", "").partition(" ")
    except (OSError, safetensors.SafetensorError) as error:
        raise VcdError(f"cannot read the codebook {path}: {error}") from None
    if made_for != method:
        raise VcdError(f"{path} is not a codebook for the method {method}; make one with `vcd train --method {method}`")
    if version != str(CODEBOOK_FORMAT):
        raise VcdError(f"the codebook {path} has the newer format {version}; upgrade vcd-torch to use it")
    return path.read_bytes()
