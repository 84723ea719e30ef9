"""The off-policy update with images, after DrQ-v2 (Yarats et al., 2022).

Actor and critics share the encoders, and only the critics' loss trains them. An update encodes
each observation once, and each next observation once with the encoders' targets.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lexci.config.learning import Algorithm
from lexci.core.arrays import Array
from lexci.core.network import frame_places, stacked
from lexci.core.spec import Spec
from lexci.data.replay.memory import Columns
from lexci.data.replay.shifts import shifted, usual_reach
from lexci.learn.networks.encoders import IMAGE, TARGET, SharedEncoders, first_layer
from lexci.learn.networks.parameters import CRITICS, Parameters
from lexci.learn.off_policy.own_critic import OwnCritics
from lexci.learn.off_policy.recurrent_update import RecurrentUpdate
from lexci.learn.off_policy.torch_update import Minibatch, TorchUpdate
from lexci.learn.off_policy.update import Outcome
from lexci.learn.scaling import Scaling

# Of an encoder's features, at most. Adam then moves the next layer as far as with so many signals.
_SUM_OF_DEVIATIONS = 96.0
_FOLLOWING = 0.05  # how far the features' moments move towards those of each minibatch
_PIXELS_AT_A_TIME = 2**20  # in the updates between two looks at anything else


class ImageUpdate(TorchUpdate):
    """The dense layers take the other signals, and then each encoder's features."""

    def __init__(
        self,
        spec: Spec,
        settings: Algorithm,
        parameters: Parameters,
        own: OwnCritics | None,
        encoders: SharedEncoders,
    ) -> None:
        super().__init__(spec, settings, parameters, own)
        self._encoders, self._vector = encoders, encoders.network.vector
        pixels = settings.batch_size * (spec.input_size - self._vector)
        self.updates_at_a_time = max(1, min(self.updates_at_a_time, _PIXELS_AT_A_TIME // pixels))

    def step(self, minibatch: Minibatch, normal: Array) -> tuple[Outcome, Array]:
        """An actor that waits for fresh critics could not follow the encoders, so they wait too."""
        waits = bool(self._tensors["critic_steps"] < self._tensors["actor_waits"])
        held = [(t, t.detach().clone()) for n, t in self._tensors.items() if waits and IMAGE in n]
        result = super().step(minibatch, normal)
        for tensor, before in held:
            tensor.detach().copy_(before)
        return result

    def _minibatch(self, columns: Columns, scaling: Scaling) -> Minibatch:
        self._look(columns["inputs"][None], columns["next_inputs"][None])
        return super()._minibatch(columns, scaling)

    def _seen(self, network: str, inputs: Tensor, following: bool = False) -> Tensor:
        return torch.cat([inputs, self._features_for(network, following)], dim=1)

    def _features_for(self, network: str, following: bool) -> Tensor:
        features = self._features[following]
        return features if network == CRITICS else features.detach()

    def _look(self, now: Array, following: Array, counted: tuple[Tensor, ...] = ()) -> None:
        """Both are (steps, items) flat inputs. Only the `counted` rows of each are no padding."""
        tensors, steps = self._tensors, int(self._tensors["critic_steps"])
        rng = np.random.default_rng([int(tensors["shift_seed"]), steps])
        self._features = []
        for number, (inputs, of) in enumerate(((now, ""), (following, TARGET))):
            # One shift for all frames of an item, which would otherwise seem to move.
            fractions = np.tile(rng.random((inputs.shape[1], 2)), (len(inputs), 1))
            rows = counted[number] if counted else slice(None)
            is_idle = steps < max(1, int(tensors["actor_waits"]))
            with torch.set_grad_enabled(not of), self._same_actor(of) if is_idle else nullcontext():
                each = []
                for index in range(len(self._encoders.sizes)):
                    features = self._encoded(index, of, self._images(index, inputs, fractions))
                    each.append(self._standardised(index, of, features, rows, not steps))
                self._features.append(each[0] if len(each) == 1 else torch.cat(each, dim=1))

    def _images(self, index: int, inputs: Array, fractions: Array) -> Tensor:
        """(rows, channels, height, width) from 0 to 1. In memory, the channels come last."""
        network, reach = self._encoders.network, self._settings.random_shift
        signal, shape, channels_first, _ = network.images[index]
        frames = [inputs[..., place] for place in frame_places(network.spec, signal)]
        frames = [np.ascontiguousarray(f, np.uint8).reshape(len(fractions), -1) for f in frames]
        reach = usual_reach(*shape[1:]) if reach is None else reach
        pixels = shifted(stacked(frames, shape, channels_first), reach, fractions)
        return self._tensor(np.ascontiguousarray(pixels)).permute(0, 3, 1, 2).float().div_(255)

    def _encoded(self, index: int, of: str, values: Tensor) -> Tensor:
        for layer, weight, bias in self._encoders.layers(self._tensors, index, of):
            values = functional.conv2d(values, weight, bias, layer.stride, layer.padding)
            if layer.activation != "linear":
                values = values.relu_() if layer.activation == "relu" else values.tanh_()
        return values.flatten(1)

    def _standardised(
        self, index: int, of: str, features: Tensor, rows: Tensor | slice, is_first: bool
    ) -> Tensor:
        """By running moments, so that no row's value depends on the rest of its minibatch."""
        mean, square = self._encoders.moments(self._tensors, index, of)
        centre, share = features[rows].mean(dim=0), 1.0 if is_first else _FOLLOWING
        mean.lerp_(centre.detach(), share)
        # The gradient is that of centring by the minibatch, or the mean would serve as a bias.
        centred = features - (mean + (centre - centre.detach()))
        # The floor is for images that have all been alike so far.
        variance = centred.detach()[rows].square().mean() + 1e-4 * mean.square().mean() + 1e-10
        square.lerp_(variance / min(1.0, _SUM_OF_DEVIATIONS / len(mean)) ** 2, share)
        return centred * square.rsqrt()

    @contextmanager
    def _same_actor(self, of: str) -> Iterator[None]:
        """Until it learns, it must act as it did at its start, however the moments change."""
        old_mean, old_scale = self._encoders.standardising(self.parameters(), of)
        yield
        mean, scale = self._encoders.standardising(self.parameters(), of)
        if names := first_layer(self._tensors, f"{of}actor"):
            weight, bias = (self._tensors[name].detach() for name in names)
            own = weight[:, self._vector : self._vector + len(mean)]
            bias += own @ self._tensor((mean - old_mean) / old_scale)
            own *= self._tensor(scale / old_scale)


class RecurrentImageUpdate(RecurrentUpdate, ImageUpdate):
    """The GRUs read the features too."""

    def _minibatch(self, columns: Columns, scaling: Scaling) -> Minibatch:
        now, following = (columns[name].swapaxes(0, 1) for name in ("inputs", "history"))
        minibatch = super()._minibatch(columns, scaling)
        self._look(now, following, (self._now, self._next))
        return minibatch

    def _seen(self, network: str, inputs: Tensor, following: bool = False) -> Tensor:
        features = self._features_for(network, following)[self._next if following else self._now]
        return super()._seen(network, torch.cat([inputs, features], dim=1), following)

    def _history(self, network: str, following: bool) -> Tensor:
        history, vector = super()._history(network, following), self._vector
        features = self._features_for(network, following).view(*history.shape[:2], -1)
        return torch.cat([history[..., :vector], features, history[..., vector:]], dim=2)
