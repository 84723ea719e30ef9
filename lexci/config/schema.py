"""The whole config, and the rules that span its sections."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ModelWrapValidatorHandler, model_validator

from lexci.config.bench import Realtime, Safety, Target
from lexci.config.collecting import Exploration, Postprocess
from lexci.config.fleet import Fleet, Sweep
from lexci.config.learning import Algorithm, Ensemble
from lexci.config.legacy import Legacy, legacy_defaults
from lexci.config.presets import is_offline, keeps_any_of_preset, other_defaults
from lexci.config.replay import Recordings, Replay
from lexci.config.running import UNDER_OFFLINE, Checkpoints, Gate, Link, Stop, Training, Validation
from lexci.config.section import Conflict, FilePath, Natural, Parameters
from lexci.config.source import Document

_STATED_FOR_HARDWARE = (
    *("exploration.warmup_steps", "exploration.kind", "exploration.sigma"),
    *("validation.every_steps", "validation.episodes"),
)


class Config(Document):
    """An experiment. It needs only `target`. A master may do without that if it starts no minion
    (`fleet.minions: 0`), and under the `offline` schedule."""

    seed: Natural = 0
    """Seeds the networks, the sampling, the resets and the noise."""
    init_from: FilePath | None = None
    """A run folder, a policy file or [an actor of LExCI 2](from-lexci2.md#its-actors) to start
    from. The warm-up then defaults to 0."""
    target: Target = Field(default_factory=Target)
    parameters: Parameters = {}
    """Passed to the target before each episode, as the `options` of its `reset`."""
    safety: Safety = Field(default_factory=Safety)
    realtime: Realtime = Field(default_factory=Realtime)
    algorithm: Algorithm = Field(default_factory=Algorithm)
    ensemble: Ensemble | None = None
    """Null: one learner. `ensemble: {}` turns it on."""
    exploration: Exploration = Field(default_factory=Exploration)
    postprocess: Postprocess = Field(default_factory=Postprocess)
    replay: Replay = Field(default_factory=Replay)
    recordings: Recordings = Field(default_factory=Recordings)
    training: Training = Field(default_factory=Training)
    validation: Validation | None = Field(default_factory=Validation)
    """Null: no validation. Hardware needs this stated, with `every_steps` and `episodes`. Under
    `offline` with no target, null."""
    gate: Gate | None = None
    """Null: every policy goes to the minions. `gate: {}` turns it on."""
    stop: Stop = Field(default_factory=Stop)
    checkpoints: Checkpoints = Field(default_factory=Checkpoints)
    fleet: Fleet = Field(default_factory=Fleet)
    link: Link = Field(default_factory=Link)
    sweep: Sweep | None = None
    """`lexci-master` leaves it aside, and runs the rest of the config once."""
    legacy: Legacy = Field(default_factory=Legacy)

    @property
    def custom_steps(self) -> int:
        return len(self.postprocess.before) + len(self.postprocess.after)

    @property
    def offline(self) -> bool:
        return self.training.schedule == "offline"

    @property
    def takes_minions(self) -> bool:
        return not self.offline or self.validation is not None

    def unstated_for_hardware(self) -> list[str]:
        """Keys whose defaults suit a simulator only, and that the user has left out."""
        return [
            f"{name}.{key}"
            for name, key in (dotted.split(".") for dotted in _STATED_FOR_HARDWARE)
            if (section := getattr(self, name)) and key not in section.model_fields_set
            # A new stochastic policy's own noise spans the whole range, as a warm-up does.
            if key != "kind" or section.kind == "policy"
            # Parameter noise may push one way for a whole episode.
            if key != "sigma" or section.kind == "parameter"
        ]

    def disown_defaults(self, keys: list[str], file: Path) -> None:
        """Where `file`, which lexci wrote, still has these keys' defaults, nobody stated them."""
        implied = other_defaults(self.model_dump(include={"algorithm", "init_from"}))
        for name, key in (dotted.split(".") for dotted in _STATED_FOR_HARDWARE if dotted in keys):
            section, place = getattr(self, name), self._source.locate([name, key])
            default = implied.get(name, {}).get(key, section and getattr(type(section)(), key))
            is_default = section and getattr(section, key) == default
            if is_default and Path(place.rpartition(":")[0]).resolve() == file.resolve():
                section.model_fields_set.discard(key)

    def _check_on_policy(self) -> None:
        """PPO learns from single steps of its present policy, and from nothing else."""
        wanted = {
            "training.schedule": "cycles",
            "training.updates_per_step": 0,
            "exploration.kind": "policy",
            "exploration.warmup_steps": 0,
            "postprocess.n_step": 1,
            "postprocess.her": None,
            "gate": None,
            "ensemble": None,
        }
        for dotted, value in wanted.items():
            if attrgetter(dotted)(self) != value:
                must = f"must be {'null' if value is None else value}"
                raise Conflict(dotted, f"{must} for PPO, which learns from its own fresh steps")
        if not self.training.epochs:
            raise Conflict("training.given_batch_epochs", "must be at least 1 for PPO")
        for name in ("replay", "recordings"):
            self._refuse_changed_in(name, "on PPO, which has no replay")

    @model_validator(mode="wrap")
    @classmethod
    def _with_defaults(cls, data: Any, check: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict):
            return check(data)
        if is_offline(data) and not _names_a_target(data):
            data = {"validation": None, **data}
        defaults = other_defaults(data) | legacy_defaults(data, _names_a_target(data))
        implied = {n: v for n, v in defaults.items() if type(data.get(n, {})) is dict}
        config = check(
            data | {name: values | data.get(name, {}) for name, values in implied.items()}
        )
        for name, values in implied.items():
            unstated = values.keys() - data.get(name, {}).keys()
            getattr(config, name).model_fields_set.difference_update(unstated)
        return config

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.algorithm.on_policy:
            self._check_on_policy()
        if self.offline:
            self._check_offline()
        elif self.stop.updates is not None:
            raise Conflict("stop.updates", "is for the offline schedule; use stop.steps")
        elif not self.target.given:
            self._check_without_target()
        if self.fleet.address is not None and self.link.listen is None:
            raise Conflict(
                "fleet.address",
                "needs link.listen, an address that the cluster reaches, such as 0.0.0.0:50515",
            )
        self._check_recordings()
        self._check_units()
        self._check_ensemble()
        self._check_copies()
        if self.algorithm.preset and not keeps_any_of_preset(self.model_dump()):
            raise Conflict(
                "algorithm.preset", "has no effect, since all its keys are stated; remove those"
            )
        has_own_noise = self.algorithm.stochastic or self.algorithm.on_policy
        if self.exploration.kind == "policy" and not has_own_noise:
            raise Conflict("exploration.kind", "can be policy only with SAC or PPO")
        for key in ("validation_return", "validation_success_rate"):
            if self.validation is None and getattr(self.stop, key) is not None:
                raise Conflict(f"stop.{key}", "needs validation, which is null; set this to null")
        if self.realtime.action_delay and self.safety.rest_action is None:
            raise Conflict("realtime.action_delay", "needs safety.rest_action for the first steps")
        if self.target.compute_reward is not None and self.postprocess.her is None:
            raise Conflict(
                "target.compute_reward", "has no effect without postprocess.her; remove it"
            )
        if self.replay.capacity < self.algorithm.batch_size:
            raise Conflict("replay.capacity", "must be at least algorithm.batch_size")
        if self.replay.imagined_share and self.postprocess.n_step > 1:
            raise Conflict("replay.imagined_share", "needs single steps; remove postprocess.n_step")
        for key in ("prioritized", "demonstration_share", "imagined_share", "mixup", "neighbors"):
            if getattr(self.replay, key) and not self.training.updates_per_step:
                raise Conflict(
                    f"replay.{key}", "has no effect with training.updates_per_step 0; remove it"
                )
        if not self.training.epochs and not self.training.updates_per_step:
            raise Conflict(
                "training.updates_per_step",
                "and training.given_batch_epochs are both 0, so nothing is learned; raise one",
            )
        return self

    def _check_without_target(self) -> None:
        if self.fleet.minions and "target" not in self.model_fields_set:
            raise Conflict("target", "is missing; add it, such as target: {gymnasium: Pendulum-v1}")
        if self.fleet.minions:
            self.target.require_kind()
        if self.legacy.listen is None:
            because = "without a target: each minion has its own"
            self._refuse_changed_in("target", because, "kwargs simulator device residual export")
            self._refuse_changed_in("safety", because)
            self._refuse_changed_in("realtime", because)

    def _check_offline(self) -> None:
        if not self.recordings.given:
            raise Conflict("recordings.prefill", "is missing, and offline there is no other data")
        if self.gate is not None:
            raise Conflict(
                "gate", f"has no bench to guard {UNDER_OFFLINE}; use lexci ope afterwards"
            )
        if self.stop.steps is not None:
            raise Conflict("stop.steps", f"has no effect {UNDER_OFFLINE}; use stop.updates")
        self._refuse_changed_in("exploration", UNDER_OFFLINE)
        if self.validation is None:
            if self.fleet.minions:
                raise Conflict("fleet.minions", f"must be 0 {UNDER_OFFLINE}, unless they validate")
            self._refuse_changed_in("stop", f"{UNDER_OFFLINE} without validation", "bench_hours")
        elif not self.target.given:
            raise Conflict("validation", "needs a simulator as the target; set it to null")
        else:
            because = f"{UNDER_OFFLINE}, where training.updates_per_cycle says when"
            self._refuse_changed_in("validation", because, "every_steps")

    def _check_recordings(self) -> None:
        recordings, share = self.recordings, self.replay.demonstration_share
        if recordings.demonstrations and not share:
            raise Conflict("replay.demonstration_share", "is 0, so no demonstration would be drawn")
        if recordings.given and not self.training.updates_per_step:
            raise Conflict("recordings", "have no effect with training.updates_per_step 0")
        if (
            recordings.given
            and self.postprocess.her is not None
            and self.target.compute_reward is None
        ):
            raise Conflict(
                "postprocess.her", "needs target.compute_reward to relabel the recordings"
            )
        if share and self.realtime.action_delay and not recordings.demonstrations:
            raise Conflict(
                "replay.demonstration_share",
                "has no effect: under realtime.action_delay a takeover is no demonstration",
            )

    def _check_units(self) -> None:
        unit, postprocess, recurrent = self.replay.unit, self.postprocess, self.algorithm.gru_size
        with _within("replay"):
            self.replay.check_learner(self.algorithm)
        if unit == "episodes" and self.training.fragment_steps:
            raise Conflict("replay.unit", "is episodes, which refuses training.fragment_steps")
        if unit != "timesteps" and not (self.training.updates_per_step or recurrent):
            raise Conflict("replay.unit", "has no effect with training.updates_per_step 0")
        if postprocess.her is not None and (recurrent or unit == "sequences"):
            user = "algorithm.gru_size" if recurrent else "replay.unit: sequences"
            raise Conflict(
                "postprocess.her", f"gives each step another goal, which {user} cannot take"
            )
        if self.gate is not None and recurrent:
            raise Conflict(
                "gate", "must be null with a GRU, whose memory its estimates cannot follow"
            )
        if postprocess.n_step > 1 and recurrent:
            raise Conflict("postprocess.n_step", "must be 1 with a GRU, which reads every step")

    def _check_ensemble(self) -> None:
        if self.ensemble is None:
            return
        if self.validation is None:
            raise Conflict("ensemble", "needs validation, which finds the best member")
        if self.ensemble.trial_episodes > self.validation.episodes:
            raise Conflict("ensemble.trial_episodes", "must be at most validation.episodes")
        if self.gate is not None:
            raise Conflict("gate", "must be null with an ensemble, since it follows one policy")
        if self.algorithm.gru_size and self.training.fragment_steps:
            raise Conflict(
                "training.fragment_steps",
                "must be null for an ensemble with a GRU: no member can go on from another's state",
            )

    def _check_copies(self) -> None:
        if key := self.target.vector_key:
            for dotted in ("realtime.period", "training.fragment_steps"):
                if attrgetter(dotted)(self) is not None:
                    because = "whose episodes run whole and as fast as they can"
                    raise Conflict(dotted, f"must be null with target.{key}, {because}")

    def _refuse_changed_in(self, name: str, because: str, keys: str | None = None) -> None:
        """Those keys of a section, or all."""
        section = getattr(self, name)
        with _within(name):
            section.refuse_changed(keys or " ".join(type(section).model_fields), because)


@contextmanager
def _within(section: str) -> Iterator[None]:
    try:
        yield
    except Conflict as conflict:
        raise Conflict(f"{section}.{conflict.key}", str(conflict)) from None


def _names_a_target(data: dict[str, Any]) -> bool:
    target = data.get("target")
    return isinstance(target, dict) and any(target.get(kind) for kind in Target.kinds())
