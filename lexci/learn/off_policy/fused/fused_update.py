"""Lays out the networks for the compiled update, and hands it its data."""

import math

import numpy as np

from lexci.config.learning import Algorithm
from lexci.core.arrays import Array
from lexci.core.spec import Spec
from lexci.data.replay.buffer import ByPriority, Rows
from lexci.learn.networks.parameters import (
    ADAM_MOMENTS,
    COUNTERS,
    TEMPERATURE,
    Parameters,
    critic_names,
    evaluate,
    layers,
)
from lexci.learn.networks.terms import critic_terms, term_shares
from lexci.learn.off_policy.fused import loop, network, step
from lexci.learn.off_policy.fused.choices import Choices
from lexci.learn.off_policy.fused.network import Network
from lexci.learn.off_policy.fused.sampling import TD_ERROR, Column, Minibatch, Transitions, Tree
from lexci.learn.off_policy.fused.simd import LANES
from lexci.learn.off_policy.update import Outcome
from lexci.learn.scaling import Scaling

_CACHE_LINE = 64
_WORK_AT_A_TIME = 3 * 10**9  # rows of a minibatch, times numbers that the networks hold
_NO_TREE = Tree(np.zeros(0), np.zeros(0, np.int64), 0.0, 0)
_NAMES = {
    network.TRAINED: "{}",
    network.TARGET: "target_{}",
    network.MEAN: "{}." + ADAM_MOMENTS[0],
    network.SQUARE: "{}." + ADAM_MOMENTS[1],
}


class FusedUpdate:
    def __init__(self, spec: Spec, settings: Algorithm, parameters: Parameters) -> None:
        self._spec, self._algorithm, self._settings = spec, settings, _settings(settings)
        self._views: Parameters = {}
        self._width = _stride(settings.batch_size)
        actor = self._network(parameters, ["actor"], settings.activation)
        critics = self._network(parameters, critic_names(settings), settings.activation)
        temperature = actor._replace(layers=actor.layers[:0], parameters=_zeros(1, 5, LANES))
        self._name(TEMPERATURE, temperature.parameters[0, :, :1], parameters)
        self._networks = actor, critics, temperature
        steps = np.zeros(len(COUNTERS), np.int64)
        self._views |= dict(zip(COUNTERS, steps[:, None], strict=True))
        inputs, actions, terms = spec.input_size, len(spec.continuous), critic_terms(spec)
        self._all_inputs = np.arange(inputs)
        mask = self._all_inputs[spec.mask or slice(0)]
        self._of_mask = mask, np.zeros(len(mask)), np.ones(len(mask)), math.inf
        self._of_chosen = *spec.entries, np.ones(spec.choices), math.inf
        sizes = inputs, actions, inputs, spec.choices, len(mask), len(mask), 6
        starts = np.cumsum([0, *(value.count for value in spec.discrete)], dtype=np.int64)
        chances = (_zeros(rows, self._width) for rows in (*[spec.choices] * 3, len(terms)))
        widest = max(actor.tape.shape[2], critics.tape.shape[2])
        self._workspace = step.Workspace(
            actor,
            critics,
            temperature,
            steps,
            sums=np.zeros(len(Outcome._fields)),
            batch=Minibatch(*(_zeros(rows, self._width) for rows in sizes)),
            actions=_zeros(2, actions, self._width),
            choices=Choices._make([terms, starts, *chances, _zeros(self._width)]),
            scratch=_zeros(2, widest, self._width),
        )
        cost = settings.batch_size * (actor.parameters.size + critics.parameters.size)
        self.updates_at_a_time = min(max(1, _WORK_AT_A_TIME // cost), 1000)
        self.restore(parameters)

    def __deepcopy__(self, memo: object) -> "FusedUpdate":
        """Copies of the views would no longer show the arrays that are trained."""
        return FusedUpdate(self._spec, self._algorithm, self._views)

    def train(self, feed: Rows | ByPriority, noise: Array, scaling: Scaling) -> Outcome:
        if isinstance(feed, Rows):
            columns = {n: np.asarray(v) for n, v in feed.columns.items()}  # frames become flat
            indices, tree = feed.indices, _NO_TREE
            fractions, betas = np.zeros((0, 0)), np.zeros(0)
        else:
            memory, fractions, betas = feed
            columns, indices = memory.columns, np.zeros(fractions.shape, np.int64)
            tree = Tree(memory.tree.nodes, memory.tree.starts, memory.alpha, memory.newest_slot)
        spec = self._spec
        of_inputs = self._all_inputs, scaling.input_mean, scaling.input_scale, scaling.input_clip
        data = Transitions(
            _column(columns["inputs"], *of_inputs),
            _column(columns["actions"], spec.continuous, *spec.continuous_range, math.inf),
            _column(columns["next_inputs"], *of_inputs),
            _column(columns["actions"], *self._of_chosen),
            _column(columns["inputs"], *self._of_mask),
            _column(columns["next_inputs"], *self._of_mask),
            columns["rewards"],
            columns["discounts"],
            columns["weights"],
            scaling.value_offset,
            scaling.value_scale,
        )
        self._workspace.sums[:] = 0
        loop.train(self._workspace, self._settings, data, indices, tree, fractions, betas, noise)
        return Outcome(*self._workspace.sums.tolist())

    def td_errors(self) -> Array:
        return self._workspace.batch.scalars[TD_ERROR, : self._algorithm.batch_size]

    def value(self, critic: str, inputs: Array) -> Array:
        taken, chosen = np.hsplit(inputs, [inputs.shape[1] - self._spec.choices])
        terms = evaluate(self._views, critic, self._algorithm.activation, taken)
        values: Array = (terms * term_shares(self._workspace.choices.terms, chosen)).sum(axis=1)
        return values

    def parameters(self) -> Parameters:
        return self._views

    def restore(self, parameters: Parameters) -> None:
        """It also clears the leftovers, since a NaN there would survive its gradient of zero."""
        work = self._workspace
        for array in (*work.batch, work.actions, *work.choices[2:], work.scratch):
            array[:] = 0
        for each in self._networks:
            each.parameters[:] = 0
        for name, view in self._views.items():
            view[:] = parameters[name]

    def temperature(self) -> float:
        return float(np.exp(self._views[TEMPERATURE][0]))

    def is_finite(self) -> bool:
        return all(np.isfinite(each.parameters).all() for each in self._networks)

    def _network(self, parameters: Parameters, names: list[str], activation: str) -> Network:
        entries, size = [], 0
        for layer in layers(parameters, names[0]):
            outputs, inputs = layer["weight"].shape
            stride = outputs if outputs < LANES else _stride(outputs)
            norm = size + (inputs + 1) * stride
            has_norm = "gain" in layer
            entries.append(
                (inputs, outputs, size, stride, norm if has_norm else -1, activation == "tanh")
            )
            size = _whole_vectors(norm + 2 * outputs * has_norm)
        widest = max(max(entry[:2]) for entry in entries) + 1
        made = Network(
            layers=np.array(entries, np.int64),
            parameters=_zeros(len(names), 5, size),
            tape=_zeros(len(names), len(entries) + 1, widest, self._width),
            normed=_zeros(len(names), len(entries), widest, self._width),
            transposed=_zeros(self._width, _stride(widest)),
        )
        for index, (inputs, outputs, start, stride, norm, _) in enumerate(entries):
            made.tape[:, index, inputs] = 1
            for name, flat in zip(names, made.parameters, strict=True):
                matrices = flat[:, start : start + (inputs + 1) * stride].reshape(5, -1, stride)
                views = {
                    "weight": matrices[:, :inputs, :outputs].transpose(0, 2, 1),
                    "bias": matrices[:, inputs, :outputs],
                    "gain": flat[:, norm : norm + outputs],
                    "shift": flat[:, norm + outputs : norm + 2 * outputs],
                }
                for kind, view in views.items():
                    self._name(f"{name}.{index}.{kind}", view, parameters)
        return made

    def _name(self, name: str, rows: Array, parameters: Parameters) -> None:
        for row, pattern in _NAMES.items():
            if pattern.format(name) in parameters:
                self._views[pattern.format(name)] = rows[row]


def _settings(settings: Algorithm) -> step.Settings:
    values = {name: getattr(settings, name) for name in step.Settings._fields}
    values["huber_delta"] = settings.huber_delta if settings.loss == "huber" else math.inf
    values["max_gradient_norm"] = settings.max_gradient_norm or math.inf
    if settings.target_entropy is None:
        values["target_entropy"] = math.nan
    # Any other type would be compiled anew.
    return step.Settings(**{n: step.Settings.__annotations__[n](v) for n, v in values.items()})


def _column(values: Array, places: Array, offset: Array, scale: Array, clip: float) -> Column:
    assert values.dtype in (np.float32, np.float64)
    single, double = (
        values if values.dtype == dtype else np.zeros((0, 0), dtype)
        for dtype in (np.float32, np.float64)
    )
    offset, scale = np.array(offset, float), np.array(scale, float)
    return Column(single, double, places, offset, scale, float(clip))


def _whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


def _stride(columns: int) -> int:
    """Rows that lie a large power of two apart would compete for the same few cache sets."""
    columns = _whole_vectors(columns)
    return columns + _CACHE_LINE // 4 * (columns % 128 == 0)


def _zeros(*shape: int) -> Array:
    """float32, starting on a cache line."""
    size = math.prod(shape)
    room = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -room.ctypes.data % _CACHE_LINE // 4
    return room[start : start + size].reshape(shape)
