"""Which method to use and with what settings: keyword arguments, a TOML file, or the defaults."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from vcd_torch.errors import VcdError
from vcd_torch.sources.inputs import PathLike, user_path


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of each method's settings."""


class Config(Settings, frozen=True):
    """Only what the user chose. The rest comes from the index, or from the method's defaults."""

    method: str | None = None
    codebook: str | None = None
    describe: dict[str, Any] = msgspec.field(default_factory=dict)
    """Settings that shape the stored fingerprints, and so are fixed for the life of an index."""
    search: dict[str, Any] = msgspec.field(default_factory=dict)
    train: dict[str, Any] = msgspec.field(default_factory=dict)
    sound: bool | None = None
    """Whether to go by sound too. The default is to do so where the index holds sound."""


ConfigLike = PathLike | Mapping[str, Any] | None


def load_config(
    config: ConfigLike = None, method: str | None = None, codebook: PathLike | None = None, sound: bool | None = None
) -> Config:
    """The arguments override the file's. A codebook named in a file is found relative to that file."""
    folder = Path()
    if config is not None and not isinstance(config, Mapping):
        path = user_path(config)
        folder = path.parent
        try:
            config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise VcdError(f"cannot read the config {path}: {getattr(error, 'strerror', None) or error}") from None
    chosen = parse_settings(Config, config or {})
    if sound is not None:
        chosen = msgspec.structs.replace(chosen, sound=bool(sound))
    codebook = user_path(codebook) if codebook else chosen.codebook and folder / user_path(chosen.codebook)
    return msgspec.structs.replace(chosen, method=method or chosen.method, codebook=str(codebook) if codebook else None)


def parse_settings[SomeSettings: Settings](
    kind: type[SomeSettings], values: Mapping[str, Any], section: str = ""
) -> SomeSettings:
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        where = f"[{section}] of the config" if section else "the config"
        known = ", ".join(kind.__struct_fields__) or "none"
        raise VcdError(f"in {where}: {str(error).replace('$.', '')} (its keys: {known})") from None
