"""Which of a target's values the scope shows, and where each stands in a row."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from lexci.core.arrays import Array
from lexci.core.episode import Episode
from lexci.core.joint import likelihood_columns, own_signals
from lexci.core.loop_state import input_places
from lexci.core.scope import Channel
from lexci.core.signal_values import Value, is_image, values_of
from lexci.core.spec import Spec
from lexci.task.reward import reference_names

# A row begins with these columns. The channels follow, and then room for the info's values.
LABEL, VERSION, STEP, TIME, FLAGS = range(HEAD := 5)

_OBSERVATIONS, _TRACKS, _ACTIONS, _INFOS = 64, 16, 16, 16  # at most


@dataclass(frozen=True, eq=False)
class Sampling:
    spec: Spec
    channels: tuple[Channel, ...]  # observations, references, actions, proposals, the reward
    places: Array  # of the observations and references, in the policy's input
    actions: int
    reference_names: frozenset[str]  # in the info

    @classmethod
    def of(cls, spec: Spec, limits: tuple[Array, Array]) -> "Sampling":
        """`limits` are those that trip, for each value of the flat observation."""
        (low, high), shown = limits, _chosen_observations(spec, limits)
        values, actions = {v.place: v for v in shown}, values_of(spec.action)[:_ACTIONS]
        references = input_places(spec).references if spec.loop.tracks else ()
        pairs = zip(spec.loop.tracks, references, strict=True)
        tracks = {t.signal: (t.tolerance, place) for t, place in pairs if t.signal in values}
        tracks = dict(islice(tracks.items(), _TRACKS))
        channels = (
            *(Channel(v.name, "observation", v.unit, low[v.place], high[v.place]) for v in shown),
            *(
                Channel(values[signal].name, "reference", values[signal].unit, tolerance=tolerance)
                for signal, (tolerance, _) in tracks.items()
            ),
            *(Channel(v.name, "action", v.unit, v.low, v.high) for v in actions),
            *(Channel(v.name, "proposed", v.unit, v.low, v.high) for v in actions),
            Channel("reward", "reward"),
        )
        places = [*(value.place for value in shown), *(place for _, place in tracks.values())]
        return cls(
            spec,
            channels,
            np.array(places, np.intp),
            len(actions),
            frozenset(reference_names(spec) + likelihood_columns(spec)),
        )

    @property
    def width(self) -> int:
        return HEAD + len(self.channels) + _INFOS

    def columns(self) -> tuple[slice, slice, slice, int]:
        """Those of the input's values, the applied action, the proposed one and the reward."""
        applied = HEAD + len(self.places)
        proposed, reward = applied + self.actions, applied + 2 * self.actions
        return slice(HEAD, applied), slice(applied, proposed), slice(proposed, reward), reward

    def info_names(self, names: Iterable[str]) -> tuple[str, ...]:
        """Those that get a column. A task also puts its references into the info."""
        return tuple(islice((name for name in names if name not in self.reference_names), _INFOS))

    def rows_of(self, episode: Episode) -> tuple[Array, tuple[str, ...]]:
        """A recorded episode's rows, and the names of its info columns."""
        steps, (inputs, applied, proposed, reward) = len(episode), self.columns()
        rows = np.full((steps + 1, self.width), np.nan)
        rows[:, VERSION] = episode.policy_version
        rows[:, STEP] = episode.first_step + np.arange(steps + 1)
        rows[:, TIME] = time.time() - (self.spec.period or 0) * np.arange(steps, -1, -1)
        rows[:, FLAGS] = 0
        if episode.interventions is not None:
            rows[1:, FLAGS] = episode.interventions
        rows[:, inputs] = self.spec.flatten(episode.observations, episode.context)[:, self.places]
        own = episode.actions if episode.proposed_actions is None else episode.proposed_actions
        for columns, actions in ((applied, episode.actions), (proposed, own)):
            rows[1:, columns] = actions.reshape(steps, -1)[:, : self.actions]
        rows[1:, reward] = episode.rewards
        names = self.info_names(name for name, aux in episode.aux.items() if aux.size == steps)
        for column, name in enumerate(names, reward + 1):
            rows[1:, column] = episode.aux[name].ravel()
        return rows, names


def _chosen_observations(spec: Spec, limits: tuple[Array, Array]) -> list[Value]:
    """No pixels. Of too many, those that are tracked come first, then those that have limits."""
    rank = (np.isinf(limits[0]) & np.isinf(limits[1])).astype(np.int8)
    rank[[track.signal for track in spec.loop.tracks]] = -1
    chosen = np.argsort(rank, kind="stable")
    shown = [signal for signal in own_signals(spec) if not is_image(signal)]
    plain = np.concatenate([np.full(s.size, s in shown) for s in spec.observations])
    chosen = np.sort(chosen[plain[chosen]][:_OBSERVATIONS])
    values = []
    for signal in spec.observations:
        places = spec.places[signal.name]
        if own := [int(p) - places.start for p in chosen if places.start <= p < places.stop]:
            values += values_of(signal, places.start, own)
    return values
