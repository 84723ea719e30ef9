"""The sections that say which learner trains, and with which settings."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, WithJsonSchema, field_validator

from lexci.config.learners import LEARNERS, LearnerKind, kind_of
from lexci.config.section import (
    Conflict,
    Count,
    Device,
    Fraction,
    NotNegative,
    Positive,
    Reference,
    Section,
    Storable,
    Whole,
)
from lexci.core import limits

Widths = Annotated[list[Annotated[int, Field(ge=1, le=16384), Whole]], Field(max_length=32)]
Convolution = Annotated[Widths, Field(min_length=3, max_length=3)]

MODULE_KEYS = ("encoder", "trunk", "critic")  # name functions that make torch modules
# PPO refuses every key that is in neither of these.
SHARED_KEYS = (
    *("name", "hidden", "critic_hidden", "activation", "batch_size", "gamma", "device", "threads"),
    *("actor_learning_rate", "critic_learning_rate", "max_gradient_norm"),
    *("scale_observations", "scale_rewards", "critic", "gru_size", "options"),
    *("convolutions", "encoder"),
)
PPO_KEYS = (
    *("clip", "gae_lambda", "entropy_bonus", "kl_penalty", "kl_target"),
    *("gaussian", "sigma", "initial_sigma"),
    *("shared_trunk", "value_weight", "trunk"),
)


def _registered(name: Any) -> Any:
    if not (isinstance(name, str) and name in LEARNERS):
        *first, last = LEARNERS
        raise ValueError(f"must be {', '.join(first)} or {last}")
    return name


_NAMES = WithJsonSchema({"anyOf": [{"enum": list(LEARNERS.own)}, {"type": "string"}]})
LearnerName = Annotated[str, BeforeValidator(_registered), _NAMES]


class Algorithm(Section):
    """The learner."""

    name: LearnerName = "ddpg"
    """The algorithm, or a learner that another package adds. With `task.track` and no `preset`,
    [`model_based`](tracking.md#the-learner). It changes the defaults of keys that say so."""
    options: dict[str, Storable] = Field(default={}, validate_default=True)
    """The settings of a learner that another package adds."""
    preset: Literal["efficient"] | None = None
    """`efficient` changes the defaults here and in other sections so as to need the fewest steps,
    at the cost of more computing; see [Algorithms](algorithms.md)."""
    hidden: Widths = [64, 64]
    """Widths of the actor's hidden layers, and of the critic's unless `critic_hidden` is set. For
    `model_based`, [24, 24]."""
    critic_hidden: Widths | None = None
    """Widths of the critic's hidden layers. Off-policy, the critic never leaves the master."""
    gru_size: Annotated[int, Field(ge=1, le=4096), Whole] | None = None
    """Puts a [GRU](algorithms.md#hidden-state) of this size before the hidden layers of the actor,
    and another before the critics'. Null: none."""
    activation: Literal["relu", "tanh"] = "relu"
    """Of the hidden layers; for PPO, `tanh`."""
    critic_layer_norm: bool = True
    """Normalise the critic's hidden layers, which keeps it from extrapolating wildly."""
    average_actor: bool = False
    """The policy has the running mean of the actor's weights, which follows them at the rate `tau`.
    It then changes less by chance from one cycle to the next."""
    critics: Annotated[int, Field(ge=1, le=2), Whole] = 1
    """How many; for TD3 and SAC, 2."""
    pessimism: Fraction = 1.0
    """With two critics: 1 goes by the lower value, 0 by their mean."""
    actor_delay: Count = 1
    """The actor and its target learn in every so many updates; for TD3, 2."""
    target_noise: NotNegative = 0.0
    """Noise on the action in the critics' target, as a fraction of half its range; for TD3, 0.2."""
    target_noise_clip: Positive = 0.5
    """The most that this noise may be."""
    temperature: Positive = 0.01
    """SAC: what a nat of entropy is worth at first, in the critics' scaled units."""
    target_entropy: Annotated[float, Field(lt=0.69)] | None = -1.0
    """SAC: the temperature adapts to hold this entropy for each action value; null: it stays."""
    choice_temperature: Annotated[float, Field(ge=1e-6, le=1000)] = 0.01
    """What a nat of entropy in [discrete choices](algorithms.md#discrete-and-mixed-actions) is
    worth, in the critics' scaled units. Choices whose values are this close are about as likely."""
    batch_size: Annotated[int, Field(ge=1, le=10**6), Whole] = 64
    """Transitions in each update; off-policy with a GRU, sequences, fragments or episodes."""
    gamma: Annotated[float, Field(ge=0, lt=1)] = 0.98
    """The discount for each step. The policy looks about 1 / (1 - gamma) steps ahead."""
    actor_learning_rate: Positive = 1e-3
    """Adam's step size for the actor."""
    critic_learning_rate: Positive = 2e-3
    """Adam's step size for the critic."""
    tau: Annotated[float, Field(gt=0, le=1)] = 0.02
    """How far the target networks move towards the trained ones after each update."""
    loss: Literal["squared", "huber"] = "squared"
    """The critic's loss."""
    huber_delta: Positive = 1.0
    """The error, in scaled units, beyond which the Huber loss is linear."""
    l2: NotNegative = 0.0
    """Adds `l2 / 2` times the sum of squared weights to both losses. Biases are left out."""
    saturation_penalty: NotNegative = 0.01
    """Adds this times the mean square of the actor's output before its tanh to the actor's
    loss, so that it cannot get stuck at a bound."""
    behavior_cloning: NotNegative = 0.0
    """Holds the actor near the recorded actions: its loss gains their mean squared distance, times
    this and the mean size of the critic's values. Under the `offline` schedule, 0.03."""
    novelty_bonus: NotNegative = 0.0
    """Until a reward has shown itself, [rare observations earn](algorithms.md#sparse-rewards) so
    many of the reward's deviations. It drives the plant to its extremes."""
    max_gradient_norm: Positive | None = 10.0
    """Longer gradients of either network are scaled down to this; null: never. For PPO, 0.5."""
    scale_observations: bool = True
    """Standardise observations by the running mean and deviation of all data."""
    scale_rewards: bool = True
    """Shift and scale values by running statistics, so that the reward's unit does not matter."""
    device: Device = "cpu"
    """`cpu`, `cuda` or `cuda:N`."""
    threads: Annotated[int, Field(ge=1, le=1024), Whole] = 1
    """CPU threads. With more than one, torch runs the update, which pays only with networks some
    thousands wide."""
    fused: bool = True
    """On one CPU thread, run the compiled update. With false, torch runs it."""
    clip: Positive = 0.2
    """PPO: an action's likelihood gains nothing by changing by more than this share."""
    gae_lambda: Fraction = 0.95
    """PPO: 0 takes an advantage from one step and the critic, 1 from all later rewards."""
    entropy_bonus: NotNegative = 0.0
    """PPO: this times the policy's entropy, before any tanh, is taken off the loss."""
    kl_penalty: NotNegative = 0.0
    """PPO: this times the KL divergence from the minion's policy is added to the loss."""
    kl_target: Positive | None = None
    """PPO: after each cycle the penalty doubles or halves to hold this divergence; null: it
    stays."""
    gaussian: Literal["clipped", "tanh"] = "clipped"
    """PPO: what keeps a continuous action within its bounds."""
    sigma: Literal["fixed", "learned", "state_dependent"] = "learned"
    """PPO: the Gaussian's spread stays, is learned as one number for each action value, or is
    learned as a function of the observation."""
    initial_sigma: Annotated[float, Field(ge=0.01, le=7)] = 0.5
    """PPO: that spread at first, as a fraction of half the action range."""
    shared_trunk: bool = False
    """PPO: policy and value are two heads on one network, which learns at the actor's rate."""
    value_weight: Positive = 0.5
    """PPO: of the value's loss, on a shared trunk."""
    convolutions: Annotated[list[Convolution], Field(max_length=32)] | None = None
    """`[channels, kernel, stride]` of each layer that [an image](algorithms.md#images) goes
    through. Null chooses by the image's size, and `[]` takes its pixels as plain numbers."""
    random_shift: Annotated[int, Field(ge=0, le=1024), Whole] | None = None
    """Off-policy, each image that is trained on moves at random by up to so many pixels. Null: one
    for every 21 pixels of its shorter side."""
    encoder: Reference | None = None
    """A function `(channels, height, width)` that makes [your own torch
    module](algorithms.md#your-own-networks), in place of `convolutions`."""
    trunk: Reference | None = None
    """PPO: a function `(inputs)` that makes a torch module, in place of the actor's hidden
    layers."""
    critic: Reference | None = None
    """The same for each critic's, with any algorithm. It may have any layers."""

    @property
    def kind(self) -> LearnerKind:
        return kind_of(self.name)

    @property
    def on_policy(self) -> bool:
        return self.kind.on_policy

    @property
    def stochastic(self) -> bool:
        return self.kind.stochastic

    @field_validator("options")
    @classmethod
    def _of_the_learner(cls, given: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """With its defaults, so that a stored run keeps them."""
        section = kind_of(name := info.data.get("name")).options
        for key in sorted(given.keys() - section.model_fields.keys()):
            known = ", ".join(section.model_fields) or "none"
            raise Conflict(key, f"is no option of {name}, which has {known}")
        return section.model_validate(given, context=info.context).model_dump()


class Ensemble(Section):
    """[Several learners](algorithms.md#ensembles) take turns to act, and the best is deployed."""

    members: Annotated[int, Field(ge=2, le=limits.MEMBERS), Whole] = 5
    """How many. Each makes every update, so learning takes so many times as long."""
    bootstrap_share: Annotated[float, Field(ge=0.01, le=1)] = 0.8
    """The chance that a member's critics learn from a step."""
    trial_episodes: Count = 1
    """Every member runs so many of a validation round's episodes, and the best one the rest."""
