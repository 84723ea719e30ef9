"""How much later a 1 kHz loop on hardware runs while somebody watches it.

The loop and its learning master are those of `realtime`, with whole episodes. The run goes on
through all turns. Each turn has three stretches, in an order that rotates:

- nobody watches, and neither `lexci ui` nor a browser runs
- a watcher reads the scope and draws nothing, which is what a page on another machine costs here
- `lexci ui` and its page in headless Chromium, which draws without a GPU, run on this machine

Each ratio is the median over the turns, of that turn's p99 lateness with and without.
"""

import contextlib
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.harness.browser import Browser
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master, wait_until
from benchmarks.speed.realtime import start_loop, uploaded
from lexci.app.operating import Operator
from lexci.app.watching import WatchedRun

_WATCH_SECONDS = 3.5  # for which a minion goes on sending after its last watcher
_DRAWN = "isInView('scope') && !!document.querySelector('#scope .strip canvas')"
_ROWS = "scope.samples.dropped + scope.samples.x.length"


class _Stretch(NamedTuple):
    began: float  # Unix seconds
    ended: float
    rows: int  # that reached the watcher


@dataclass(frozen=True)
class Size:
    turns: int = 6
    stretch_seconds: float = 5.0
    episode_steps: int = 1000


SHORT = Size(turns=1, stretch_seconds=2.0)


def measure(lab: Lab, size: Size) -> Result:
    master, minion = start_loop(lab, size.episode_steps, fragments=False)
    ways: dict[str, Callable[[Lab, Master, float], _Stretch]] = {
        "unwatched": _unwatched,
        "page elsewhere": _watcher,
        "page here": _page,
    }
    names, stretches = list(ways), {name: list[_Stretch]() for name in ways}
    for turn in range(size.turns):
        for name in names[turn % 3 :] + names[: turn % 3]:
            stretches[name].append(ways[name](lab, master, size.stretch_seconds))
            minion.require_alive()
    master.stop()
    minion.finish()

    episodes = uploaded(master)
    times = np.concatenate([np.asarray(episode.timestamps) for episode in episodes])
    lateness = np.concatenate([np.asarray(episode.lateness) for episode in episodes])

    def p99_us(stretch: _Stretch) -> float:
        within = (stretch.began <= times) & (times < stretch.ended)
        return 1e6 * float(np.quantile(lateness[within], 0.99))

    p99 = {name: list(map(p99_us, own)) for name, own in stretches.items()}
    figures = [Figure(f"{name}: p99 lateness in µs", median(p99[name])) for name in names]
    for name in names[1:]:
        ratio = float(np.median(np.divide(p99[name], p99["unwatched"])))
        fewest = min(each.rows / (each.ended - each.began) for each in stretches[name])
        figures += [
            Figure(f"{name}: ratio to unwatched", ratio, at_most=1.2),
            Figure(f"{name}: rows a second, in the poorest stretch", fewest, at_least=300),
        ]
    return Result(figures, {"p99_us": p99})


def _unwatched(lab: Lab, master: Master, seconds: float) -> _Stretch:
    time.sleep(_WATCH_SECONDS)
    began = time.time()
    time.sleep(seconds)
    return _Stretch(began, time.time(), 0)


def _watcher(lab: Lab, master: Master, seconds: float) -> _Stretch:
    with WatchedRun(Operator(master.folder)) as run:
        name = run.status().minions[0].name
        wait_until(lambda: run.scope(name).samples, "the first samples", master.process)
        cursor, rows, began = run.scope(name).cursor, 0, time.time()
        while time.time() < began + seconds:
            reading = run.scope(name, cursor)
            cursor = reading.cursor
            rows += sum(len(samples.steps) for samples in reading.samples)
        return _Stretch(began, time.time(), rows)


def _page(lab: Lab, master: Master, seconds: float) -> _Stretch:
    server = lab.start("lexci", "ui", master.folder)
    url = wait_until(lambda: re.search(r"http://\S+", server.output), "the page's address", server)
    with contextlib.closing(Browser(lab.new_path("profile"), records=False)) as browser:
        browser.visit(url[0])
        wait_until(lambda: browser.js(_DRAWN), "the scope's first plot", server, every=0.2)
        time.sleep(2)  # for the rest of the browser's start
        before, began = browser.js(_ROWS), time.time()
        time.sleep(seconds)
        stretch = _Stretch(began, time.time(), browser.js(_ROWS) - before)
    server.kill_with_children()
    return stretch
