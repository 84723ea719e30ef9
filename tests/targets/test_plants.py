import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from lexci.targets.examples.plants import HiddenSpeedPendulum, Oven, PointGoal
from lexci.targets.examples.valve import Valve


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("plant", [Oven, PointGoal, HiddenSpeedPendulum, Valve])
def test_gymnasium_accepts_the_plant(plant):
    check_env(plant(), skip_render_check=True)


def test_the_right_power_holds_the_oven_at_a_given_setpoint():
    oven = Oven()
    oven.reset(seed=0, options={"setpoint": 1100.0})
    rewards = [oven.step(np.array([4000.0]))[1] for _ in range(200)]
    assert rewards[0] < 4000
    assert rewards[-1] == pytest.approx(5000, abs=1)


def test_heading_for_the_goal_reaches_it_within_an_episode():
    plant = PointGoal()
    seen, _ = plant.reset(seed=0)
    outcomes = []
    for _ in range(30):
        action = np.clip(5 * (seen["desired_goal"] - seen["achieved_goal"]), -1, 1)
        seen, reward, _, _, info = plant.step(action)
        outcomes.append((reward, info["is_success"]))
    assert (outcomes[0], outcomes[-1]) == ((-1, False), (0, True))


def true_flows(opening, steps, **factors):
    valve = Valve(**factors)
    valve.reset(seed=0)
    return np.array([valve.step(np.array([opening]))[4]["true_flow"] for _ in range(steps)])


@pytest.mark.parametrize(("delay", "dead_steps"), [(0, 0), (0.8, 4), (1, 5), (1.3, 6)])
def test_the_valve_answers_after_its_dead_time(delay, dead_steps):
    difference = true_flows(100.0, 10, delay=delay) - true_flows(0.0, 10, delay=delay)
    assert np.flatnonzero(difference)[0] == dead_steps


def test_the_valves_gain_scales_the_opening_around_its_operating_point():
    assert true_flows(64.0, 300, gain=1.2) == pytest.approx(true_flows(66.0, 300))


@pytest.mark.parametrize("factors", [{"gain": 0}, {"gain": float("nan")}, {"delay": -1}])
def test_the_valve_refuses_an_impossible_factor(factors):
    with pytest.raises(ValueError, match=f"{next(iter(factors))} is a factor"):
        Valve(**factors)
