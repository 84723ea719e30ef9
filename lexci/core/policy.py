"""What acts: a small network with its scaling, run by NumPy."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from lexci.core.arrays import Array
from lexci.core.distributions import Categorical, Gaussian, Product, categoricals
from lexci.core.errors import DataError, UsageError
from lexci.core.layers import GRU, Dense
from lexci.core.loop_state import LoopState
from lexci.core.network import (
    Encoder,
    Layer,
    RecurrentState,
    ValueNetwork,
    check_layers,
    vector_places,
)
from lexci.core.spec import Spec

# What sets a policy apart from a dense network with continuous actions.
Trait = Literal["discrete", "multi-discrete", "mixed", "convolutional", "recurrent", "tracking"]
# One discrete value, an array or dict of them, and a dict with continuous ones too.
WITH_CHOICES: tuple[Trait, ...] = ("discrete", "multi-discrete", "mixed")
Distribution = Gaussian | Categorical | Product
DistributionName = Literal["categorical", "clipped_gaussian", "tanh_gaussian"]

MEAN = "mean"
LOG_SIGMA = "log_sigma"
LOGITS = "logits"
VALUE = "value"
LOG_SIGMA_RANGE = (-5.0, 2.0)


@dataclass(eq=False, repr=False, kw_only=True)
class Policy:
    """Physical observation in, physical action out.

    The trunk takes, in this order: all of the input that has no encoder, standardised and clipped;
    each encoder's features; and with `sees_action`, the policy's own previous action.

    The head `mean` gives a continuous action as a fraction of half its range, around its centre.
    With the head `log_sigma` the policy is a Gaussian, whose noise comes before the mean's tanh, if
    that has one. The head `logits` gives the discrete values, and `value` the expected return.
    """

    spec: Spec
    version: int
    input_mean: Array
    input_scale: Array
    input_clip: float
    trunk: tuple[Layer, ...]
    heads: dict[str, Dense]
    encoders: tuple[Encoder, ...] = ()
    sees_action: bool = False
    value_network: ValueNetwork | None = None

    def __post_init__(self) -> None:
        spec, encoders, self.heads = self.spec, self.encoders, dict(self.heads)
        self._action_inputs = spec.unit_size if self.sees_action else 0
        self._check()
        self._vector = vector_places(spec, [e.signal for e in encoders]) if encoders else None
        self.reset()

    def reset(self) -> None:
        """Start a new episode. Needed with a task, a GRU, a history, a delay or a rate limit."""
        self._state = LoopState(self.spec)
        self._memory = self.new_memory()

    def act(self, observation: Any, base_action: Any = None, *, reference: Any = None) -> Any:
        """The action to apply now, without noise, in the form of the target's action space.

        A residual policy takes the existing controller's action as `base_action`. Where lexci made
        a tracked signal's reference, `reference` has it: one number for each such signal.
        """
        spec, action = self.spec, self.spec.action
        if (base_action is None) == bool(spec.loop.max_correction):
            raise DataError("base_action is needed by a residual policy, and by no other")
        flat, memory = self._flat(observation), self._memory
        flat_input, own = self._state.input(flat, self._references(reference)), None
        if spec.choices:
            chosen = self.likeliest(self.features_of_step(flat_input, memory), flat_input)
        else:
            centre, half_range = spec.policy_range
            chosen = centre + half_range * self.mean(flat_input, memory)
        if not np.isfinite(chosen).all():
            raise DataError("the policy's output is not finite")
        if memory is not None:
            self.remember(memory, chosen)
        if base_action is not None:
            base = np.asarray(base_action, dtype=np.float64).ravel()
            if base.size != action.size or not np.isfinite(base).all():
                raise DataError(f"base_action must be {action.size} finite values, not {base}")
            chosen = base + (own := np.clip(chosen, -half_range, half_range))
        chosen = np.minimum(np.maximum(chosen, action.low.ravel()), action.high.ravel())
        applied = self._state.limit_rate(self._state.delay(chosen)).astype(action.dtype)
        self._state.advance(flat, applied, own)
        return spec.for_target(applied)

    def sample(self, observation: Any, rng: np.random.Generator) -> tuple[Any, float]:
        """A stochastic policy's action with its noise, and the log-likelihood of that.

        A clipped Gaussian's action may lie beyond the bounds: record it as proposed, and clip it.
        """
        spec, memory = self.spec, self._memory
        if spec.context_size or spec.loop.max_correction:
            raise UsageError("only a minion explores with a history, delay, limit or controller")
        flat = self._flat(observation)
        features = self.features_of_step(flat, memory)
        if spec.choices:
            self.likeliest(features, flat)  # which raises where nothing can be drawn
        among = self.distribution_of(features, flat)
        action = among.sample(rng).astype(spec.action.dtype)
        if memory is not None:
            self.remember(memory, action)
        return spec.for_target(action), float(among.log_likelihood(action))

    def priors_and_value(self, observation: Any) -> tuple[Array, float]:
        """Each choice's probability, 0 where it is masked, and the expected return.

        It changes nothing that `act` remembers, so a search may ask about any observation.
        """
        spec, network = self.spec, self.value_network
        if not spec.choices:
            raise UsageError("priors_and_value is for discrete actions, and these are continuous")
        if network is None and VALUE not in self.heads:
            raise UsageError("this policy has no value: its critic has stayed on the master")
        state = copy.deepcopy(self._state) if spec.context_size else self._state
        flat_input = state.input(self._flat(observation))
        features = self.features_of_step(flat_input, copy.deepcopy(self._memory))
        allowed, priors = spec.allowed(flat_input), self.probabilities(features, flat_input)
        value = features if network is None else self._joined(flat_input[None], network.encoders)[0]
        for layer in (self.heads[VALUE],) if network is None else network.layers:
            value = layer(value)
        return priors if allowed is None else priors * allowed, float(value[0])

    # What follows is for lexci itself. Each takes flat inputs in physical units.

    @property
    def traits(self) -> list[Trait]:
        spec = self.spec
        found: dict[Trait, Any] = {
            "discrete": spec.choices and not spec.action.shape,
            "multi-discrete": spec.action.shape and not spec.continuous.size,
            "mixed": spec.choices and spec.continuous.size,
            "convolutional": self.encoders,
            "recurrent": self.new_memory(),
            "tracking": self.spec.loop.tracks or self.spec.loop.action_history,
        }
        return [trait for trait, present in found.items() if present]

    @property
    def distribution_name(self) -> DistributionName | None:
        """That of the continuous values, if there are any. None for a deterministic policy."""
        if not self.spec.continuous.size:
            return "categorical"
        if LOG_SIGMA not in self.heads:
            return None
        return "tanh_gaussian" if self.heads[MEAN].activation == "tanh" else "clipped_gaussian"

    @property
    def used_inputs(self) -> Array:
        """For each value of the flat input, whether the first layer has any weight on it."""
        used, vector = np.ones(self.spec.input_size, bool), self._vector
        weights = np.vstack([layer.weight for layer in self.trunk[:1] or self.heads.values()])
        own = weights[:, : len(self.input_mean)]
        used[slice(None) if vector is None else vector] = own.any(axis=0)
        return used

    def require_only(self, traits: Collection[Trait], user: str) -> None:
        if others := [trait for trait in self.traits if trait not in traits]:
            raise UsageError(f"{user} cannot take a {' '.join(others)} policy")

    def replace(self, **changes: Any) -> "Policy":
        return replace(self, **changes)

    def new_memory(self, *rows: int) -> RecurrentState | None:
        """That of an episode's start, or of so many. None for a policy that remembers nothing."""
        sizes = [unit.size for unit in self.trunk if isinstance(unit, GRU)]
        hidden = [np.zeros((*rows, size), np.float32) for size in sizes]
        action = np.zeros((*rows, self._action_inputs), np.float32)
        return RecurrentState(hidden, action) if hidden or self.sees_action else None

    def remember(self, memory: RecurrentState, action: Array) -> None:
        """End a step with the flat action that was proposed in it, noise included."""
        if self.sees_action:
            memory.action = self.spec.unit_actions(action)

    def mean(self, flat_input: Array, memory: RecurrentState | None = None) -> Array:
        """The continuous values, as fractions of half their range. One step of `memory` passes."""
        return self.heads[MEAN](self.features_of_step(flat_input, memory))

    def likeliest(self, features: Array, flat_input: Array) -> Array:
        """One step's action with discrete values, without noise. Raises where there is none."""
        spec, logits = self.spec, self.heads[LOGITS](features)
        if not np.isfinite(logits).all():
            raise DataError("the policy's output is not finite")
        if (allowed := spec.choosable(flat_input)) is not None:
            logits = np.where(allowed, logits, -np.inf)
        chosen = [value.first + logits[value.entries].argmax() for value in spec.discrete]
        return spec.joined(self._means(features) if spec.continuous.size else None, chosen)

    def probabilities(self, features: Array, inputs: Array) -> Array:
        """Of each choice."""
        each = self._categoricals(features, inputs)
        return np.concatenate([among.probabilities for among in each], axis=-1)

    def features_of_step(self, flat_input: Array, memory: RecurrentState | None) -> Array:
        """The trunk's output for one input. One step of `memory` passes."""
        if self._vector is None:
            values = self._standardised(flat_input)
        else:
            values = self._joined(flat_input[None], self.encoders)[0]
        if memory is not None:
            return self._step(values, memory)
        for layer in self.trunk:
            values = layer(values)  # type: ignore[call-arg]  # a GRU has a memory
        return values

    def features(self, inputs: Array, actions: Array | None = None) -> Array:
        """The trunk's output for each row, for any head's `rows`.

        A recurrent policy takes the rows for the steps of one episode, from its first. With
        `sees_action` it needs the flat actions that were proposed in them; the last may be missing.
        """
        values = self._joined(inputs, self.encoders)
        if self.sees_action:
            if actions is None:
                raise DataError("this policy sees its previous action, so it needs the actions")
            previous = np.zeros((len(inputs), self._action_inputs), np.float32)
            previous[1:] = self.spec.unit_actions(actions[: len(inputs) - 1])
            values = np.hstack([values, previous])
        for layer in self.trunk:
            values = layer.rows(values)
        return values

    def features_in_parallel(self, inputs: Array, memory: RecurrentState | None) -> Array:
        """The trunk's output in one step of several episodes, each with its row of `memory`."""
        return self._step(self._joined(inputs, self.encoders), memory)

    def modes(self, inputs: Array, actions: Array | None = None) -> Array:
        """Each row's flat action without noise, in the policy's own space. See `features`."""
        return self.modes_of(self.features(inputs, actions), inputs)

    def modes_of(self, features: Array, inputs: Array) -> Array:
        spec = self.spec
        if not spec.choices:
            return self._means(features)
        chosen = [among.mode()[..., 0] for among in self._categoricals(features, inputs)]
        return spec.joined(self._means(features) if spec.continuous.size else None, chosen)

    def distribution(self, inputs: Array, actions: Array | None = None) -> Distribution:
        """Of a stochastic policy, with a row for each input. See `features`."""
        return self.distribution_of(self.features(inputs, actions), inputs)

    def distribution_of(self, features: Array, inputs: Array) -> Distribution:
        spec = self.spec
        if not spec.choices:
            return self.gaussian_of(features)
        each = self._categoricals(features, inputs)
        gaussian = self.gaussian_of(features) if spec.continuous.size else None
        return Product(spec, gaussian, each) if spec.action.shape else each[0]

    def gaussian_of(self, features: Array) -> Gaussian:
        """Of the continuous values."""
        if LOG_SIGMA not in self.heads:
            raise DataError("the policy is deterministic, so it has no noise of its own")
        mean = self.heads[MEAN]
        log_sigma = np.clip(self.heads[LOG_SIGMA].rows(features), *LOG_SIGMA_RANGE)
        squashed = mean.activation == "tanh"
        return Gaussian(mean.linear(features), log_sigma, squashed, *self.spec.continuous_range)

    def _categoricals(self, features: Array, inputs: Array) -> list[Categorical]:
        logits = self.heads[LOGITS].rows(features)
        return categoricals(self.spec.discrete, logits, self.spec.allowed(inputs))

    def _means(self, features: Array) -> Array:
        centre, half_range = self.spec.continuous_range
        means: Array = centre + half_range * np.clip(self.heads[MEAN].rows(features), -1, 1)
        return means

    def _references(self, given: Any) -> Array | None:
        tracks = self.spec.loop.tracks
        if not (needed := sum(track.reference is None for track in tracks)):
            if given is not None:
                raise DataError(
                    "this policy takes no reference: the plant shows it, or none is tracked"
                )
            return None
        values = np.asarray([] if given is None else given, np.float64).ravel()
        if values.size != needed or not np.isfinite(values).all():
            raise DataError(
                f"this policy needs reference=, with {needed} finite values, not {given}"
            )
        return values

    def _flat(self, observation: Any) -> Array:
        flat = np.concatenate([values.ravel() for values in self.spec.read(observation)])
        if not np.isfinite(flat).all():
            raise DataError("the observation is not finite")
        return flat

    def _standardised(self, inputs: Array) -> Array:
        values: Array = (inputs.astype(np.float64) - self.input_mean) / self.input_scale
        # One quick call shows that there is usually nothing to clip.
        if not np.vdot(values, values) <= self.input_clip * self.input_clip:
            values = np.minimum(np.maximum(values, -self.input_clip), self.input_clip)
        return values.astype(np.float32)

    def _joined(self, inputs: Array, encoders: tuple[Encoder, ...]) -> Array:
        if self._vector is None:
            return self._standardised(inputs)
        vector = self._standardised(inputs[:, self._vector])
        return np.hstack([vector, *(encoder.rows(self.spec, inputs) for encoder in encoders)])

    def _step(self, values: Array, memory: RecurrentState | None) -> Array:
        """Through the trunk, for one episode or for rows of several."""
        if memory is not None:
            values = np.concatenate([values, memory.action], axis=-1)
        unit = 0
        for layer in self.trunk:
            if isinstance(layer, GRU):
                assert memory is not None
                memory.hidden[unit] = values = layer(values, memory.hidden[unit])
                unit += 1
            else:
                values = layer.rows(values)
        return values

    def _check(self) -> None:
        spec, heads, images = self.spec, self.heads, [e.signal for e in self.encoders]
        if len(set(images)) < len(images):
            raise DataError("the policy has two encoders for one signal")
        encoded = sum(encoder.checked(spec, "the policy") for encoder in self.encoders)
        width = len(vector_places(spec, images)) if images else spec.input_size
        if not self.input_mean.shape == self.input_scale.shape == (width,):
            raise DataError(f"the policy's input scaling does not have {width} values")
        if not np.isfinite([self.input_mean, self.input_scale]).all():
            raise DataError("the policy's input scaling holds a value that is not finite")
        if not (self.input_clip > 0 and np.all(self.input_scale > 0)):
            raise DataError("the policy's input scale and clip must be above zero")
        sizes = {n: s for n, s in ((MEAN, len(spec.continuous)), (LOGITS, spec.choices)) if s}
        sizes |= {n: s for n, s in ((LOG_SIGMA, sizes.get(MEAN, 1)), (VALUE, 1)) if n in heads}
        for name, size in sizes.items():
            if name not in heads or heads[name].bias.size != size:
                raise DataError(f"the policy needs a {name} head of {size} values")
        if MEAN in sizes and LOG_SIGMA in sizes and heads[MEAN].activation == "relu":
            raise DataError("the mean of a Gaussian policy is linear or has a tanh")
        check_layers(width + encoded + self._action_inputs, self.trunk, heads, "the policy")
        if (network := self.value_network) is not None:
            owner = "the value network"
            if [e.signal for e in network.encoders] != images or VALUE in heads:
                raise DataError(f"{owner} takes the policy's images, and replaces its value head")
            width += sum(encoder.checked(spec, owner) for encoder in network.encoders)
            if not network.layers or check_layers(width, network.layers, {}, owner) != 1:
                raise DataError(f"{owner} must end in one value")


def centre_policy(spec: Spec) -> Policy:
    """It ignores its input: the middle of the range, and each allowed choice alike."""
    inputs, size = spec.input_size, len(spec.continuous)
    heads = {
        name: Dense(
            np.zeros((n, inputs), "f4"), np.zeros(n, "f4"), "tanh" if name == MEAN else "linear"
        )
        for name, n in ((MEAN, size), (LOG_SIGMA, size), (LOGITS, spec.choices))
        if n
    }
    return Policy(
        spec=spec,
        version=0,
        input_mean=np.zeros(inputs),
        input_scale=np.ones(inputs),
        input_clip=1.0,
        trunk=(),
        heads=heads,
    )


def resting_policy(spec: Spec) -> Policy:
    """It asks for the rest action. Without one, for the middle and the first allowed choice."""
    policy, size = centre_policy(spec), len(spec.continuous)
    unit = spec.unit_actions(spec.resting)
    if not spec.loop.rest_action:
        unit[size:] = 0
    heads = {
        name: replace(policy.heads[name], bias=bias, activation="linear")
        for name, bias in ((MEAN, unit[:size]), (LOGITS, unit[size:]))
        if bias.size
    }
    return policy.replace(heads=heads)
