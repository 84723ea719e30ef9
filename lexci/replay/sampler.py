"""Draws minibatches that are more than plain rows: demonstrations, augmented rows, larger units."""

from collections.abc import Mapping

import numpy as np

from lexci.config.replay import Replay
from lexci.core.arrays import Array
from lexci.core.learner import State
from lexci.replay.augmentation import Neighbours, interpolate, mix_states
from lexci.replay.imagination import Imagination
from lexci.replay.memory import Columns, Layout, PrioritizedMemory, ReplayMemory
from lexci.replay.packed import Packed
from lexci.replay.units import UnitMemory

# Apart, so that grouping draws changes nothing.
STREAMS = ("mixup", "partners", "interpolation", "steps", "model")

DEMONSTRATIONS, IMAGINED = "demonstrations", "imagined"  # parts of a `Sampler.state`


class Sampler:
    """Owns a learner's two memories. New steps never push a demonstration out."""

    def __init__(
        self, settings: Replay, layout: Layout, rngs: Mapping[str, np.random.Generator]
    ) -> None:
        def memory(capacity: int) -> ReplayMemory:
            if settings.prioritized:
                return PrioritizedMemory(capacity, layout, settings.alpha)
            return ReplayMemory(capacity, layout)

        self._settings = settings
        self._rngs = rngs
        self._is_packed = any(isinstance(kind, Packed) for _, kind in layout.values())
        single = settings.unit == "timesteps"
        self.memory = memory(settings.capacity) if single else UnitMemory(settings, layout)
        self.demonstrations = memory(settings.capacity if settings.demonstration_share else 1)
        self.imagination = Imagination(rngs["model"])
        self._neighbours = {
            each: Neighbours(each, settings.neighbors.k)
            for each in (self.memory, self.demonstrations)
            if settings.neighbors is not None
        }
        self._drawn: list[tuple[PrioritizedMemory | UnitMemory, Array]] = []  # the last minibatch

    def __len__(self) -> int:
        return len(self.memory) + len(self.demonstrations)

    @property
    def is_plain(self) -> bool:
        """Whether a minibatch is just rows of `memory`, which an update can draw by itself."""
        if self._is_packed or isinstance(self.memory, UnitMemory) or len(self.imagination):
            return False
        return not (len(self.demonstrations) or self._neighbours or self._settings.mixup)

    def draw(self, fractions: Array, beta: float) -> Columns:
        """The rows of one minibatch after another, for (minibatches, batch) uniform `fractions`.

        With priorities, draw one minibatch at a time, and `reprioritise` after each.
        """
        count, size = fractions.shape
        shown = size if not len(self.memory) else 0
        if len(self.memory) and len(self.demonstrations):
            shown = max(1, round(size * self._settings.demonstration_share))
        real = size
        if len(self.imagination):
            real -= int((size - shown) * self._settings.imagined_share)
        neighbours, mixup, rngs = self._settings.neighbors, self._settings.mixup, self._rngs
        if neighbours is not None:
            choices = rngs["partners"].random(fractions.shape)
            lambdas = rngs["interpolation"].beta(neighbours.alpha, neighbours.alpha, (count, size))
        parts, self._drawn = [], []
        shares = (self.demonstrations, np.s_[:shown]), (self.memory, np.s_[shown:real])
        for memory, share in shares:
            if fractions[0, share].size:
                slots, rows = self._rows(memory, fractions[:, share].ravel(), beta)
                if neighbours is not None:
                    partners = self._neighbours[memory].choose(slots, choices[:, share].ravel())
                    interpolate(rows, memory.take(partners), lambdas[:, share].ravel())
                parts.append(rows)
        if real < size:
            parts.append(self.imagination.draw(fractions[:, real:].ravel()))
        columns = parts[0] if len(parts) == 1 else _side_by_side(parts, count)
        if mixup is not None:
            mix_states(columns, rngs["mixup"].beta(mixup.alpha, mixup.alpha, count * size))
        return columns

    def draw_whole(self, fractions: Array, beta: float) -> Columns:
        """One minibatch of padded items, for a recurrent learner."""
        assert isinstance(self.memory, UnitMemory)
        items, importance = self.memory.choose(fractions, beta)
        positions, columns = self.memory.padded(items)
        columns["weights"] *= importance[:, None]
        self._drawn = [(self.memory, positions)] if self._settings.prioritized else []
        return columns

    def reprioritise(self, td_errors: Array) -> None:
        """Each error goes to the row that was drawn, and none to its partner."""
        for memory, serials in self._drawn:
            memory.update_priorities(serials, td_errors[: len(serials)])
            td_errors = td_errors[len(serials) :]

    def state(self) -> State:
        state, parts = self.memory.state(), {}
        if len(self.demonstrations):
            parts[DEMONSTRATIONS] = self.demonstrations.state()
        if self._settings.imagined_share:
            parts[IMAGINED] = self.imagination.state()
        for name, part in parts.items():
            state.arrays |= {f"{name}.{key}": values for key, values in part.arrays.items()}
            state.values[name] = part.values
        return state

    def _rows(self, memory: ReplayMemory, fractions: Array, beta: float) -> tuple[Array, Columns]:
        if isinstance(memory, UnitMemory):
            items, importance = memory.choose(fractions, beta)
            positions, rows = memory.one_step_of(items, self._rngs["steps"].random(len(items)))
            rows["weights"] *= importance
            self._drawn += [(memory, positions)] if self._settings.prioritized else []
            return positions, rows
        if not isinstance(memory, PrioritizedMemory):
            slots = memory.slots(fractions)
            return slots, memory.take(slots)
        sample = memory.sample(fractions, beta)
        sample.columns["weights"] *= sample.importance
        self._drawn.append((memory, sample.serials))
        return sample.serials % memory.capacity, sample.columns


def part_of(state: State | None, name: str) -> State | None:
    if state is None or name not in state.values:
        return None
    prefix = f"{name}."
    arrays = {n.removeprefix(prefix): v for n, v in state.arrays.items() if n.startswith(prefix)}
    return State(arrays, state.values[name])


def _side_by_side(parts: list[Columns], count: int) -> Columns:
    """Each part has its rows for `count` minibatches."""
    joined = {}
    for name, values in parts[0].items():
        shape = values.shape[1:]
        blocks = [part[name].reshape(count, -1, *shape) for part in parts]
        joined[name] = np.concatenate(blocks, axis=1).reshape(-1, *shape)
    return joined
