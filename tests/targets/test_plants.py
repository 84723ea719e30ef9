import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from lexci.targets.plants import HiddenSpeedPendulum, Oven, PointGoal


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("plant", [Oven, PointGoal, HiddenSpeedPendulum])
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
