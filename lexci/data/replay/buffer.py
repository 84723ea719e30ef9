"""Stores transitions, and draws minibatches from them, from demonstrations and from a model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from lexci.config.replay import Replay
from lexci.core.arrays import Array
from lexci.core.batch import Batch
from lexci.core.errors import UsageError
from lexci.core.learner import Memory, State
from lexci.core.spec import Spec
from lexci.data.replay.augmentation import Neighbours, interpolate, mix_states
from lexci.data.replay.columns import columns_of, layout_of, place_columns, place_layout
from lexci.data.replay.imagination.rollouts import Actor, Imagination
from lexci.data.replay.memory import Columns, PrioritizedMemory, ReplayMemory
from lexci.data.replay.novelty import Novelty, RewardSearch
from lexci.data.replay.packed import Packed
from lexci.data.replay.units import UnitMemory

# The learner's random generators, by these names. Apart, so that grouping draws changes nothing.
STREAMS = ("mixup", "partners", "interpolation", "steps", "model")
Streams = Mapping[str, np.random.Generator]

_DEMONSTRATIONS, _IMAGINED = "demonstrations", "imagined"  # parts of the state
_VALUES_AT_A_TIME = 2**23  # of observations, in the minibatches that are drawn together


class Rows(NamedTuple):
    """Minibatches that are known in advance."""

    columns: Columns
    indices: Array  # (updates, batch); a shorter minibatch ends in -1


class ByPriority(NamedTuple):
    """Minibatches that follow the priorities, which each update changes."""

    memory: PrioritizedMemory
    fractions: Array  # (updates, batch), uniform
    betas: Array  # (updates,)


class ReplayBuffer(Memory):
    """New steps never push a demonstration out. A `recurrent` learner gets padded items."""

    def __init__(self, spec: Spec, settings: Replay, recurrent: bool = False) -> None:
        self._spec, self._settings, self._recurrent = spec, settings, recurrent
        self._has_units = settings.unit != "timesteps"
        self._layout = {**layout_of(spec), **(place_layout(spec) if self._has_units else {})}
        # A takeover is only a part of its episode.
        unit = "fragments" if settings.unit == "episodes" else settings.unit
        capacity = settings.capacity if settings.demonstration_share else 1
        self._for_demonstrations = settings.model_copy(update={"unit": unit, "capacity": capacity})
        self.steps, self.demonstrations = map(self._memory, (settings, self._for_demonstrations))
        self.imagination = Imagination(spec)
        self._search = RewardSearch(self.steps)
        self._neighbours = {
            each: Neighbours(each, settings.neighbors.k)
            for each in (self.steps, self.demonstrations)
            if settings.neighbors is not None
        }
        self._drawn: list[tuple[PrioritizedMemory | UnitMemory, Array]] = []  # the last minibatch

    def __len__(self) -> int:
        return len(self.steps) + len(self.demonstrations)

    def columns(self, batch: Batch, demonstrated: bool = False) -> Columns:
        columns = columns_of(batch, self._spec, self._layout)
        if self._has_units:
            settings = self._for_demonstrations if demonstrated else self._settings
            columns |= place_columns(batch, settings, self._recurrent)
        return columns

    def items(self, columns: Columns) -> Columns:
        """Rows that are not stored, as they would be drawn: cut and padded, if recurrent."""
        if not (self._recurrent and (rows := len(columns["rewards"]))):
            return columns
        alone = self._settings.model_copy(update={"capacity": rows, "prioritized": False})
        memory = UnitMemory(alone, self._layout)
        memory.add(columns)
        return memory.padded(np.arange(memory.items))[1]

    def add(self, batch: Batch, demonstrated: bool = False) -> None:
        if demonstrated and not self._settings.demonstration_share:
            raise UsageError("demonstrations need a demonstration_share in the replay settings")
        memory = self.demonstrations if demonstrated else self.steps
        memory.add(self.columns(batch, demonstrated), batch.priorities)

    def share_rows(self, other: "ReplayBuffer") -> None:
        """For the members of an ensemble, which store the same rows with other weights."""
        self.steps.share_rows(other.steps)
        self.demonstrations.share_rows(other.demonstrations)

    def state(self) -> State:
        state, parts = self.steps.state(), {}
        if len(self.demonstrations):
            parts[_DEMONSTRATIONS] = self.demonstrations.state()
        if self._settings.imagined_share:
            parts[_IMAGINED] = self.imagination.state()
        for name, part in parts.items():
            state.arrays |= part.arrays_as(name)
            state.values[name] = part.values
        return state

    def refill(
        self, batches: Iterable[Batch], rows: int, state: State | None, demonstrated: bool = False
    ) -> None:
        with self.refilling(rows, state, demonstrated) as add:
            for batch in batches:
                add(batch)

    @contextmanager
    def refilling(
        self, rows: int, state: State | None, demonstrated: bool
    ) -> Iterator[Callable[[Batch], None]]:
        """As `refill`, for a caller who has the batches only one at a time."""
        memory = self.demonstrations if demonstrated else self.steps
        if demonstrated:
            state = _part(state, _DEMONSTRATIONS)
            rows = state.values["added"] if state else 0
        else:
            self._search = RewardSearch(memory)
            if self._settings.imagined_share:
                self.imagination.restore(_part(state, _IMAGINED))
        memory.clear(state, rows)
        yield lambda b: memory.add(self.columns(b, demonstrated), None if state else b.priorities)
        if state is not None:
            memory.restore(state)

    def imagine(self, updates: int, actor: Actor, rngs: Streams) -> int:
        """Renew imagined steps if that is due. Returns for how many of the updates they serve."""
        if not self._settings.imagined_share:
            return updates
        return self.imagination.serve(updates, self.steps, actor, rngs["model"])

    def novelty(self, weight: float) -> Novelty | None:
        """None if the rewards or demonstrations show the way."""
        is_needed = weight and not len(self.demonstrations) and self._search.goes_on()
        return Novelty(self.steps, weight) if is_needed else None

    def minibatches(
        self, fractions: Array, done: int, rngs: Streams, novelty: Novelty | None = None
    ) -> Iterator[Rows | ByPriority]:
        """Groups of them, for (updates, batch) uniform `fractions`, after `done` earlier updates.

        Call `reprioritise` after each group. Plain rows are left for the update to gather.
        """
        settings, memory = self._settings, self.steps
        annealed = np.minimum(1, (done + np.arange(len(fractions))) / settings.beta_updates)
        betas = settings.beta + (1 - settings.beta) * annealed
        packed = any(isinstance(kind, Packed) for _, kind in self._layout.values())
        mixed = len(self.demonstrations) or len(self.imagination) or self._neighbours
        self._drawn = []
        if packed or mixed or self._has_units or settings.mixup or novelty:
            most = max(1, _VALUES_AT_A_TIME // (fractions.shape[1] * self._spec.input_size))
            # Each update changes the priorities that the next is drawn by.
            group = 1 if settings.prioritized or self._recurrent else most
            for at in range(0, len(fractions), group):
                some = fractions[at : at + group]
                in_order = np.arange(some.size).reshape(some.shape)
                columns = self.draw(some, betas[at], rngs)
                if novelty:
                    columns["rewards"] += novelty.bonus(columns["next_inputs"])
                yield Rows(columns, in_order)
        elif isinstance(memory, PrioritizedMemory):
            yield ByPriority(memory, fractions, betas)
        else:
            yield Rows(memory.columns, memory.slots(fractions))

    def draw(self, fractions: Array, beta: float, rngs: Streams) -> Columns:
        """The rows of one minibatch after another. With priorities or a GRU, of only one."""
        settings, (count, size) = self._settings, fractions.shape
        shown = size if not len(self.steps) else 0
        if len(self.steps) and len(self.demonstrations):
            shown = max(1, round(size * settings.demonstration_share))
        real = size - int((size - shown) * settings.imagined_share * self.imagination.coverage)
        neighbours, mixup, depths = settings.neighbors, settings.mixup, fractions
        if neighbours is not None:
            choices = rngs["partners"].random(fractions.shape)
            lambdas = rngs["interpolation"].beta(neighbours.alpha, neighbours.alpha, (count, size))
        if self._has_units and not self._recurrent:
            depths = rngs["steps"].random(fractions.shape)
        parts, self._drawn = [], []
        for memory, share in (self.demonstrations, np.s_[:shown]), (self.steps, np.s_[shown:real]):
            if fractions[0, share].size:
                own = fractions[:, share].ravel(), depths[:, share].ravel()
                slots, rows = self._rows(memory, *own, beta)
                if neighbours is not None:
                    partners = self._neighbours[memory].choose(slots, choices[:, share].ravel())
                    interpolate(self._spec, rows, memory.take(partners), lambdas[:, share].ravel())
                parts.append(rows)
        if real < size:
            parts.append(self.imagination.draw(fractions[:, real:].ravel()))
        columns = parts[0] if len(parts) == 1 else _side_by_side(parts, count)
        if mixup is not None:
            shape = columns["rewards"].shape
            mix_states(self._spec, columns, rngs["mixup"].beta(mixup.alpha, mixup.alpha, shape))
        return columns

    def reprioritise(self, td_errors: Array) -> None:
        """Each error goes to the row that was drawn, and none to its partner."""
        for memory, serials in self._drawn:
            memory.update_priorities(serials, td_errors[: len(serials)])
            td_errors = td_errors[len(serials) :]

    def _memory(self, settings: Replay) -> ReplayMemory:
        if self._has_units:
            return UnitMemory(settings, self._layout)
        if settings.prioritized:
            return PrioritizedMemory(settings.capacity, self._layout, settings.alpha)
        return ReplayMemory(settings.capacity, self._layout)

    def _rows(
        self, memory: ReplayMemory, fractions: Array, depths: Array, beta: float
    ) -> tuple[Array, Columns]:
        """And their slots. `depths` say how far into each item its one step lies."""
        if isinstance(memory, UnitMemory):
            items, importance = memory.choose(fractions, beta)
            positions, rows = (
                memory.padded(items) if self._recurrent else memory.one_step_of(items, depths)
            )
            rows["weights"] *= importance[:, None] if self._recurrent else importance
            self._drawn += [(memory, positions)] if self._settings.prioritized else []
            return memory.slots_at(positions), rows
        if not isinstance(memory, PrioritizedMemory):
            slots = memory.slots(fractions)
            return slots, memory.take(slots)
        sample = memory.sample(fractions, beta)
        sample.columns["weights"] *= sample.importance
        self._drawn.append((memory, sample.serials))
        return sample.serials % memory.capacity, sample.columns


def _part(state: State | None, name: str) -> State | None:
    if state is None or name not in state.values:
        return None
    return State(state.arrays_of(name), state.values[name])


def _side_by_side(parts: list[Columns], count: int) -> Columns:
    """Each part has its rows for `count` minibatches. Shorter items get more padding."""
    joined = {}
    for name in parts[0]:
        shape = max(part[name].shape[1:] for part in parts)
        blocks = [_widened(part[name], shape).reshape(count, -1, *shape) for part in parts]
        joined[name] = np.concatenate(blocks, axis=1).reshape(-1, *shape)
    return joined


def _widened(values: Array, shape: tuple[int, ...]) -> Array:
    if values.shape[1:] == shape:
        return values
    return np.pad(values, [(0, 0), *((0, more) for more in np.subtract(shape, values.shape[1:]))])
