"""One run, for a program that follows it for a long time."""

import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from lexci.app.operating import (
    Operator,
    endpoint_in,
    last_status,
    no_master_in,
    set_aside_in_folder,
)
from lexci.app.operator_calls import Caller, OlderMasterError
from lexci.app.run_copy import RunCopy
from lexci.core.errors import UsageError
from lexci.core.scope import ScopeReading
from lexci.core.status import RunStatus
from lexci.master.persistence.run_folder import read_run_file
from lexci.storage.episodes import SUFFIX
from lexci.storage.locked_folder import is_in_use
from lexci.wire.scope_codec import decode_reading
from lexci.wire.session_codec import VERBS, decode_status
from lexci.wire.transport import Endpoint
from lexci.wire.v1 import operator_pb2 as pb

_POLL_SECONDS = 2.0  # after which a master counts as lost
_ACT_SECONDS = 10.0
_FILE_SECONDS = 30.0
_NO_SCOPE_SECONDS = 0.5


class WatchedRun:
    """Live or finished, here or on another machine. Safe across threads.

    A call is tried once, and raises NoMasterError if nobody answers. The next call dials again,
    so it finds a resumed run. Another run at the same address refuses every call.
    """

    def __init__(self, operator: Operator) -> None:
        self._endpoint, self._caller = operator.endpoint, Caller()
        self._folder_lock = threading.Lock()  # or one thread would take another for a master
        self._copy: RunCopy | None = None
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self.is_remote = operator.folder is None
        if operator.folder is None:
            self._temporary = tempfile.TemporaryDirectory("", "lexci-", ignore_cleanup_errors=True)
            self.path, self._run_id = Path(self._temporary.name), ""
            self._copy = RunCopy(self.path, self._read_file)
        else:
            self.path, self._run_id = operator.folder, read_run_file(operator.folder).id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._caller.close()
        if self._temporary:
            self._temporary.cleanup()

    def status(self) -> RunStatus:
        """Of a folder without a master, it is the summary's, and has no address."""
        if self._is_at_rest():
            return replace(last_status(self.path), run_id=self._run_id)
        request = pb.GetStatusRequest(run_id=self._run_id)
        status = decode_status(
            self._caller.call(self._master(), "GetStatus", request, _POLL_SECONDS)
        )
        self._run_id = self._run_id or status.run_id
        return status

    def command(self, verb: str, minion: str | None) -> str:
        """Returns a warning, or nothing."""
        request = pb.CommandRequest(verb=VERBS.number(verb), minion=minion)
        warning: str = self._call("Command", request, _ACT_SECONDS, reuse=False).warning
        return warning

    def set_aside(self, episode_ids: Sequence[str], reason: str) -> None:
        if self._is_at_rest():
            with self._folder_lock:
                if set_aside_in_folder(self.path, episode_ids, reason):
                    return
        request = pb.SetAsideRequest(episode_ids=episode_ids, reason=reason)
        self._call("SetAside", request, _ACT_SECONDS, reuse=False)

    def scope(self, minion: str, cursor: str = "") -> ScopeReading:
        """Waits up to half a second for samples. They are sent while such calls follow."""
        request = pb.ReadScopeRequest(minion=minion, cursor=cursor)
        try:
            return decode_reading(self._call("ReadScope", request, _POLL_SECONDS + 1))
        except OlderMasterError:
            time.sleep(_NO_SCOPE_SECONDS)
            return ScopeReading("unsupported")

    def folder(self, with_episodes: bool = False) -> Path:
        """`path`. If that is a copy, this brings it up to date first."""
        if self._copy:
            try:
                files = self._call("ListFiles", pb.ListFilesRequest(), _POLL_SECONDS).files
                self._copy.update(f for f in files if with_episodes or not f.name.endswith(SUFFIX))
            except OlderMasterError:
                raise UsageError(
                    "this master's lexci is too old to share the run's files; "
                    "run lexci ui on its machine, or upgrade it and resume"
                ) from None
            except OSError as error:
                raise UsageError(
                    f"cannot copy the run to {self.path}: {error.strerror}; "
                    "set TMPDIR to a folder with more room"
                ) from None
        return self.path

    def _read_file(self, name: str, offset: int, length: int) -> pb.ReadFileResponse:
        request = pb.ReadFileRequest(name=name, offset=offset, length=length)
        part: pb.ReadFileResponse = self._call("ReadFile", request, _FILE_SECONDS)
        return part

    def _call(self, method: str, request: Any, timeout: float, reuse: bool = True) -> Any:
        if self._is_at_rest():
            raise no_master_in(self.path)
        request.run_id = self._run_id or self.status().run_id
        return self._caller.call(self._master(), method, request, timeout, reuse)

    def _is_at_rest(self) -> bool:
        with self._folder_lock:
            return not (self.is_remote or is_in_use(self.path))

    def _master(self) -> Endpoint:
        if self._endpoint is not None and self.is_remote:
            return self._endpoint
        return endpoint_in(self.path)
