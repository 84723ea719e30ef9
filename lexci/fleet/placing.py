"""The driver of a fleet: places a host for each minion on Ray, and replaces those that are lost."""

import contextlib
import logging
import os
import sys
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from lexci.config import yaml_reader
from lexci.config.loader import load_config
from lexci.config.schema import Config
from lexci.core.address import Address
from lexci.core.errors import INTERRUPTED, LexciError
from lexci.core.version import __version__
from lexci.fleet.cluster import connected, reserving
from lexci.fleet.driver import drive
from lexci.fleet.host import CONFIG, JOIN, Host, HostReport, MinionSetup, tidy
from lexci.fleet.minions import PlannedMinion, planned_minions
from lexci.fleet.shipping import files_to_ship, mirrored, relocated
from lexci.storage.join_file import JOIN_FILE, read_join_file

log = logging.getLogger("lexci.fleet")

_LEAVING_SECONDS = 15.0
_UNPLACED_SECONDS = 30.0  # before it is said
_SETTLED_SECONDS = 60.0  # a minion that is lost after that was lost by bad luck
_EARLY_LOSSES = 5  # in a row, before a minion is given up


@dataclass(eq=False)
class _Place:
    minion: PlannedMinion
    actor: Any = None
    node: str = ""  # empty until Ray has placed it
    started: bool = False
    since: float = 0.0
    early_losses: int = 0
    former_nodes: set[str] = field(default_factory=set)


class _Placer:
    def __init__(self, config: Config, setup: MinionSetup, folder: Path) -> None:
        import ray

        self._ray, self._setup, self._folder = ray, setup, folder
        self._shared = ray.put(setup)
        self._resources = {"CPU": 1, **config.fleet.resources} if config.fleet.address else {}
        self._places = [_Place(minion) for minion in planned_minions(config)]
        self._calls: dict[Any, _Place] = {}  # one for each place whose minion has not ended
        self._failure: LexciError | None = None
        self._said_unplaced = False

    def keep(self, stopping: threading.Event) -> None:
        """Until told to stop, or until no minion is left."""
        for place in self._places:
            self._place(place)
        while self._calls and not stopping.is_set():
            answered, _ = self._ray.wait([*self._calls], num_returns=len(self._calls), timeout=0.2)
            for call in answered:
                self._hear(self._calls.pop(call), call)
            self._say_unplaced()
        if self._failure and not self._calls:
            raise self._failure

    def clear(self) -> None:
        ray = self._ray
        stops = {p.actor.stop.remote(_LEAVING_SECONDS): p for p in self._places if p.started}
        for place, (report, left) in self._answers(stops):
            self._copy_output(place, report)
            self._say_left(left)
            place.former_nodes.discard(place.node)
        for place in self._places:
            ray.kill(place.actor)
        alive, calls = {node["NodeID"] for node in ray.nodes() if node["Alive"]}, {}
        for place in self._places:
            for node in place.former_nodes & alive:
                there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, False)
                task = ray.remote(num_cpus=0, scheduling_strategy=there)(tidy)
                call = task.remote(place.minion.name, self._setup.folder, self._setup.run_id)
                calls[call] = place
        for _, left in self._answers(calls):
            self._say_left(left)

    def _answers(self, calls: dict[Any, _Place]) -> list[tuple[_Place, Any]]:
        """Those that come in time."""
        ray, answers = self._ray, []
        for call in ray.wait([*calls], num_returns=len(calls), timeout=_LEAVING_SECONDS + 5)[0]:
            with contextlib.suppress(ray.exceptions.RayError):
                answers.append((calls[call], ray.get(call)))
        return answers

    def _place(self, place: _Place) -> None:
        options = {**reserving(self._resources), "scheduling_strategy": "SPREAD"}
        place.actor = self._ray.remote(**options)(Host).remote()
        place.node, place.started, place.since = "", False, time.monotonic()
        self._calls[place.actor.node.remote()] = place

    def _hear(self, place: _Place, call: Any) -> None:
        minion = place.minion
        try:
            answer = self._ray.get(call)
        except self._ray.exceptions.RayError as error:
            lines = str(error).strip().splitlines()
            self._replace(place, lines[-1] if lines else type(error).__name__)
            return
        if not place.node:
            place.node, place.since = answer, time.monotonic()
            place.former_nodes.add(answer)
            call = place.actor.start.remote(minion.name, minion.arguments, self._shared)
            self._calls[call] = place
            return
        place.started = True
        self._copy_output(place, answer)
        if answer.status is None:
            self._calls[place.actor.report.remote(1.0)] = place
        elif answer.status < 0 or answer.status == INTERRUPTED:
            self._replace(place, str(answer.failure))
        else:
            self._end(place, answer.failure)

    def _replace(self, place: _Place, why: str) -> None:
        print(f"{place.minion.name} is lost: {why}", flush=True)
        early = not place.node or time.monotonic() - place.since < _SETTLED_SECONDS
        place.early_losses = place.early_losses + 1 if early else 0
        if place.early_losses >= _EARLY_LOSSES:
            problem = f"{place.minion.name} was lost {_EARLY_LOSSES} times in a row: {why}"
            advice = "" if place.node else "; is lexci installed on every node?"
            self._end(place, LexciError(problem + advice))
            return
        log.warning("%s is lost and is placed again", place.minion.name)
        self._ray.kill(place.actor)
        self._place(place)

    def _end(self, place: _Place, failure: LexciError | None) -> None:
        self._ray.kill(place.actor)  # which frees its resources
        place.started = False
        if failure and self._calls:
            log.warning("%s has ended: %s", place.minion.name, failure)
        self._failure = failure or self._failure

    def _copy_output(self, place: _Place, report: HostReport) -> None:
        if report.output:
            path = self._folder / f"{place.minion.name}.log"
            with contextlib.suppress(OSError), path.open("ab") as file:
                file.write(report.output)

    def _say_unplaced(self) -> None:
        due = time.monotonic() - _UNPLACED_SECONDS
        waiting = sum(not place.node and place.since < due for place in self._calls.values())
        if waiting and not self._said_unplaced and self._resources:
            needs = ", ".join(f"{amount:g} {name}" for name, amount in self._resources.items())
            log.warning("%d minions wait for a node that has %s free", waiting, needs)
        self._said_unplaced = bool(waiting)

    def _say_left(self, spool: str) -> None:
        if spool:
            log.warning("episodes are left in %s; lexci import makes a dataset of them", spool)


def _work(run: Path, config_file: Path, run_id: str, stopping: threading.Event) -> None:
    config, cwd, folder = load_config(config_file), Path.cwd(), run / "minions"
    paths, address = files_to_ship(config, cwd), config.fleet.address
    files = {mirrored(path): (path.read_bytes(), os.access(path, os.X_OK)) for path in paths}
    files[CONFIG] = yaml_reader.dump(relocated(config, paths)).encode(), False
    files[JOIN] = (run / JOIN_FILE).read_bytes(), False
    with connected(address, "fleet.address", min(config.fleet.minions, os.cpu_count() or 1)) as env:
        _say_if_unreachable(read_join_file(run / JOIN_FILE).addresses)
        spools = None if address else str(folder)
        placer = _Placer(
            config, MinionSetup(__version__, run_id, files, mirrored(cwd), spools, env), folder
        )
        try:
            placer.keep(stopping)
        finally:
            placer.clear()


def _say_if_unreachable(addresses: tuple[str, ...]) -> None:
    import ray

    hosts = {node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}
    if len(hosts) > 1 and all(Address.parse(address).is_loopback for address in addresses):
        log.warning("link.listen is on loopback, so minions on other nodes cannot join")


if __name__ == "__main__":
    drive(
        partial(_work, Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]),
        patience=3 * _LEAVING_SECONDS,
    )
