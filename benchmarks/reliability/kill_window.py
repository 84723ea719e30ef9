"""For how long after its last step a SIGKILL of its minion can still cost an episode.

Random faults seldom strike there, so these kills are aimed: each comes a set delay after the
target's ledger has grown. The audit is that of `faults`. On hardware, the journal gives back the
earlier steps of such an episode; a simulator has no journal, and can run the episode again.
"""

import contextlib
import time
from dataclasses import dataclass

import numpy as np

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import NEXT_TO_NONE, Lab, Master, wait_until
from benchmarks.harness.station import Station, ledger_config, stored_by_token


@dataclass(frozen=True)
class Size:
    kills: int = 30  # of each kind of minion, at delays from 0.1 to 30 ms


SHORT = Size(kills=5)


def measure(lab: Lab, size: Size) -> Result:
    figures, details = [], {}
    for kind in ("simulator", "hardware"):
        training = {"schedule": "stream", "updates_per_step": NEXT_TO_NONE}
        master = Master(lab, ledger_config(lab, "master", training=training, validation=None))
        station = Station(lab, master, kind == "hardware")
        with contextlib.closing(station.link):
            for delay in np.geomspace(1e-4, 3e-2, size.kills):
                _kill_after_an_episode(station, delay)
            end = time.monotonic()
            station.wait_until_delivered(end)
            master.stop()
        losses = station.losses(stored_by_token(master), end)
        ages = [loss.seconds_before_kill for loss in losses]
        lost = [1e3 * age for age in ages if age is not None]
        figures += [
            Figure(f"{kind}: aimed kills that cost the episode", len(lost)),
            Figure(f"{kind}: the latest of them, ms after the last step", max(lost, default=None)),
            Figure(f"{kind}: other episodes lost", ages.count(None), at_most=0),
        ]
        details[kind] = {
            "kills_ms": sorted(1e3 * age for age in station.seconds_before_kill().values()),
            "losses": [loss._asdict() for loss in losses],
        }
    return Result(figures, details)


def _kill_after_an_episode(station: Station, delay: float) -> None:
    station.wait_until_working()
    size = station.ledger.stat().st_size
    wait_until(lambda: station.ledger.stat().st_size > size, "an end", station.process, every=1e-4)
    time.sleep(delay)
    station.kill_and_restart()
