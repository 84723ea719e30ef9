import pytest
import yaml

from lexci.config.loader import dump_config, load_config
from lexci.core.errors import UsageError

EFFICIENT = {"preset": "efficient"}


def load(**sections):
    return load_config({"target": {"gymnasium": "A-v0"}, **sections})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ddpg", (1, 1, 0, "gaussian")),
        ("td3", (2, 2, 0.2, "gaussian")),
        ("sac", (2, 1, 0, "policy")),
    ],
)
def test_a_name_brings_its_papers_defaults(name, expected):
    config = load(algorithm={"name": name})
    found = config.algorithm
    assert (
        found.critics,
        found.actor_delay,
        found.target_noise,
        config.exploration.kind,
    ) == expected


def test_sac_with_a_sigma_explores_with_that():
    assert (
        load(algorithm={"name": "sac"}, exploration={"sigma": 0.1}).exploration.kind == "gaussian"
    )


def test_only_sac_has_noise_of_its_own():
    with pytest.raises(UsageError, match=r"exploration\.kind can be policy only"):
        load(exploration={"kind": "policy"})


def test_a_preset_reaches_other_sections_and_yields_to_what_is_stated():
    preset = load(algorithm=EFFICIENT)
    assert preset.training.updates_per_step > load().training.updates_per_step
    stated = load(algorithm={**EFFICIENT, "tau": 0.5}, training={"updates_per_step": 2})
    assert (stated.algorithm.tau, stated.training.updates_per_step) == (0.5, 2)
    assert stated.training.steps_per_cycle == preset.training.steps_per_cycle


@pytest.mark.parametrize(
    "sections",
    [
        {"algorithm": {**EFFICIENT, "name": "ddpg"}},
        {"algorithm": {**EFFICIENT, "name": "td3"}},
        {"algorithm": {**EFFICIENT, "critics": 1}},
        {"algorithm": {**EFFICIENT, "critic_layer_norm": False}},
        {"algorithm": {**EFFICIENT, "critic": "own:make"}},
        {"algorithm": {**EFFICIENT, "gru_size": 8}},
        {"algorithm": EFFICIENT, "replay": {"capacity": 100}},
        {"algorithm": EFFICIENT, "exploration": {"kind": "ornstein_uhlenbeck"}},
        {"algorithm": EFFICIENT, "exploration": {"kind": "none"}},
        {"algorithm": EFFICIENT, "exploration": {"sigma": 0.1}},
        {"algorithm": EFFICIENT, "training": {"schedule": "stream"}},
    ],
    ids=str,
)
def test_a_preset_never_conflicts_with_what_is_stated_and_its_resolved_form_loads(sections):
    config = load(**sections)
    assert load_config(yaml.safe_load(dump_config(config))).model_dump() == config.model_dump()


@pytest.mark.parametrize("sections", [{"algorithm": EFFICIENT}, {"init_from": "run"}], ids=str)
def test_an_implied_warm_up_does_not_count_as_stated_for_hardware(sections, tmp_path):
    config = load(**sections)
    unstated = config.unstated_for_hardware()
    assert "exploration.warmup_steps" in unstated
    (tmp_path / "config.yaml").write_text(dump_config(config))
    resumed = load_config(tmp_path / "config.yaml")
    resumed.disown_defaults(unstated, tmp_path / "config.yaml")
    assert resumed.unstated_for_hardware() == unstated


@pytest.mark.parametrize(
    ("exploration", "asked"), [({}, True), ({"kind": "policy"}, False), ({"sigma": 0.1}, False)]
)
def test_hardware_never_gets_sacs_wide_noise_unasked(exploration, asked):
    config = load(algorithm=EFFICIENT, exploration=exploration)
    assert ("exploration.kind" in config.unstated_for_hardware()) == asked


@pytest.mark.parametrize("exploration", [{}, {"kind": "policy"}, {"sigma": 0.1}], ids=str)
def test_hardware_never_gets_the_novelty_bonus_or_a_least_noise_unasked(exploration, tmp_path):
    config = load(algorithm=EFFICIENT, exploration=exploration)
    unstated = config.unstated_for_hardware()
    assert bool(config.algorithm.novelty_bonus) == ("algorithm.novelty_bonus" in unstated)
    assert bool(config.algorithm.novelty_bonus) == (not exploration)
    assert bool(config.exploration.min_sigma) == ("exploration.min_sigma" in unstated)
    assert bool(config.exploration.min_sigma) == (not exploration)
    (tmp_path / "config.yaml").write_text(dump_config(config))
    resumed = load_config(tmp_path / "config.yaml")
    resumed.disown_defaults(unstated, tmp_path / "config.yaml")
    assert resumed.unstated_for_hardware() == unstated
    asked = load(algorithm={**EFFICIENT, "novelty_bonus": 1}, exploration=exploration)
    assert "algorithm.novelty_bonus" not in asked.unstated_for_hardware()


@pytest.mark.parametrize(("hidden", "critics"), [([8], [128, 128]), ([256, 256], None)])
def test_the_preset_s_critics_are_never_narrower_than_the_actor(hidden, critics):
    assert load(algorithm={**EFFICIENT, "hidden": hidden}).algorithm.critic_hidden == critics


@pytest.mark.parametrize(
    "sections",
    [{"algorithm": {"preset": ["efficient"]}}, {"algorithm": EFFICIENT, "training": 5}],
    ids=str,
)
def test_a_wrong_type_beside_a_preset_is_named(sections):
    with pytest.raises(UsageError, match="must be"):
        load(**sections)


def test_a_preset_on_a_resolved_config_is_refused_and_not_ignored():
    resolved = yaml.safe_load(dump_config(load()))
    resolved["algorithm"] |= EFFICIENT
    with pytest.raises(UsageError, match="preset has no effect"):
        load_config(resolved)


def test_hardware_with_discrete_actions_must_state_the_chance_of_a_random_choice():
    config = load_config({"target": {"factory": "bench:make"}})
    assert set(config.unstated_for_hardware(discrete=True)) == {
        *config.unstated_for_hardware(),
        "exploration.sigma",
    }


def test_held_noise_is_not_gentle_enough_for_hardware_with_discrete_actions(tmp_path):
    config = load(exploration={"kind": "held", "warmup": "held"}, validation=None)
    assert config.unstated_for_hardware() == []
    wanted = ["exploration.warmup_steps", "exploration.sigma"]
    assert config.unstated_for_hardware(discrete=True) == wanted
    (tmp_path / "config.yaml").write_text(dump_config(config))
    resumed = load_config(tmp_path / "config.yaml")
    resumed.disown_defaults(wanted, tmp_path / "config.yaml")
    assert resumed.unstated_for_hardware(discrete=True) == wanted
