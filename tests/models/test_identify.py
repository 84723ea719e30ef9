import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from lexci.app import identifying
from lexci.app.identifying import identify_plant
from lexci.config.loader import load_config
from lexci.core.errors import DataError, UsageError
from lexci.core.spec import Spec
from lexci.models.judgement import folds_of
from lexci.models.model_file import load_model
from lexci.models.refinement import _Runs, refined
from lexci.models.roles import scenario_signals
from lexci.models.step_response import step_response
from lexci.models.structure import Series
from lexci.offline.adapting import recorded_spec
from lexci.storage.episode_log import EpisodeLog
from tests.models import logs
from tests.models.logs import OVEN, held, oven, write_log, write_oven_log


def identify(tmp_path, *datasets, **options):
    return identify_plant(datasets, tmp_path / "plant.model", **options)


@pytest.fixture
def _brief_fits(monkeypatch):
    """For a test that does not depend on what the networks learn."""
    monkeypatch.setattr("lexci.models.regression._UPDATES", 24)


brief_fits = pytest.mark.usefixtures("_brief_fits")


def test_a_pid_s_log_gives_the_dead_time_the_gain_and_the_noise(identified_oven):
    _, (found, episodes, steps, warnings, _) = identified_oven
    assert (episodes, steps, warnings) == (8, 1200, [])
    assert found.plant.dynamics.structure.delays[0] == logs.DEAD_STEPS
    size, response, _ = step_response(found.plant, 0)
    lagging = 1 - (1 - logs.LAG) ** np.maximum(np.arange(len(response)) - logs.DEAD_STEPS, 0)
    np.testing.assert_allclose(response[:, 0] / size, logs.GAIN * lagging, atol=0.08)
    judged = found.judgement
    assert logs.NOISE < judged.model[0] < 1.5 * logs.NOISE < judged.deviation[0] / 10
    assert logs.NOISE < judged.one_step[0] < 1.3 * logs.NOISE


def test_a_setpoint_and_a_hum_are_replayed_and_a_measured_load_also_acts(identified_oven):
    roles = identified_oven[1].found.plant.roles
    assert (roles.predicted, roles.disturbances) == ((0,), (2,))


def test_what_the_actions_move_is_told_from_what_they_do_not():
    def record(rng):
        actions, steps = held(rng, -1, 1, 300, 10), np.arange(301)
        slow, angle = np.zeros((2, 301))
        for step, action in enumerate(actions):
            slow[step + 1] = 0.98 * slow[step] + 0.02 * action
            angle[step + 1] = angle[step] + 0.3 * action
        angle += rng.uniform(0, 2 * np.pi)
        moved = (
            np.round(slow * 50),
            np.cos(angle),
            np.sin(angle),
            slow + 0.03 * rng.normal(size=301),
        )
        ramps = np.interp(steps, np.arange(0, 330, 30), rng.normal(size=11))
        free = held(rng, 0, 1, 301, 30), ramps, rng.normal(size=301).cumsum(), np.full(301, 7.0)
        return Series(np.column_stack([*moved, *free]), actions[:, None])

    records = [record(np.random.default_rng(seed)) for seed in range(8)]
    assert scenario_signals(records, range(8)) == [4, 5, 6, 7]


@brief_fits
def test_replay_names_the_scenario_s_signals_and_a_typo_is_explained(tmp_path):
    log = write_oven_log(tmp_path / "log", episodes=4)
    assert identify(tmp_path, log, replay=["setpoint", "draught"]).found.plant.roles.predicted == (
        0,
        3,
    )
    with pytest.raises(UsageError, match=r"--replay: setpont is no recorded .* mean setpoint\?"):
        identify(tmp_path, log, replay=["setpont"])


@brief_fits
def test_a_config_chooses_and_orders_the_signals_by_name(tmp_path):
    log = write_oven_log(tmp_path / "log", episodes=4)
    target = {"model": "plant.model", "observation_names": ["setpoint", "temperature [K]"]}
    track = {"temperature": {"reference": "setpoint", "tolerance": 1}}
    config = load_config({"target": target, "task": {"track": track}})
    plant = identify(tmp_path, log, config=config).found.plant
    (observed,) = plant.spec.observations
    assert (observed.labels, observed.units) == (("setpoint", "temperature"), ("K", "K"))
    assert (plant.roles.predicted, plant.dynamics.structure.delays) == ((1,), (logs.DEAD_STEPS,))


def two_tanks(rng, steps):
    """Outflows by the root of the level, and a sensor whose range ends at 9."""
    pump, levels, found = held(rng, 10, 90, steps, 30), np.array([4.0, 4.0]), [4.0]
    for value in pump:
        flows = 0.3 * np.sqrt(levels)
        levels = levels + np.array([0.013 * value - flows[0], flows[0] - flows[1]])
        found.append(levels[1])
    return np.minimum(found + 0.03 * rng.normal(size=steps + 1), 9.0)[:, None], pump[:, None]


def test_a_curved_plant_that_saturates_is_predicted_far_better_than_by_a_line(tmp_path):
    def dataset(name, seed):
        runs = [two_tanks(np.random.default_rng(seed), 700)]
        return write_log(tmp_path / name, ["level m"], ["pump %"], runs)

    log = dataset("log", 0)
    found = identify(tmp_path, log, test=dataset("test", 1)).found
    assert found.saturation[:, 0].tolist() == [-np.inf, 9.0]
    (run,) = found.judgement.runs
    assert found.judgement.model[0] == pytest.approx(
        np.sqrt(((run.model - run.measured) ** 2).mean())
    )
    assert found.judgement.model[0] < 0.6 * found.judgement.linear[0]
    assert found.plant.dynamics.free_run(found.plant.series[0]).max() == pytest.approx(9.0)


def test_a_test_set_changes_nothing_of_the_model_and_a_free_run_never_peeks(tmp_path):
    log, rng = write_oven_log(tmp_path / "log", episodes=4), np.random.default_rng(1)
    identify(tmp_path, log)
    without = (tmp_path / "plant.model").read_bytes()
    observations, actions = oven(rng)
    observations[50:, 0] += 30  # the sensor slips
    test = write_log(tmp_path / "test", *OVEN, [(observations, actions)])
    (run,) = identify(tmp_path, log, test=test).found.judgement.runs
    assert (tmp_path / "plant.model").read_bytes() == without
    np.testing.assert_allclose((run.measured - run.model)[50:], 30, atol=1.5)


@pytest.mark.parametrize("lengths", [[400], [300, 20, 20, 20], [50] * 9])
def test_each_step_is_held_out_once_and_never_seen_then(lengths):
    numbers = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    records = [Series(np.zeros((len(each) + 1, 1)), each[:, None]) for each in numbers]
    held_out = []
    for fold in folds_of(records):
        rest, out = (np.vstack([each.inputs for each in part]).ravel().tolist() for part in fold)
        assert sorted(rest + out) == list(range(sum(lengths))) and len(rest) > len(out)
        held_out += out
    assert sorted(held_out) == list(range(sum(lengths)))


def test_the_refinement_s_derivatives_are_those_of_its_errors(identified_oven):
    plant = identified_oven[1].found.plant
    dynamics = replace(plant.dynamics, limits=np.array([[-0.7], [0.9]]))
    pasts, measured = dynamics.rows(plant.series)
    rows, rng = np.arange(0, 600, 100) + np.arange(20)[:, None], np.random.default_rng(0)
    runs, regression = _Runs(dynamics, pasts[rows], measured[rows]), dynamics.regression
    flat = np.r_[regression.hidden[0].ravel(), regression.output[0].ravel()]
    flat, step = flat + 0.01 * rng.normal(size=len(flat)), 1e-7 * rng.normal(size=len(flat))
    change = (runs.errors(flat + step)[0] - runs.errors(flat - step)[0]) / 2
    np.testing.assert_allclose(
        runs.derivatives(flat, runs.errors(flat)[1]) @ step, change, atol=1e-11
    )
    assert 0 < np.count_nonzero(change) < len(change)
    assert refined(dynamics, plant.series[:1], rng) is dynamics  # too few steps


def two_heaters(rng, second):
    heat = held(rng, 30, 70, 150)
    other = second(heat)
    observations, _ = oven(rng, heat=(heat + other) / 2)
    return observations[:, :1], np.column_stack([heat, other])


@pytest.mark.parametrize(
    ("second", "warning"),
    [
        (lambda heat: 0 * heat + 50, "right stays at 50 %, so the model knows no effect of it"),
        (lambda heat: heat + 5, "left and right move together"),
        (lambda heat: 50 + np.roll(heat, 40) / 1e3, "the effect of right does not stand out"),
        (lambda heat: 45 + np.roll(heat, 40) / 6, r"right moves only from 50\.\d+ to 56\.\d+ %"),
    ],
)
@brief_fits
def test_it_warns_of_an_action_that_is_hardly_tried(tmp_path, second, warning, monkeypatch):
    monkeypatch.setattr("lexci.models.identification.refined", lambda model, *_, **__: model)
    rng = np.random.default_rng(0)
    runs = [two_heaters(rng, second) for _ in range(4)]
    log = write_log(tmp_path / "log", ["temperature K"], ["left %", "right %"], runs)
    outcome = identify(tmp_path, log)
    assert any(re.match(warning, each) for each in outcome.warnings), outcome.warnings
    assert outcome.warnings[0] in outcome.plot.read_text("utf-8")


@brief_fits
def test_it_warns_of_a_loop_whose_setpoint_never_moved(tmp_path):
    log = write_oven_log(tmp_path / "log", setpoints=(100, 100), draught=1.0)
    assert any(
        "heater only answers the measurements" in e for e in identify(tmp_path, log).warnings
    )


def test_actions_without_any_effect_give_no_model(tmp_path):
    rng = np.random.default_rng(0)
    runs = [(rng.normal(size=(301, 1)), held(rng, 0, 100, 300)[:, None])]
    with pytest.raises(DataError, match="the data hardly excite the plant"):
        identify(tmp_path, write_log(tmp_path / "log", ["y"], ["u"], runs))
    assert not (tmp_path / "plant.model").exists()


@brief_fits
def test_logs_are_matched_by_name_and_their_bounds_are_joined(tmp_path):
    first, rng = write_oven_log(tmp_path / "first", episodes=2), np.random.default_rng(5)
    spec = Spec(
        (logs.signal("observation", OVEN[0][::-1]),), logs.signal("action", OVEN[1], 0, 120)
    )
    runs = [oven(rng, setpoints=(190, 230)) for _ in range(2)]
    assert max(u.max() for _, u in runs) > 100
    episodes = [logs.episode(y[:, ::-1], u.clip(0, 120)) for y, u in runs]
    outcome = identify(
        tmp_path, first, logs.write_dataset(tmp_path / "second", spec, episodes), first
    )
    assert (outcome.episodes, outcome.steps) == (4, 600)
    assert outcome.found.plant.spec.action.high.tolist() == [120]
    assert outcome.found.plant.records[-1].outputs.tolist() == runs[-1][0].tolist()


@brief_fits
def test_of_a_long_log_it_fits_stretches_from_all_over(tmp_path, monkeypatch):
    monkeypatch.setattr(identifying, "_MOST_STEPS", 600)
    monkeypatch.setattr(identifying, "_STRETCH", 150)
    observations, actions = oven(np.random.default_rng(0), steps=1500)
    plant = identify(
        tmp_path, write_log(tmp_path / "log", *OVEN, [(observations, actions)])
    ).found.plant
    assert (plant.episode_steps, [len(each.inputs) for each in plant.records]) == (1500, [150] * 4)
    assert plant.records[-1].outputs[-1].tolist() == observations[-1].tolist()


def test_it_replaces_only_its_own_files_and_needs_enough_steps(tmp_path):
    short = write_oven_log(tmp_path / "short", episodes=1, steps=60)
    with pytest.raises(DataError, match="needs 100 steps or more, and there are 60"):
        identify(tmp_path, short)
    with pytest.raises(UsageError, match="is also among the recordings to fit"):
        identify(tmp_path, short, test=short)
    for name in ("plant.model", "plant.model.html"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(UsageError, match=f"{name} exists and is no"):
            identify(tmp_path, short)
        assert (tmp_path / name).read_text() == "mine"
        (tmp_path / name).unlink()


@brief_fits
def test_names_stay_text_in_the_plot(tmp_path):
    rng, names = np.random.default_rng(0), ["</script><b>T K", *OVEN[0][1:]]
    log = write_log(tmp_path / "log", names, OVEN[1], [oven(rng) for _ in range(4)])
    page = identify(tmp_path, log).plot.read_text("utf-8")
    assert "<b>T" not in page and "u003cb\\u003eT" not in page and "lt;b&gt;T" in page
    assert load_model(tmp_path / "plant.model").spec.observations[0].labels[0] == "</script><b>T"


@brief_fits
def test_a_coarse_sensor_in_its_highest_hold_does_not_saturate(tmp_path):
    level, integral, waiting, rows = 50.0, 50.0, [50.0] * 3, []
    for setpoint in np.repeat([60, 40, 78, 30, 55, 78, 20, 45], 70):
        error = setpoint - round(level)
        integral += 0.08 * error
        waiting.append(np.clip(integral + 0.9 * error, 0, 100))
        rows.append([round(level), setpoint, waiting[-1]])
        level += 0.1 * (waiting.pop(0) - level)
    rows = np.array(rows)
    assert (rows[:, 0] == rows[:, 0].max()).sum() > 30
    log = write_log(
        tmp_path / "log", ["level", "setpoint"], ["pump"], [(rows[:, :2], rows[:-1, 2:])]
    )
    assert np.isinf(identify(tmp_path, log).found.saturation).all()


def oven_episodes(count, steps=150, gain=1.0, **fields):
    """They show the temperature alone, as under a task whose reference lexci makes."""
    for seed in range(count):
        signals, actions = oven(np.random.default_rng(seed), steps)
        aux = {"temperature.reference": signals[:-1, 1], **fields.get("aux", {})}
        yield logs.episode(gain * signals[:, :1], actions, **fields | {"aux": aux})


def oven_dataset(folder, episodes):
    signals = (
        logs.signal("observation", ["temperature K"]),
        logs.signal("action", ["heater"], 0, 100),
    )
    return logs.write_dataset(folder, Spec(signals[:1], signals[1], False, logs.PERIOD), episodes)


def test_a_loop_whose_reference_is_not_observed_is_not_fitted_by_free_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("lexci.models.identification.refined", None)
    assert identify(tmp_path, oven_dataset(tmp_path / "log", oven_episodes(4))).steps == 600


def test_episodes_of_a_varied_or_simulated_plant_are_left_out(tmp_path, caplog):
    def kept_at(point, **fields):
        return oven_episodes(1, source="policy", minion=f"policy at {point}", **fields)

    episodes = [
        *oven_episodes(2),
        *kept_at("baseline.pid.temperature.kp=2"),
        *kept_at("task.smoothness=1 target.perturb.gain=2", gain=2),
        *oven_episodes(1, 100, gain=3, aux={"outside_data": np.zeros(100)}),
    ]
    outcome = identify(tmp_path, oven_dataset(tmp_path / "log", episodes))
    assert outcome.steps == 450 and outcome.found.judgement.model[0] < 2 * logs.NOISE
    assert "left out 150 steps, which lexci eval ran on a changed plant" in caplog.text
    assert "left out 100 steps, which a plant model has simulated" in caplog.text


@brief_fits
def test_a_run_whose_bounds_have_narrowed_gives_all_its_steps(tmp_path):
    episodes = list(oven_episodes(4))
    folder = oven_dataset(tmp_path / "log", episodes)
    spec = recorded_spec(folder)
    narrow = replace(spec, action=replace(spec.action, high=np.array([50.0])))
    with closing(EpisodeLog(folder / "episodes")) as log:
        log.begin(narrow, 1, "")
    assert recorded_spec(folder).action.high == 50 < max(each.actions.max() for each in episodes)
    outcome = identify(tmp_path, folder)
    assert (outcome.steps, outcome.found.plant.spec.action.high) == (600, 100)
