"""Makes Samples of the ring's rows and of the control side's events."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lexci.core import limits
from lexci.core.arrays import Array
from lexci.core.episode import Cause, Episode
from lexci.core.scope import Channel, Samples
from lexci.core.text import printable
from lexci.minion.control import messages as control
from lexci.minion.control.ring import Ring
from lexci.minion.control.sampling import FLAGS, HEAD, LABEL, STEP, TIME, VERSION, Sampling

_EVENTS = 4096
_NEWEST = 16  # of the Samples at one time; nobody can follow more episodes than that
_ARRAYS = ("steps", "times", "values", "interventions")


class _End(NamedTuple):
    episode_id: str  # empty for whichever runs
    cause: Cause
    detail: str


class SampleReader:
    """One thread calls `hear`, and another `take`.

    A row names its label, which comes as an event. So do endings, in order with the labels, and
    after their episode's last row.
    """

    def __init__(self, ring: Ring, sampling: Sampling, on_device: bool) -> None:
        self._ring, self._sampling, self._on_device = ring, sampling, on_device
        self._events: deque[control.Labelled | _End | Episode] = deque(maxlen=_EVENTS)
        self._label: control.Labelled | None = None
        self._next_row = ring.written
        self._last: Samples | None = None  # that had rows, or an ending
        self._last_step, self._last_time = -1, 0.0
        self._lost = False

    def hear(self, event: control.Event) -> None:
        """It only queues what `take` will need."""
        if isinstance(event, control.Labelled):
            self._events.append(event)
        elif not self._ring.watched:
            return
        elif isinstance(event, control.Fault):
            self._events.append(_End("", "fault", printable(event.message)))
        elif isinstance(event, control.Recorded | control.Journalled):
            episode = event.upload.episode
            if self._on_device:  # which may tell nothing until its episode has ended
                self._events.append(episode)
            if episode.terminated or episode.truncated:
                self._events.append(_End(episode.id, episode.cause, episode.detail))

    def note_loss(self) -> None:
        self._lost = True

    def take(self) -> list[Samples]:
        """All that is new, unthinned."""
        events = [self._events.popleft() for _ in range(len(self._events))]
        first, rows = self._ring.read(self._next_row, self._sampling.width)
        self._lost |= first > self._next_row
        self._next_row, found = first, list[Samples]()
        labels = [event.first_row for event in events if isinstance(event, control.Labelled)]
        oldest = labels[-_NEWEST] if len(labels) > _NEWEST else 0

        def add_labelled_rows() -> None:
            if label := self._label:
                start, stop = rows[:, LABEL].searchsorted([label.first_row, label.first_row + 1])
                start = max(start, self._next_row - first)
                if start < stop:
                    self._lost |= label.first_row < oldest or first + start > self._next_row
                    self._next_row = first + int(stop)
                    if label.first_row >= oldest:
                        self._add(found, label, rows[start:stop])

        add_labelled_rows()
        for event in events:
            if isinstance(event, control.Labelled):
                self._label = event
                add_labelled_rows()
            elif isinstance(event, Episode):
                self._add_recorded(found, event)
            else:
                self._add_ending(found, event)
        if len(found) > _NEWEST:
            return [replace(found[-_NEWEST], after_gap=True), *found[1 - _NEWEST :]]
        return found

    def _add_recorded(self, found: list[Samples], episode: Episode) -> None:
        rows, names = self._sampling.rows_of(episode)
        if self._last and self._last.episode_id == episode.id:
            rows = rows[rows[:, STEP] > self._last_step]
        rows[:, TIME] = np.maximum(rows[:, TIME], self._last_time)  # they are only estimates
        if len(rows):
            self._add(found, control.Labelled(0, episode.id, episode.kind, names), rows)

    def _add(self, found: list[Samples], label: control.Labelled, rows: Array) -> None:
        sampling, last = self._sampling, self._last
        infos = (
            Channel(printable(name, limits.NAME_CHARACTERS), "info") for name in label.info_names
        )
        channels = (*sampling.channels, *infos)
        with np.errstate(over="ignore"):
            values = rows[:, HEAD : HEAD + len(channels)].astype(sampling.spec.input_dtype)
        steps = rows[:, STEP].astype(np.int64)
        follows = self._last_step + 1 if last and last.episode_id == label.episode_id else 0
        self._last = Samples(
            episode_id=label.episode_id,
            kind=label.kind,
            policy_version=int(rows[-1, VERSION]),
            period=sampling.spec.period,
            channels=channels,
            steps=steps,
            times=rows[:, TIME],
            values=values,
            interventions=rows[:, FLAGS].astype(np.uint8),
            after_gap=bool(self._lost or steps[0] != follows),
        )
        self._last_step, self._last_time, self._lost = int(steps[-1]), rows[-1, TIME], False
        found.append(self._last)

    def _add_ending(self, found: list[Samples], end: _End) -> None:
        last = self._last
        if last is None or last.ended or end.episode_id not in ("", last.episode_id):
            return
        if found:
            found.pop()
        else:  # its rows have gone out already
            empty = {name: getattr(last, name)[:0] for name in _ARRAYS}
            last = replace(last, after_gap=False, **empty)
        self._last = replace(last, ended=True, cause=end.cause, detail=end.detail)
        found.append(self._last)
