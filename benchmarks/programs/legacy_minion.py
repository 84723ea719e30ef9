"""A minion that speaks LExCI 2's protocol, and runs each policy in TFLite Micro.

It imports nothing of lexci's, so that it holds the gateway to the format alone. As a program it
drives the pendulum: python -m benchmarks.programs.legacy_minion HOST:PORT ddpg|td3|ppo SEED
"""

import json
import socket
import sys
import uuid
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.pendulum import PendulumEnv
from tflite_micro import runtime

ARENA_BYTES = 100_000
OBSERVATION_HIGH = np.array([1.0, 1.0, 8.0])
TORQUE = 2.0
EPISODE_STEPS = 200
GRAVITY = 9.81


def frame(payload: Any) -> bytes:
    text = json.dumps(payload).encode()
    return b"\x01" + (len(text) + 22).to_bytes(4, "big") + uuid.uuid4().bytes + text + b"\x00"


class Link:
    def __init__(self, address: str, patience: float = 300) -> None:
        host, _, port = address.rpartition(":")
        self.socket = socket.create_connection((host, int(port)), patience)
        self._stream = self.socket.makefile("rb")

    def receive(self) -> tuple[int, dict[str, Any]] | None:
        """The id and payload of the next frame, or None once the master has hung up."""
        try:
            head = self._stream.read(21)
        except ConnectionError:
            return None
        if not head:
            return None
        rest = self._stream.read(int.from_bytes(head[1:5], "big") - 21)
        if (head[0], rest[-1]) != (1, 0):
            raise ValueError("not a frame")
        return int.from_bytes(head[5:], "big"), json.loads(rest[:-1].decode())

    def command(self) -> dict[str, Any] | None:
        """The next one, with its `id`. Heartbeats are answered."""
        while received := self.receive():
            if received[1]:
                return {"id": received[0], **received[1]}
            self.socket.sendall(frame({}))
        return None

    def reply(self, command: dict[str, Any], episodes: list[Any]) -> None:
        self.socket.sendall(frame({"ref": command["id"], "cycle_json": json.dumps(episodes)}))

    def close(self) -> None:
        self._stream.close()
        self.socket.close()


class Network:
    def __init__(self, content: bytes) -> None:
        if not content[0]:
            raise ValueError("the block would take this for no policy")
        self._micro = runtime.Interpreter.from_bytes(content, arena_size=ARENA_BYTES)

    def __call__(self, observation: Any, output: int = 0) -> Any:
        self._micro.set_input(np.array([observation], np.float32), 0)
        self._micro.invoke()
        return self._micro.get_output(output)[0].astype(float)


class Pendulum:
    """Validation starts from hanging at rest. DDPG and TD3 explore with a sigma of 1."""

    def __init__(self, algorithm: str, seed: int, episode_steps: int = EPISODE_STEPS) -> None:
        self._ppo, self._steps = algorithm == "ppo", episode_steps
        self._rng = np.random.default_rng(seed)
        self._plant: Any = PendulumEnv(g=GRAVITY)

    def answer(self, command: dict[str, Any]) -> list[dict[str, Any]]:
        network = Network(bytes(command["nn_bytes"]))
        if command["cmd"] == "perform_validation_run":
            return [self._episode(network, training=False)]
        if command["cmd"] != "perform_training_run":
            raise ValueError(f"no such command: {command['cmd']}")
        starts = range(0, command["num_experiences"], self._steps)
        return [self._episode(network, training=True) for _ in starts]

    def _episode(self, network: Network, training: bool) -> dict[str, Any]:
        physical, _ = self._plant.reset(seed=int(self._rng.integers(2**31)))
        if not training:
            self._plant.state = np.array([np.pi, 0.0])
            physical = np.array([-1.0, 0.0, 0.0])
        experiences = []
        for step in range(self._steps):
            observation = np.clip(physical / OBSERVATION_HIGH, -1, 1)
            output = network(observation)
            mean, log_sigma = output if self._ppo else (output.item(), 0.0)
            raw = mean + training * np.exp(log_sigma) * self._rng.standard_normal()
            torque = TORQUE * np.tanh(raw)
            aux = {
                "norm_action_dist": output.tolist(),
                "state": physical.tolist(),
                "torque": torque,
            }
            physical, reward, *_ = self._plant.step(np.array([torque]))
            experiences.append(
                {
                    "obs": observation.tolist(),
                    "action": [raw],
                    "new_obs": np.clip(physical / OBSERVATION_HIGH, -1, 1).tolist(),
                    "reward": float(reward),
                    "done": False,
                    "t": step * self._plant.dt,
                    "aux_data": aux,
                }
            )
        return {"agent_id": "pendulum", "exps": experiences}


def serve(link: Link, pendulum: Pendulum) -> None:
    """Until the master hangs up."""
    while command := link.command():
        link.reply(command, pendulum.answer(command))
    link.close()


if __name__ == "__main__":
    serve(Link(sys.argv[1]), Pendulum(sys.argv[2], int(sys.argv[3])))
