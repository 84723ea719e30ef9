"""A minion whose target keeps a ledger, and the audit of that ledger against the master's log."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import lexci
from benchmarks.harness.lab import Lab, Master, start_minion, wait_until
from benchmarks.harness.proxy import Proxy
from benchmarks.plants import pendulums as plants
from benchmarks.plants.pendulums import Entry


def ledger_config(lab: Lab, name: str, **sections: Any) -> Path:
    """Steps take a millisecond, so that a minion is in an episode most of the time."""
    ledger = str(lab.folder / f"{name}.ledger")
    return lab.config(
        target=plants.target(plants.LedgerPendulum, ledger=ledger, step_seconds=0.001),
        safety={"step_timeout_seconds": 60},  # a busy machine is no hung driver
        exploration={"warmup_steps": 400},
        stop={"steps": None},
        fleet={"minions": 0},
        **sections,
    )


class Loss(NamedTuple):
    minion: str
    steps_kept: int  # as a truncated episode, from the journal
    # Only for the last episode of a killed minion. Negative if its control process outlived it.
    seconds_before_kill: float | None


class Station:
    """It reaches the master through a proxy of its own."""

    def __init__(self, lab: Lab, master: Master, hardware: bool) -> None:
        self._lab, self._master, self._hardware = lab, master, hardware
        self.name = "hardware-minion" if hardware else "simulator-minion"
        self.ledger = lab.folder / f"{self.name}.ledger"
        self.link = Proxy(master.address)
        self._config = ledger_config(lab, self.name)
        self._killed_at: dict[int, float] = {}  # by process, the control process included
        self._start()

    def wait_until_working(self) -> None:
        """Until this process of the minion has finished an episode."""
        self._wait_for_episode(self._started)

    def kill_and_restart(self) -> None:
        """SIGKILL for the minion's own process. A control process has to notice by itself."""
        self.process.require_alive()
        self.process.kill()
        now = time.monotonic()
        self._killed_at.update(dict.fromkeys(self._family, now))
        self.process.wait()
        self._start()

    def wait_until_delivered(self, moment: float) -> None:
        """Until the minion has gone on past that moment, and its spool has run empty."""
        self._wait_for_episode(moment)
        self._wait_for_episode(time.monotonic())
        spool = self._lab.folder / self.name
        wait_until(
            lambda: not any(spool.glob("run-*/*.episodes")),
            "an empty spool",
            self.process,
            self._master.process,
        )

    def finished(self, before: float) -> list[Entry]:
        return [entry for entry in plants.read_ledger(self.ledger) if entry.time < before]

    def seconds_before_kill(self) -> dict[Entry, float]:
        """For the last episode of each killed process."""
        last = {entry.process: entry for entry in plants.read_ledger(self.ledger)}
        return {e: self._killed_at[p] - e.time for p, e in last.items() if p in self._killed_at}

    def losses(self, stored: dict[int, list[lexci.Episode]], before: float) -> list[Loss]:
        """The finished episodes that the master does not hold whole, unaltered and usable."""
        losses, ages = [], self.seconds_before_kill()
        for entry in self.finished(before):
            copies = [copy for copy in stored.get(entry.token, []) if not copy.set_aside]
            if not any(plants.fingerprint(c.rewards.tolist()) == entry.fingerprint for c in copies):
                losses.append(Loss(self.name, max(map(len, copies), default=0), ages.get(entry)))
        return losses

    def _start(self) -> None:
        self._started = time.monotonic()
        self.process = start_minion(
            self._lab, self._config, self.link.address, self.name, self._hardware
        )
        self._family = {self.process.pid}

    def _wait_for_episode(self, after: float) -> None:
        def finished() -> bool:
            self.process.require_alive()
            self._family |= {member.pid for member in self.process.family()}
            entries = plants.read_ledger(self.ledger)
            return any(e.time > after and e.process in self._family for e in entries)

        wait_until(finished, f"an episode of {self.name}", self.process, self._master.process)


def stored_by_token(master: Master) -> dict[int, list[lexci.Episode]]:
    """Every episode in the run's log, whole or cut off, under the token that its target gave it."""
    stored = defaultdict(list)
    for episode in lexci.load_episodes(master.folder, include_set_aside=True):
        stored[int(episode.aux[plants.TOKEN][0])].append(episode)
    return dict(stored)
