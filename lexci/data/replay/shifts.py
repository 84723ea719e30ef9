"""Random shifts of the images in a minibatch, as in DrQ (Kostrikov et al., 2021)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lexci.core.arrays import Array

_SIDE_PER_PIXEL = 21  # so 4 pixels of 84, as in the paper


def usual_reach(height: int, width: int) -> int:
    """None for a tiny image, where one pixel is a whole object or a real change of its place."""
    return min(height, width) // _SIDE_PER_PIXEL


def shifted(images: Array, reach: int, fractions: Array) -> Array:
    """Each of (rows, height, width, channels) moves by up to `reach` pixels along either side.

    Its two uniform `fractions` say how far. The edge's pixels repeat into the gap.
    """
    if not reach:
        return images
    rows, height, width, channels = images.shape
    padded = np.pad(images, ((0, 0), (reach, reach), (reach, reach), (0, 0)), "edge")
    lines = padded.reshape(rows, height + 2 * reach, -1)  # so that whole lines are copied
    windows = sliding_window_view(lines, (height, width * channels), axis=(1, 2))  # type: ignore[call-overload,unused-ignore]
    down, right = (fractions * (2 * reach + 1)).astype(np.int64).T
    moved: Array = windows[np.arange(rows), down, right * channels]
    return moved.reshape(images.shape)
