"""The control side's share of the scope: one row into the ring for each step."""

import math
import time
from collections.abc import Mapping

from lexci.core.arrays import Array
from lexci.core.job import Job
from lexci.minion.control.messages import Labelled
from lexci.minion.control.port import Port
from lexci.minion.control.sampling import HEAD, Sampling


class Probe:
    """Call it only while the ring is watched. It never waits."""

    def __init__(self, sampling: Sampling, port: Port) -> None:
        self._ring, self._sampling, self._send = port.ring, sampling, port.send
        self._rows = self._ring.rows(sampling.width)
        self._inputs, self._applied, self._proposed, self._reward = sampling.columns()
        self._label = Labelled(-1, "", "training", ())
        self._info_size = 0

    def begin(self, episode_id: str, job: Job, inputs: Array) -> None:
        """The observation after a reset."""
        row = self._next_row(episode_id, job, 0, 0, {})
        row[self._inputs] = inputs[self._sampling.places]
        row[self._inputs.stop :] = math.nan
        self._ring.written += 1

    def step(
        self,
        episode_id: str,
        job: Job,
        steps: int,
        inputs: Array,
        done: tuple[Array, Array, float, int],
        info: Mapping[str, float],
    ) -> None:
        """`inputs` follow from what was `done`: the action, its proposal, reward and flags."""
        applied, proposed, reward, flags = done
        row, actions = self._next_row(episode_id, job, steps, flags, info), self._sampling.actions
        row[self._inputs] = inputs[self._sampling.places]
        row[self._applied] = applied[:actions]
        row[self._proposed] = proposed[:actions]
        row[self._reward] = reward
        for column, name in enumerate(self._label.info_names, self._reward + 1):
            row[column] = info.get(name, math.nan)
        self._ring.written += 1

    def _next_row(
        self, episode_id: str, job: Job, steps: int, flags: int, info: Mapping[str, float]
    ) -> Array:
        label, written = self._label, self._ring.written
        is_new = episode_id != label.episode_id
        if is_new or len(info) > self._info_size:
            self._info_size = len(info)
            # The last episode's names are kept, so that most episodes cost one message.
            names = self._sampling.info_names(dict.fromkeys((*label.info_names, *info)))
            if is_new or names != label.info_names:
                label = self._label = Labelled(written, episode_id, job.key.kind, names)
                self._send(label)
        row: Array = self._rows[written % len(self._rows)]
        row[:HEAD] = label.first_row, job.policy_version, steps, time.time(), flags
        return row
