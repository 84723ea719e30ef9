import re

import pytest
import yaml

from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from lexci.legacy.convert import convert_config

MASTER = {
    "obs_size": 5,
    "action_size": 2,
    "addr": "127.0.0.1",
    "port": 6001,
    "num_experiences_per_cycle": 700,
    "minion_job_timeout": 90.0,
    "minion_params": {"gain": 0.5, "rig": {"name": "no", "steps": [1, 2], "fan": None}},
    "nn_format": "tflite",
    "nn_size": 32768,
    "output_dir": "~/results",
    "validation_interval": 3,
    "perc_replay_trainings": 0.25,
    "checkpoint_file": "",
}
DDPG = {
    "actor_hiddens": [32, 16],
    "actor_hidden_activation": "tanh",
    "actor_lr": 2e-4,
    "critic_hiddens": [48],
    "critic_lr": 3e-4,
    "gamma": 0.9,
    "tau": 0.004,
    "l2_reg": 1e-5,
    "n_step": 3,
    "train_batch_size": 40,
    "use_huber": True,
    "huber_threshold": 2.0,
    "replay_buffer_config": {"capacity": 9000, "type": "MultiAgentReplayBuffer"},
    "lr": 0.5,
    "exploration_config": {"type": "GaussianNoise"},
    "eager_tracing": False,
}
PPO = {
    "model": {"fcnet_hiddens": [20, 10], "fcnet_activation": "relu", "dim": 84},
    "lr": 4e-4,
    "lambda": 0.6,
    "clip_param": 0.25,
    "entropy_coeff": 0.02,
    "kl_coeff": 0.3,
    "kl_target": 0.05,
    "num_sgd_iter": 7,
    "sgd_minibatch_size": 50,
    "train_batch_size": 400,
}


@pytest.fixture
def converted(tmp_path):
    """Our config for theirs. `.report` is what the command prints, on one line."""

    def run(name="ddpg", master=None, **agent):
        theirs = {
            "master_config": MASTER | (master or {}),
            f"{name}_config": (PPO if name == "ppo" else DDPG) | agent,
        }
        (tmp_path / "old.yaml").write_text(yaml.safe_dump(theirs, sort_keys=False))
        (out := tmp_path / "new.yaml").unlink(missing_ok=True)
        run.report = " ".join(convert_config(tmp_path / "old.yaml", out).report().split())
        return load_config(out)

    return run


def has(section, **values):
    assert {key: getattr(section, key) for key in values} == values


def test_a_ddpg_config_keeps_its_values(converted):
    config = converted()
    has(config.legacy, listen="127.0.0.1:6001", observation_size=5, action_size=2, nn_size=32768)
    has(config.legacy, minion_params=MASTER["minion_params"], job_timeout_seconds=90)
    has(config.algorithm, name="ddpg", hidden=[32, 16], critic_hidden=[48], activation="tanh")
    has(config.algorithm, actor_learning_rate=2e-4, critic_learning_rate=3e-4, gamma=0.9, l2=1e-5)
    has(config.algorithm, tau=0.004, batch_size=40, loss="huber", huber_delta=2, critics=1)
    has(config.replay, capacity=9000, prioritized=True)
    has(config.validation, every_steps=2100, episodes=1)
    assert (config.postprocess.n_step, config.training.steps_per_cycle) == (3, 700)
    assert config.stop.steps is None and not config.unstated_for_hardware()


def test_td3_has_rllibs_defaults_for_keys_that_are_left_out(converted):
    config = converted("td3", target_noise=0.1)
    has(config.algorithm, name="td3", critics=2, actor_delay=2, target_noise=0.1)
    has(config.replay, prioritized=False, capacity=1_000_000)
    assert "replay_buffer_config.capacity: RLlib takes buffer_size" in converted.report
    plain = converted("td3", twin_q=False, policy_delay=1, smooth_target_policy=False)
    has(plain.algorithm, name="ddpg", critics=1, target_noise=0)


@pytest.mark.parametrize("name", ["ddpg", "td3"])
def test_the_regularisers_that_lexci_2_lacks_are_off_unless_the_run_is_offline(converted, name):
    has(converted(name).algorithm, saturation_penalty=0, critic_layer_norm=False)
    assert "algorithm.saturation_penalty: Off, as in LExCI 2" in converted.report
    offline = {"offline_data_import_folder": "/old", "b_offline_training_only": True}
    has(converted(name, offline).algorithm, saturation_penalty=0.01, critic_layer_norm=True)


def test_a_ppo_config_keeps_its_values(converted):
    config = converted("ppo")
    has(config.algorithm, hidden=[20, 10], activation="relu", batch_size=50, clip=0.25)
    has(config.algorithm, actor_learning_rate=4e-4, critic_learning_rate=2e-3, gae_lambda=0.6)
    has(config.algorithm, entropy_bonus=0.02, kl_penalty=0.3, kl_target=0.05, gaussian="tanh")
    has(config.training, steps_per_cycle=400, given_batch_epochs=7)
    assert config.validation.every_steps == 1200 and not config.unstated_for_hardware()

    config = converted(
        "ppo",
        {"action_type": "discrete", "validation_interval": 0},
        model={"vf_share_layers": True, "use_lstm": True},
        lr_schedule=[[0, 1e-3], [5000, 1e-5]],
        kl_coeff=0,
        use_gae=False,
    )
    has(config.algorithm, shared_trunk=True, actor_learning_rate=1e-3, gae_lambda=1, kl_target=None)
    assert config.legacy.discrete and config.validation is None
    assert "model.use_lstm: The network here has no memory" in converted.report
    assert "lr, lr_schedule -> algorithm.actor_learning_rate" in converted.report


def test_each_changed_or_dropped_key_is_listed_and_no_other(converted, tmp_path):
    converted(master={"colour": "red"})
    changed, dropped = re.split("Added:.*Dropped:", converted.report)
    for key in ("perc_replay_trainings", "validation_interval", "huber_threshold"):
        assert re.search(rf"\b{key} ->", changed)
        assert f"# From {key}." in (tmp_path / "new.yaml").read_text()
    assert "actor_hidden_activation -> algorithm.activation: The critic has" in changed
    for key in ("output_dir", "lr", "exploration_config", "eager_tracing", "colour", "type"):
        assert re.search(rf"\b{key}[,:]", dropped), key
    assert not re.search(r"\b(actor_lr|tau|n_step|capacity|nn_size)\b", converted.report)


def test_a_start_and_offline_data_are_carried_over(converted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    config = converted(master={"model_h5_folder": "old/NN_h5/Cycle_4"})
    assert config.init_from == str(tmp_path.parent / "old/NN_h5/Cycle_4")
    config = converted(master={"checkpoint_file": "/old/Checkpoints/checkpoint-12"})
    assert config.init_from == "/old/NN_h5/Cycle_12"
    assert "cycle_no begins at 0, not at 12" in converted.report
    with pytest.raises(UsageError, match="a pickle, which lexci never opens"):
        converted(master={"checkpoint_file": "/old/state"})

    offline = {"offline_data_import_folder": "/old data", "b_offline_training_only": True}
    config = converted(master=offline)
    assert config.offline and config.legacy.listen is None
    assert config.recordings.prefill == [str(tmp_path / "new-data")]
    command = f"lexci import '/old data' --config {tmp_path}/new.yaml --out {tmp_path}/new-data"
    assert f"#   {command}\n" in (tmp_path / "new.yaml").read_text()


def test_their_text_cannot_add_a_key(converted, tmp_path):
    doc = "first\nseed: 1\rseed: 2\x85seed: 3\u2028seed: 4\x1b[2J"
    assert converted(master={"doc": doc, "x\nseed: 5": 1}).seed == 0
    assert "\n# first\n# seed: 1\n" in (tmp_path / "new.yaml").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"master": {"obs_size": "three"}}, r"old.yaml:2: master_config.obs_size must be a whole"),
        ({"master": {"nn_format": "keras"}}, "nn_format must be tflite"),
        ({"actor_hidden_activation": "elu"}, "must be relu or tanh, not 'elu'"),
        ({"tau": 3.0}, r"old.yaml:\d\d: algorithm.tau must be at most 1"),
    ],
)
def test_a_bad_value_is_refused_at_its_line(converted, tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        converted(**changes)
    assert not (tmp_path / "new.yaml").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("master_config: !!python/object/apply:os.mkdir [ran]", "the tag .* is not supported"),
        ("target: {gymnasium: Pendulum-v1}", "no config of LExCI 2"),
        ("{master_config: {}, td3_config: {}, ppo_config: {}}", "has td3_config and ppo_config"),
    ],
)
def test_other_files_are_refused(tmp_path, monkeypatch, text, message):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "old.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        convert_config(path, tmp_path / "new.yaml")
    assert list(tmp_path.iterdir()) == [path]


def test_the_master_names_the_command_which_overwrites_nothing(lab):
    lab.config("old.yaml", master_config=MASTER, ddpg_config=DDPG)
    command = lab.run("lexci-master", "old.yaml", status=2).rpartition(": ")[2].split()
    assert "Changed in meaning:" in lab.run(*command)
    (out := lab.folder / command[-1]).write_text("mine")
    assert "exists" in lab.run(*command, status=2)
    assert out.read_text() == "mine"
