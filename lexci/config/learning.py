"""The sections that say how to learn."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from lexci.config.presets import algorithm_defaults
from lexci.config.section import (
    Conflict,
    Count,
    Device,
    FilePaths,
    Fraction,
    Natural,
    NotNegative,
    Positive,
    Reference,
    Section,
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
    *("scale_observations", "scale_rewards", "critic"),
)
PPO_KEYS = (
    *("clip", "gae_lambda", "entropy_bonus", "kl_penalty", "kl_target"),
    *("gaussian", "sigma", "initial_sigma"),
    *("shared_trunk", "value_weight", "convolutions", "encoder", "trunk"),
)


class Algorithm(Section):
    """The learner."""

    name: Literal["ddpg", "td3", "sac", "ppo"] = "ddpg"
    """The algorithm. It changes the defaults of a few keys, which say so."""
    preset: Literal["efficient"] | None = None
    """`efficient` changes the defaults here and in other sections so as to need the fewest steps,
    at the cost of more computing; see [Algorithms](algorithms.md)."""
    hidden: Widths = [64, 64]
    """Widths of the actor's hidden layers, and of the critic's unless `critic_hidden` is set."""
    critic_hidden: Widths | None = None
    """Widths of the critic's hidden layers. Off-policy, the critic never leaves the master."""
    gru_size: Annotated[int, Field(ge=1, le=4096), Whole] | None = None
    """Puts a [GRU](algorithms.md#hidden-state) of this size before the hidden layers of the actor,
    and another before the critics'. Null: none."""
    activation: Literal["relu", "tanh"] = "relu"
    """Of the hidden layers; for PPO, `tanh`."""
    critic_layer_norm: bool = True
    """Normalise the critic's hidden layers, which keeps it from extrapolating wildly."""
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
    batch_size: Annotated[int, Field(ge=1, le=10**6), Whole] = 64
    """Transitions in each update; with a GRU, sequences, fragments or episodes."""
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
    """PPO: `[channels, kernel, stride]` of each layer that an image goes through. Null chooses by
    the image's size, and `[]` takes its pixels as plain numbers."""
    encoder: Reference | None = None
    """PPO: a function `(channels, height, width)` that makes [your own torch
    module](algorithms.md#your-own-networks), in place of `convolutions`."""
    trunk: Reference | None = None
    """PPO: a function `(inputs)` that makes a torch module, in place of the actor's hidden
    layers."""
    critic: Reference | None = None
    """The same for each critic's, with any algorithm. It may have any layers."""

    @property
    def on_policy(self) -> bool:
        return self.name == "ppo"

    @property
    def stochastic(self) -> bool:
        return self.name == "sac"

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, data: Any) -> Any:
        return {**algorithm_defaults(data), **data} if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.critic is not None:
            self.refuse_changed(
                "critic_hidden critic_layer_norm gru_size", "beside algorithm.critic"
            )
        if self.on_policy:
            return self._consistent_for_ppo()
        self.refuse_changed(" ".join(PPO_KEYS), "unless algorithm.name is ppo")
        if self.loss != "huber":
            self.refuse_changed("huber_delta", "unless algorithm.loss is huber")
        if not self.stochastic:
            self.refuse_changed("temperature target_entropy", "unless algorithm.name is sac")
        else:
            self.refuse_changed("target_noise", "that SAC's own noise does not have")
        if self.name == "td3" and (self.critics, self.actor_delay, self.target_noise) == (1, 1, 0):
            raise Conflict("name", "is td3, but critics, actor_delay and target_noise make it DDPG")
        if self.critics == 1:
            self.refuse_changed("pessimism", "with one critic")
        if not self.target_noise:
            self.refuse_changed("target_noise_clip", "without algorithm.target_noise")
        return self

    def _consistent_for_ppo(self) -> Self:
        own = (*SHARED_KEYS, *PPO_KEYS)
        self.refuse_changed(" ".join(k for k in type(self).model_fields if k not in own), "on PPO")
        if self.shared_trunk:
            self.refuse_changed("critic critic_hidden critic_learning_rate", "on a shared trunk")
        else:
            self.refuse_changed("value_weight", "unless algorithm.shared_trunk is true")
        if not self.kl_penalty:
            self.refuse_changed("kl_target", "without algorithm.kl_penalty")
        if self.encoder is not None:
            self.refuse_changed("convolutions", "beside algorithm.encoder")
        own_critic = self.shared_trunk or self.critic is not None
        if self.trunk is not None and (own_critic or self.critic_hidden is not None):
            self.refuse_changed("hidden", "beside algorithm.trunk")
        if self.trunk is not None and own_critic and self.activation != "tanh":
            raise Conflict("activation", "has no effect beside algorithm.trunk; remove it")
        return self


class Ensemble(Section):
    """[Several learners](algorithms.md#ensembles) take turns to act, and the best is deployed."""

    members: Annotated[int, Field(ge=2, le=limits.MEMBERS), Whole] = 5
    """How many. Each makes every update, so learning takes so many times as long."""
    bootstrap_share: Annotated[float, Field(ge=0.01, le=1)] = 0.8
    """The chance that a member's critics learn from a step."""
    trial_episodes: Count = 1
    """Every member runs so many of a validation round's episodes, and the best one the rest."""


class Mixup(Section):
    """A drawn observation s becomes λ·s + (1-λ)·s', with s' the transition's next one."""

    alpha: Annotated[float, Field(gt=0, le=1000)] = 0.4
    """Each λ comes from Beta(alpha, alpha)."""


class Neighbors(Section):
    """A drawn transition is mixed with a near one, in the proportion λ to 1-λ."""

    k: Annotated[int, Field(ge=1, le=1000), Whole] = 10
    """The partner is one of so many nearest, by standardised observation and action."""
    alpha: Annotated[float, Field(gt=0, le=1000)] = 1.0
    """Each λ comes from Beta(alpha, alpha)."""


class Sequence(Section):
    """How episodes are cut. The last sequence of each is padded with zeros, and masked."""

    length: Annotated[int, Field(ge=1, le=100_000), Whole] = 8
    """Steps that are learned from."""
    overlap: Natural = 0
    """How many of them the next sequence also has."""
    burn_in: Annotated[int, Field(ge=0, le=100_000), Whole] = 8
    """Earlier steps that a GRU reads first, to come by its state."""

    @model_validator(mode="after")
    def _moves_on(self) -> Self:
        if self.overlap >= self.length:
            raise Conflict("overlap", "must be less than replay.sequence.length")
        return self


class Replay(Section):
    """Replay memory."""

    capacity: Count = 1_000_000
    """Transitions kept, relabelled ones included. The oldest go first."""
    unit: Literal["timesteps", "episodes", "fragments", "sequences"] = "timesteps"
    """The [items](algorithms.md#storage-units) to store and draw. With a GRU, `sequences`."""
    sequence: Sequence = Field(default_factory=Sequence)
    prioritized: bool = False
    """Sample in proportion to each transition's last TD error, or to an item's mean of those."""
    alpha: Fraction = 0.6
    """The exponent of the priorities."""
    beta: Fraction = 0.4
    """The exponent of the importance weights at first. It rises to 1."""
    beta_updates: Count = 20_000
    """Updates until beta is 1."""
    demonstration_share: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of each minibatch that is drawn from demonstrations and from steps on which a
    person took over, once there are any. With `recordings.demonstrations`, 0.25."""
    imagined_share: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of the rest that is [imagined](algorithms.md#imagined-steps) by a learned model of
    the plant, while that model is good."""
    mixup: Mixup | None = None
    """Null: off."""
    neighbors: Neighbors | None = None
    """Null: off."""

    def check_learner(self, algorithm: Algorithm) -> None:
        if algorithm.gru_size is None and self.sequence.burn_in not in (0, Sequence().burn_in):
            raise Conflict(
                "sequence.burn_in", "has no effect without algorithm.gru_size; remove it"
            )
        if algorithm.gru_size is not None and self.unit == "timesteps":
            raise Conflict("unit", "is timesteps, from which a GRU learns nothing; use sequences")
        if self.imagined_share and algorithm.behavior_cloning:
            raise Conflict("imagined_share", "would have behavior_cloning copy imagined actions")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.unit != "sequences":
            self.refuse_changed("sequence", "unless replay.unit is sequences")
        for key in ("demonstration_share", "imagined_share", "mixup", "neighbors"):
            if self.unit != "timesteps" and getattr(self, key):
                raise Conflict(key, f"works on single steps, and replay.unit is {self.unit}")
        if not self.prioritized:
            self.refuse_changed("alpha beta beta_updates", "unless replay.prioritized is true")
        return self


class Recordings(Section):
    """Datasets, run folders or spools to [learn from](offline.md). They count as no steps."""

    prefill: FilePaths = []
    """Go into replay memory before anything else, and leave it first."""
    demonstrations: FilePaths = []
    """Are kept apart, and give `replay.demonstration_share` of each minibatch."""

    @property
    def given(self) -> bool:
        return bool(self.prefill or self.demonstrations)


class Exploration(Section):
    """Noise on training episodes. Levels are fractions of half the action range."""

    kind: Literal["gaussian", "ornstein_uhlenbeck", "parameter", "policy", "none"] = "gaussian"
    """Independent noise, noise that drifts from step to step, [noise on the actor's
    weights](algorithms.md#parameter-noise), a stochastic policy's own, or none. For PPO, always
    `policy`. For SAC too, unless a sigma is given. That spans the whole range at first, so hardware
    needs it stated."""
    sigma: NotNegative = 0.2
    """The noise's standard deviation. Parameter noise aims for this root mean square between noisy
    and clean actions, and there hardware needs it stated."""
    weight_sigma: Annotated[float, Field(gt=0, le=limits.WEIGHT_SIGMA)] = 0.1
    """Parameter noise: the standard deviation on each weight at first. It adapts."""
    theta: Annotated[float, Field(gt=0, le=1)] = 0.15
    """Ornstein-Uhlenbeck: the share of the noise that is forgotten each step."""
    final_sigma: NotNegative | None = None
    """Sigma falls linearly to this, from the end of the warm-up; null: it stays."""
    decay_steps: Count | None = None
    """Steps until sigma is `final_sigma`."""
    warmup_steps: Natural = 400
    """The run's first steps take uniformly random actions. Hardware needs this stated. PPO
    has no warm-up."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.kind in ("none", "policy"):
            because = f"while exploration.kind is {self.kind}"
            self.refuse_changed("sigma final_sigma decay_steps", because)
        if self.kind != "parameter":
            self.refuse_changed("weight_sigma", "unless exploration.kind is parameter")
        elif not self.sigma:
            raise Conflict("sigma", "is 0, which leaves parameter noise nothing to aim for")
        if self.kind != "ornstein_uhlenbeck":
            self.refuse_changed("theta", "unless exploration.kind is ornstein_uhlenbeck")
        if self.final_sigma is not None and self.decay_steps is None:
            raise Conflict("final_sigma", "needs exploration.decay_steps as well")
        if self.decay_steps is not None and self.final_sigma is None:
            raise Conflict("decay_steps", "needs exploration.final_sigma as well")
        return self


class Her(Section):
    """Hindsight experience replay, for targets with `achieved_goal` and `desired_goal`."""

    strategy: Literal["final", "future", "episode", "random"] = "future"
    """New goals are what was achieved at the episode's end, later in it, anywhere in it, or
    anywhere in the run."""
    copies: Annotated[int, Field(ge=1, le=limits.HER_COPIES), Whole] = 4
    """Relabelled transitions for each real one."""


class Postprocess(Section):
    """What a minion makes of an episode: `before`, HER, n-step, `after`."""

    n_step: Annotated[int, Field(ge=1, le=limits.N_STEP), Whole] = 1
    """Steps that each transition spans."""
    her: Her | None = None
    """Null: no relabelling."""
    before: list[Reference] = []
    """Functions `(episode) -> episode`, from the minion's own config. The raw episode is still
    what is stored."""
    after: list[Reference] = []
    """Functions `(batch, episode) -> batch`, from the minion's own config."""
