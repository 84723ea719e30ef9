"""Durable ingest of 200-step episodes, against a bare gRPC call with fdatasync.

One client sends the same episodes, one at a time, to three servers on the same disk: one that only
appends and syncs them, the master's service with no learner beside it, and a whole master. They
take turns, and each figure is the median of the turns' ratios. The whole master does not train,
but fills its replay memory and writes a row of its logs for each episode meanwhile, and the next
turn waits until it has caught up.
"""

import contextlib
import re
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import lexci
from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab, Master, wait_until
from benchmarks.harness.uploads import Client, idle_master

_WARM_UP = 20
_REAL = ("service alone", "whole master")


@dataclass(frozen=True)
class Size:
    turns: int = 5
    episodes: int = 1000  # in each turn


SHORT = Size(turns=2, episodes=50)


def measure(lab: Lab, size: Size) -> Result:
    master, alone = idle_master(lab), lab.new_path("alone")
    addresses = {
        "bare": _serve(lab, "benchmarks.programs.bare_server", lab.new_path("bare.bin")),
        "service alone": _serve(lab, "benchmarks.programs.service_alone", alone),
        "whole master": master.wait_until_ready(),
    }
    rates: dict[str, list[float]] = {name: [] for name in addresses}
    sent = 0
    with contextlib.ExitStack() as stack:
        clients = {
            n: stack.enter_context(contextlib.closing(Client(a))) for n, a in addresses.items()
        }
        for count in [_WARM_UP] + [size.episodes] * size.turns:
            requests = {name: clients[name].requests(count) for name in _REAL}
            requests["bare"], sent = requests["whole master"], sent + count
            for name, client in clients.items():
                rates[name].append(_rate(client, requests[name]))
            _wait_for_episodes(master, sent)
    master.kill()  # what was acknowledged must be there without an orderly end

    rates = {name: values[1:] for name, values in rates.items()}
    stored = sum(len({e.id for e in lexci.load_episodes(run)}) for run in (master.folder, alone))
    figures = [Figure("bytes in a request", len(requests["bare"][0]))]
    figures += [Figure(f"episodes a second, {name}", median(rates[name])) for name in rates]
    for name in _REAL:
        ratio = median(real / bare for real, bare in zip(rates[name], rates["bare"], strict=True))
        figures.append(Figure(f"ratio, {name}", ratio, at_least=0.5))
    figures.append(Figure("acknowledged episodes that are missing", 2 * sent - stored, at_most=0))
    return Result(figures, rates)


def _serve(lab: Lab, module: str, path: Path) -> str:
    server = lab.start(module, path)
    return wait_until(lambda: re.search(r"(127\S+)\n", server.output), "its port", server)[1]


def _rate(client: Client, requests: list[bytes]) -> float:
    began = time.perf_counter()
    client.store(requests)
    return len(requests) / (time.perf_counter() - began)


def _wait_for_episodes(master: Master, count: int) -> None:
    master.wait_for(lambda status: status.episodes >= count, "the replay memory")
