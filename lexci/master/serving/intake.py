"""Lets minions in, and checks and stores their uploads."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

from lexci.config.conditions import checksum_of_task, conditions_of
from lexci.config.schema import Config
from lexci.core.checks import check_batch, check_episode, non_finite
from lexci.core.errors import DataError
from lexci.core.job import Hello, Upload
from lexci.core.joint import JointSpec
from lexci.core.spec import Spec
from lexci.core.text import printable
from lexci.data.postprocess.agents import agent_uploads
from lexci.master.scheduling.board import Board
from lexci.master.scheduling.receipt import Receipt
from lexci.master.serving.admission import idle_copies, objection
from lexci.master.serving.revising import Reviser
from lexci.master.serving.roster import Roster
from lexci.master.trainer import batch_of
from lexci.storage.episode_log import EpisodeLog
from lexci.storage.revisions import revision_of_job
from lexci.wire import codec
from lexci.wire.session_codec import check_name
from lexci.wire.v1 import data_pb2

log = logging.getLogger(__name__)

_ID_CHARACTERS = 128
_Result = TypeVar("_Result")


class Stored(NamedTuple):
    repeat: bool
    set_aside: str = ""


class Intake:
    """Its methods write to disk. Uploads take turns, so receipts are in the log's order."""

    def __init__(
        self,
        config: Config,
        episodes: EpisodeLog,
        board: Board,
        roster: Roster,
        reviser: Reviser | None = None,
    ) -> None:
        self._config, self._reviser = config, reviser
        self._task = checksum_of_task(conditions_of(config))
        self._episodes = episodes
        self._board = board
        self._roster = roster
        self._lock = threading.Lock()
        self._storing = threading.Lock()
        self._warned: set[str] = set()
        self.trouble = ""  # why the last write failed

    def settle_spec(self, spec: Spec, may_revise: bool = True) -> str | None:
        """The first spec becomes the run's. Returns how a later one differs from it.

        After a resume, the first that `may_revise` the run does so.
        """
        with self._lock:
            if self._episodes.spec is None:
                self._write(lambda: self._episodes.begin(spec))
                return None
            if (reviser := self._reviser) and reviser.is_open and may_revise:
                return self._write(lambda: reviser.revise(spec))
            return self._episodes.spec.difference(spec)

    def admit(self, hello: Hello) -> None:
        """Raises DataError with the reason for a refusal."""
        if not self._config.takes_minions:
            raise DataError("this is an offline run without validation, so it has no jobs")
        if problem := objection(self._config, hello):
            raise DataError(problem)
        if self._reviser and (problem := self._reviser.objection(hello)):
            raise DataError(problem)
        is_awaited = bool(self._reviser and self._reviser.awaits_target)
        if difference := self.settle_spec(
            hello.spec, is_awaited or hello.name in self._roster.awaited
        ):
            raise DataError(f"the target differs from this run's: {difference}")
        if finding := idle_copies(self._config, hello):
            self._warn_once(finding)
        if self._task and hello.task_checksum not in ("", self._task):
            self._warn_once(
                f"{hello.name} has another task section than the master, or a file of it that the "
                "master lacks; its steps keep the rewards that it gives them"
            )

    def store(self, message: data_pb2.Upload) -> Stored:
        """Raises DataError for an upload that can never be stored, OSError for the disk."""
        with self._storing:
            return self._store(message)

    def _store(self, message: data_pb2.Upload) -> Stored:
        if self._episodes.spec is None:
            raise DataError("no minion has joined yet, so the run has no spec")
        spec = revision_of_job(self._episodes.revisions, message.job.policy_version).spec
        message.episode.source = self._roster.source(message.episode.minion)
        upload = codec.decode_upload(message, spec)
        episode = upload.episode
        check_episode(episode, spec)
        check_name(episode.minion)
        if not 0 < len(episode.id) <= _ID_CHARACTERS or not episode.id.isprintable():
            raise DataError(f"an episode's id needs 1 to {_ID_CHARACTERS} printable characters")
        if episode.kind != upload.job.key.kind:
            raise DataError("the episode's kind does not fit its job")
        problem = episode.set_aside or non_finite(episode, spec) or ""
        if not problem and episode.kind == "training":
            try:
                self._check_batches(upload, spec)
            except DataError as error:
                problem = f"in its batch, {error}"
        if problem:
            problem = message.episode.set_aside = printable(problem)
            for holder in (message, *message.agents.values()):
                holder.ClearField("batch")
            upload = replace(upload, episode=replace(episode, set_aside=problem))
        decoded = upload if episode.kind == "training" and not problem else None
        if (offset := self._write(lambda: self._episodes.append(message, decoded))) is None:
            return Stored(repeat=True)
        if problem:
            log.warning("episode %s of %s is set aside: %s", episode.id, episode.minion, problem)
        elif episode.kind == "training":
            self._advise(upload)
        receipt = Receipt.of(upload, offset)
        self._roster.received(receipt)
        self._board.deliver(receipt)
        return Stored(repeat=False, set_aside=problem)

    def _check_batches(self, upload: Upload, spec: Spec) -> None:
        if not isinstance(spec, JointSpec):
            check_batch(batch_of(upload, spec, self._config), spec)
            return
        for name, config in self._config.learning_policies.items():
            for agent, own in agent_uploads(upload, spec, self._config.policies[name].agent_names):
                check_batch(batch_of(own, spec.parts[agent].spec, config), spec.parts[agent].spec)

    def _advise(self, upload: Upload) -> None:
        """Once for each minion, say what makes it learn less than the config suggests."""
        episode, batch, finding = upload.episode, upload.batch, None
        if batch is None and upload.job.relabelling:
            finding = "sends no batches, so its episodes get no HER"
        elif batch is not None and not len(batch):
            finding = "has sent a batch with no rows"
        elif not (episode.terminated or episode.truncated or self._config.training.fragment_steps):
            finding = (
                "has a target with no longest episode, so long ones go in fragments; "
                "set target.max_episode_steps or training.fragment_steps"
            )
        if finding:
            self._warn_once(f"{episode.minion} {finding}")

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)

    def _write(self, write: Callable[[], _Result]) -> _Result:
        try:
            result = write()
        except OSError as error:
            if not self.trouble:
                self.trouble = f"cannot write {self._episodes.path}: {error.strerror}"
                log.warning("%s; minions hold their episodes until it works again", self.trouble)
            raise
        self.trouble = ""
        return result
