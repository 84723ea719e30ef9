"""Whether an algorithm's settings suit a target, and what they make of its images. No torch."""

from typing import NamedTuple

from lexci.config.learning import Algorithm
from lexci.config.section import Conflict
from lexci.core.spec import ACTION_MASK, Signal, Spec

_SMALLEST_SIDE = 6
_LARGE_SIDE = 48
_FOR_SMALL = [[16, 3, 2], [32, 3, 2]]
_FOR_LARGE = [[32, 8, 4], [64, 4, 2], [64, 3, 1]]  # Mnih et al., 2015


class Image(NamedTuple):
    name: str
    shape: tuple[int, int, int]  # channels, height, width
    channels_first: bool


def images(spec: Spec, settings: Algorithm) -> list[Image]:
    """The signals that go through convolutions."""
    found = map(_image, spec.observations if settings.convolutions != [] else ())
    return [image for image in found if image is not None]


def convolutions(image: Image, settings: Algorithm) -> list[list[int]]:
    """Each layer's channels, kernel and stride."""
    return settings.convolutions or (
        _FOR_LARGE if min(image.shape[1:]) >= _LARGE_SIDE else _FOR_SMALL
    )


def padding(kernel: int, stride: int) -> int:
    """So much that an image's last row and column are seen, whatever its size."""
    return min(stride // 2, kernel - 1)


def check_settings(settings: Algorithm, spec: Spec) -> None:
    """Raises Conflict, with a key of the section."""
    if not settings.on_policy:
        if spec.choices:
            advice = "use ppo, which learns online only"
            raise Conflict("name", f"is {settings.name}, and these actions are discrete; {advice}")
        return
    if spec.choices:
        settings.refuse_changed("gaussian sigma initial_sigma", "with discrete actions")
    if not (found := images(spec, settings)):
        if settings.convolutions != [] or not any(map(_image, spec.observations)):
            because = f"without an image: uint8, with sides of {_SMALLEST_SIDE} or more"
            settings.refuse_changed("convolutions encoder", because)
        return
    if spec.loop.history:
        raise Conflict(
            "convolutions",
            "cannot see realtime.observation_history; stack frames as channels in the target",
        )
    for image in found if settings.encoder is None else ():
        side = min(image.shape[1:])
        for index, (_, kernel, stride) in enumerate(convolutions(image, settings)):
            if (side := (side + 2 * padding(kernel, stride) - kernel) // stride + 1) < 1:
                raise Conflict("convolutions", f"leave nothing of {image.name} in layer {index}")


def _image(signal: Signal) -> Image | None:
    """Of three dimensions, the shorter of the outer two holds the channels."""
    shape = signal.shape
    if signal.dtype != "uint8" or len(shape) not in (2, 3) or signal.name == ACTION_MASK:
        return None
    first = len(shape) == 3 and shape[0] < shape[2]
    channels, height, width = shape if first else ((*shape, 1)[2], *shape[:2])
    large_enough = min(height, width) >= _SMALLEST_SIDE
    return Image(signal.name, (channels, height, width), first) if large_enough else None
