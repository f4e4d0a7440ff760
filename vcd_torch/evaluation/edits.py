"""The edits that queries undergo, by name. Importing this loads no torch; `effects` holds the pixel work."""

from collections.abc import Iterable
from typing import NamedTuple

from vcd_torch.errors import VcdError


class Edit(NamedTuple):
    """Applies to the whole of a query, so that the edit itself does not give away where a copy begins."""

    summary: str
    effect: str | None = None
    """A method of `effects.Effects`."""
    amount: float = 0.0
    speed: float = 1.0
    crf: int = 23
    """x264's rate factor: 6 more gives about half the bits."""

    @property
    def needs_backdrop(self) -> bool:
        return self.effect == "inset"


EDITS = {
    "none": Edit("only scaled and encoded, as every query is"),
    "compression": Edit("about half the bit rate", crf=29),
    "noise": Edit("uniform noise of up to 10% of the range", "noise", 0.1),
    "crop": Edit("20% of the picture blacked out, half at the top and half at the bottom", "crop", 0.2),
    "zoom": Edit("enlarged by 10% about the centre", "zoom", 1.1),
    "half-speed": Edit("played at half speed", speed=0.5),
    "double-speed": Edit("played at double speed", speed=2.0),
    "brightness": Edit("20% brighter", "brightness", 1.2),
    "contrast": Edit("40% more contrast about mid-grey", "contrast", 1.4),
    "gamma": Edit("a gamma of 0.6", "gamma", 0.6),
    "re-encoding": Edit("about a quarter of the bit rate", crf=35),
    "letterbox": Edit("squeezed to 75% of the height between black bars", "letterbox", 0.75),
    "blur": Edit("a Gaussian blur with a sigma of 2 pixels", "blur", 2.0),
    "shift": Edit("moved right and down by 10%, over black", "shift", 0.1),
    "occlusion": Edit("an opaque logo over 15% of the picture", "occlusion", 0.15),
    "picture-in-picture": Edit("at half the width and height, in front of other footage", "inset", 0.5),
    "flip": Edit("mirrored from left to right", "flip"),
    "dropped-frames": Edit("20% of the frames replaced by the one before", "drop", 0.2),
}

CHIU_WANG_EDITS = ("compression", "noise", "crop", "zoom", "half-speed", "double-speed")
TRECVID_EDITS = (
    *("contrast", "gamma", "re-encoding", "noise", "crop", "letterbox"),
    *("blur", "shift", "occlusion", "picture-in-picture", "flip", "dropped-frames"),
)


def check_edit_names(names: Iterable[str]) -> None:
    if unknown := [name for name in names if name not in EDITS]:
        raise VcdError(f"unknown edit {unknown[0]!r}; choose from {', '.join(EDITS)}")
