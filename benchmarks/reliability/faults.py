"""Finished episodes lost or stored twice under random faults, by the target's own count.

A master trains a pendulum under `stream` with two minions, a simulator and one armed as hardware.
A seeded plan kills and freezes either side, cuts and silences links, and drops acknowledgements.
A fault waits until its victim is at work, and counts only if it hit. Nothing waits for a restart
to complete, so a minion may be killed with a full spool while the master is still down.

An episode is finished when its target has taken the last step. It is lost unless the master's log
holds it with the same rewards. No software can save an episode whose minion is killed between that
step and the write to its spool. A killed minion's last episode is counted apart if it ended within
`window_seconds` of the kill; `kill_window` measures how long that gap really is.
"""

import contextlib
import random
import signal
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master, Process, wait_until
from benchmarks.harness.station import Station, ledger_config, stored_by_token


@dataclass(frozen=True)
class Size:
    faults: int = 200
    seed: int = 10
    timeout_seconds: float = 1.0  # of the link; a freeze or a silence lasts up to twice as long
    window_seconds: float = 0.05
    validation_episodes: int = 20


SHORT = Size(faults=12, seed=0, validation_episodes=2)


class _Faults:
    """Each takes the minion at stake and a duration, and returns whether it hit."""

    def __init__(self, master: Master, rng: random.Random) -> None:
        self._master, self._rng = master, rng
        self._log = master.folder / "episodes" / "log.episodes"
        # A killed master takes seconds to come back, so that fault is the rarest.
        self.weights: dict[Callable[[Station, float], bool], int] = {
            self.kill_master: 2,
            self.freeze_master: 3,
            self.kill_minion: 5,
            self.freeze_minion: 3,
            self.cut_link: 2,
            self.silence_link: 2,
            self.drop_acknowledgement: 3,
        }

    def kill_master(self, station: Station, seconds: float) -> bool:
        self._wait_for_training()
        self._master.kill()
        self._master.resume()
        return True

    def freeze_master(self, station: Station, seconds: float) -> bool:
        self._wait_for_training()
        return _freeze(self._master.process, seconds)

    def kill_minion(self, station: Station, seconds: float) -> bool:
        station.wait_until_working()
        self._dither()
        station.kill_and_restart()
        return True

    def freeze_minion(self, station: Station, seconds: float) -> bool:
        station.wait_until_working()
        self._dither()
        return _freeze(station.process, seconds)

    def cut_link(self, station: Station, seconds: float) -> bool:
        hit = self._wait_for_link(station)
        station.link.cut(seconds / 2)
        return hit

    def silence_link(self, station: Station, seconds: float) -> bool:
        hit = self._wait_for_link(station)
        station.link.drop("master", "minion")
        time.sleep(seconds)
        station.link.cut()
        return hit

    def drop_acknowledgement(self, station: Station, seconds: float) -> bool:
        """It hits if an upload of this minion enters the log while no answer gets through."""
        self._wait_for_link(station)
        station.link.drop("master")
        start, deadline, hit = self._log.stat().st_size, time.monotonic() + 1, False
        while not hit and time.monotonic() < deadline:
            time.sleep(0.02)
            with self._log.open("rb") as log:
                log.seek(start)
                hit = station.name.encode() in log.read()
        station.link.cut()
        return hit

    def _wait_for_training(self) -> None:
        first = self._master.wait_for(lambda status: status.updates, "the learner").updates
        self._master.wait_for(lambda status: status.updates > first, "an update")
        self._dither()

    def _wait_for_link(self, station: Station) -> bool:
        station.wait_until_working()
        now, needed = time.monotonic(), (station.process, self._master.process)
        wait_until(lambda: station.link.answered_since(now), "a live link", *needed)
        self._dither()
        return station.link.answered_since(now)

    def _dither(self) -> None:
        """The waits end at the edge of an episode. A fault should strike anywhere in one."""
        time.sleep(self._rng.uniform(0, 0.3))


def _freeze(process: Process, seconds: float) -> bool:
    process.require_alive()
    process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    process.send_signal(signal.SIGCONT)
    return True


def _inject(master: Master, stations: list[Station], size: Size) -> Counter[str]:
    """The plan has every kind once, and the rest by weight. A fault that misses is tried again."""
    rng, faults = random.Random(size.seed), _Faults(master, random.Random(size.seed + 1))
    kinds = list(faults.weights)
    plan = kinds + rng.choices(kinds, list(faults.weights.values()), k=size.faults - len(kinds))
    rng.shuffle(plan)
    hits: Counter[str] = Counter()
    for fault in plan[: size.faults]:
        station, seconds = rng.choice(stations), rng.uniform(0.1, 2 * size.timeout_seconds)
        if any(fault(station, seconds) for _ in range(20)):
            hits[fault.__name__] += 1
    return hits


def measure(lab: Lab, size: Size) -> Result:
    config = ledger_config(
        lab,
        "master",
        seed=size.seed,
        training={"schedule": "stream", "updates_per_step": 0.2, "max_debt_steps": 1000},
        validation={"every_steps": 10_000, "episodes": size.validation_episodes},
        checkpoints={"every_seconds": 2},
        link={"timeout_seconds": size.timeout_seconds},
    )
    master = Master(lab, config)
    stations = [Station(lab, master, hardware) for hardware in (False, True)]
    with contextlib.closing(stations[0].link), contextlib.closing(stations[1].link):
        hits = _inject(master, stations, size)
        end = time.monotonic()
        for station in stations:
            station.wait_until_delivered(end)
        master.wait_for(lambda status: status.updates, "the learner")
        master.stop()

    stored, summary = stored_by_token(master), master.summary()
    losses = [loss for station in stations for loss in station.losses(stored, end)]
    ages = [loss.seconds_before_kill for loss in losses]
    at_kill = sum(age is not None and age < size.window_seconds for age in ages)
    figures = [
        Figure("faults that hit", hits.total(), at_least=size.faults),
        Figure("finished episodes", sum(len(s.finished(end)) for s in stations), at_least=1),
        Figure("lost as their own minion was killed, before the spool", at_kill),
        Figure("lost otherwise", len(losses) - at_kill, at_most=0),
        Figure("stored twice", sum(len(copies) > 1 for copies in stored.values()), at_most=0),
        Figure("best validation return", summary["best_validation_return"], at_least=-200),
    ]
    details = {"hits": hits, "losses": [loss._asdict() for loss in losses], "summary": summary}
    return Result(figures, details)
