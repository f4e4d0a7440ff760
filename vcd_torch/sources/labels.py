"""Picks the labels that a user wants to keep from the further columns of a row, or the further files of a sample."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

LabelNames = bool | str | Iterable[str] | None
"""`True` or `"all"` stands for all. A string may hold several names, with commas between them."""


class LabelChoice:
    def __init__(self, names: LabelNames = None) -> None:
        given = ["all"] if names is True else [names] if isinstance(names, str) else names or ()
        self._names = {name.strip() for several in given for name in several.split(",")} - {""}
        self._seen: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._names)

    def __contains__(self, name: str) -> bool:
        return name in self._names or "all" in self._names

    def pick(self, fields: Mapping[str, Any]) -> dict[str, Any] | None:
        """As plain JSON values: dates become text, and NaN null. `None` if no labels were asked for."""
        if not self:
            return None
        wanted = {name: value for name, value in fields.items() if name in self}
        self._seen.update(wanted)
        return msgspec.json.decode(msgspec.json.encode(wanted, enc_hook=str))

    def warn_of_unseen(self) -> None:
        if unseen := self._names - self._seen - {"all"}:
            logging.getLogger("vcd_torch").warning("No video has the label %s", " or ".join(map(repr, sorted(unseen))))
