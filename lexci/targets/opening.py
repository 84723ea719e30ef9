"""Opens the target of a config."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium

from lexci.config.bench import FOR_SIMULATORS, Target
from lexci.config.plants import plant_kind
from lexci.config.schema import Config
from lexci.core.errors import DataError
from lexci.core.installing import how_to_install
from lexci.core.text import suggestion
from lexci.core.user_code import imported, resolve
from lexci.targets import stock
from lexci.targets.copies import PlainCopies
from lexci.targets.parallel import ParallelTarget, has_agents
from lexci.targets.perturbed import PerturbedPlant, PerturbedVector
from lexci.targets.results import extra
from lexci.targets.vector_env import VectorCopies


def is_hardware(config: Config) -> bool:
    target = config.target
    if target.simulator is not None:
        return not target.simulator
    if target.plant:
        return not target.plant.is_simulator
    return target.kind != "gymnasium" or not stock.is_stock(target.address)


def target_key(config: Config) -> str:
    return f"target.{config.target.kind}"


def find_target(config: Config) -> Callable[[], Any]:
    """A function that opens the target. This imports its code but touches no device."""
    target, opener = config.target, find_opener(config)
    if (key := "perturb" if target.perturb else target.vector_key) and is_hardware(config):
        raise config.error(f"target.{key}", FOR_SIMULATORS)
    if target.vectorized:
        opener = partial(_open_vector, opener, target.copies)
    else:
        opener = partial(_open_plain, opener)
    if target.perturb:
        opener = partial(_open_perturbed, opener, config)
    if target.copies > 1 and not target.vectorized:
        return partial(PlainCopies, opener, target.copies)
    return opener


def find_opener(config: Config) -> Callable[..., Any]:
    """As the kind of target gives it, with nothing around it."""
    target, key = config.target, target_key(config)
    if target.factory is not None:
        return partial(resolve(config, key, target.factory), **target.kwargs)
    if target.gymnasium is not None:
        return _find_in_gymnasium(config, target.gymnasium)
    try:
        return plant_kind(target.kind).find(config)
    except ModuleNotFoundError as error:  # lexci's own kinds have an extra of their name
        problem = f"needs the module {error.name}; {how_to_install(target.kind)}"
        raise config.error(key, problem) from None


def _open_plain(opener: Callable[[], Any]) -> Any:
    if isinstance(target := opener(), gymnasium.vector.VectorEnv):
        target.close()
        raise DataError("it gave a VectorEnv; set target.vectorized: true and target.copies")
    with _closed_on_error(target):
        return ParallelTarget(target) if has_agents(target) else target


def _open_vector(opener: Callable[..., Any], copies: int) -> VectorCopies:
    with _closed_on_error(env := opener(num_envs=copies)):
        return VectorCopies(env, copies)


def _open_perturbed(opener: Callable[[], Any], config: Config) -> Any:
    with _closed_on_error(target := opener()):
        needed = ("observation_space", "action_space")
        if is_on_device(target) or any(extra(target, name) is None for name in needed):
            return target  # which is refused when it is described
        return (PerturbedVector if config.target.vectorized else PerturbedPlant)(config, target)


@contextmanager
def _closed_on_error(target: Any) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if close := extra(target, "close"):
            close()
        raise


def _find_in_gymnasium(config: Config, gymnasium_id: str) -> Callable[..., Any]:
    target, key = config.target, target_key(config)
    module, _, name = gymnasium_id.rpartition(":")
    if module:
        imported(config, key, module)
    stock.register_stock(name)
    if name not in gymnasium.registry:
        if stock.is_robotics(name) and not any(map(stock.is_robotics, gymnasium.registry)):
            advice = how_to_install("robotics")
        else:
            advice = suggestion(name, stock.known_ids())
        raise config.error(key, f"names {name}, which Gymnasium does not know; {advice}")
    if target.vectorized and gymnasium.registry[name].vector_entry_point is None:
        advice = "remove it, and target.copies opens so many plain ones"
        raise config.error("target.vectorized", f"is set, but {name} has no vector form; {advice}")
    return partial(_make, name, target)


def _make(name: str, target: Target, num_envs: int = 1) -> Any:
    kwargs = dict(target.kwargs)
    if target.max_episode_steps:
        kwargs["max_episode_steps"] = target.max_episode_steps
    # The runner checks every step itself, and Gymnasium's advice to normalise is not ours.
    with warnings.catch_warnings(action="ignore"):
        if target.vectorized:
            return gymnasium.make_vec(name, num_envs, "vector_entry_point", **kwargs)
        return gymnasium.make(name, disable_env_checker=True, **kwargs)


def is_on_device(target: Any) -> bool:
    return extra(target, "run_episode") is not None


def longest_episode(config: Config, target: Any) -> int | None:
    if config.target.max_episode_steps is not None:
        return config.target.max_episode_steps
    # A TimeLimit around an unregistered environment has no spec.
    stated = getattr(extra(target, "spec"), "max_episode_steps", None)
    return stated or extra(target, "_max_episode_steps")  # type: ignore[no-any-return]
