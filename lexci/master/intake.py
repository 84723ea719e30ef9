"""Decides which minions may join and which uploads are stored."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from lexci.config.bench import Realtime, Safety
from lexci.config.schema import Config
from lexci.config.section import Conflict
from lexci.core.checks import check_batch, check_episode, non_finite
from lexci.core.errors import DataError
from lexci.core.job import Hello, Upload, forbidden_parameter
from lexci.core.spec import Spec
from lexci.core.text import printable
from lexci.export.requests import refusal
from lexci.learn.fit import check_settings
from lexci.master.board import Board
from lexci.master.receipt import Receipt
from lexci.master.roster import Roster
from lexci.master.trainer import batch_of
from lexci.storage.episode_log import EpisodeLog
from lexci.targets.opening import is_hardware
from lexci.targets.stock import is_stock
from lexci.wire import codec
from lexci.wire.session_codec import check_name
from lexci.wire.v1 import data_pb2

log = logging.getLogger(__name__)

_ID_CHARACTERS = 128


class Stored(NamedTuple):
    repeat: bool
    set_aside: str = ""


def simulator_id(config: Config) -> str:
    """The id from which a minion without a config can run this experiment, if there is one."""
    target = config.target
    if target.gymnasium is None or not is_stock(target.gymnasium) or is_hardware(config):
        return ""
    plain = not (target.kwargs or target.residual or target.reward or config.custom_steps)
    unguarded = vars(config.safety) == vars(Safety()) and vars(config.realtime) == vars(Realtime())
    return target.gymnasium if plain and unguarded else ""


def objection(config: Config, hello: Hello) -> str | None:
    """Why this experiment cannot run on this minion, its spec aside."""
    if config.offline and hello.hardware:
        return "this is an offline run, which never moves hardware"
    if not hello.own_config and not simulator_id(config):
        return "this experiment needs more than a stock simulator; start the minion with its config"
    if config.custom_steps and not hello.custom_steps:
        return "the experiment has postprocessing steps of its own; add them to the minion's config"
    if config.postprocess.her is not None and not hello.spec.has_goals:
        return "postprocess.her needs a dict observation with achieved_goal and desired_goal"
    try:
        check_settings(config.algorithm, hello.spec)
    except Conflict as conflict:
        return f"algorithm.{conflict.key} {conflict}"
    if config.exploration.kind == "parameter" and hello.export:
        return "exploration.kind is parameter, which a device that runs an export cannot take"
    if hello.copies > 1 and (hello.hardware or hello.export):
        return "only a stepped simulator can have copies"
    if hello.copies > 1 and config.training.fragment_steps:
        return "training.fragment_steps is set, and a minion with target.copies runs whole episodes"
    if not config.offline and (problem := _objection_to_length(config, hello)):
        return problem
    if hello.hardware and (missing := config.unstated_for_hardware()):
        return f"the target is hardware, so the master's config must state {', '.join(missing)}"
    validation = config.validation.parameters if config.validation else {}
    return (
        forbidden_parameter(config.parameters, hello.parameters)
        or forbidden_parameter(validation, hello.parameters)
        or (refusal(hello.export, hello.spec, config) if hello.export else None)
    )


def _objection_to_length(config: Config, hello: Hello) -> str | None:
    replay, her = config.replay, config.postprocess.her
    lengths = hello.max_episode_steps, config.target.max_episode_steps
    if replay.unit == "episodes" and not any(lengths):
        return "replay.unit is episodes, and these may never end; set target.max_episode_steps"
    if config.ensemble and config.algorithm.gru_size and not any(lengths):
        return "an ensemble with a GRU needs whole episodes; set target.max_episode_steps"
    steps = min(filter(None, (*lengths, config.training.fragment_steps)), default=0)
    rows = steps * (1 + her.copies if her else 1)
    if replay.unit in ("episodes", "fragments") and rows > replay.capacity:
        return (
            f"replay.unit is {replay.unit}, and one may have {rows:,} transitions; "
            "raise replay.capacity to at least that"
        )
    return None


def idle_copies(config: Config, hello: Hello) -> str | None:
    """Says so, if a cycle has too few episodes for all of a minion's copies."""
    training, longest = config.training, hello.max_episode_steps
    if training.schedule != "cycles" or not longest:
        return None
    if (busy := -(-training.steps_per_cycle // longest)) >= hello.copies:
        return None
    return (
        f"with episodes of {longest} steps, a cycle has work for {busy} of {hello.copies} copies; "
        f"training.steps_per_cycle: {longest * hello.copies} would use all"
    )


class Intake:
    """Its methods write to disk. Uploads take turns, so receipts are in the log's order."""

    def __init__(self, config: Config, episodes: EpisodeLog, board: Board, roster: Roster) -> None:
        self._config = config
        self._episodes = episodes
        self._board = board
        self._roster = roster
        self._lock = threading.Lock()
        self._storing = threading.Lock()
        self._warned: set[str] = set()
        self.trouble = ""  # why the last write failed

    def settle_spec(self, spec: Spec) -> str | None:
        """The first spec becomes the run's. Returns how a later one differs from it."""
        with self._lock:
            if self._episodes.spec is None:
                self._write(lambda: self._episodes.begin(spec))
                return None
            return self._episodes.spec.difference(spec)

    def admit(self, hello: Hello) -> None:
        """Raises DataError with the reason for a refusal."""
        if not self._config.takes_minions:
            raise DataError("this is an offline run without validation, so it has no jobs")
        if problem := objection(self._config, hello):
            raise DataError(problem)
        if difference := self.settle_spec(hello.spec):
            raise DataError(f"the target differs from this run's: {difference}")
        if finding := idle_copies(self._config, hello):
            self._warn_once(finding)

    def store(self, message: data_pb2.Upload) -> Stored:
        """Raises DataError for an upload that can never be stored, OSError for the disk."""
        with self._storing:
            return self._store(message)

    def _store(self, message: data_pb2.Upload) -> Stored:
        if (spec := self._episodes.spec) is None:
            raise DataError("no minion has joined yet, so the run has no spec")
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
                check_batch(batch_of(upload, spec, self._config), spec)
            except DataError as error:
                problem = f"in its batch, {error}"
        if problem:
            problem = message.episode.set_aside = printable(problem)
            message.ClearField("batch")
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

    def _write(self, write: Callable[[], int | None]) -> int | None:
        try:
            result = write()
        except OSError as error:
            if not self.trouble:
                self.trouble = f"cannot write {self._episodes.path}: {error.strerror}"
                log.warning("%s; minions hold their episodes until it works again", self.trouble)
            raise
        self.trouble = ""
        return result
