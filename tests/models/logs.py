"""Logs of small plants whose equations the tests know."""

import numpy as np

from lexci.core.episode import Episode
from lexci.core.signals import Signal
from lexci.core.spec import Spec
from lexci.offline.source import as_upload, new_id
from lexci.storage.episodes import episode_file

PERIOD, DEAD_STEPS, GAIN, LAG = 0.5, 3, 2.0, 0.2
NOISE = 0.2


def signal(name, names, low=-np.inf, high=np.inf):
    labels, units = zip(*(each.partition(" ")[::2] for each in names), strict=True)
    ones = np.ones(len(names))
    return Signal(name, "float64", low * ones, high * ones, labels, units)


def write_dataset(folder, spec, episodes):
    (folder / "episodes").mkdir(parents=True)
    content = episode_file(spec, map(as_upload, episodes))
    (folder / "episodes/log.episodes").write_bytes(content)
    return folder


def episode(observations, actions, rewards=None, **fields):
    rewards = np.zeros(len(actions)) if rewards is None else rewards
    fields.setdefault("truncated", not fields.get("terminated"))
    return Episode(
        id=new_id(), observations=observations, actions=actions, rewards=rewards, **fields
    )


def write_log(folder, observed, acted, runs):
    """`runs` has the observations and the actions, from 0 to 100, of each episode."""
    spec = Spec((signal("observation", observed),), signal("action", acted, 0, 100), False, PERIOD)
    return write_dataset(folder, spec, [episode(*each) for each in runs])


def held(rng, low, high, steps, hold=25):
    return np.repeat(rng.uniform(low, high, steps // hold + 1), hold)[:steps]


def oven(rng, steps=150, setpoints=(80, 120), draught=0.0, heat=None):
    """A lag behind a dead time, under a PI unless `heat` gives the actions.

    It observes the temperature, its setpoint, a draught that cools it, and a hum that does nothing.
    """
    wanted, wind = held(rng, *setpoints, steps + 1), held(rng, 0, 10, steps + 1, 17)
    true, integral, actions, measured = 100.0, 50.0, [50.0] * DEAD_STEPS, []
    for step in range(steps + 1):
        measured.append(true + NOISE * rng.normal())
        error = wanted[step] - measured[-1]
        integral += 0.04 * error
        actions.append(integral + 0.2 * error if heat is None else heat[min(step, steps - 1)])
        true += LAG * (GAIN * actions[step] - draught * wind[step] - true)
    observations = np.column_stack([measured, wanted, wind, rng.normal(size=steps + 1)])
    return observations, np.array(actions[DEAD_STEPS:-1])[:, None]


OVEN = ["temperature K", "setpoint K", "draught m/s", "hum V"], ["heater %"]


def write_oven_log(folder, episodes=8, seed=0, **options):
    rng = np.random.default_rng(seed)
    return write_log(folder, *OVEN, [oven(rng, **options) for _ in range(episodes)])
