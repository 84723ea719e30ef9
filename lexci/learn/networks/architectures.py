"""The networks that an algorithm's settings describe for a target. No torch."""

from dataclasses import replace

from lexci.config.compatibility import DISCRETE
from lexci.config.learning import Algorithm
from lexci.config.schema import Config
from lexci.config.section import Conflict
from lexci.core.architecture import Architecture, Convolution, Head, Image
from lexci.core.network import Encoder
from lexci.core.policy import LOG_SIGMA, LOGITS, MEAN, VALUE
from lexci.core.spec import ACTION_MASK, Spec

_SMALLEST_SIDE = 6
_LARGE_SIDE = 48
_FOR_SMALL = [[16, 3, 2], [32, 3, 2]]
_FOR_LARGE = [[32, 8, 4], [64, 4, 2], [64, 3, 1]]  # Mnih et al., 2015


def describe_actor(spec: Spec, settings: Algorithm) -> Architecture:
    mean, spread = Head(spec.action.size, "tanh"), {LOG_SIGMA: Head(spec.action.size)}
    actor = Architecture(
        spec=spec,
        memory=settings.gru_size or 0,
        hidden=tuple(settings.hidden),
        activation=settings.activation,
        own_trunk=settings.trunk is not None,
        heads={MEAN: mean, **(spread if settings.stochastic else {})},
    )
    if not settings.on_policy:
        return actor
    gaussian = {MEAN: mean if settings.gaussian == "tanh" else Head(mean.size), **spread}
    heads = {LOGITS: Head(spec.choices)} if spec.choices else gaussian
    heads |= {VALUE: Head(1)} if settings.shared_trunk else {}
    images = _images(spec, settings) if settings.convolutions != [] else ()
    return replace(actor, images=images, heads=heads)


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
    extra = spec.action.size + (critic.vector if critic.memory else 0)  # it also bypasses a GRU
    return replace(critic, extra_inputs=extra, layer_norm=settings.critic_layer_norm)


def check_settings(settings: Algorithm, spec: Spec) -> None:
    """Raises Conflict, with a key of the section, unless the settings suit the target."""
    if spec.choices:
        for key, message in DISCRETE.faults(Config.model_construct(algorithm=settings)):
            raise Conflict(key.removeprefix("algorithm."), message)
    if not _images(spec, settings):
        because = f"without an image: uint8, with sides of {_SMALLEST_SIDE} or more"
        settings.refuse_changed("convolutions encoder", because)
    for image in describe_actor(spec, settings).images:
        side = min(image.shape[1:])
        for index, layer in enumerate(image.convolutions or ()):
            if (side := (side + 2 * layer.padding - layer.kernel) // layer.stride + 1) < 1:
                raise Conflict("convolutions", f"leave nothing of {image.signal} in layer {index}")


def _images(spec: Spec, settings: Algorithm) -> tuple[Image, ...]:
    images = []
    for signal in spec.observations:
        if signal.dtype == "uint8" and len(signal.shape) in (2, 3) and signal.name != ACTION_MASK:
            # Of three dimensions, the shorter of the outer two holds the channels.
            first = len(signal.shape) == 3 and signal.shape[0] < signal.shape[2]
            shape = Encoder(signal.name, (), channels_first=first).image_shape(spec)
            usual = _FOR_LARGE if min(shape[1:]) >= _LARGE_SIDE else _FOR_SMALL
            layers = tuple(map(Convolution._make, settings.convolutions or usual))
            images.append(Image(signal.name, shape, first, None if settings.encoder else layers))
    return tuple(image for image in images if min(image.shape[1:]) >= _SMALLEST_SIDE)
