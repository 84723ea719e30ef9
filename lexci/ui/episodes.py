"""The page's episodes: a filtered part of the list, and the signals of one."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, NonNegativeInt

from lexci.config.loader import read_file
from lexci.config.source import Source
from lexci.core.arrays import Array
from lexci.core.episode import Intervention
from lexci.core.errors import LexciError
from lexci.core.signal_values import observed_values
from lexci.core.spec import Spec
from lexci.report.configs import trip_limits
from lexci.report.signals import describe_episode, stretches_with
from lexci.storage.run_files import CONFIG_FILE
from lexci.ui.episode_list import Entry, EpisodeList

_ROWS = 12
_MOST_STEPS = 500_000  # that are read at once, of an episode that never ends
_SHOWN = [name for name in Entry.__slots__ if name not in ("fragments", "limit", "revision")]

_OUTCOMES: dict[str, Callable[[Entry], object]] = {
    "trip": lambda entry: entry.cause == "trip",
    "fault": lambda entry: entry.cause in ("fault", "overrun"),
    "stop": lambda entry: entry.cause == "stop",
    "takeover": lambda entry: entry.taken_over,
    "shield": lambda entry: entry.shielded,
    "aside": lambda entry: entry.set_aside,
}


class Filter(BaseModel):
    """An empty field lets all pass."""

    kind: Literal["", "training", "validation", "baseline"] = ""
    outcome: Literal["", "trip", "fault", "stop", "takeover", "shield", "aside"] = ""
    minion: str = ""
    text: str = ""
    version: NonNegativeInt | None = None
    order: Literal["newest", "oldest", "best", "worst"] = "newest"
    page: NonNegativeInt = 0
    up_to: NonNegativeInt | None = None  # later episodes are only counted, so that no row moves

    def apply(self, entries: list[Entry]) -> list[Entry]:
        if self.kind == "baseline":
            entries = [entry for entry in entries if entry.by_baseline]
        elif self.kind:
            entries = [entry for entry in entries if entry.kind == self.kind]
        if self.outcome:
            entries = list(filter(_OUTCOMES[self.outcome], entries))
        if self.minion:
            entries = [entry for entry in entries if entry.minion == self.minion]
        if self.version is not None:
            entries = [entry for entry in entries if entry.policy_version == self.version]
        if text := self.text.strip().casefold():
            entries = [entry for entry in entries if _mentions(entry, text)]
        return entries


def _mentions(entry: Entry, text: str) -> bool:
    if text.lstrip("#").isdecimal():
        return text.lstrip("#") == str(entry.number)
    return text in f"{entry.id}\n{entry.minion}\n{entry.detail}\n{entry.set_aside}".casefold()


def listed(episodes: EpisodeList, chosen: Filter) -> dict[str, Any]:
    share_read, entries = episodes.share_read, episodes.entries()
    held = entries[: chosen.up_to]
    found = chosen.apply(held)
    if chosen.order == "newest":
        found = found[::-1]
    elif chosen.order != "oldest":
        sign = -1 if chosen.order == "best" else 1
        found = sorted(found, key=lambda e: (math.isnan(e.total_reward), sign * e.total_reward))
    page = min(chosen.page, max(0, len(found) - 1) // _ROWS)
    return {
        "share_read": share_read,
        "total": len(held),
        "matching": len(found),
        "newer": len(chosen.apply(entries[len(held) :])),
        "page": page,
        "first": page * _ROWS,
        "rows": [_row(entry) for entry in found[page * _ROWS :][:_ROWS]],
        "minions": sorted({entry.minion for entry in entries} - {""}),
    }


class Part(BaseModel):
    """Of an episode. Without steps, as much of its end as can be read at once."""

    id: str
    start: NonNegativeInt | None = None
    stop: NonNegativeInt | None = None


def opened(episodes: EpisodeList, folder: Path, part: Part) -> dict[str, Any]:
    entry = episodes.entry(part.id)
    end = sum(max(entry.fragments)[:2])
    stop = max(1, min(end, end if part.stop is None else part.stop))
    start = min(max(part.start or 0, stop - _MOST_STEPS), stop - 1)
    spec, episode = episodes.spec_of(entry), episodes.load(entry, range(start, stop))
    first = episode.first_step
    episode = episode.part(max(0, start - first), min(len(episode), stop - first))
    flags = np.zeros(0, int) if episode.interventions is None else episode.interventions
    return describe_episode(episode, spec, _limits(folder, spec)) | {
        "entry": _row(entry),
        "end": end,
        "period": spec.period,
        "shielded": stretches_with(flags, Intervention.SHIELDED),
        "taken_over": stretches_with(flags, Intervention.TAKEN_OVER),
        **task_of(spec),
    }


def task_of(spec: Spec | None) -> dict[str, Any]:
    """The tolerances and the ranges to keep, as pairs with their signal's name."""
    if spec is None:
        return {"tolerances": [], "keep": []}
    names = {value.place: value.name for value in observed_values(spec)}
    return {
        "tolerances": [(names.get(track.signal), track.tolerance) for track in spec.loop.tracks],
        "keep": [(names.get(bound.signal), (bound.low, bound.high)) for bound in spec.loop.keep],
    }


def _limits(folder: Path, spec: Spec) -> tuple[Array, Array]:
    """The config is the newest, and may name signals that an earlier spec does not have."""
    try:
        return trip_limits(*read_file(folder / CONFIG_FILE, "config", ""), spec)
    except LexciError:
        return trip_limits({}, Source(), spec)


def _row(entry: Entry) -> dict[str, Any]:
    return {name: getattr(entry, name) for name in _SHOWN}
