"""An on-device target: an ECU or a prototyping box runs the policy in its own real-time loop.

The minion hands over a policy and gets back the recording of a whole episode. As it stands this
simulates the device, and a motor whose speed should follow a setpoint. Replace the parts marked
YOURS with calls to your device's tools.
"""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

import lexci


class MotorController:
    dt = 0.05  # seconds a step of the device's loop

    def __init__(self, port: str = "COM3") -> None:
        self.port = port  # YOURS: connect to the device. Nothing may move yet.
        self.observation_space = Box(-np.inf, np.inf, (2,), np.float32)  # speed, setpoint in rpm
        self.action_space = Box(0.0, 24.0, (1,), np.float32)  # volts
        self.voltage = 0.0

    def set_limits(self, limits: lexci.Limits) -> lexci.Limits:
        """Give the device its limits and return those that it holds now.

        The minion runs no episode unless the two agree, and checks each recording against them.
        """
        self.limits = limits  # YOURS: write them to the device
        return self.limits  # YOURS: read them back from the device

    def run_episode(self, request: lexci.EpisodeRequest) -> lexci.Recording:
        """Run one episode and return all of it."""
        # YOURS: load the policy into the device. With target.export in the config, it is the bytes
        # in request.export, in the format that you chose; docs/export.md describes them. As arrays
        # it is in request.policy, and docs/protocol.md has the arithmetic. Load
        # request.exploration too, start the device, wait, and fetch its recording.
        # Here request.act stands in for the device's code: policy, noise and action limits.
        rng = np.random.default_rng(request.seed)
        speed, setpoint = 0.0, request.parameters.get("setpoint", rng.uniform(500.0, 2500.0))
        observations, actions = [np.array([speed, setpoint])], []
        rewards: list[float] = []
        while len(rewards) < request.max_steps and not request.should_stop():
            actions.append(request.act(observations[-1]))
            self.voltage = float(actions[-1][0])
            speed += self.dt / 0.3 * (150.0 * self.voltage - speed)
            observations.append(np.array([speed, setpoint]))
            rewards.append(-abs(speed - observations[-1][1]))
            low, high = self.limits.observation_low, self.limits.observation_high
            if np.any((observations[-1] < low) | (observations[-1] > high)):
                break  # the device must end the episode itself; the minion adds the penalty
        return lexci.Recording(observations=observations, actions=actions, rewards=rewards)

    def safe_state(self) -> None:
        """Stop the device's loop and make the plant safe, from any state."""
        self.voltage = 0.0  # YOURS

    def close(self) -> None:
        """YOURS: disconnect."""


def make(**kwargs: Any) -> MotorController:
    """The config names this as target.factory, and gives it target.kwargs."""
    return MotorController(**kwargs)
