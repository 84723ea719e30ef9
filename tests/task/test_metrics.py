"""The control metrics, against python-control, SciPy and worked examples."""

from dataclasses import replace

import control
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from scipy import stats

from lexci.core.spec import Bound, Loop, Spec, Track
from lexci.task.comparison import compare, paired_difference
from lexci.task.margins import holds
from lexci.task.metrics import Metrics
from lexci.task.traces import Trace

SPEC = Spec.from_spaces(Box(-np.inf, np.inf, (1,)), Box(0.0, 10.0, (1,)))
Y = "observation[0]"


def spec_with(tolerance=1.0, period=0.5, **loop):
    return replace(SPEC, period=period, loop=Loop(tracks=(Track(0, None, tolerance),), **loop))


def trace(signal, references, actions=None, tripped=False, terminated=False, reward=0.0):
    signal, references = (np.array(each, float)[:, None] for each in (signal, references))
    assert len(signal) == len(references) + 1
    actions = np.full_like(references, 5) if actions is None else np.array(actions, float)[:, None]
    ending = terminated or tripped, tripped
    return Trace(signal, references, actions, signal[:, :0], None, reward, None, *ending)


def tracking(*traces, limit=None, longest=0, **settings):
    return Metrics(traces, spec_with(**settings), limit, longest).scores()["tracking"][Y]


@pytest.mark.parametrize(("start", "end"), [(0, 1), (20, 70), (70, 20), (3, -5)])
@pytest.mark.parametrize(
    "system",
    [
        control.tf(1, [2, 1]),
        control.tf(4, [1, 0.8, 4]),
        control.tf(1, [1, 1.4, 1]),
        control.tf([-1, 1], [1, 1.2, 1]),  # it first goes the wrong way
        control.tf([3, 1], [1, 3, 3, 1]),
    ],
)
def test_a_step_response_measures_as_in_python_control(system, start, end):
    times = np.arange(801) * 0.05
    unit = control.step_response(system, times).outputs
    theirs = control.step_info(unit, times, final_output=1.0, SettlingTimeThreshold=0.05)
    signal = np.concatenate([np.full(100, start), start + (end - start) * unit])
    references = [start] * 100 + [end] * 800
    ours = tracking(trace(signal, references), period=0.05, tolerance=0.05 * abs(end - start))
    assert ours["overshoot"] == pytest.approx(theirs["Overshoot"], abs=1e-9)
    assert ours["rise_seconds"] == pytest.approx(theirs["RiseTime"])
    assert ours["settling_seconds"] == pytest.approx(theirs["SettlingTime"])
    assert (ours["reference_steps"], ours["unsettled"]) == (1, 0)


def test_two_steps_worked_by_hand():
    up = [0, 2, 6, 12, 11.5, 10.5, 10, 10, 10, 10.25]
    down = [10.75, 9, 5, 4, 5, 5, 5, 5, 5, 4.5, 4.5]
    found = tracking(trace(up + down, [10] * 10 + [5] * 10))
    errors = (8 + 4 + 2 + 1.5 + 0.5 + 0.25 + 0.75) + (4 + 1 + 0.5 + 0.5)
    assert found == pytest.approx(
        {
            "mean_error": errors / 20,
            "iae": errors * 0.5,
            "offset": (0.5 + 0.5) / 2,
            "overshoot": 100 * (2 + 1) / (10 + 5),
            "reference_steps": 2,
            "rise_steps": (2 + 1) / 2,
            "rise_seconds": 0.75,
            "unrisen": 0,
            "settling_steps": (5 + 2) / 2,
            "settling_seconds": 1.75,
            "unsettled": 0,
        }
    )


def test_the_integral_of_a_first_order_error_is_the_step_times_the_time_constant():
    signal = 8 * (1 - np.exp(-np.arange(20_001) * 0.001 / 1.5))
    found = tracking(trace(signal, [8] * 20_000), period=0.001)
    assert found["iae"] == pytest.approx(8 * 1.5, rel=1e-3)
    assert found["rise_seconds"] == pytest.approx(1.5 * np.log(9), abs=0.002)


def test_noise_is_an_error_but_no_offset_and_a_constant_has_no_step():
    noise = np.random.default_rng(0).normal(0, 0.2, 5001)
    quiet, biased = (tracking(trace(40 + bias + noise, [40] * 5000)) for bias in (0, 0.5))
    assert quiet["mean_error"] == pytest.approx(0.2 * np.sqrt(2 / np.pi), rel=0.03)
    assert quiet["offset"] < 0.02 and biased["offset"] == pytest.approx(0.5, abs=0.02)
    assert (quiet["overshoot"], quiet["rise_seconds"], quiet["settling_seconds"]) == (None,) * 3


def test_a_shown_reference_that_flickers_still_holds():
    references = np.repeat([0, 10], 20) + np.random.default_rng(0).uniform(-0.04, 0.04, 40)
    found = tracking(trace([0] * 23 + [10] * 18, references))
    assert (found["reference_steps"], found["settling_steps"]) == (1, 3)


def test_a_ramp_is_no_step_however_steep_and_a_cycle_has_no_offset():
    references = np.array([0] * 10 + [5, 10, 15] + [20] * 10)
    ramp = tracking(trace([0, *references - 0.25], references))
    assert (ramp["reference_steps"], ramp["offset"], ramp["overshoot"]) == (0, 0.25, None)
    references = 30 * np.abs(np.arange(60) % 20 / 10 - 1)
    cycle = tracking(trace([30, *references + 2], references))
    assert (cycle["mean_error"], cycle["offset"], cycle["settling_steps"]) == (2, None, None)


def test_a_step_in_the_second_sample_counts():
    assert tracking(trace([0, 0, 5] + [10] * 18, [0] + [10] * 19))["settling_steps"] == 2


def test_a_step_that_never_settles_counts_as_the_longest_hold():
    references = [10] * 20 + [0] * 16
    settles = [0, 0] + [10] * 19
    # It crosses the band as the hold ends, which is no settling.
    swings = [3, -3] * 7 + [3, 0]
    found = tracking(trace(settles + swings, references))
    assert (found["settling_steps"], found["unsettled"]) == ((2 + 20) / 2, 1)
    stuck = tracking(trace([0] + [5] * 20, [10] * 20))
    assert (stuck["settling_seconds"], stuck["rise_seconds"]) == (None, None)
    assert (stuck["unsettled"], stuck["unrisen"], stuck["offset"]) == (1, 1, 5)


def test_a_step_just_before_the_end_is_left_out_unless_it_is_the_only_one():
    late = tracking(trace([0, 0] + [10] * 25, [10] * 20 + [0] * 6))
    assert (late["reference_steps"], late["settling_steps"], late["offset"]) == (1, 2, 0)
    assert late["mean_error"] == pytest.approx(70 / 26)
    only = tracking(trace([10] * 27, [10] * 20 + [0] * 6))
    assert (only["reference_steps"], only["unsettled"]) == (1, 1)


@pytest.mark.parametrize("ending", [{"tripped": True}, {"terminated": True}])
def test_an_early_end_never_pays(ending):
    whole = trace([0, 6] + [9.5] * 19, [10] * 20, reward=-20)
    cut = trace([0, 6] + [10] * 4, [10] * 5, reward=-4, **ending)
    found = tracking(cut, limit=20, longest=20)
    assert found["iae"] == (4 + 15 * 4) * 0.5 > tracking(whole)["iae"]
    assert (found["unsettled"], found["settling_seconds"], found["offset"]) == (1, None, 4)
    cut, whole = (Metrics([each] * 3, spec_with(), 20, 20) for each in (cut, whole))
    verdicts = [compare(*pair)["verdict"] for pair in ((cut, whole), (whole, cut), (cut, cut))]
    assert verdicts == ["worse", "better", "undecided"]


def test_without_a_period_times_are_in_steps():
    found = tracking(trace([0, 5, 8] + [10] * 8, [10] * 10), period=None)
    assert (found["iae"], found["rise_steps"], found["settling_steps"]) == (7, 2, 3)
    assert (found["rise_seconds"], found["settling_seconds"]) == (None, None)


def test_travel_and_the_times_at_bounds_and_outside_keep():
    episode = trace([0, 7, 9, 8, 3], [0] * 4, actions=[10, 9.99, 4, 0])
    episode = replace(episode, kept=episode.signals)
    spec = spec_with(rest_action=(6.0,), keep=(Bound(0, -np.inf, 7.0),))
    found = Metrics([episode], spec).scores()
    assert found["travel"]["action"] == pytest.approx((4 + 10) / 4)
    assert found["at_bounds"] == {"action": {"share": 0.75, "seconds": 1.5}}
    assert found["outside_keep"] == {Y: {"share": 0.5, "seconds": 1.0}}


def test_a_discrete_action_travels_by_switching():
    spec = Spec.from_spaces(Box(-1, 1, (1,)), Discrete(5))
    found = Metrics([trace([0] * 6, [0] * 5, actions=[0, 4, 4, 1, 1])], spec).scores()
    assert (found["travel"], found["at_bounds"], found["tracking"]) == ({"action": 0.5}, {}, {})


@pytest.mark.parametrize("count", [2, 3, 5, 20, 3000])
def test_the_interval_is_that_of_the_paired_t_test(count):
    ours, theirs = np.random.default_rng(count).normal(size=(2, count))
    found = paired_difference(*(np.column_stack([v, np.ones(count)]) for v in (ours, theirs)))
    expected = stats.ttest_rel(ours, theirs).confidence_interval(0.95)
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected), rel=1e-4)


def test_the_interval_of_a_mean_over_unequal_numbers_of_steps_covers_the_truth():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        steps, luck = rng.integers(1, 4, 10), rng.normal(0, 3, 10)
        sums = (steps * (mean + luck) + rng.normal(0, np.sqrt(steps)) for mean in (5, 4))
        found = paired_difference(*(np.column_stack([each, steps]) for each in sums))
        covered += found["low"] <= 1 <= found["high"]
    assert 925 <= covered <= 970


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ([1, 2, 1.5], "better"),
        ([-1, -2, -1.5], "worse"),
        ([9, -1, 1], "undecided"),
        ([9], "undecided"),
    ],
)
def test_the_verdict_needs_an_interval_without_zero(gains, verdict):
    def round_of(returns):
        return Metrics([trace([0, 0], [0], reward=each) for each in returns], spec_with())

    theirs = np.array([-10, -500, -90])[: len(gains)]
    assert compare(round_of(theirs + gains), round_of(theirs))["verdict"] == verdict


def test_an_actuator_that_chatters_fails_a_loop_whose_signal_looks_well():
    def round_with(actions):
        return Metrics([trace([0] + [10] * 30, [10] * 30, actions)], spec_with())

    nominal = round_with([5] * 30)
    assert holds(round_with(5 + (-0.8) ** np.arange(30) * 4), nominal)
    assert not holds(round_with([4, 6] * 15), nominal)


def test_other_references_for_the_baseline_are_noticed():
    rounds = [Metrics([trace([0, 0], [level])], spec_with()) for level in (0, 0.5, 5)]
    assert [compare(rounds[0], other)["same_references"] for other in rounds[1:]] == [True, False]
