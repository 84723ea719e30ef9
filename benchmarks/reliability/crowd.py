"""Many minions on one master, all connected at once and all at work.

They are simulated in a few processes, with the real protocol and a connection each. The run is
paused until all have joined. Then each asks for jobs and answers them with 200-step episodes. None
reconnects, so one dropped session fails the benchmark. The counts come from the episode log.
"""

import time
from collections import Counter
from dataclasses import dataclass

import psutil

import lexci
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from benchmarks.harness.uploads import idle_master
from lexci.core.status import RunStatus


@dataclass(frozen=True)
class Size:
    minions: int = 200
    processes: int = 4
    episodes: int = 25  # for each minion


SHORT = Size(minions=50, processes=2, episodes=2)


def measure(lab: Lab, size: Size) -> Result:
    master = idle_master(lab)
    address = master.wait_until_ready()
    master.command("pause")
    names = [f"minion-{number}" for number in range(size.minions)]
    shares = [names[first :: size.processes] for first in range(size.processes)]
    crowd = [
        lab.start("benchmarks.programs.simulated_minions", address, size.episodes, *s)
        for s in shares
    ]
    master.wait_for(lambda status: _connected(status) == size.minions, "all to join", *crowd)

    began, total = time.perf_counter(), size.minions * size.episodes
    master.command("resume")
    status = master.wait_for(lambda status: status.episodes >= total, "all episodes", *crowd)
    seconds = time.perf_counter() - began
    megabytes = psutil.Process(master.process.pid).memory_info().rss / 1e6
    master.stop()
    for process in crowd:
        process.finish()

    stored = Counter(episode.minion for episode in lexci.load_episodes(master.folder))
    complete = sum(stored[name] == size.episodes for name in names)
    return Result(
        [
            Figure("minions connected at the end", _connected(status), at_least=size.minions),
            Figure("minions with each episode stored once", complete, at_least=size.minions),
            Figure("episodes a second", total / seconds),
            Figure("MB of the master", megabytes),
        ]
    )


def _connected(status: RunStatus) -> int:
    return sum(minion.activity != "gone" for minion in status.minions)
