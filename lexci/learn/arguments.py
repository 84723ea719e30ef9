"""Checks what a learner is given from Python."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from lexci.config.learning import MODULE_KEYS, Algorithm
from lexci.config.loader import load_learner_settings
from lexci.config.replay import Replay
from lexci.config.section import Conflict
from lexci.core.errors import UsageError
from lexci.core.spec import Spec
from lexci.learn.networks.architectures import check_settings


class SettingError(UsageError):
    """A key of the `algorithm` section that does not suit the spec, or names an unfit module."""

    def __init__(self, conflict: Conflict) -> None:
        super().__init__(f"{conflict.key} {conflict}")
        self.key, self.problem = conflict.key, str(conflict)


@contextmanager
def blaming_settings() -> Iterator[None]:
    try:
        yield
    except Conflict as conflict:
        raise SettingError(conflict) from None


def check_device(name: str) -> None:
    if name != "cpu":
        import torch

        index = name.partition(":")[2]  # torch.device would wrap a large index around
        if int(index or 0) >= torch.cuda.device_count():
            raise UsageError(f"is {name}, but torch {torch.__version__} finds no such GPU; use cpu")


def read_settings(
    title: str, name: str, spec: Spec, given: Mapping[str, Any]
) -> tuple[Algorithm, dict[str, Callable[..., Any]]]:
    """The section, and by their keys the functions that make the user's own modules."""
    if not isinstance(spec, Spec):
        raise TypeError(f"{title} takes a lexci.Spec; Spec.from_spaces makes one")
    if given.get("name", name) != name:
        raise UsageError(f"{title}: name must be {name}, not {given['name']!r}")
    makers = {key: given[key] for key in MODULE_KEYS if given.get(key) is not None}
    for key, make in makers.items():
        if not callable(make) or hasattr(type(make), "state_dict"):
            raise UsageError(f"{title}: {key} must be a function or class that makes a module")
    stated = {**given, "name": name, **dict.fromkeys(makers, "given:directly")}
    settings = load_learner_settings(title, algorithm=stated).algorithm
    try:
        check_device(settings.device)
    except UsageError as error:
        raise UsageError(f"device {error}") from None
    with blaming_settings():
        check_settings(settings, spec)
    return settings, makers


def read_replay(title: str, algorithm: Algorithm, given: Mapping[str, Any]) -> Replay:
    """With the defaults that follow from the algorithm's settings, as in a config."""
    return load_learner_settings(title, algorithm=algorithm.model_dump(), replay=given).replay


def check_given_batch_options(add_to_memory: bool, epochs: int) -> None:
    if not isinstance(add_to_memory, bool | np.bool_):
        found = f"add_to_memory must be True or False, not {add_to_memory!r}"
        raise TypeError(f"{found}; give epochs by name, such as epochs=10")
    require_count("epochs", epochs)


def require_count(name: str, value: int, least: int = 0) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
