"""The networks that an algorithm's settings describe for a target. No torch."""

from dataclasses import replace

from lexci.config.compatibility import ONLY_CONTINUOUS, ONLY_DISCRETE
from lexci.config.learning import Algorithm
from lexci.config.schema import Config
from lexci.config.section import Conflict
from lexci.core.architecture import Architecture, Convolution, Head, Image
from lexci.core.network import Encoder
from lexci.core.policy import LOG_SIGMA, LOGITS, MEAN, VALUE
from lexci.core.spec import ACTION_MASK, Spec
from lexci.learn.networks.terms import critic_terms

_SMALLEST_SIDE = 6
_LARGE_SIDE = 48
_FOR_SMALL = [[16, 3, 2], [32, 3, 2]]
_FOR_LARGE = [[32, 8, 4], [64, 4, 2], [64, 3, 1]]  # Mnih et al., 2015


def describe_actor(spec: Spec, settings: Algorithm) -> Architecture:
    size, on_policy = len(spec.continuous), settings.on_policy
    heads = {
        MEAN: Head(size, "linear" if on_policy and settings.gaussian != "tanh" else "tanh"),
        LOG_SIGMA: Head(size * (on_policy or settings.stochastic)),
        LOGITS: Head(spec.choices),
        VALUE: Head(int(on_policy and settings.shared_trunk)),
    }
    return Architecture(
        spec=spec,
        images=_images(spec, settings) if settings.convolutions != [] else (),
        memory=settings.gru_size or 0,
        hidden=tuple(settings.hidden),
        activation=settings.activation,
        own_trunk=settings.trunk is not None,
        heads={name: head for name, head in heads.items() if head.size},
    )


def describe_critic(spec: Spec, settings: Algorithm) -> Architecture:
    """On-policy it values a state. Off-policy it values an action in a state."""
    critic = replace(
        describe_actor(spec, settings),
        hidden=tuple(settings.hidden if settings.critic_hidden is None else settings.critic_hidden),
        own_trunk=settings.critic is not None,
        heads={VALUE: Head(1)},
    )
    if settings.on_policy:
        return critic
    extra = len(spec.continuous) + (critic.vector if critic.memory else 0)  # it bypasses a GRU too
    terms = {VALUE: Head(len(critic_terms(spec)))}
    return replace(critic, extra_inputs=extra, layer_norm=settings.critic_layer_norm, heads=terms)


def check_settings(settings: Algorithm, spec: Spec) -> None:
    """Raises Conflict, with a key of the section, unless the settings suit the target."""
    if not (spec.choices and spec.continuous.size):
        rules = ONLY_DISCRETE if spec.choices else ONLY_CONTINUOUS
        for key, message in rules.faults(Config.model_construct(algorithm=settings)):
            raise Conflict(key.removeprefix("algorithm."), message)
    if not _images(spec, settings) and settings.convolutions != []:
        because = f"without an image: uint8, with sides of {_SMALLEST_SIDE} or more"
        settings.refuse_changed("convolutions encoder random_shift", because)
    for image in describe_actor(spec, settings).images:
        if 2 * (settings.random_shift or 0) >= (side := min(image.shape[1:])):
            raise Conflict("random_shift", f"must be below half of {image.signal}'s {side} pixels")
        for index, layer in enumerate(image.convolutions or ()):
            if (side := (side + 2 * layer.padding - layer.kernel) // layer.stride + 1) < 1:
                raise Conflict("convolutions", f"leave nothing of {image.signal} in layer {index}")


def _images(spec: Spec, settings: Algorithm) -> tuple[Image, ...]:
    images = []
    for signal in spec.observations:
        is_mask = signal.name.partition("/")[0] == ACTION_MASK
        if signal.dtype == "uint8" and len(signal.shape) in (2, 3) and not is_mask:
            # Of three dimensions, the shorter of the outer two holds the channels.
            first = len(signal.shape) == 3 and signal.shape[0] < signal.shape[2]
            shape = Encoder(signal.name, (), channels_first=first).image_shape(spec)
            usual = _FOR_LARGE if min(shape[1:]) >= _LARGE_SIDE else _FOR_SMALL
            layers = tuple(map(Convolution._make, settings.convolutions or usual))
            images.append(Image(signal.name, shape, first, None if settings.encoder else layers))
    return tuple(image for image in images if min(image.shape[1:]) >= _SMALLEST_SIDE)
