"""How punctual a 1 kHz loop on hardware is, and how much it waits, while the run goes on.

An armed minion steps a pendulum under `stream`. Its master, on the same machine, learns as fast as
it can, and each job brings a new policy. That takes turns with a bare loop that sleeps to absolute
deadlines while the run is paused, so the bare loop has the machine to itself. Lateness counts from
the deadline that was due, also if that tick is skipped. The figures are medians over the turns.

Waiting is all time between a turn's first and last step that lies between two episodes, beyond one
period; it includes the reset and the safe state. Both are measured for whole episodes, and for a
plant that never resets and uploads in fragments.
"""

import itertools
import time
from dataclasses import dataclass
from statistics import median

import numpy as np

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master, Process, start_minion
from benchmarks.plants import pendulums as plants
from lexci.core.episode import Episode
from lexci.core.status import RunStatus
from lexci.storage.episodes import episode_files, read_uploads

_PERIOD = 0.001


@dataclass(frozen=True)
class Size:
    turns: int = 5
    turn_seconds: float = 8.0
    episode_steps: int | None = 1000  # None leaves that form out
    fragment_steps: int | None = 200


SHORT = Size(turns=1, turn_seconds=1.0, episode_steps=300)


def measure(lab: Lab, size: Size) -> Result:
    figures, details = [], {}
    forms = {"episodes": size.episode_steps, "fragments": size.fragment_steps}
    for form, steps in forms.items():
        if steps is None:
            continue
        turns = details[form] = _run(lab, size, steps, fragments=form == "fragments")
        middle = {key: median(turn[key] for turn in turns) for key in turns[0]}
        figures += [
            Figure(f"{form}: p99 lateness in µs", middle["p99_us"]),
            Figure(f"{form}: the same of the bare loop", middle["bare_p99_us"]),
            Figure(f"{form}: ratio", middle["ratio"], at_most=2),
            Figure(f"{form}: % of the time spent waiting", middle["waiting_percent"], at_most=2),
            Figure(f"{form}: ticks missed in a turn", middle["missed_ticks"]),
            Figure(f"{form}: policy swaps in a turn", middle["swaps"], at_least=1),
        ]
    return Result(figures, details)


def start_loop(lab: Lab, steps: int, fragments: bool) -> tuple[Master, Process]:
    """The master and its minion, once the learner is at work."""
    config = lab.config(
        target=plants.target(plants.Pendulum, 1_000_000 if fragments else steps),
        realtime={"period": _PERIOD, "max_overruns": 100},  # lateness is to be seen, not cut off
        safety={"step_timeout_seconds": 60},
        exploration={"warmup_steps": 0},
        training={"schedule": "stream", "fragment_steps": steps if fragments else None},
        validation=None,
        stop={"steps": None},
        fleet={"minions": 0},
    )
    master = Master(lab, config)
    minion = start_minion(lab, config, master.wait_for_address(), f"bench-{fragments}", True)
    master.wait_for(lambda status: status.updates, "the first update", minion)
    return master, minion


def uploaded(master: Master) -> list[Episode]:
    return [u.episode for file in episode_files(master.folder) for _, u in read_uploads(file)]


def _run(lab: Lab, size: Size, steps: int, fragments: bool) -> list[dict[str, float]]:
    master, minion = start_loop(lab, steps, fragments)
    _pause(master, minion)
    windows = [(*_turn(master, minion, size), _bare_p99(size)) for _ in range(size.turns)]
    master.stop()
    minion.finish()

    parts = uploaded(master)
    return [
        _scores([part for part in parts if began <= _times(part)[0] < ended], bare)
        for began, ended, bare in windows
    ]


def _turn(master: Master, minion: Process, size: Size) -> tuple[float, float]:
    """When it began and ended. It goes on until the target has had two new policies."""
    began, versions = time.time(), set()

    def swapped(status: RunStatus) -> bool:
        versions.add(status.minions[0].policy_version)
        return len(versions) > 2

    swapped(master.status())
    master.command("resume")
    time.sleep(size.turn_seconds / 2)
    swapped(master.status())
    time.sleep(size.turn_seconds / 2)
    master.wait_for(swapped, "a new policy on the target", minion)
    _pause(master, minion)
    return began, time.time()


def _pause(master: Master, minion: Process) -> None:
    """Until the minion has been at rest for longer than a report takes, and the learner too."""
    looks: list[tuple[int, int] | None] = []

    def at_rest(status: RunStatus) -> bool:
        waits = status.minions[0].activity == "waiting"
        looks.append((status.steps, status.updates) if waits else None)
        return waits and looks[-7:] == looks[-1:] * 7

    master.command("pause")
    master.wait_for(at_rest, "the pause", minion)


def _bare_p99(size: Size) -> float:
    lateness, due = [], time.perf_counter() + _PERIOD
    for _ in range(round(size.turn_seconds / _PERIOD)):
        tick = due
        while tick < time.perf_counter():
            tick += _PERIOD
        time.sleep(max(0.0, tick - time.perf_counter()))
        lateness.append(time.perf_counter() - due)
        due = tick + _PERIOD
    return float(np.quantile(lateness, 0.99))


def _scores(parts: list[Episode], bare_p99: float) -> dict[str, float]:
    p99 = float(np.quantile(np.concatenate([np.asarray(p.lateness) for p in parts]), 0.99))
    pairs = list(itertools.pairwise(parts))
    waited = sum(_times(b)[0] - _times(a)[1] - _PERIOD for a, b in pairs if a.id != b.id)
    return {
        "p99_us": 1e6 * p99,
        "bare_p99_us": 1e6 * bare_p99,
        "ratio": p99 / bare_p99,
        "waiting_percent": 100 * waited / (_times(parts[-1])[1] - _times(parts[0])[0]),
        "steps": sum(map(len, parts)),
        "uploads": len(parts),
        "episodes": len({part.id for part in parts}),
        "missed_ticks": sum(part.missed_ticks for part in parts),
        "swaps": sum(a.policy_version != b.policy_version for a, b in pairs),
    }


def _times(part: Episode) -> tuple[float, float]:
    """Of its first and its last step."""
    assert part.timestamps is not None
    return float(part.timestamps[0]), float(part.timestamps[-1])
