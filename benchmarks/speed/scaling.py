"""Collection by more and more minions on a local Ray, with a simulator that sleeps at each step.

The master hands out jobs, stores episodes and fills its replay memory, but does not train. Once
each minion has stored an episode, a window opens. The rate is that of the stored steps whose
timestamps lie in it, so the pauses between episodes count. Ray sees nothing but loopback.

For the master's ceiling, clients with nothing else to do send it prepared episodes all at once. The
time runs until the last is in replay memory.
"""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import psutil

import lexci
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.isolation import isolated
from benchmarks.harness.lab import NEXT_TO_NONE, Lab, Master, wait_until
from benchmarks.harness.uploads import Client, idle_master
from benchmarks.plants import pendulums as plants


@dataclass(frozen=True)
class Size:
    minions: tuple[int, ...] = (1, 4, 16, 32)
    step_seconds: float = 0.01
    seconds: float = 15.0  # of the window
    clients: int = 8
    episodes: int = 500  # of each client


SHORT = Size(minions=(1, 2), seconds=2.0, clients=2, episodes=20)


def measure(lab: Lab, size: Size) -> Result:
    ceiling = _ceiling(lab, size)
    with isolated() as lab.prefix:
        measured = {count: _collect(lab, size, count) for count in size.minions}
    figures, each = [], measured[size.minions[0]][0] / size.minions[0]
    for count, (rate, start, load) in measured.items():
        figures.append(Figure(f"{count} minions: steps a second", rate))
        if count != size.minions[0]:
            figures.append(Figure(f"{count} minions: share of linear", rate / count / each, 0.9))
        figures.append(Figure(f"{count} minions: seconds until all have joined", start))
        figures.append(Figure(f"{count} minions: share of a core that the master uses", load))
    figures.append(Figure("the master's ceiling: episodes a second", ceiling))
    figures.append(Figure("the master's ceiling: steps a second", ceiling * plants.EPISODE_STEPS))
    return Result(figures)


def _ceiling(lab: Lab, size: Size) -> float:
    master, total = idle_master(lab), size.clients * size.episodes
    address = master.wait_until_ready()
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(size.clients) as pool:
        clients = [
            stack.enter_context(contextlib.closing(Client(address))) for _ in range(size.clients)
        ]
        requests = [client.requests(size.episodes) for client in clients]
        began = time.perf_counter()
        list(pool.map(Client.store, clients, requests))
        master.wait_for(lambda status: status.episodes >= total, "the replay memory")
        seconds = time.perf_counter() - began
    master.stop()
    return total / seconds


def _collect(lab: Lab, size: Size, count: int) -> tuple[float, float, float]:
    config = lab.config(
        target={
            "factory": f"{plants.__file__}:SleepingPendulum",
            "kwargs": {"step_seconds": size.step_seconds},
            "simulator": True,
            "max_episode_steps": plants.EPISODE_STEPS,
        },
        training={"schedule": "stream", "updates_per_step": NEXT_TO_NONE},
        validation=None,
        stop={"steps": None},
        fleet={"backend": "ray", "minions": count},
    )
    began, master = time.monotonic(), Master(lab, config)
    process = master.process
    wait_until(lambda: process.output.count("has joined") >= count, "all to join", process)
    start = time.monotonic() - began
    wait_until(
        lambda: len({episode.minion for episode in lexci.load_episodes(master.folder)}) == count,
        "an episode of each",
        process,
        every=1.0,
    )
    opened = time.time()
    load = psutil.Process(process.pid).cpu_percent(interval=size.seconds) / 100
    lab.start("lexci", "stop", master.folder).finish()  # running episodes are stored too
    process.finish()
    episodes = lexci.load_episodes(master.folder)
    times = np.concatenate([e.timestamps for e in episodes if e.timestamps is not None]) - opened
    return np.count_nonzero((times >= 0) & (times < size.seconds)) / size.seconds, start, load
