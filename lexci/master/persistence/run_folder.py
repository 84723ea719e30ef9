"""A run's folder: who owns it, and its small files."""

import contextlib
import json
import re
from collections.abc import Collection
from functools import reduce
from pathlib import Path
from secrets import token_hex
from typing import Any, NamedTuple

from lexci.config.conditions import Conditions, checksum_of_task, conditions_of
from lexci.config.loader import dump_config, load_stored_config
from lexci.config.schema import Config
from lexci.core.errors import DataError, LexciError, UsageError
from lexci.core.policy import Policy
from lexci.core.team import Team
from lexci.master.persistence.checkpoints import next_checkpoint
from lexci.master.persistence.recordings import DEMONSTRATIONS, PREFILL, Recordings
from lexci.offline.policies import carried_policy
from lexci.storage.episode_log import EpisodeLog
from lexci.storage.files import write_atomically
from lexci.storage.join_file import JOIN_FILE, OPERATOR_FILE
from lexci.storage.locked_folder import LockedFolder, check_folder
from lexci.storage.policies import load_policy, save_policy
from lexci.storage.revisions import Revision, with_latest_names
from lexci.storage.run_files import CONFIG_FILE, RUN_FILE, SUMMARY_FILE, keep_config
from lexci.targets.mapping import map_controller

FORMAT_VERSION = 1

_PAUSES_FILE = "paused.json"
_SPARE_FILE = "run.spare.json"  # nothing else has what is in run.json
_PROPOSED_FILE = "minions/config.yaml"
# What a master writes before it is known whether the command is refused.
_REPLACED = (RUN_FILE, _SPARE_FILE, JOIN_FILE, OPERATOR_FILE, "secrets.json")
_MADE = ("policies", *(f"recordings/{role}.episodes" for role in (PREFILL, DEMONSTRATIONS)))
_MADE_BY_A_NEW_RUN = (
    *(CONFIG_FILE, SUMMARY_FILE, _PAUSES_FILE, "configs/001.yaml", "log.csv", "validation.csv"),
    *("policies/best.lexci", "policies/latest.lexci", "checkpoints/*.checkpoint"),
    *("tensorboard/events.*.lexci", "lexci2/log.csv", "lexci2/*_Data"),
)
_VERSIONS_RESERVED = 100_000  # at a time, so that a new policy costs no write
_LOCK_WAIT_SECONDS = 1.0  # lexci status holds the lock for an instant, to see whether it is free

# The networks, the replay memory or the logged batches are built on these.
_FIXED_KEYS = (
    *("seed", "defaults_version", "init_from"),
    *("algorithm.name", "algorithm.hidden", "algorithm.critic_hidden"),
    *("algorithm.activation", "algorithm.critic_layer_norm", "algorithm.gamma"),
    *("algorithm.scale_observations", "algorithm.scale_rewards", "algorithm.critics"),
    *("algorithm.preset", "algorithm.temperature", "algorithm.average_actor"),
    *("algorithm.shared_trunk", "algorithm.convolutions", "algorithm.gaussian"),
    *("algorithm.sigma", "algorithm.initial_sigma"),
    *("algorithm.gru_size", "ensemble.members", "ensemble.bootstrap_share"),
    *("replay.prioritized", "replay.alpha", "replay.unit"),
    *("postprocess.n_step", "postprocess.her", "training.schedule"),
    *("recordings.prefill", "recordings.demonstrations"),
)
_OF_EACH_POLICY = ("init_from", "algorithm.", "replay.", "postprocess.")


class RunFile(NamedTuple):
    id: str
    next_policy_version: int  # the first that is certainly unused
    fixed: dict[str, Any]  # kept here, because people edit the folder's config.yaml
    unstated: list[str]  # what hardware needs stated, and config.yaml has only as a default
    conditions: Conditions | None  # of the scores in checkpoints that do not state their own


def check_run_folder(path: Path, config: Config, resume: bool) -> None:
    """Raise unless a run can start, or resume, there. Nothing is written."""
    check_folder(path, RUN_FILE, resume)
    if resume:
        before = read_run_file(path)
        config.disown_defaults(before.unstated, path / CONFIG_FILE)
        now = _fixed_values(config)
        if (old := before.fixed.get("policies", "none")) != (new := now.get("policies", "none")):
            problem = f"are {new}, but the run to resume has {old}"
            raise config.error("policies", f"{problem}; start a new run, with init_from")
        for key, new in now.items():
            if (old := before.fixed.get(key, new)) != new:
                raise config.error(key, f"is {new}, but the run to resume has {old}; set it back")


def _fixed_values(config: Config) -> dict[str, Any]:
    values = config.model_dump(mode="json")
    fixed: dict[str, Any] = {
        key: reduce(lambda v, k: v and v[k], key.split("."), values) for key in _FIXED_KEYS
    }
    if not config.policies:
        return fixed
    own_keys = [key for key in fixed if key.startswith(_OF_EACH_POLICY)]
    fixed = {key: value for key, value in fixed.items() if key not in own_keys}
    fixed["replay.mode"] = config.replay.mode
    fixed["policies"] = "; ".join(
        f"{name}{' frozen' * bool(each.frozen)} for {', '.join(each.agent_names)}"
        for name, each in sorted(config.policies.items())
    )
    for name, own in config.learning_policies.items():
        fixed |= {f"policies.{name}.{k}": v for k, v in _fixed_values(own).items() if k in own_keys}
    return fixed


def read_run_file(folder: Path) -> RunFile:
    for name in (RUN_FILE, _SPARE_FILE):
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            fields = json.loads((folder / name).read_bytes())
            if fields["format"] > FORMAT_VERSION:
                raise UsageError(f"{folder} has run format {fields['format']}; upgrade lexci")
            version, unstated = int(fields["next_policy_version"]), list(fields["unstated"])
            conditions = dict(fields["conditions"]) if "conditions" in fields else None
            return RunFile(str(fields["id"]), version, dict(fields["fixed"]), unstated, conditions)
    raise UsageError(
        f"{folder / RUN_FILE} is damaged; "
        "lexci import can still make a dataset of the run's episodes"
    )


def _conditions_by_config_file(folder: Path) -> Conditions:
    """For a run that has no other record of them."""
    file, summary = folder / CONFIG_FILE, folder / SUMMARY_FILE
    try:
        conditions = conditions_of(load_stored_config(file))
    except LexciError:
        return {CONFIG_FILE: "unreadable"}
    if summary.exists() and file.stat().st_mtime > summary.stat().st_mtime:
        conditions[CONFIG_FILE] = "edited since the run last saved"
    return conditions


class RunFolder:
    """Making one takes the folder's lock. A `with` block that is refused undoes its writes."""

    def __init__(self, path: Path, config: Config, resume: bool) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self.recordings = Recordings(path)
        self.accepted = False
        self._config, self._resumed = config, resume
        self._best = path / "policies" / "best.lexci"
        try:
            with contextlib.ExitStack() as on_failure:
                taken = f"another master is using {path}"
                self._locked = LockedFolder(path, taken, _LOCK_WAIT_SECONDS)
                on_failure.callback(self._restore)
                check_run_folder(path, config, resume)  # again, now that nobody can change it
                made = [f"checkpoints/{next_checkpoint(self.checkpoints).name}", *_MADE]
                made += () if resume else _MADE_BY_A_NEW_RUN
                made += [
                    f"policies/{p}/{n}.lexci" for p in config.policies for n in ("best", "latest")
                ]
                self._locked.claim(_REPLACED, ["episodes/log.episodes"], made)
                (path / OPERATOR_FILE).unlink(missing_ok=True)  # its port may be another run's
                if resume:
                    self._file = read_run_file(path)
                else:
                    settings = _fixed_values(config), config.unstated_for_hardware(discrete=True)
                    self._file = RunFile(token_hex(8), 1, *settings, conditions_of(config))
                self.id, self._version, *_, conditions = self._file
                if conditions is None:
                    conditions = _conditions_by_config_file(path)
                self.first_conditions = conditions
                self._reserve_versions()
                (path / "policies").mkdir(exist_ok=True)
                self.episodes = EpisodeLog(path / "episodes")
                on_failure.pop_all()
        except OSError as error:
            raise UsageError(f"cannot write to {path}: {error.strerror}") from None

    def __enter__(self) -> "RunFolder":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.episodes.close()
        # A new run is accepted at once, but may go as long as no minion has spooled an episode.
        begun = self.accepted if self._resumed else any(self.path.glob("minions/*/*/*"))
        if isinstance(error, UsageError) and not (begun or self.episodes.has_grown):
            self._restore()
        self._locked.close()

    def prepare_for_minions(self, names: Collection[str]) -> Path:
        """Returns their config: the run's own, or another file while that has to stay as it is."""
        self._locked.claim(
            replaced=[_PROPOSED_FILE, "minions/randomized.csv"],
            extended=[f"minions/{name}.log" for name in (*names, "ray")],
            made=[f"minions/{name}{part}" for name in names for part in ("/*", ".files/**/*")],
        )
        content, file = dump_config(self._config).encode(), self.path / CONFIG_FILE
        if file.exists() and file.read_bytes() == content:
            return file
        (proposed := self.path / _PROPOSED_FILE).parent.mkdir(exist_ok=True)
        write_atomically(proposed, content)
        return proposed

    def in_users_config(self, error: LexciError) -> LexciError:
        """A minion names a line of the master's copy, which is gone after a refusal."""
        copy = rf"{re.escape(str(self.path.resolve()))}\S*\.yaml:\d+"
        if not (found := re.fullmatch(rf"{copy}: ([\w.]+) (.*)", str(error))):
            return error
        return self._config.error(*found.groups()) if isinstance(error, UsageError) else error

    def accept(self) -> None:
        """The config is known to fit the run, and becomes its own. The one before is kept."""
        if self.accepted:
            return
        config, file = self._config, self.path / CONFIG_FILE
        content = dump_config(config).encode()
        before = file.read_bytes() if file.exists() else None
        for each in filter(None, (before, content)):
            keep_config(self.path, each)
        if before != content:
            write_atomically(file, content)
        self._file = self._file._replace(
            fixed=_fixed_values(config), unstated=config.unstated_for_hardware(discrete=True)
        )
        self._write_run_file(self._reserved)
        self.accepted = True
        if config.policies and (best := self.load_best()):  # a kill may have come between them
            with contextlib.suppress(OSError):
                self._save_members("best", best)

    def last_config(self) -> Config | None:
        """The one that was accepted last. People edit the folder's own."""
        kept = sorted(self.path.glob("configs/[0-9]*.yaml"), key=lambda f: (len(f.name), f.name))
        with contextlib.suppress(LexciError):
            return load_stored_config(kept[-1] if kept else self.path / CONFIG_FILE)
        return None

    def task_of(self, revision: Revision) -> str:
        """Its checksum."""
        return (
            revision.task_checksum if revision.number else checksum_of_task(self.first_conditions)
        )

    def next_policy_version(self) -> int:
        if self._version >= self._reserved:
            self._reserve_versions()
        self._version += 1
        return self._version - 1

    def renewed(self, policy: Policy) -> Policy:
        """Jobs are keyed by the version, and a spool may still hold answers to the old ones."""
        return policy.replace(version=self.next_policy_version())

    def save_policy(self, name: str, policy: Policy) -> None:
        """A team's own file decides, so its members' files may be written again from that."""
        save_policy(policy, self.path / "policies" / f"{name}.lexci")
        self._save_members(name, policy)

    def load_best(self) -> Policy | None:
        """For the run's present spec. None if there is none, or it is damaged."""
        try:
            best, revisions = load_policy(self._best), self.episodes.revisions
            if len(revisions) < 2 or isinstance(best, Team):
                return best
            named = with_latest_names(best.spec, revisions)
            return carried_policy(best, map_controller(named, revisions[-1].spec))
        except (DataError, UsageError):
            return None

    def keep_best(self, version: int) -> Path:
        """Copy its file to a name that no other policy takes."""
        kept = self._best.with_name(f"former-best-{version}.lexci")
        write_atomically(kept, self._best.read_bytes())
        return kept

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
        self.__exit__(None, None, None)

    def _save_members(self, name: str, policy: Policy) -> None:
        for member, own in policy.policies.items() if isinstance(policy, Team) else ():
            save_policy(own, self.path / "policies" / member / f"{name}.lexci")

    def _restore(self) -> None:
        with contextlib.suppress(OSError), contextlib.closing(self._locked):
            self._locked.restore()

    def _reserve_versions(self) -> None:
        self._write_run_file(self._version + _VERSIONS_RESERVED)

    def _write_run_file(self, reserved: int) -> None:
        file = self._file._replace(next_policy_version=reserved, conditions=self.first_conditions)
        fields = {"format": FORMAT_VERSION, **file._asdict()}
        for name in (RUN_FILE, _SPARE_FILE):
            write_atomically(self.path / name, json.dumps(fields).encode() + b"\n")
        self._reserved = reserved
