"""The plants, PIDs and measures of the tracking benchmark. Three plants need the bench extra."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

from benchmarks.plants.tracking import PLANTS, Pid, make, measure
from benchmarks.plants.tracking.description import Gains, Tuning
from benchmarks.plants.tracking.simulation import Scenario
from benchmarks.plants.tracking.tuner import errors

PACKAGES = {"motor": "gym_electric_motor", "cstr": "pcgym", "four_tank": "pcgym"}


def installed(name):
    if name in PACKAGES and find_spec(PACKAGES[name]) is None:
        pytest.skip(f"needs {PACKAGES[name]}")
    return PLANTS[name]


class Alternating:
    def __init__(self, first, second):
        self.actions = [first, second]

    def reset(self):
        self.steps = 0

    def act(self, observation):
        self.steps += 1
        return [self.actions[self.steps % 2]]


@pytest.mark.parametrize("name", PLANTS)
def test_the_tuner_sees_the_plant_that_is_measured(name):
    plant, seeds = installed(name), [1, 2]
    loops = tuple(Gains(*np.reshape(list(vars(g).values()), (4, 1, 1))) for g in plant.pid.loops)
    tuning = Tuning(loops, np.reshape(plant.pid.decoupling, (-1, 1, 1)))
    measured = measure(plant, Pid(plant), seeds=seeds)
    assert errors(plant, tuning, Scenario.side_by_side(plant, seeds, 1)) == pytest.approx(
        [measured.error], rel=1e-3
    )
    assert measured.trips == 0
    assert measured.offset < 1


@pytest.mark.parametrize("name", PLANTS)
def test_a_plant_starts_in_equilibrium(name):
    plant = installed(name)
    process, count = plant.process(), len(plant.tracked)
    state, action = process.start(np.array([signal.setpoints[1] for signal in plant.tracked]))
    after = process.advance(state, action, np.zeros(plant.loads))
    tolerance = plant.tracked[0].tolerance
    assert after[:count] == pytest.approx(state[:count], abs=0.1 * tolerance)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(("name", "dt"), [("cstr", 9 / 60), ("four_tank", 10.0)])
def test_the_integration_agrees_with_pcgyms_own(name, dt):
    plant = installed(name)
    from pcgym import make_env

    process, steps = plant.process(), 40
    state, held = process.start(np.array([np.mean(signal.setpoints) for signal in plant.tracked]))
    size, low, high = len(state), held - 2, held + 2
    theirs = make_env(
        {
            "model": name,
            "N": steps + 2,
            "tsim": dt * (steps + 2),
            "SP": {"Ca" if name == "cstr" else "h1": [0.0] * (steps + 2)},
            "x0": np.append(state, 0.0),
            "a_space": {"low": low, "high": high},
            "o_space": {"low": np.zeros(size + 1), "high": np.full(size + 1, 400.0)},
            "normalise_a": False,
            "normalise_o": False,
        }
    )
    theirs.reset()
    for action in (
        np.random.default_rng(0).uniform(low, high, (steps // 10, len(held))).repeat(10, 0)
    ):
        state = process.advance(state, action, np.zeros(plant.loads))
        assert state == pytest.approx(theirs.step(action)[0][:size], rel=1e-4)


def test_more_feedwater_first_lowers_the_drums_level():
    drum = PLANTS["drum"].process()
    state, held = drum.start(np.zeros(1))
    levels = [(state := drum.advance(state, held + 1, np.zeros(1)))[0] for _ in range(10)]
    seconds = 5.0 * np.arange(1, 11)
    assert levels == pytest.approx(0.05 * (seconds - 25 * (1 - np.exp(-seconds / 10))))
    assert levels[0] < 0 < levels[-1]


def test_the_ball_trips_without_feedback_and_not_under_its_baseline():
    plant, seeds = PLANTS["levitation"], range(4)
    fallen = measure(plant, Alternating(1.0, 1.0), seeds=seeds)
    assert (fallen.trips, fallen.offset) == (4, pytest.approx(4.0 / 0.1, rel=0.05))
    assert measure(plant, Pid(plant, plant.baseline), seeds=seeds).trips == 0


def test_travel_is_the_applied_change_as_a_fraction_of_the_range():
    assert measure(PLANTS["valve"], Alternating(75, 130), seeds=[0]).travel == pytest.approx(0.25)


def test_the_pid_does_not_wind_up():
    pid = Pid(replace(PLANTS["drum"], pid=Tuning((Gains(kp=2.0, ki=1.0, kd=0.0),))))
    assert [pid.act(np.array([0.0, 40.0]))[0] for _ in range(50)] == [100.0] * 50
    assert pid.act(np.array([0.0, 0.0]))[0] == 50.0


def test_an_unknown_plant_is_refused_with_the_names():
    with pytest.raises(ValueError, match="no plant oven; there are valve, motor"):
        make("oven")
