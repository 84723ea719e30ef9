"""What an operator does to a run, live or not."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from lexci.app.operator_calls import Caller
from lexci.app.operator_calls import NoMasterError as NoMasterError
from lexci.app.run_dirs import RUNS, newest_run_dir
from lexci.core.episode import Episode
from lexci.core.errors import UsageError
from lexci.core.shell import command_line
from lexci.core.status import PolicyStatus, RunStatus
from lexci.core.text import printable
from lexci.storage.episode_log import EpisodeLog
from lexci.storage.episodes import stored_uploads
from lexci.storage.files import InUseError
from lexci.storage.join_file import OPERATOR_FILE, read_join_file
from lexci.storage.locked_folder import LockedFolder, is_in_use
from lexci.storage.run_files import CONFIG_FILE, RUN_FILE, is_run, read_summary
from lexci.wire.session_codec import VERBS, decode_status
from lexci.wire.transport import Endpoint
from lexci.wire.v1 import operator_pb2 as pb

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10.0
_RETRY_SECONDS = 0.1
_LOOK_SECONDS = 0.2  # a live page holds the lock for an instant, to see whether it is free


@dataclass(frozen=True)
class Operator:
    """Reaches a master through its run folder or, with no folder, at an endpoint."""

    folder: Path | None = None
    endpoint: Endpoint | None = None

    def __post_init__(self) -> None:
        if self.folder is not None and not is_run(self.folder):
            raise UsageError(f"{self.folder} is no run folder")

    def status(self) -> RunStatus:
        """Live, or else as the run folder's summary has it."""
        try:
            return decode_status(self._call("GetStatus", pb.GetStatusRequest()))
        except NoMasterError:
            if self.folder is None or is_in_use(self.folder):
                raise
            return last_status(self.folder)

    def command(self, verb: str, minion: str | None) -> None:
        answer = self._call("Command", pb.CommandRequest(verb=VERBS.number(verb), minion=minion))
        if answer.warning:
            log.warning("%s", answer.warning)

    def set_aside(self, chosen: Callable[[Episode], bool], reason: str) -> list[str]:
        """The ids of the training episodes that are set aside now and were not before."""
        assert self.folder is not None
        episodes = (upload.episode for _, upload in stored_uploads(self.folder))
        usable = (e for e in episodes if e.kind == "training" and not e.set_aside)
        ids = list(dict.fromkeys(episode.id for episode in usable if chosen(episode)))
        if ids and not set_aside_in_folder(self.folder, ids, reason):
            self._call("SetAside", pb.SetAsideRequest(episode_ids=ids, reason=reason))
        return ids

    def _call(self, method: str, request: Any) -> Any:
        if self.folder is None:
            assert self.endpoint is not None
            return self._call_at(self.endpoint, method, request)
        # A master holds its folder a little longer than its port, at its start and at its end.
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        # Without the lock held, the address in the folder may by now be another run's.
        while is_in_use(self.folder):
            try:
                return self._call_at(endpoint_in(self.folder), method, request)
            except NoMasterError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY_SECONDS)
        raise no_master_in(self.folder)

    def _call_at(self, endpoint: Endpoint, method: str, request: Any) -> Any:
        with contextlib.closing(Caller()) as caller:
            return caller.call(endpoint, method, request, _TIMEOUT_SECONDS)


def set_aside_in_folder(folder: Path, episode_ids: Iterable[str], reason: str) -> bool:
    """False if a master holds the folder."""
    try:
        with (
            contextlib.closing(LockedFolder(folder, "", _LOOK_SECONDS)),
            contextlib.closing(EpisodeLog(folder / "episodes")) as stored,
        ):
            stored.set_aside(episode_ids, printable(reason))
    except InUseError:
        return False
    return True


def endpoint_in(folder: Path) -> Endpoint:
    """That of the master which holds the folder."""
    if not (file := folder / OPERATOR_FILE).exists():
        raise NoMasterError(f"the master in {folder} is still starting")
    return read_join_file(file)


def resume_command(folder: Path) -> str:
    return command_line(["lexci-master", str(folder / CONFIG_FILE), "--resume"])


def no_master_in(folder: Path) -> NoMasterError:
    again = resume_command(folder)
    return NoMasterError(f"no master is running in {folder}; to go on with that run: {again}")


def meant_run() -> Path:
    """Where none is named: the one under runs/ that is live, or else the newest."""
    folders = sorted(file.parent for file in RUNS.glob(f"*/{RUN_FILE}"))
    if len(live := [folder for folder in folders if is_in_use(folder)]) > 1:
        raise UsageError(f"several runs are live; name one of {', '.join(map(str, live))}")
    return live[0] if live else newest_run_dir()


def last_status(folder: Path) -> RunStatus:
    summary = read_summary(folder)
    known = {f.name: summary[f.name] for f in fields(RunStatus) if f.name in summary}
    known["policies"] = [PolicyStatus(**each) for each in known.get("policies", ())]
    known["objection"] = summary.get("objection") or ""
    known["baseline_return"] = (summary.get("baseline") or {}).get("return")
    status = RunStatus(run_dir=str(folder), doing=summary.get("stop_reason") or "", **known)
    if status.status == "running":
        status.status, status.doing = "interrupted", "its master was killed"
    return status
