"""Reads the header of a frame, field by field."""


class Bits:
    """Raises `ValueError` past the end."""

    def __init__(self, data: memoryview) -> None:
        self._number, self._length = int.from_bytes(data), 8 * len(data)
        self.position = 0

    def __call__(self, count: int = 1) -> int:
        self.position += count
        return self._number >> (self._length - self.position) & (1 << count) - 1
