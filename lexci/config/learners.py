"""The learners that `algorithm.name` can name, and what each needs of a run."""

from dataclasses import dataclass

from lexci.config.section import Section
from lexci.core.errors import UsageError
from lexci.core.registry import Registry


@dataclass(frozen=True)
class LearnerKind:
    """Whoever reads a config imports this, a light minion too. Only a master imports `learner`."""

    learner: str  # module:Class, a lexci.core.learner.Learner
    on_policy: bool = False  # it gets fresh batches with their likelihoods, and no memory
    stochastic: bool = False  # off-policy, it explores with its policy's own spread
    whole_episodes: bool = False  # its memory is an EpisodeMemory, not a ReplayBuffer
    plans: bool = False  # through a model; it gets the task's `objective`
    keys: tuple[str, ...] | None = ()  # of `algorithm`, that it takes; None: as the table says
    options: type[Section] = Section  # its own settings, under `algorithm.options`


_LEARNER = "lexci.learn.off_policy.learner:OffPolicyLearner"
OFF_POLICY = LearnerKind(_LEARNER, keys=None)
STOCHASTIC = LearnerKind(_LEARNER, stochastic=True, keys=None)
ON_POLICY = LearnerKind("lexci.learn.ppo.learner:PPO", on_policy=True, keys=None)
MODEL_BASED = LearnerKind(
    "lexci.learn.model_based.learner:ModelBasedLearner",
    whole_episodes=True,
    plans=True,
    keys=("hidden",),
)

LEARNERS = Registry(
    "lexci.learners",
    ddpg=f"{__name__}:OFF_POLICY",
    td3=f"{__name__}:OFF_POLICY",
    sac=f"{__name__}:STOCHASTIC",
    ppo=f"{__name__}:ON_POLICY",
    model_based=f"{__name__}:MODEL_BASED",
)


def kind_of(name: object) -> LearnerKind:
    """An unknown name, which is refused elsewhere, counts as the default."""
    kind = LEARNERS.get(str(name), OFF_POLICY) if name else OFF_POLICY
    if not isinstance(kind, LearnerKind):
        raise UsageError(f"{name} in lexci.learners must be a LearnerKind, not {kind!r:.80}")
    return kind
