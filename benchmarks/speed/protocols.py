"""What lexci adds to each bench protocol's library, the shortest period, and the time to a fault.

The plant is a server in another process, on loopback or a pseudo-terminal, so no cable and no PLC
takes any time. A step writes a valve, an enable flag and a heartbeat, and reads a flow.

- Overhead: the target's `step`, with its checks and its reward, takes turns with the same requests
  by the bare library. Each figure is the median over the turns of each turn's median.
- Period: a minion's control process runs a policy, the guard and the recorder at ever longer
  periods. One holds if at most 1% of its ticks are missed, in one of three episodes.
- Fault: the time from freezing or killing the server until a step raises, at the default
  `stale_seconds`. The worst of a few tries.
"""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import PATIENCE, Lab
from benchmarks.plants.protocols.server import SERVERS, BareStep, Server, server_class
from lexci.app.learners import first_policy
from lexci.config.loader import load_config
from lexci.config.schema import Config
from lexci.config.signals import SignalHardware
from lexci.core.errors import DataError
from lexci.core.job import Assignment, Job, JobKey
from lexci.minion.standalone import open_standalone
from lexci.targets.opening import find_target

_MISSED_SHARE = 0.01
_HOPELESS_SHARE = 0.1  # no other try would hold
_TRIES = 3
_PATIENT = 2.0  # stale_seconds, where a fault is not what is measured
_STALE = SignalHardware.default_of("stale_seconds")
_FAULT_PERIOD = 0.005
_ACTION = np.array([40.0])


@dataclass(frozen=True)
class Size:
    servers: Sequence[str] = tuple(SERVERS)
    turns: int = 5
    turn_seconds: float = 0.3
    periods_ms: Sequence[float] = (0.2, 0.5, 1, 2, 5, 10, 20, 50)
    episode_seconds: float = 1.5
    faults: int = 2


SHORT = Size(turns=1, turn_seconds=0.2, periods_ms=(20,), episode_seconds=0.4, faults=1)


def measure(lab: Lab, size: Size) -> Result:
    figures, details = [], {}
    for name in size.servers:
        (folder := lab.new_path(name)).mkdir()
        server = server_class(name)(folder)
        server.start()
        try:
            turns = [(_bare(server.bare, size), _own(server, size)) for _ in range(size.turns)]
            bare, own = (median(column) for column in zip(*turns, strict=True))
            peers = {peer: _bare(connect, size) for peer, connect in server.peers().items()}
            with patch.dict(os.environ, XDG_STATE_HOME=str(lab.folder / "state")):
                missed = _missed_shares(server, size, own / 1000)
            frozen, killed = (
                max(_ms_to_fault(server, harm) for _ in range(size.faults))
                for harm in (server.freeze, server.kill)
            )
        finally:
            server.kill()
        held = [period for period, share in missed.items() if share <= _MISSED_SHARE]
        # The stale time, the inbox's grace, and the steps on either side.
        soon = 1000 * (_STALE + 0.01 + 3 * _FAULT_PERIOD)
        figures += [
            Figure(f"{name}: µs a step, the bare library", bare),
            *(Figure(f"{name}: the same by {peer}", us) for peer, us in peers.items()),
            Figure(f"{name}: lexci's overhead in µs", own - bare, at_most=max(100, 0.2 * bare)),
            Figure(f"{name}: shortest period in ms", min(held, default=None)),
            Figure(f"{name}: ms until a frozen server is a fault", frozen, at_most=soon),
            Figure(f"{name}: the same for a killed one", killed, at_most=soon),
        ]
        details[name] = {"turns_us": turns, "missed_share_by_period_ms": missed}
    return Result(figures, details)


def _config(server: Server, stale_seconds: float, period: float | None = None) -> Config:
    # Lateness is to be seen, not cut off.
    realtime = {"period": period, "max_overruns": 100} if period else {}
    return load_config({"target": server.target(stale_seconds=stale_seconds), "realtime": realtime})


def _median_us(step: Callable[[int], Any], size: Size) -> float:
    times = [time.perf_counter()]
    while times[-1] - times[0] < size.turn_seconds:
        step(len(times) % 2**15)
        times.append(time.perf_counter())
    return float(1e6 * np.median(np.diff(times)))


def _bare(connect: Callable[[], AbstractContextManager[BareStep]], size: Size) -> float:
    with connect() as step:
        return _median_us(lambda beat: step(40.0, 1, beat), size)


def _own(server: Server, size: Size) -> float:
    with find_target(_config(server, _PATIENT))() as target:
        target.reset()
        return _median_us(lambda _: target.step(_ACTION), size)


def _missed_shares(server: Server, size: Size, step_ms: float) -> dict[float, float]:
    """By period in ms, from the first that a step fits into up to the first that holds."""
    shares = {}
    for period_ms in (period_ms for period_ms in size.periods_ms if period_ms > step_ms):
        config = _config(server, _PATIENT, period_ms / 1000)
        steps = round(1000 * size.episode_seconds / period_ms)
        with open_standalone(config) as minion:
            job = Job(JobKey("validation", 0, 0), seed=0, max_episode_steps=steps)
            policy = first_policy(config, minion.hello.spec)
            assignment = Assignment(replace(job, policy_version=policy.version), policy)
            for _ in range(_TRIES):
                (episode,) = minion.run([assignment])
                shares[period_ms] = episode.missed_ticks / (len(episode) + episode.missed_ticks)
                if shares[period_ms] <= _MISSED_SHARE:
                    return shares
                if shares[period_ms] > _HOPELESS_SHARE:
                    break
    return shares


def _ms_to_fault(server: Server, harm: Callable[[], None]) -> float:
    with find_target(_config(server, _STALE, _FAULT_PERIOD))() as target:
        target.reset()
        target.step(_ACTION)
        harm()
        began = time.perf_counter()
        try:
            while time.perf_counter() - began < PATIENCE:
                target.step(_ACTION)
                time.sleep(_FAULT_PERIOD)
        except DataError:
            pass
        seconds = time.perf_counter() - began
        server.kill()
    server.start()
    return 1000 * seconds
