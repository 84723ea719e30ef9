"""The one place where physical units become the networks' units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.network import vector_places
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.core.spec_map import InputMap
from lexci.data.replay.packed import parts

# The critic's unit is this many standard deviations of a reward, which keeps its output near 1
# over the usual horizons.
_VALUE_UNIT = 10.0
_INPUT_CLIP = 10.0  # standard deviations
# The names of its arrays, among those of a learner's state.
_PREFIX = "scaling."
_SUMS = tuple(_PREFIX + name for name in ("mean", "squares", "products"))
_FIXED = tuple(_PREFIX + name for name in ("fixed_mean", "fixed_scale", "fixed_clip"))
_UNCOUNTED = _PREFIX + "uncounted"  # so many rows are in the rewards' sums, but not in the inputs'
_FREE = 0.0  # as a fixed scale: this input follows the data


class Scaling:
    """Running statistics of all data that a learner has seen.

    A critic's output q stands for the value `value_offset + value_scale * q`. The offset is the
    one constant value that fits the data best. This is an exact change of variables: unlike
    centring the rewards, it leaves the best policy as it is where episodes terminate.
    """

    def __init__(
        self, spec: Spec, observations: bool, rewards: bool, inputs: int | None = None
    ) -> None:
        """`inputs` is how many values it scales, if not the whole input."""
        self._spec = spec
        self._size = spec.input_size if inputs is None else inputs
        self._scales_observations = observations
        self._scales_rewards = rewards
        self.input_clip = _INPUT_CLIP if observations else np.inf
        self._fixed: dict[str, Array] = {}
        self.forget()

    @property
    def reward_deviation(self) -> float:
        return self.value_scale / _VALUE_UNIT

    def forget(self) -> None:
        # The third sums the products of (reward, 1 - discount, 1) with each other.
        zeros = np.zeros(self._size), np.zeros(self._size), np.zeros((3, 3))
        self.restore(dict(zip(_SUMS, zeros, strict=True)) | self._fixed)

    def fix_inputs(self, policy: Policy) -> None:
        """Scale inputs as this policy does, whatever data comes.

        One that it has never seen, such as a new sensor, follows the data from now on.
        """
        images = [encoder.signal for encoder in policy.encoders]
        used = policy.used_inputs[vector_places(policy.spec, images)]
        is_new = ~used & (policy.input_mean == 0) & (policy.input_scale == 1)
        scale = np.where(is_new, _FREE, policy.input_scale)
        fixed = policy.input_mean, scale, np.array([policy.input_clip])
        self._fixed = dict(zip(_FIXED, fixed, strict=True))
        self._mean, self._squares = np.zeros(self._size), np.zeros(self._size)
        self._uncounted = float(self._products[2, 2])
        self._derive()

    def carried(self, inputs: InputMap) -> dict[str, Array]:
        """A state for the map's new inputs, which scales each as it was."""
        fixed = *inputs.scaling(self.input_mean, self.input_scale), np.array([self.input_clip])
        sums = np.zeros(inputs.size), np.zeros(inputs.size), self._products
        return dict(zip((*_SUMS, *_FIXED), (*sums, *fixed), strict=True))

    def observe(self, inputs: Array, rewards: Array, discounts: Array) -> None:
        """`inputs` may leave out rows."""
        seen, new = self._products[2, 2] - self._uncounted, len(inputs)
        if new:
            inputs = np.asarray(inputs)
            mean = inputs.mean(axis=0, dtype=np.float64)
            shift, total = mean - self._mean, seen + new
            # Chan's update, which stays exact for a small signal on a large offset.
            self._squares += ((inputs - mean) ** 2).sum(axis=0) + shift**2 * seen * new / total
            self._mean += shift * new / total
        self._uncounted += len(rewards) - new
        terms = np.stack([rewards, 1 - discounts, np.ones(len(rewards))])
        self._products += np.einsum("in,jn->ij", terms, terms)
        self._derive()

    def inputs(self, inputs: Array) -> Array:
        scaled: Array = (inputs - self.input_mean) / self.input_scale
        scaled = np.minimum(np.maximum(scaled, -self.input_clip), self.input_clip)
        return scaled.astype(np.float32)

    def actions(self, actions: Array) -> Array:
        """As `Spec.unit_actions`, but a critic also learns of an action beyond its bounds."""
        spec, (centre, half_range) = self._spec, self._spec.continuous_range
        scaled = (actions.take(spec.continuous, axis=-1) - centre) / half_range
        return np.concatenate([scaled, spec.chosen(actions)], axis=-1, dtype=np.float32)

    def allowed(self, inputs: Array) -> Array | None:
        """By the mask in whole, physical inputs."""
        return self._spec.allowed(inputs)

    def rewards(self, rewards: Array, discounts: Array) -> Array:
        scaled: Array = (rewards - (1 - discounts) * self.value_offset) / self.value_scale
        return scaled.astype(np.float32)

    def policy(self, version: int, **layers: Any) -> Policy:
        """One that scales its inputs as they are scaled now."""
        return Policy(
            spec=self._spec,
            version=version,
            input_mean=self.input_mean,
            input_scale=self.input_scale,
            input_clip=self.input_clip,
            **layers,
        )

    def state(self) -> dict[str, Array]:
        arrays = dict(zip(_SUMS, (self._mean, self._squares, self._products), strict=True))
        if self._uncounted:
            arrays[_UNCOUNTED] = np.array([self._uncounted])
        return {name: values.copy() for name, values in (arrays | self._fixed).items()}

    def restore(self, state: dict[str, Array]) -> None:
        self._mean, self._squares, self._products = (state[name].copy() for name in _SUMS)
        self._fixed = {name: state[name].copy() for name in _FIXED if name in state}
        self._uncounted = float(state[_UNCOUNTED][0]) if _UNCOUNTED in state else 0.0
        self._derive()

    def _derive(self) -> None:
        count = self._products[2, 2]
        self.input_mean, self.input_scale = np.zeros_like(self._mean), np.ones_like(self._mean)
        self.value_offset, self.value_scale = 0.0, 1.0
        if count > self._uncounted and self._scales_observations:
            deviation = np.sqrt(self._squares / (count - self._uncounted))
            varies = deviation > 1e-12 * np.maximum(np.abs(self._mean), 1e-18)
            self.input_mean = self._mean.copy()
            self.input_scale = np.where(varies, deviation, 1.0)
        if self._fixed:
            mean, scale, clip = (self._fixed[name] for name in _FIXED)
            self.input_mean = np.where(scale == _FREE, self.input_mean, mean)
            self.input_scale = np.where(scale == _FREE, self.input_scale, scale)
            self.input_clip = float(clip[0])
        if count and self._scales_rewards:
            moments = self._products / count
            self.value_offset = float(moments[0, 2] / moments[1, 2]) if moments[1, 2] else 0.0
            residual = np.array([1.0, -self.value_offset, 0.0])
            # The floor is for rewards that have been constant so far.
            variance = max(residual @ moments @ residual, 1e-8 * moments[0, 0])
            self.value_scale = _VALUE_UNIT * float(np.sqrt(variance)) or 1.0


class ScalingBesideImages(Scaling):
    """Is given whole inputs, and keeps the values at these `places`, which no encoder takes."""

    def __init__(self, spec: Spec, observations: bool, rewards: bool, places: Array) -> None:
        super().__init__(spec, observations, rewards, len(places))
        self._places = places

    def observe(self, inputs: Array, rewards: Array, discounts: Array) -> None:
        super().observe(self._kept(inputs), rewards, discounts)

    def inputs(self, inputs: Array) -> Array:
        return super().inputs(self._kept(inputs))

    def _kept(self, inputs: Array) -> Array:
        if isinstance(inputs, np.ndarray):
            return inputs[..., self._places]
        some = (slice(0), *parts(len(inputs), self._spec.input_size))  # of a batch's FlatInputs
        return np.concatenate([inputs[rows][:, self._places] for rows in some])


def check_saved(arrays: Mapping[str, Array], networks: Mapping[str, Any]) -> None:
    """Raises unless a learner's saved arrays are its scaling's, and ones like its networks'."""
    saved = {name: array.shape for name, array in arrays.items() if not name.startswith(_PREFIX)}
    if saved != {name: tuple(values.shape) for name, values in networks.items()}:
        raise DataError("the saved networks have other layers than the algorithm's settings")
