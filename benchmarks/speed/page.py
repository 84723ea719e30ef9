"""How soon lexci ui shows a sample, how fast it opens a long run, and what it costs while open.

The page is in headless Chromium, which draws without a graphics card. A valve runs as hardware at
1 kHz, and one of its signals is the clock. After each frame that shows new samples, the delay is
the age of the oldest of them, so the worst of that frame. Memory is read at even intervals, once
the scope's own memory has filled. Growth is the last third of those readings over the first. A
reading halts the page to collect its garbage, so the frames around it are not timed.

The long run has Pendulum episodes of 200 steps with their batches, a row of log.csv for each,
and a validation round for each hundred. Its page is open when it shows the state, the curves, the
rounds' metrics, the list of all episodes and the newest of them. That is timed for a visit at the
moment when lexci ui prints its URL, and for a second visit. The log is in the system's file cache.
"""

import contextlib
import json
import re
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

import numpy as np
import psutil

from benchmarks.harness.browser import Browser
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import NEXT_TO_NONE, Lab, Master, Process, start_minion, wait_until
from benchmarks.harness.uploads import idle_master, pendulum_spec, upload
from benchmarks.plants import clocked_valve
from lexci.storage.episodes import spec_record
from lexci.storage.records import EPISODES, frame
from lexci.wire.v1 import data_pb2, storage_pb2

_ROUND_EVERY, _ROUND_EPISODES = 100, 10

_TIME_THE_FRAMES = f"""(() => {{
  const strip = [...document.querySelectorAll("#scope .strip")].find((s) => s.innerText.startsWith("clock"));
  const shown = () => parseFloat(strip.querySelector(".value").textContent);
  let before = shown();
  window.delays = new Float32Array(20000), window.frames_timed = 0, window.timed_from = 0;
  new MutationObserver(() => {{
    const oldest = before, is_timed = Date.now() > timed_from;
    before = shown();
    requestAnimationFrame(() => setTimeout(() => {{
      const age = (Date.now() / 1000 - oldest) % {clocked_valve.WRAP_SECONDS};
      if (is_timed && timed_from < Infinity) delays[frames_timed++] = age;
    }}));
  }}).observe(strip.querySelector(".value"), {{ characterData: true, subtree: true }});
}})()"""  # noqa: E501
_SETTLING_MS = 400  # after a reading, for the frame with the samples that have waited


@dataclass(frozen=True)
class Size:
    episodes: int = 20_000
    openings: int = 3
    filling_seconds: float = 65.0
    open_seconds: float = 90.0
    readings: int = 15


SHORT = Size(episodes=300, openings=1, filling_seconds=2.0, open_seconds=6.0, readings=3)


def measure(lab: Lab, size: Size) -> Result:
    with contextlib.closing(Browser(lab.new_path("chromium"), records=False)) as browser:
        browser.resize(1440, 900)
        run = _long_run(lab, size.episodes)
        openings = [_opening(lab, browser, run, size.episodes) for _ in range(size.openings)]
        delays, readings, shares = _live(lab, browser, size)
    start, first, second = map(median, zip(*openings, strict=True))
    third, timed_seconds = len(readings) // 3, size.filling_seconds + size.open_seconds

    def growth(key: str) -> float:
        values = [reading[key] for reading in readings]
        return fmean(values[-third:]) / fmean(values[:third])

    figures = [
        Figure("ms from a sample to the screen: median", median(delays)),
        Figure("the same: p99", float(np.quantile(delays, 0.99)), at_most=300),
        Figure("the same: worst", max(delays)),
        Figure("timed frames a second", len(delays) / timed_seconds, at_least=5),
        Figure("seconds from the command to its URL", start),
        Figure(f"seconds to open {size.episodes:,} episodes: at once", first, at_most=2),
        Figure("the same: a second visit", second, at_most=2),
    ]
    for key in readings[0]:
        figures += [
            Figure(key, readings[-1][key]),
            Figure(f"{key}: growth", growth(key), None, 1.1),
        ]
    figures += [Figure(f"% of a core: {name}", share) for name, share in shares.items()]
    return Result(figures, {"openings": openings, "delays_ms": delays, "readings": readings})


def _long_run(lab: Lab, episodes: int) -> Path:
    """A real run's folder, with these logs in place of its own."""
    master = idle_master(lab)
    master.wait_until_ready()
    master.stop()
    random = np.random.default_rng(0)
    log = ["cycle,steps,episodes,updates,return_mean,return_min,return_max"]
    rounds = ["round,steps,updates,policy_version,episodes,return_mean,return_min,return_max,trips"]
    with (master.folder / "episodes/log.episodes").open("wb") as file:
        file.write(frame(EPISODES, spec_record(pendulum_spec())))
        for number in range(episodes):
            version, slot = divmod(number, _ROUND_EVERY)
            message, steps = upload("rig"), 200 * (number + 1)
            message.episode.policy_version, message.job.key.slot = version, slot
            score = random.normal(-200, 30)
            scores = f"{score},{score - 50},{score + 50}"
            log.append(f"{number + 1},{steps},{number + 1},{steps},{scores}")
            if slot < _ROUND_EPISODES:
                message.episode.kind, message.completes_job = data_pb2.KIND_VALIDATION, True
            if not slot:
                rounds.append(f"{version + 1},{steps},{steps},{version},10,{scores},0")
            record = storage_pb2.EpisodeRecord(upload=message)
            file.write(frame(EPISODES, record.SerializeToString()))
    for name, rows in (("log.csv", log), ("validation.csv", rounds)):
        (master.folder / name).write_text("\n".join([*rows, ""]))
    return master.folder


def _serve(lab: Lab, run: Path) -> tuple[Process, str]:
    ui = lab.start("lexci", "ui", run)
    return ui, wait_until(lambda: re.search(r"http\S+", ui.output), "the URL", ui, every=0.005)[0]


def _opening(lab: Lab, browser: Browser, run: Path, episodes: int) -> list[float]:
    def has(selector: str, text: str) -> str:
        return f"document.querySelector('{selector}').textContent.includes('{text}')"

    parts = [has("#state", "Stopped"), has("#list", f"of {episodes:,} episodes")]
    parts += [has("#rounds", "travel"), "document.querySelector('#curves canvas')"]
    is_open = f"Boolean({' && '.join(parts)} && document.querySelector('#viewer canvas'))"
    times = [time.perf_counter()]
    ui, url = _serve(lab, run)
    times.append(time.perf_counter())
    for _ in range(2):
        browser.visit(url)
        wait_until(lambda: browser.js(is_open), "the page", ui)
        times.append(time.perf_counter())
    browser.visit("about:blank")
    ui.terminate()
    ui.finish()
    seconds: list[float] = np.diff(times).tolist()
    return seconds


def _live(
    lab: Lab, browser: Browser, size: Size
) -> tuple[list[float], list[dict[str, float]], dict[str, float]]:
    config = lab.config(
        target={
            "factory": f"{clocked_valve.__file__}:ClockedValve",
            "max_episode_steps": 100_000_000,
            "observation_names": ["flow [l/min]", "setpoint [l/min]", "clock [s]"],
            "action_names": ["valve [%]"],
        },
        task={"track": {"flow": {"reference": "setpoint", "tolerance": 1}}},
        algorithm={"name": "ddpg"},
        realtime={"period": clocked_valve.ClockedValve.dt, "max_overruns": 100},
        safety={"step_timeout_seconds": 60},
        exploration={"warmup_steps": 0},
        training={"schedule": "stream", "updates_per_step": NEXT_TO_NONE, "fragment_steps": 1000},
        validation=None,
        stop={"steps": None},
        fleet={"minions": 0},
    )
    master = Master(lab, config)
    minion = start_minion(lab, config, master.wait_for_address(), "rig", hardware=True)
    ui, url = _serve(lab, master.folder)
    browser.visit(url)
    box = "[...document.querySelectorAll('#scope label')].find((l) => /clock/.test(l.innerText))"
    wait_until(lambda: browser.js(f"Boolean({box})"), "samples", ui, minion, every=0.2)
    browser.js(f"{box}.click()")
    browser.js(_TIME_THE_FRAMES)
    time.sleep(size.filling_seconds)

    server, chromium = psutil.Process(ui.pid), psutil.Process(browser.process.pid)
    families = {"lexci ui": [server], "Chromium": [chromium, *chromium.children(recursive=True)]}
    readings, used = [], dict.fromkeys(families, 0.0)
    for _ in range(size.readings):
        before = {name: _processor_seconds(family) for name, family in families.items()}
        time.sleep(size.open_seconds / size.readings)
        for name, family in families.items():
            used[name] += _processor_seconds(family) - before[name]
        browser.js("timed_from = Infinity")
        # The page runs on after a collection, and may have made new garbage before it is counted.
        nodes, heap = min(_after_collection(browser) for _ in range(3))
        readings.append(
            {
                "MB of the page's heap": heap / 1e6,
                "the page's nodes": nodes,
                **{f"MB of {name}": _megabytes(family) for name, family in families.items()},
            }
        )
        browser.js(f"timed_from = Date.now() + {_SETTLING_MS}")
    delays = json.loads(browser.js("JSON.stringify([...delays.slice(0, frames_timed)])"))
    browser.visit("about:blank")
    master.stop()
    shares = {name: 100 * seconds / size.open_seconds for name, seconds in used.items()}
    return [1000 * delay for delay in delays], readings, shares


def _after_collection(browser: Browser) -> tuple[int, int]:
    """The page's nodes, and the bytes of its heap."""
    browser.call("HeapProfiler.collectGarbage")
    nodes = browser.call("Memory.getDOMCounters")["nodes"]
    return nodes, browser.call("Runtime.getHeapUsage")["usedSize"]


def _processor_seconds(family: list[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in family if each.is_running())


def _megabytes(family: list[psutil.Process]) -> float:
    """Memory that several share counts once."""
    return sum(each.memory_full_info().pss for each in family if each.is_running()) / 1e6
