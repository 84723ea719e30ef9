"""The whole config. compatibility.py has the rules between its keys."""

from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, model_validator

from lexci.config.baseline import Baseline
from lexci.config.bench import Realtime, Safety, Target
from lexci.config.collecting import Exploration, Postprocess
from lexci.config.defaults import NEWEST_VERSION, all_defaults, defaults_of
from lexci.config.fleet import Fleet, Sweep
from lexci.config.learning import Algorithm, Ensemble
from lexci.config.legacy import Legacy
from lexci.config.policies import OWN_SECTIONS, Policies
from lexci.config.presets import implied_by
from lexci.config.replay import Recordings, Replay
from lexci.config.running import Checkpoints, Gate, Link, Stop, Training, Validation
from lexci.config.section import Conflict, FilePath, Natural, Parameters, Section, Whole
from lexci.config.source import Document
from lexci.config.task import Task
from lexci.core.errors import UsageError

_BOLD = ("algorithm.novelty_bonus", "exploration.min_sigma")  # harmless at 0
_STATED_FOR_HARDWARE = (
    *("exploration.warmup_steps", "exploration.kind", "exploration.sigma"),
    *("validation.every_steps", "validation.episodes", *_BOLD),
)


class Config(Document):
    """An experiment. It needs only `target`. A master may do without that if it starts no minion
    (`fleet.minions: 0`), and under the `offline` schedule."""

    seed: Natural = 0
    """Seeds the networks, the sampling, the resets and the noise."""
    defaults_version: Annotated[int, Field(ge=1, le=NEWEST_VERSION), Whole] = NEWEST_VERSION
    """Keys that are left out get [the defaults of this version](configuration.md#defaults). A
    resumed run keeps the version that it began with."""
    init_from: FilePath | None = None
    """A run folder, a policy file or [an actor of LExCI 2](from-lexci2.md#its-actors) to start
    from. The warm-up then defaults to 0."""
    target: Target = Field(default_factory=Target)
    task: Task = Field(default_factory=Task)
    parameters: Parameters = {}
    """Passed to the target before each episode, as the `options` of its `reset`."""
    safety: Safety = Field(default_factory=Safety)
    realtime: Realtime = Field(default_factory=Realtime)
    baseline: Baseline = Field(default_factory=Baseline)
    algorithm: Algorithm = Field(default_factory=Algorithm)
    policies: Policies = {}
    """For a target with several agents: [which policy controls which](several-policies.md). The
    top-level sections hold for each, except where it states its own keys."""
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

    # The loader sets these two.
    _learning_policies: "dict[str, Config]" = PrivateAttr(default_factory=dict)
    _policy_name: str | None = PrivateAttr(default=None)

    @property
    def learning_policies(self) -> "dict[str, Config]":
        """For each of `policies` that is not frozen, the config of a run with that one alone."""
        return self._learning_policies

    @property
    def policy_name(self) -> str | None:
        """Whose it is, if it is one of those."""
        return self._policy_name

    @property
    def learners(self) -> "list[Config]":
        """The config of each policy that learns, also where that is the only one."""
        return list(self._learning_policies.values()) or [self]

    @property
    def is_warm_started(self) -> bool:
        """Whether each policy that learns has an `init_from`."""
        return all(own.init_from is not None for own in self.learners)

    @property
    def custom_steps(self) -> int:
        return sum(len(c.postprocess.before) + len(c.postprocess.after) for c in self.learners)

    @property
    def learner_settings(self) -> Algorithm:
        """Under the first defaults, only PPO gives an image convolutions without being told to."""
        algorithm = self.algorithm
        is_told = algorithm.convolutions or algorithm.encoder or algorithm.random_shift
        if self.defaults_version > 1 or algorithm.on_policy or is_told:
            return algorithm
        return algorithm.model_copy(update={"convolutions": []})

    @property
    def offline(self) -> bool:
        return self.training.schedule == "offline"

    @property
    def takes_minions(self) -> bool:
        return not self.offline or self.validation is not None

    def stored(self) -> dict[str, Any]:
        """The values that load as this config again.

        With `policies`, a default follows from each one's own algorithm, so it is left out.
        """
        if not self.policies:
            return self.model_dump(exclude={"policies": True, "replay": {"mode"}})
        stated = {name: getattr(self, name).model_dump(exclude_unset=True) for name in OWN_SECTIONS}
        return self.model_dump() | stated

    def error(self, key: str, message: str) -> UsageError:
        is_own = self._policy_name and key.partition(".")[0] in ("init_from", *OWN_SECTIONS)
        return super().error(key, f"{message} (policy {self._policy_name})" if is_own else message)

    def unstated_for_hardware(self, discrete: bool = False) -> list[str]:
        """Keys whose defaults suit a simulator only, and that the user has left out."""
        if self.policies:
            each = (own.unstated_for_hardware(discrete) for own in self.learners)
            return list(dict.fromkeys(key for keys in each for key in keys))
        # Parameter noise may push one way for a whole episode, and no other choice is a near one.
        bold = ("parameter", *("gaussian", "ornstein_uhlenbeck", "held") * discrete)
        return [
            f"{name}.{key}"
            for name, key in (dotted.split(".") for dotted in _STATED_FOR_HARDWARE)
            if (section := getattr(self, name)) and key not in section.model_fields_set
            # A new stochastic policy's own noise spans the whole range, as a warm-up does.
            if key != "kind" or section.kind == "policy"
            if key != "sigma" or section.kind in bold
            if f"{name}.{key}" not in _BOLD or getattr(section, key)
            if key != "warmup_steps" or section.warmup == "uniform" or discrete
        ]

    def disown_defaults(self, keys: list[str], file: Path) -> None:
        """Where `file`, which lexci wrote, still has these keys' defaults, nobody stated them."""
        for own in self._learning_policies.values():
            own.disown_defaults([key for key in keys if key.startswith("validation.")], file)
        stated = self.model_dump(include={"algorithm", "init_from"})
        implied = implied_by(stated, defaults_of(self.defaults_version))
        if self.exploration.kind == "held":
            implied["exploration.sigma"] = None
        for dotted in set(keys) & set(_STATED_FOR_HARDWARE):
            name, key = dotted.split(".")
            section, place = getattr(self, name), self._source.locate([name, key])
            is_own = section and Path(place.rpartition(":")[0]).resolve() == file.resolve()
            if is_own and getattr(section, key) == implied.get(dotted, section.default_of(key)):
                section.model_fields_set.discard(key)

    def changed_under(self, key: str) -> str | None:
        """The first key at or under this one whose value no version has as its own default."""
        path, _, name = key.rpartition(".")
        section: Section = attrgetter(path)(self) if path else self
        value, default = getattr(section, name), section.default_of(name)
        if isinstance(value, Section) and default is not None:
            inner = (self.changed_under(f"{key}.{each}") for each in type(value).model_fields)
            return next(filter(None, inner), None)
        return None if value in [each.keys.get(key, default) for each in all_defaults()] else key

    @model_validator(mode="after")
    def _local_minions_have_a_target(self) -> Self:
        if self.fleet.minions and not self.offline:
            if "target" not in self.model_fields_set:
                example = "target: {gymnasium: Pendulum-v1}"
                raise Conflict("target", f"is missing; add it, such as {example}")
            self.target.require_kind()
        return self
