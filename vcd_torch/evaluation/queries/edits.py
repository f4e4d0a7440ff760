"""The edits that queries undergo, by name. Importing this loads no torch; `effects` holds the pixel work."""

from collections.abc import Iterable
from typing import NamedTuple

from vcd_torch.errors import VcdError


class Edit(NamedTuple):
    """Applies to the whole of a query, so that the edit itself does not give away where a copy begins."""

    effect: str | None = None
    """A method of `effects.Effects`."""
    amount: float = 0.0
    """The effect's strength. `docs/evaluation.md` says what it means for each."""
    speed: float = 1.0
    crf: int = 23
    """x264's rate factor: 6 more gives about half the bits."""

    @property
    def needs_backdrop(self) -> bool:
        return self.effect == "inset"


EDITS = {
    "none": Edit(),
    "compression": Edit(crf=29),
    "noise": Edit("noise", 0.1),
    "crop": Edit("crop", 0.2),
    "zoom": Edit("zoom", 1.1),
    "half-speed": Edit(speed=0.5),
    "double-speed": Edit(speed=2.0),
    "brightness": Edit("brightness", 1.2),
    "contrast": Edit("contrast", 1.4),
    "gamma": Edit("gamma", 0.6),
    "re-encoding": Edit(crf=35),
    "letterbox": Edit("letterbox", 0.75),
    "blur": Edit("blur", 2.0),
    "shift": Edit("shift", 0.1),
    "occlusion": Edit("occlusion", 0.15),
    "picture-in-picture": Edit("inset", 0.5),
    "flip": Edit("flip"),
    "dropped-frames": Edit("drop", 0.2),
}

CHIU_WANG_EDITS = ("compression", "noise", "crop", "zoom", "half-speed", "double-speed")
TRECVID_EDITS = (
    *("contrast", "gamma", "re-encoding", "noise", "crop", "letterbox"),
    *("blur", "shift", "occlusion", "picture-in-picture", "flip", "dropped-frames"),
)


def choose_edits(names: Iterable[str] | None) -> list[str]:
    """Each of the names once, or all for `None`."""
    chosen = list(EDITS if names is None else [names] if isinstance(names, str) else dict.fromkeys(names))
    if not chosen:
        raise VcdError(f"name at least one edit of {', '.join(EDITS)}")
    if unknown := [name for name in chosen if name not in EDITS]:
        raise VcdError(f"unknown edit {unknown[0]!r}; choose from {', '.join(EDITS)}")
    return chosen
