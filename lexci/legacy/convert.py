"""What each key of a LExCI 2 config becomes."""

import re
from pathlib import Path
from typing import Any

from lexci.config.learning import Algorithm
from lexci.config.loader import Draft
from lexci.core.address import Address
from lexci.core.errors import UsageError
from lexci.core.shell import command_line
from lexci.legacy.conversion import COMMAND, Conversion
from lexci.legacy.their_config import Agent, Ddpg, Master, Ppo, read_their_config

# RLlib repeats updates for a second in each replay training, so their number is not in the config.
_UPDATES_PER_STEP = 4
_PPO_CRITIC_RATE = Algorithm.model_fields["critic_learning_rate"].default

_NO_EFFECT = "exploration_config explore framework num_workers input rollout_fragment_length"
# RLlib's features that lexci lacks or has under keys of its own. Each is off when empty or false.
_FEATURES = {
    "clip_rewards": "lexci learns from the rewards as they are.",
    "model.use_lstm model.use_attention": "The network here has no memory.",
    "model.custom_model model.custom_action_dist model.conv_filters model.post_fcnet_hiddens "
    "model.no_final_linear": "The network here is the dense one under algorithm.hidden.",
    "num_gpus": "The learner runs on the CPU; see algorithm.device.",
}


def convert_config(path: Path, out: Path) -> Conversion:
    """Write our config for theirs. What is returned says what became of each key."""
    path, out = path.expanduser(), out.expanduser()
    theirs, name, stated, source = read_their_config(path)
    master, agent = theirs.master_config, getattr(theirs, f"{name}_config")
    new = Conversion(stated, f"{name}_config", source)
    offline = isinstance(agent, Ddpg) and master.b_offline_training_only

    _start(new, master, agent)
    _minions(new, master, offline)
    if isinstance(agent, Ppo):
        _ppo(new, agent, master.action_type == "discrete")
    else:
        _off_policy(new, agent, name)
        _regularisers(new, offline)
        _replay(new, agent, master, out)
    _schedule(new, master, agent, offline)
    _dropped(new, agent)

    Draft(new.data(), new.source(), out.parent).load()
    text = new.text(f"Made by lexci convert from {path.name}.\n{master.doc}")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        if out.exists():
            raise UsageError(f"{out} exists; choose another --out")
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror}") from None
    return new


def _start(new: Conversion, master: Master, agent: Agent) -> None:
    if agent.seed is not None:
        new.put("seed", agent.seed, "seed")
    new.drop("seed", "Was not set; lexci's seed is 0 unless you state one.")
    new.drop("checkpoint_file model_h5_folder offline_data_import_folder doc", "Not in use.")
    if master.doc:
        new.drop("doc", "Its text is the comment at the top.")
    fresh = "The actor is taken over" + (
        " with its value network." if isinstance(agent, Ppo) else ". Critics start afresh."
    )
    if master.checkpoint_file:
        match = re.fullmatch(r"(.*)Checkpoints/+checkpoint-([0-9]+)", master.checkpoint_file)
        if match is None:
            raise UsageError(
                f"checkpoint_file is {master.checkpoint_file}, a pickle, which lexci never opens; "
                "empty it, and name that cycle's folder in NN_h5 as model_h5_folder"
            )
        note = (
            f"A checkpoint is a pickle, so this names the same cycle's networks. {fresh} "
            f"cycle_no begins at 0, not at {int(match[2])}: "
            "noise that a minion lets decay with it is back at its first level."
        )
        new.put("init_from", _path(f"{match[1]}NN_h5/Cycle_{match[2]}"), "checkpoint_file", note)
    elif master.model_h5_folder:
        new.put("init_from", _path(master.model_h5_folder), "model_h5_folder", fresh)


def _path(text: str) -> str:
    """Theirs are relative to the working directory, and ours to the config."""
    return text if text.startswith("~") else str(Path(text).absolute())


def _minions(new: Conversion, master: Master, offline: bool) -> None:
    if offline:
        idle = "addr port minion_params minion_job_timeout b_save_training_data"
        new.drop(idle, "An offline run has no minions.")
    else:
        address = Address(master.addr or "0.0.0.0", master.port)
        note = "" if address.is_loopback else "Off loopback, lexci-master needs --insecure."
        new.put("legacy.listen", str(address), "addr port", note)
    note = (
        "Signals are stored between -1 and 1. For physical units, add the minion's bounds as "
        "observation_low, observation_high, action_low and action_high."
    )
    new.put("legacy.observation_size", master.obs_size, "obs_size", note)
    new.put("legacy.action_size", master.action_size, "action_size action_type")
    if master.action_type == "discrete":
        new.put("legacy.discrete", True)
    new.put("legacy.nn_size", master.nn_size, "nn_size nn_format")
    if not offline:
        new.put("legacy.job_timeout_seconds", master.minion_job_timeout, "minion_job_timeout")
        new.put("legacy.minion_params", master.minion_params or {}, "minion_params")
        which = "all" if master.b_save_training_data else "validation"
        note = "log.csv and these episodes' CSVs are in the run folder's lexci2/."
        new.put("legacy.csv_files", which, "b_save_training_data", note)


def _off_policy(new: Conversion, agent: Ddpg, name: str) -> None:
    noise = agent.target_noise * agent.smooth_target_policy
    plain = not (agent.twin_q or noise or agent.policy_delay > 1)
    new.put("algorithm.name", "ddpg" if plain else name)
    new.put("algorithm.hidden", agent.actor_hiddens, "actor_hiddens")
    new.put("algorithm.critic_hidden", agent.critic_hiddens, "critic_hiddens")
    alike = agent.actor_hidden_activation == agent.critic_hidden_activation
    new.put(
        "algorithm.activation",
        agent.actor_hidden_activation,
        "actor_hidden_activation critic_hidden_activation",
        "" if alike else "The critic has the actor's activation now.",
    )
    new.put("algorithm.actor_learning_rate", agent.actor_lr, "actor_lr")
    new.put("algorithm.critic_learning_rate", agent.critic_lr, "critic_lr")
    new.put("algorithm.batch_size", agent.train_batch_size, "train_batch_size")
    new.put("algorithm.tau", agent.tau, "tau")
    new.put("algorithm.l2", agent.l2_reg or 0.0, "l2_reg")
    new.put("algorithm.loss", "huber" if agent.use_huber else "squared", "use_huber")
    if agent.use_huber:
        note = "In the critic's scaled units: 1 is ten standard deviations of a reward."
        new.put("algorithm.huber_delta", agent.huber_threshold, "huber_threshold", note)
    else:
        new.drop("huber_threshold", "Not in use.")
    new.put("algorithm.critics", 1 + agent.twin_q, "twin_q")
    new.put("algorithm.actor_delay", agent.policy_delay, "policy_delay")
    if noise:
        note = "Added after the tanh, as a fraction of half the action range."
        new.put("algorithm.target_noise", noise, "smooth_target_policy target_noise", note)
        new.put(
            "algorithm.target_noise_clip", agent.target_noise_clip, "target_noise_clip", "Likewise."
        )
    else:
        new.put("algorithm.target_noise", 0.0, "smooth_target_policy")
        new.drop("target_noise target_noise_clip", "Not in use.")
    _shared(new, agent)
    new.drop("lr learning_starts model", "No effect in LExCI 2 either.")
    new.drop("target_network_update_freq", "The target networks follow after every update.")


def _regularisers(new: Conversion, offline: bool) -> None:
    """lexci has two that LExCI 2 lacks. They stay on only where none of its minions explores."""
    if offline:
        new.put("algorithm.critic_layer_norm", True, note="Keeps the critic from extrapolating.")
        new.put("algorithm.saturation_penalty", 0.01, note="Keeps the actor off the bounds.")
        return
    note = "Off, as in LExCI 2. With it, DDPG's training returns can fall again after they rise."
    new.put("algorithm.critic_layer_norm", False, note=note)
    note = (
        "Off, as in LExCI 2. Its minions add their noise before the tanh, and the penalty would "
        "keep the actor's output there smaller than that noise."
    )
    new.put("algorithm.saturation_penalty", 0.0, note=note)


def _shared(new: Conversion, agent: Agent) -> None:
    if agent.gamma < 1:
        new.put("algorithm.gamma", agent.gamma, "gamma")
    else:
        new.put("algorithm.gamma", 0.999, "gamma", "Must be below 1.")
    if agent.grad_clip is None:
        new.drop("grad_clip", "Was not set, and algorithm.max_gradient_norm has a default.")
    else:
        note = "Bounds the norm of a network's whole gradient, in scaled units."
        new.put("algorithm.max_gradient_norm", agent.grad_clip, "grad_clip", note)
    new.put("algorithm.scale_observations", True, note="Standardised, inside the policy.")
    new.put("algorithm.scale_rewards", True, note="So that the reward's unit does not matter.")


def _replay(new: Conversion, agent: Ddpg, master: Master, out: Path) -> None:
    new.put("postprocess.n_step", agent.n_step, "n_step")
    if agent.buffer_size == -1:
        capacity = agent.replay_buffer_config.capacity
        new.put("replay.capacity", capacity, "replay_buffer_config.capacity buffer_size")
    else:
        new.put("replay.capacity", agent.buffer_size, "buffer_size")
        new.drop("replay_buffer_config.capacity", "RLlib takes buffer_size in its place.")
    note = "Takes effect now: LExCI 2 never updated its priorities." * agent.prioritized_replay
    new.put("replay.prioritized", agent.prioritized_replay, "prioritized_replay", note)
    if agent.prioritized_replay:
        new.put("replay.alpha", agent.prioritized_replay_alpha, "prioritized_replay_alpha")
        beta = agent.prioritized_replay_beta
        new.put("replay.beta", beta, "prioritized_replay_beta", "It rises to 1 from here.")
    else:
        new.drop("prioritized_replay_alpha prioritized_replay_beta", "Not in use.")
    new.drop("store_buffer_in_checkpoints", "A resume always gets its replay memory back.")
    if folder := master.offline_data_import_folder:
        dataset = out.with_name(f"{out.stem}-data")
        words = ["lexci", "import", _path(folder), "--config", str(out), "--out", str(dataset)]
        note = (
            "Validation episodes are not trained on. "
            f"This is a dataset, which you make first:{COMMAND}{command_line(words)}"
        )
        new.put("recordings.prefill", f"./{dataset.name}", "offline_data_import_folder", note)


def _ppo(new: Conversion, agent: Ppo, discrete: bool) -> None:
    model = agent.model
    new.put("algorithm.name", "ppo")
    new.put("algorithm.hidden", model.fcnet_hiddens, "model.fcnet_hiddens")
    new.put("algorithm.activation", model.fcnet_activation, "model.fcnet_activation")
    new.put("algorithm.shared_trunk", model.vf_share_layers, "model.vf_share_layers")
    rate, origins, note = _constant(agent.lr, agent.lr_schedule, "lr")
    new.put("algorithm.actor_learning_rate", rate, origins, note)
    if model.vf_share_layers:
        note = "Weighs an error in scaled units."
        new.put("algorithm.value_weight", agent.vf_loss_coeff, "vf_loss_coeff", note)
    else:
        note = (
            "The critic has an optimiser of its own, and at least lexci's rate: at the actor's, "
            "it can lag so far behind that learning stalls."
        )
        new.put("algorithm.critic_learning_rate", max(rate, _PPO_CRITIC_RATE), origins, note)
        new.drop("vf_loss_coeff", "A separate critic has an optimiser of its own.")
    new.put("algorithm.batch_size", agent.sgd_minibatch_size, "sgd_minibatch_size")
    new.put("algorithm.clip", agent.clip_param, "clip_param")
    new.put("algorithm.gae_lambda", agent.lambda_ if agent.use_gae else 1.0, "lambda use_gae")
    bonus = _constant(agent.entropy_coeff, agent.entropy_coeff_schedule, "entropy_coeff")
    new.put("algorithm.entropy_bonus", *bonus)
    new.put("algorithm.kl_penalty", agent.kl_coeff, "kl_coeff")
    if agent.kl_coeff:
        note = "The penalty doubles or halves when the divergence is off by a factor of 1.5."
        new.put("algorithm.kl_target", agent.kl_target, "kl_target", note)
    else:
        new.drop("kl_target", "Not in use.")
    if not discrete:
        sigma = "learned" if model.free_log_std else "state_dependent"
        new.put("algorithm.sigma", sigma, "model.free_log_std")
        new.put("algorithm.initial_sigma", 1.0)
        new.put("algorithm.gaussian", "tanh")
    _shared(new, agent)
    new.put("exploration.kind", "policy")
    new.drop("vf_clip_param", "The value's loss is not clipped; it is in scaled units.")


def _constant(value: float, schedule: list[list[float]] | None, key: str) -> tuple[float, str, str]:
    note = "The schedule's first value, which stays; --resume with --set changes it."
    return schedule[0][1] if schedule else value, f"{key} {key}_schedule", note * bool(schedule)


def _schedule(new: Conversion, master: Master, agent: Ddpg | Ppo, offline: bool) -> None:
    ratios = "num_replay_trainings perc_replay_trainings"
    new.drop("num_exp_before_replay_training", "Training on replay begins in the first cycle.")
    if offline:
        note = "The run ends after stop.updates, and algorithm.behavior_cloning applies."
        new.put("training.schedule", "offline", "b_offline_training_only", note)
        idle = f"{ratios} num_experiences_per_cycle validation_interval"
        return new.drop(idle, "An offline run goes by training.updates_per_cycle.")
    new.drop("b_offline_training_only", "Not in use.")
    new.put("exploration.warmup_steps", 0)
    if isinstance(agent, Ppo):
        steps = agent.train_batch_size
        new.put("training.steps_per_cycle", steps, "train_batch_size")
        new.put("training.given_batch_epochs", agent.num_sgd_iter, "num_sgd_iter")
    else:
        steps = max(master.num_experiences_per_cycle, agent.train_batch_size)
        new.put("training.steps_per_cycle", steps, "num_experiences_per_cycle")
        note = (
            "Gradient steps for each new step. A replay training was as many as fitted into a "
            "second, so no number follows from the old ones."
        )
        new.put("training.updates_per_step", _UPDATES_PER_STEP, ratios, note)
    if cycles := master.validation_interval:
        note = f"Counts steps, not cycles: {cycles:,} times {steps:,}."
        new.put("validation.every_steps", cycles * steps, "validation_interval", note)
        note = "So many of a minion's validation episodes are scored; raise it if it runs more."
        new.put("validation.episodes", 1, note=note)
    else:
        new.put("validation", None, "validation_interval")
    return new.put("stop.steps", None, note="No end, as in LExCI 2. Ctrl-C loses nothing.")


def _dropped(new: Conversion, agent: Agent) -> None:
    new.drop("output_dir", "Give lexci-master --run-dir; the default is a new folder in runs/.")
    new.drop("min_num_minions max_num_minions", "A run goes on with any number of minions.")
    new.drop("mailbox_buffer_size", "Messages have a fixed limit.")
    new.drop("b_save_sample_batches", "The run folder keeps every episode.")
    new.drop(_NO_EFFECT, "No effect in LExCI 2 either.")
    values: dict[str, Any] = agent.model_dump()
    if isinstance(agent, Ppo):
        values |= {f"model.{key}": value for key, value in values["model"].items()}
    for keys, reason in _FEATURES.items():
        new.drop(" ".join(key for key in keys.split() if values.get(key)), reason)
