"""A LExCI 2 config: the keys that have an equivalent, with the defaults of RLlib 1.13."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from lexci.config.learning import Widths
from lexci.config.loader import read_file, validate
from lexci.config.section import Count, Fraction, Natural, NotNegative, Positive, Section, Whole
from lexci.config.source import Source
from lexci.core import limits
from lexci.core.errors import UsageError

Activation = Literal["relu", "tanh"]
Point = Annotated[list[float], Field(min_length=2, max_length=2)]  # steps, and the value there
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]

_ALGORITHMS = ("ddpg", "td3", "ppo")


class Theirs(Section):
    model_config = ConfigDict(extra="allow")


class Master(Theirs):
    obs_size: Annotated[int, Field(ge=1, le=limits.OBSERVATION_VALUES), Whole]
    action_size: Annotated[int, Field(ge=1, le=limits.ACTION_VALUES), Whole]
    action_type: Literal["continuous", "discrete"] = "continuous"
    addr: str
    port: Annotated[int, Field(ge=0, le=65535), Whole]
    num_experiences_per_cycle: Natural = 0
    minion_job_timeout: Positive = 3600.0
    minion_params: dict[str, Any] | None = None
    nn_format: Literal["tflite"] = "tflite"
    nn_size: Count = 65536
    b_save_training_data: bool = False
    validation_interval: Natural = 10
    offline_data_import_folder: Text = ""
    b_offline_training_only: bool = False
    checkpoint_file: Text = ""
    model_h5_folder: Text = ""
    doc: Text = ""


class Agent(Theirs):
    gamma: Fraction = 0.99
    grad_clip: Positive | None = None
    seed: Natural | None = None


class Buffer(Theirs):
    capacity: Count = 50_000


class Ddpg(Agent):
    actor_hiddens: Widths = [400, 300]
    actor_hidden_activation: Activation = "relu"
    actor_lr: Positive = 1e-3
    critic_hiddens: Widths = [400, 300]
    critic_hidden_activation: Activation = "relu"
    critic_lr: Positive = 1e-3
    train_batch_size: Count = 256
    tau: Positive = 0.002
    l2_reg: NotNegative | None = 1e-6
    use_huber: bool = False
    huber_threshold: Positive = 1.0
    n_step: Count = 1
    twin_q: bool = False
    policy_delay: Count = 1
    smooth_target_policy: bool = False
    target_noise: NotNegative = 0.2
    target_noise_clip: Positive = 0.5
    replay_buffer_config: Buffer = Field(default_factory=Buffer)
    buffer_size: Annotated[int, Whole] = -1  # any other value replaces that capacity
    prioritized_replay: bool = True
    prioritized_replay_alpha: Fraction = 0.6
    prioritized_replay_beta: Fraction = 0.4


class Td3(Ddpg):
    train_batch_size: Count = 100
    tau: Positive = 0.005
    l2_reg: NotNegative | None = 0.0
    twin_q: bool = True
    policy_delay: Count = 2
    smooth_target_policy: bool = True
    buffer_size: Annotated[int, Whole] = 1_000_000
    prioritized_replay: bool = False


class Model(Theirs):
    fcnet_hiddens: Widths = [256, 256]
    fcnet_activation: Activation = "tanh"
    free_log_std: bool = False
    vf_share_layers: bool = False


class Ppo(Agent):
    model: Model = Field(default_factory=Model)
    train_batch_size: Count = 4000
    sgd_minibatch_size: Count = 128
    num_sgd_iter: Count = 30
    lr: Positive = 5e-5
    lr_schedule: list[Point] | None = None
    clip_param: Positive = 0.3
    use_gae: bool = True
    lambda_: Fraction = Field(1.0, alias="lambda")
    entropy_coeff: NotNegative = 0.0
    entropy_coeff_schedule: list[Point] | None = None
    kl_coeff: NotNegative = 0.2
    kl_target: Positive = 0.01
    vf_loss_coeff: Positive = 1.0


class TheirConfig(Theirs):
    master_config: Master
    ddpg_config: Ddpg | None = None
    td3_config: Td3 | None = None
    ppo_config: Ppo | None = None


def read_their_config(path: Path) -> tuple[TheirConfig, str, dict[Any, Any], Source]:
    """The config, its algorithm's name, the keys as they were written, and their lines."""
    data, source = read_file(path, "LExCI 2 config", "it begins with master_config")
    if "master_config" not in data:
        raise UsageError(f"{path} has no master_config, so it is no config of LExCI 2")
    names = [name for name in _ALGORITHMS if data.get(f"{name}_config") is not None]
    if len(names) != 1:
        found = " and ".join(f"{name}_config" for name in names) or "none"
        raise UsageError(f"{path} needs one of ddpg_config, td3_config, ppo_config; it has {found}")
    return validate(TheirConfig, data, source), names[0], data, source
