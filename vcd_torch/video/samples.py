"""What a reader gives of a file's sound."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 8000


class Samples(NamedTuple):
    """The next stretch of one track, in mono at `SAMPLE_RATE`."""

    track: int
    data: NDArray[np.float32]
    """(N,), from -1 to 1."""
    start: float
    """When the track's first sample sounds, in seconds from the first frame shown. Its last stretch knows best."""


Listener = Callable[[Samples], None]
"""Is given each track in order, while the frames are being read. The tracks' stretches come interleaved."""
