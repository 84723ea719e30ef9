"""Simulators that are known to be harmless: Gymnasium's, Gymnasium-Robotics' and our own."""

import contextlib
import io

import gymnasium

_PACKAGES = ("gymnasium.envs.", "gymnasium_robotics.", "lexci.targets.")
_ROBOTICS = ("Fetch", "Hand", "AdroitHand", "PointMaze", "AntMaze", "FrankaKitchen")
_OURS = {
    "lexci/Oven-v0": ("plants:Oven", 100),
    "lexci/PointGoal-v0": ("plants:PointGoal", 30),
    "lexci/BitFlip-v0": ("choices:BitFlip", 15),
    "lexci/Gearbox-v0": ("choices:Gearbox", 40),
    "lexci/Catch-v0": ("plants:Catch", 55),
    "lexci/HiddenSpeedPendulum-v0": ("plants:HiddenSpeedPendulum", 200),
    "lexci/Valve-v0": ("valve:Valve", 180),
}
_VECTOR_PENDULUM = "lexci/VectorPendulum-v0"


def register_stock(name: str) -> None:
    """Make the id known to Gymnasium, if it is one of a stock package that is installed."""
    if name in _OURS and name not in gymnasium.registry:
        plant, steps = _OURS[name]
        gymnasium.register(name, f"lexci.targets.examples.{plant}", max_episode_steps=steps)
    elif name == _VECTOR_PENDULUM and name not in gymnasium.registry:
        gymnasium.register(
            name,
            gymnasium.spec("Pendulum-v1").entry_point,
            vector_entry_point="lexci.targets.examples.vector_pendulum:VectorPendulum",
            max_episode_steps=200,
        )
    elif is_robotics(name):
        # It prints release notes on import.
        with contextlib.suppress(ImportError), contextlib.redirect_stderr(io.StringIO()):
            import gymnasium_robotics

            gymnasium.register_envs(gymnasium_robotics)


def is_robotics(name: str) -> bool:
    return name.startswith(_ROBOTICS) and ":" not in name


def known_ids() -> list[str]:
    return [*_OURS, _VECTOR_PENDULUM, *gymnasium.registry]


def is_stock(name: str) -> bool:
    """Imports nothing that `name` chooses."""
    register_stock(name)
    entry_point = getattr(gymnasium.registry.get(name), "entry_point", None)
    return isinstance(entry_point, str) and entry_point.startswith(_PACKAGES)
