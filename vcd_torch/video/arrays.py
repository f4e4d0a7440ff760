"""Works out what an array or tensor of frames holds, and refuses to guess where there is more than one answer."""

import math
import sys
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np

from vcd_torch.errors import VcdError

Layout = Literal["THWC", "TCHW", "CTHW", "THW"]
ValueRange = tuple[float, float]

_CHANNELS = (1, 3)
# A shorter side is taken for channels that stand in the wrong place.
_SHORTEST_SIDE = 5
# A video whose brightest value is lower than this is too dark to be believed to run up to 255.
_DIMMEST = 32
_ROUNDING = 1e-3
# Sharpening and bicubic scaling overshoot, but not by this share of the range.
_OVERSHOOT = 0.5


def is_tensor(value: object) -> bool:
    """Nobody has a tensor unless torch is loaded, so this need not load it."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value) or hasattr(value, "asnumpy")


def as_array(data: Any) -> Any:
    """A NumPy array, or a tensor outside any graph, in the same memory."""
    if not is_array(data):
        raise VcdError(f"frames must be one tensor or array, not {type(data).__name__}; stack single frames first")
    if is_tensor(data):
        return data.detach()
    if isinstance(data, np.ndarray):
        return data
    from torch.utils.dlpack import from_dlpack

    return from_dlpack(data.to_dlpack())  # Decord's `asnumpy` would copy, also from a GPU


def find_layout(shape: Sequence[int], given: Layout | None, possible: Sequence[Layout] = get_args(Layout)) -> Layout:
    """The one of the `possible` layouts that fits the shape."""
    if given is not None and given not in possible:
        raise VcdError(f"unknown layout {given!r}; choose from {', '.join(possible)}")
    if 0 in shape:
        raise VcdError(f"there are no frames in an array of shape {tuple(shape)}")
    candidates = [given] if given else possible
    fitting = [layout for layout in candidates if _fits(shape, layout)]
    if not fitting:
        raise VcdError(
            f"the shape {tuple(shape)} does not fit {' or '.join(candidates)}, where C is 3 (RGB) or 1 (grey); "
            "give one video at a time, with a dimension for time and without alpha"
        )
    if len(fitting) > 1:
        raise VcdError(f"the shape {tuple(shape)} may be {' or '.join(fitting)}; say which, as layout={fitting[0]!r}")
    if given is None and "CTHW" in possible and fitting == ["THW"] and shape[0] == 3:
        raise VcdError(f"the shape {tuple(shape)} may be one RGB picture; for three grey frames pass layout='THW'")
    return fitting[0]


def _fits(shape: Sequence[int], layout: Layout) -> bool:
    if len(shape) != len(layout):
        return False
    size = dict(zip(layout, shape, strict=True))
    return size.get("C", 1) in _CHANNELS and min(size["H"], size["W"]) >= _SHORTEST_SIDE


def as_tchw(data: Any, layout: Layout) -> Any:
    """(T, C, H, W), without a copy."""
    if layout == "THW":
        return data[:, None]
    order = [layout.index(axis) for axis in "TCHW"]
    return data.transpose(order) if isinstance(data, np.ndarray) else data.permute(order)


def find_value_range(data: Any, given: ValueRange | None) -> ValueRange:
    """The values of black and of white."""
    kind = str(data.dtype).removeprefix("torch.")
    if kind == "uint8" and given is None:
        return 0, 255
    if "float" not in kind and "int" not in kind:
        raise VcdError(f"frames must hold uint8, floats or integers, not {kind}")
    if is_tensor(data) and kind in ("uint16", "uint32", "uint64"):
        data = data.float()  # torch has no minimum for these
    low, high = float(data.min()), float(data.max())
    if not math.isfinite(low + high):
        raise VcdError("the frames hold NaN or infinity; replace those first, as `nan_to_num` does")
    found = f"the frames' {kind} values run from {low:.3g} to {high:.3g}"
    if given is not None:
        black, white = _checked(given)
        if max(black - low, high - white) > _OVERSHOOT * (white - black):
            raise VcdError(f"{found}, far outside value_range={given}")
        return black, white
    if "float" in kind and low >= -_ROUNDING:
        if high <= 1 + _ROUNDING and not (high == 1 and _only_whole_numbers(data)):
            return 0, 1
        if _DIMMEST <= high <= 255 * (1 + _ROUNDING):
            return 0, 255
    advice = "say what black and white are, as value_range=(0, 1), (0, 255) or the like"
    if low < -_ROUNDING:
        raise VcdError(f"{found}; undo any normalisation by mean and deviation, or {advice}")
    raise VcdError(f"{found}, which leaves their scale open; {advice}")


def _checked(given: Any) -> ValueRange:
    try:
        black, white = map(float, given)
    except (TypeError, ValueError):
        black = white = 0.0
    if not 0 < white - black < math.inf:
        raise VcdError(f"value_range must be the values of black and of white, such as (0, 255), not {given!r}")
    return black, white


def _only_whole_numbers(data: Any) -> bool:
    return all(bool((frame == frame.round()).all()) for frame in data)
