"""What the pages take for granted that their reader has."""

import numpy as np

# Whatever it is told, it gains 200 rpm a step up to 3,400. A person drives its first five steps,
# and then its brake fails.
RUNAWAY_MOTOR = """
import gymnasium
import numpy as np

class Motor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gymnasium.spaces.Box(0.0, 24.0, (1,), np.float32)
    speed = 0

    def reset(self, *, seed=None, options=None):
        return np.float32([0, 300]), {}

    def step(self, action):
        with open("applied.txt", "a") as file:
            print(action[0], file=file)
        Motor.speed = min(Motor.speed + 200, 3400)
        return np.float32([Motor.speed, 300]), -1.0, False, False, {}

    def safe_state(self):
        if Motor.speed:
            raise RuntimeError("the brake is stuck")

class Joystick:
    def is_held(self):
        return Motor.speed < 1000

    def action(self):
        return [1.0]

make, joystick = Motor, Joystick()
"""

PENDULUM_BENCH = """
import gymnasium

def make():
    bench = gymnasium.make("Pendulum-v1")
    bench.safe_state = lambda: None
    return bench
"""

# A DAQ card's library. The level is always 100 mm, and each output goes into a file.
BOARD = """
import builtins

class open:
    def __init__(self, serial_number):
        self.outputs = builtins.open("outputs.txt", "a", buffering=1)
        self.close = self.outputs.close

    def analog_in(self, channel):
        return 2.0

    def analog_out(self, channel, volts):
        print(volts, end=" ", file=self.outputs)

    def digital_out(self, channel, level):
        print(int(level), end=" \\n"[channel], file=self.outputs)
"""

OWN_FIRMWARE = {"pendulum.c": "motor.c", "mps2.c": "my_board.c", "mps2.ld": "my_board.ld"}

LEXCI2_CONFIG = {
    "master_config": {
        "addr": "127.0.0.1",
        "port": 0,
        "obs_size": 3,
        "action_size": 1,
        "num_experiences_per_cycle": 20,
        "nn_format": "tflite",
        "nn_size": 65536,
        "validation_interval": 5,
    },
    "ddpg_config": {"actor_hiddens": [4], "critic_hiddens": [4], "train_batch_size": 8},
}


def write_pendulum_bench(lab):
    """bench.yaml, a pendulum that counts as hardware."""
    (lab.folder / "bench.py").write_text(PENDULUM_BENCH)
    lab.config(
        "bench.yaml",
        target={"factory": "./bench.py:make"},
        exploration={"warmup_steps": 200},
        validation={"every_steps": 1000, "episodes": 1},
    )


def write_oven_logs(csv, mdf):
    """The same two batches in each. The oven gains a kelvin a row, and overheats in the last."""
    from asammdf import MDF, Signal

    rows = np.arange(8)
    columns = {
        "temperature": 1090.0 + rows,
        "setpoint": np.full(8, 1100.0),
        "heater": np.full(8, 2000.0),
        "batch": rows // 4,
        "overheated": rows // 7,
    }
    table = np.column_stack([rows / 2, *columns.values()])
    np.savetxt(csv, table, "%g", ",", header=",".join(["t", *columns]), comments="")
    with MDF(version="4.10") as file:
        file.append([Signal(values, rows / 2, name=name) for name, values in columns.items()])
        file.save(mdf)


def write_constant_actor(path, output):
    """One that fits LEXCI2_CONFIG."""
    from tests.legacy.test_actors import save_model

    hidden, last = (np.zeros((3, 4)), np.zeros(4)), (np.zeros((4, 1)), [output])
    save_model(path, {"hidden": ("in", "relu", hidden), "out": ("hidden", "linear", last)}, ["out"])


def write_pid_log(path):
    """Ten episodes of the valve under a cautious PI."""
    import gymnasium

    from lexci.targets.stock import register_stock

    register_stock("lexci/Valve-v0")
    rows = ["episode,flow [l/min],setpoint [l/min],valve [%]"]
    with gymnasium.make("lexci/Valve-v0") as plant:
        for episode in range(10):
            (flow, setpoint), integral = plant.reset(seed=episode)[0], 50.0
            for step in range(181):
                integral += 0.06 * (setpoint - flow)
                valve = np.clip(integral + 1.2 * (setpoint - flow), 0, 100)
                rows.append(f"{episode},{flow:.3f},{setpoint:.3f},{valve:.2f}")
                if step < 180:
                    flow, setpoint = plant.step(np.float32([valve]))[0]
    path.write_text("\n".join(rows))
