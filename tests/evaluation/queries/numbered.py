"""Footage that shows each frame's number in stripes, so that pixels can check the truth."""

import numpy as np

BITS, FRAMES, SOURCE_RATE = 8, 50, 25


def numbered_frames(first):
    bits = (np.arange(first, first + FRAMES)[:, None] >> np.arange(BITS)) & 1
    return np.broadcast_to((bits * 255).astype(np.uint8).repeat(8, axis=1)[:, None, :, None], (FRAMES, 36, 64, 3))


def number_on(frame):
    height, width, _ = frame.shape
    return sum(int(frame[height // 2, int((bit + 0.5) * width / BITS), 1] > 127) << bit for bit in range(BITS))
