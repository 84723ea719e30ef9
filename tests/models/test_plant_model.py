import numpy as np
import pytest

from lexci.models.plant_model import fit_plant_model
from lexci.models.structure import Series, find_structure


def record(step, inputs=1, episodes=3, noise=0.01):
    """`step` gives the next true signals from the present ones and all inputs so far."""
    rng, series = np.random.default_rng(0), []
    for _ in range(episodes):
        given = np.repeat(rng.uniform(-1, 1, (50, inputs)), 3, axis=0)
        padded, signals = np.vstack([np.zeros((20, inputs)), given]), [np.zeros(3)]
        for now in range(len(given)):
            signals.append(np.array(step(signals[-1], padded[: now + 21], rng)))
        series.append(Series(signals + noise * rng.normal(size=(151, 3)), given))
    return series


def fit(series, others=()):
    return fit_plant_model(series, [0], others, np.random.default_rng(0))


@pytest.mark.parametrize(("dead_time", "gain"), [(0, 3e4), (4, -2e-3), (13, 1.0)])
def test_it_finds_the_dead_time_and_the_gain_in_any_units(dead_time, gain):
    series = record(lambda y, u, _: [0.8 * y[0] + 0.2 * u[-1 - dead_time, 0], 0, 0])
    model = fit([Series(700 + gain * y, u) for y, u in series])
    assert model.structure.delays == (dead_time,)
    on_signal, on_input = np.split(model.linearised[0, :-1], [model.structure.order])
    steady = (
        -on_input.sum() / on_signal.sum() * model.outputs.deviation[0] / model.inputs.deviation[0]
    )
    assert steady == pytest.approx(gain, rel=0.05)


@pytest.mark.parametrize("dead_time", range(2, 8))
def test_the_dead_time_does_not_shrink_to_fit_a_window_of_a_usual_length(dead_time):
    def step(_, u, __):  # with an echo after 12 steps
        return [u[-1 - dead_time, 0] + u[-13 - dead_time, 0], 0, 0]

    assert find_structure(record(step), [0], [])[0].delays == (dead_time,)


def test_a_measured_load_that_once_jumps_with_the_action_does_not_hide_the_dead_time():
    rng, given, signals = np.random.default_rng(0), np.zeros((400, 1)), np.zeros((401, 2))
    given[:, 0] = np.repeat(rng.normal(0, 0.1, 100), 4)
    given[200:] += 1.0
    signals[1:, 1] = np.repeat([0.0, 0.3, 1.0, 0.8], 100)
    for now in range(3, 400):
        signals[now + 1, 0] = 0.8 * signals[now, 0] + 0.2 * (given[now - 3, 0] + signals[now, 1])
    series = Series(signals + 0.01 * rng.normal(size=signals.shape), given)
    structure, _ = find_structure([series], [0], [1])
    assert (structure.signals, structure.delays) == ((0, 1), (3,))


def test_it_takes_a_measured_load_and_leaves_a_signal_that_says_nothing():
    def step(y, u, rng):
        return [0.8 * y[0] + 0.2 * (u[-1, 0] + y[2]), rng.normal(), 0.9 * y[2] + 0.3 * rng.normal()]

    assert fit(record(step), others=[1, 2]).structure.signals == (0, 2)


def test_an_input_without_an_effect_has_no_evidence():
    model = fit(record(lambda y, u, _: [0.8 * y[0] + 0.2 * u[-2, 1], 0, 0], inputs=2))
    assert model.evidence[0] < 10 < 500 < model.evidence[1]


def test_the_networks_learn_a_curved_characteristic():
    series = record(lambda y, u, _: [0.5 * y[0] + u[-1, 0] + 0.5 * u[-1, 0] ** 2, 0, 0])
    model = fit(series)
    missed_by_a_line = 0.5 * np.std(np.vstack([u for _, u in series]) ** 2)
    assert model.residuals.std() * model.outputs.deviation[0] < 0.25 * missed_by_a_line


def test_noise_alone_is_predicted_no_better_than_by_a_constant():
    _, errors, changes = fit(record(lambda *_: [0, 0, 0])).accuracy
    assert errors / changes > 0.8


def test_too_few_steps_give_no_model():
    assert fit([Series(np.arange(11.0)[:, None], np.ones((10, 1)))]) is None
