"""Frames are the values of a large uint8 signal, such as a camera's.

Transitions and histories show each of them many times. Uploads and replay memory hold it once.
"""

from lexci.core.signals import Signal
from lexci.core.spec import Spec

FRAME_OVERHEAD = 256  # bytes that keep track of a frame in memory, so a smaller signal has none


def frame_signals(spec: Spec) -> list[Signal]:
    return [s for s in spec.observations if s.dtype == "uint8" and s.size >= FRAME_OVERHEAD]
