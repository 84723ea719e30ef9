"""What the page can ask about one run, and the three things that it can do to it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, StringConstraints

from lexci.app.operating import last_status, resume_command
from lexci.app.operator_calls import NoMasterError
from lexci.app.watching import WatchedRun
from lexci.core.errors import LexciError, UsageError
from lexci.core.limits import TEXT_CHARACTERS
from lexci.core.scope import Samples
from lexci.core.status import LIVE, STOP_REASONS, RunStatus
from lexci.core.text import printable
from lexci.storage.episodes import SUFFIX
from lexci.storage.run_files import read_summary
from lexci.ui.downloads import policy_on_offer
from lexci.ui.episode_list import EpisodeList
from lexci.ui.episodes import Filter, Part, listed, opened, task_of
from lexci.ui.learning import Learning

_FOLLOW_SECONDS = 0.5


class Nothing(BaseModel):
    pass


class Cursor(BaseModel):
    minion: str
    cursor: str = ""


class Paging(BaseModel):
    page: NonNegativeInt = 0


class Command(BaseModel):
    verb: Literal["pause", "resume", "stop"]
    minion: Annotated[str, Field(min_length=1)] | None = None


class SetAside(BaseModel):
    ids: Annotated[list[str], Field(min_length=1)]
    reason: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=TEXT_CHARACTERS)
    ]


class Answers:
    """Its methods block. While it is entered, threads follow the run's files."""

    def __init__(self, run: WatchedRun) -> None:
        self.run, self._folder = run, run.path.resolve()
        self._heard: RunStatus | None = None  # the last status that a master gave
        self._episodes = EpisodeList(run.path / "episodes" / f"log{SUFFIX}")
        self._learning = Learning(run.path, self._episodes)
        self._done = threading.Event()
        self._problems: dict[str, str] = {}
        tasks: dict[str, Callable[[], object]] = {
            "Copying the results": run.folder,
            "Copying the episodes": lambda: run.folder(with_episodes=True),
            "Reading the episodes": lambda: self._episodes.update(lambda: not self._done.is_set()),
        }
        self._threads = [
            threading.Thread(target=self._repeat, args=task, daemon=True) for task in tasks.items()
        ]

    def __enter__(self) -> Self:
        with suppress(NoMasterError):  # it may yet come, but one that refuses us is an error now
            self.status()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        for thread in self._threads:
            thread.join(_FOLLOW_SECONDS)

    def status(self) -> RunStatus:
        try:
            status = self.run.status()
        except NoMasterError:
            # A master that was joined is gone once the run has ended, and its last files say so.
            ended = read_summary(self.run.path).get("status", "running") != "running"
            if not (ended and self.run.is_remote and self._heard):
                raise
            status = replace(last_status(self.run.path), run_dir=self._heard.run_dir)
        if status.address:
            self._heard = status
            return status
        # A latch outlasts the run, and the summary does not have it.
        latched = [minion for minion in self._heard.minions if minion.latch] if self._heard else []
        return replace(status, minions=latched)

    def name(self, status: RunStatus) -> str:
        """The master may be on either kind of system."""
        return PureWindowsPath(status.run_dir if self.run.is_remote else self._folder).name

    def now(self, _: Nothing) -> dict[str, Any]:
        status = replace(self.status(), training_curve=[], validation_curve=[])
        is_live = status.status in LIVE
        return asdict(status) | {
            "name": self.name(status),
            "is_live": is_live,
            "doing": status.doing if is_live else STOP_REASONS.get(status.doing, status.doing),
            "resume": None if self.run.is_remote else resume_command(self.run.path),
            "problems": list(self._problems.values()),
        }

    def scope(self, asked: Cursor) -> dict[str, Any]:
        reading = self.run.scope(asked.minion, asked.cursor)
        samples = [_described(each) for each in reading.samples]
        return {"cursor": reading.cursor, "state": reading.state, "samples": samples}

    def learning(self, _: Nothing) -> dict[str, Any]:
        return self._learning.curves() | {
            "policy": policy_on_offer(self.run.path),
            **task_of(self._episodes.newest_spec),
        }

    def rounds(self, asked: Paging) -> dict[str, Any]:
        return self._learning.rounds(asked.page)

    def episodes(self, asked: Filter) -> dict[str, Any]:
        return listed(self._episodes, asked)

    def episode(self, asked: Part) -> dict[str, Any]:
        return opened(self._episodes, self.run.path, asked)

    def command(self, asked: Command) -> dict[str, Any]:
        return {"warning": self.run.command(asked.verb, asked.minion)}

    def set_aside(self, asked: SetAside) -> dict[str, Any]:
        entries = [self._episodes.entry(each) for each in dict.fromkeys(asked.ids)]
        for entry in entries:
            if entry.kind != "training":
                raise UsageError(f"episode {entry.number} is of a validation, so nothing learns it")
            if entry.set_aside:
                raise UsageError(f"episode {entry.number} is set aside already")
        self.run.set_aside([entry.id for entry in entries], reason := printable(asked.reason))
        for entry in entries:
            entry.set_aside = reason  # the log will say the same, but a copy of it lags
        return {}

    def _repeat(self, name: str, task: Callable[[], object]) -> None:
        while not self._done.is_set():
            try:
                task()
                self._problems.pop(name, None)
            except NoMasterError:
                pass  # the status says so
            except (LexciError, OSError) as error:
                self._problems[name] = f"{name} has failed: {error}"
            self._done.wait(_FOLLOW_SECONDS)


def _described(samples: Samples) -> dict[str, Any]:
    return {name: value for name, value in vars(samples).items() if name != "times"} | {
        "channels": [vars(channel) for channel in samples.channels],
        "values": samples.values.T,
        "milliseconds": 1000 * samples.times[-1:],  # a large number is sent without its fraction
    }
