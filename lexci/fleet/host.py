"""The Ray actor that runs one ordinary minion on its node, as a process of its own."""

import contextlib
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

from lexci.core.errors import LexciError, UsageError
from lexci.core.version import __version__
from lexci.fleet.child import start_minion
from lexci.storage.files import state_folder, write_atomically

CONFIG, JOIN = ".config.yaml", ".join.json"  # among a setup's files


@dataclass(frozen=True)
class MinionSetup:
    """What all minions of a run get."""

    version: str
    run_id: str
    files: dict[str, tuple[bytes, bool]]  # by relative path: content, and whether it is a program
    cwd: str  # the master's, among those paths
    folder: str | None  # for spools and output; None: in the node's state folder
    env: dict[str, str] | None  # None: the node's


@dataclass(frozen=True)
class HostReport:
    output: bytes  # the minion's, since the last report
    status: int | None  # None while it runs
    failure: LexciError | None


class Host:
    def node(self) -> str:
        import ray

        return str(ray.get_runtime_context().get_node_id())

    def start(self, name: str, arguments: list[str], setup: MinionSetup) -> HostReport:
        if setup.version != __version__:
            problem = f"a node has lexci {__version__} and the master {setup.version}"
            return HostReport(b"", 2, UsageError(f"{problem}; install the same on all"))
        self._name, self._folder = name, Path(setup.folder or _node_folder(setup.run_id))
        self._run_folder, self._run_id = setup.folder, setup.run_id
        files, spool = self._folder / f"{name}.files", self._folder / name
        _unpack(setup, files)
        # The same on any node, so that a replacement takes the seat of one that has gone silent.
        spool.mkdir(exist_ok=True)
        write_atomically(spool / "identity", f"{setup.run_id}-{name}".encode(), sync=False)
        arguments = [str(files / CONFIG), "--join", str(files / JOIN), *arguments]
        (output := self._folder / f"{name}.log").touch()
        self._sent = output.stat().st_size
        self._minion = start_minion(name, arguments, self._folder, files / setup.cwd, setup.env)
        return self.report(0)

    def report(self, wait: float) -> HostReport:
        status, output = self._minion.status_within(wait), b""
        if status is not None:
            self._minion.kill_leftovers()
        if self._run_folder is None:
            with self._minion.log.open("rb") as file:
                file.seek(self._sent)
                self._sent += len(output := file.read(2**20))
        return HostReport(output, status, self._minion.failure() if status else None)

    def stop(self, patience: float) -> tuple[HostReport, str]:
        """The last report, and where episodes are left, if any are."""
        self._minion.stop(patience)
        return self.report(0), tidy(self._name, self._run_folder, self._run_id)


def tidy(name: str, run_folder: str | None, run_id: str) -> str:
    """Remove all that a minion had on this node but for episodes. Returns where those are."""
    folder = Path(run_folder or _node_folder(run_id))
    shutil.rmtree(folder / f"{name}.files", ignore_errors=True)
    if run_folder is not None:
        return ""
    (folder / f"{name}.log").unlink(missing_ok=True)
    if any((folder / name).rglob("*.episodes")):
        return f"{socket.gethostname()}:{folder / name}"
    shutil.rmtree(folder / name, ignore_errors=True)
    with contextlib.suppress(OSError):  # other minions are still there
        folder.rmdir()
    return ""


def _node_folder(run_id: str) -> Path:
    return state_folder() / "fleets" / run_id


def _unpack(setup: MinionSetup, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700, parents=True, exist_ok=True)  # it holds the token
    (folder / setup.cwd).mkdir(parents=True, exist_ok=True)
    for name, (content, is_program) in setup.files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o700 if is_program else 0o600)
