"""A run's folder: who owns it, and its small files."""

import contextlib
import json
import shutil
from functools import reduce
from pathlib import Path
from secrets import token_hex
from typing import Any, NamedTuple

from lexci.config.loader import dump_config
from lexci.config.schema import Config
from lexci.core.errors import UsageError
from lexci.core.policy import Policy
from lexci.storage.files import hold_lock, write_atomically
from lexci.storage.join_file import OPERATOR_FILE
from lexci.storage.policies import save_policy
from lexci.storage.run_files import CONFIG_FILE, LOCK_FILE, RUN_FILE, SUMMARY_FILE, is_run

FORMAT_VERSION = 1

_PAUSES_FILE = "paused.json"
_VERSIONS_RESERVED = 100_000  # at a time, so that a new policy costs no write
_LOCK_WAIT_SECONDS = 1.0  # lexci status holds the lock for an instant, to see whether it is free

# The networks, the replay memory or the logged batches are built on these.
_FIXED_KEYS = (
    *("seed", "init_from", "algorithm.name", "algorithm.hidden", "algorithm.critic_hidden"),
    *("algorithm.activation", "algorithm.critic_layer_norm", "algorithm.gamma"),
    *("algorithm.scale_observations", "algorithm.scale_rewards", "algorithm.critics"),
    *("algorithm.preset", "algorithm.temperature"),
    *("algorithm.shared_trunk", "algorithm.convolutions", "algorithm.gaussian"),
    *("algorithm.sigma", "algorithm.initial_sigma"),
    *("algorithm.gru_size", "ensemble.members", "ensemble.bootstrap_share"),
    *("replay.prioritized", "replay.alpha", "replay.unit"),
    *("postprocess.n_step", "postprocess.her", "training.schedule"),
    *("recordings.prefill", "recordings.demonstrations"),
)


class RunFile(NamedTuple):
    id: str
    next_policy_version: int  # the first that is certainly unused
    fixed: dict[str, Any]  # kept here, because people edit the folder's config.yaml
    unstated: list[str]  # what hardware needs stated, and config.yaml has only as a default


def check_run_folder(path: Path, config: Config, resume: bool) -> None:
    """Raise unless a run can start, or resume, there. Nothing is written."""
    begun = is_run(path)
    if resume and not begun:
        raise UsageError(f"{path} holds no run to resume; leave out --resume, or fix --run-dir")
    if not resume and begun:
        raise UsageError(f"{path} holds a run; add --resume, or choose another --run-dir")
    if not resume and not is_vacant(path, RUN_FILE):
        raise UsageError(f"{path} is not an empty folder; choose another --run-dir")
    if resume:
        before = read_run_file(path)
        config.disown_defaults(before.unstated, path / CONFIG_FILE)
        for key, new in _fixed_values(config).items():
            if (old := before.fixed.get(key, new)) != new:
                raise config.error(key, f"is {new}, but the run to resume has {old}; set it back")


def is_vacant(path: Path, first_file: str) -> bool:
    """Missing, or empty but for what a process leaves that was killed in writing its first file."""
    if not path.is_dir():
        return not path.exists()
    return {entry.name for entry in path.iterdir()} <= {LOCK_FILE, f".{first_file}.tmp"}


def _fixed_values(config: Config) -> dict[str, Any]:
    values = config.model_dump(mode="json")
    return {key: reduce(lambda v, k: v and v[k], key.split("."), values) for key in _FIXED_KEYS}


def read_run_file(folder: Path) -> RunFile:
    path = folder / RUN_FILE
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT_VERSION:
            raise UsageError(f"{folder} has run format {fields['format']}; upgrade lexci")
        version, unstated = int(fields["next_policy_version"]), list(fields["unstated"])
        return RunFile(str(fields["id"]), version, dict(fields["fixed"]), unstated)
    except (ValueError, KeyError, TypeError):
        raise UsageError(
            f"{path} is damaged; lexci import can still make a dataset of the run's episodes"
        ) from None


class RunFolder:
    """Making one takes the folder's lock."""

    def __init__(self, path: Path, config: Config, resume: bool) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self._made = [folder for folder in (path, *path.parents) if not folder.exists()]
        try:
            with contextlib.ExitStack() as on_failure:
                path.mkdir(parents=True, exist_ok=True)
                taken = f"another master is using {path}"
                self._lock = hold_lock(path / LOCK_FILE, taken, _LOCK_WAIT_SECONDS)
                on_failure.callback(self.close)
                check_run_folder(path, config, resume)  # again, now that nobody can change it
                (path / OPERATOR_FILE).unlink(missing_ok=True)  # its port may be another run's
                self.id, self._version = read_run_file(path)[:2] if resume else (token_hex(8), 1)
                self._settings = _fixed_values(config), config.unstated_for_hardware()
                self._reserve_versions()
                (path / "policies").mkdir(exist_ok=True)
                on_failure.pop_all()
        except OSError as error:
            raise UsageError(f"cannot write to {path}: {error.strerror}") from None

    def write_config(self, config: Config) -> None:
        write_atomically(self.path / CONFIG_FILE, dump_config(config).encode())

    def next_policy_version(self) -> int:
        if self._version >= self._reserved:
            self._reserve_versions()
        self._version += 1
        return self._version - 1

    def save_policy(self, name: str, policy: Policy) -> None:
        save_policy(policy, self.path / "policies" / f"{name}.lexci")

    def write_summary(self, summary: dict[str, Any]) -> None:
        text = json.dumps(summary, indent=2) + "\n"
        write_atomically(self.path / SUMMARY_FILE, text.encode(), sync=False)

    def save_pauses(self, pauses: list[str | None]) -> None:
        """Somebody may be working on a paused bench, so a pause outlasts the master."""
        if pauses:
            write_atomically(self.path / _PAUSES_FILE, json.dumps(pauses).encode() + b"\n")
        else:
            (self.path / _PAUSES_FILE).unlink(missing_ok=True)

    def load_pauses(self) -> list[str | None]:
        """Minions' names, and None for the whole run, which is also what damage counts as."""
        try:
            return [
                name and str(name) for name in json.loads((self.path / _PAUSES_FILE).read_bytes())
            ]
        except FileNotFoundError:
            return []
        except (OSError, ValueError, TypeError):
            return [None]

    def close(self) -> None:
        self._lock.release()

    def discard(self) -> None:
        """Undo a new run that never got to record anything."""
        self.close()
        for entry in self.path.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for folder in self._made:
            if any(folder.iterdir()):
                break
            folder.rmdir()

    def _reserve_versions(self) -> None:
        reserved = self._version + _VERSIONS_RESERVED
        fields = {"format": FORMAT_VERSION, **RunFile(self.id, reserved, *self._settings)._asdict()}
        write_atomically(self.path / RUN_FILE, json.dumps(fields).encode() + b"\n")
        self._reserved = reserved
