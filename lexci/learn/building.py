"""Makes the learner that a name stands for, with the memory that it asks for."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from lexci.config.learning import Algorithm, Ensemble
from lexci.config.replay import Replay
from lexci.core.errors import UsageError, describe
from lexci.core.learner import Learner, Memory
from lexci.core.objective import Objective
from lexci.core.spec import Spec
from lexci.data.replay.buffer import ReplayBuffer
from lexci.data.replay.episodes import EpisodeMemory
from lexci.learn.ensemble import EnsembleLearner, EnsembleMemory, member_seeds
from lexci.learn.modes import LearnerWithMemory, NoMemory


def learner_class(algorithm: Algorithm) -> Any:
    place = algorithm.kind.learner
    try:
        return pkgutil.resolve_name(place)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"{algorithm.name} needs {place}: {describe(error)}") from None


def build_learner(
    spec: Spec,
    seed: int,
    algorithm: Algorithm,
    replay: Replay,
    ensemble: Ensemble | None,
    makers: Mapping[str, Any],
    objective: Objective | None = None,
    buffer: Callable[..., ReplayBuffer] = ReplayBuffer,
) -> LearnerWithMemory:
    """`makers` are the functions that keys of `algorithm` name."""
    kind, make = algorithm.kind, learner_class(algorithm)
    stated = algorithm.model_dump() | dict(makers)
    settings = stated if kind.keys is None else {key: stated[key] for key in kind.keys}
    settings |= algorithm.options | ({"objective": objective} if kind.plans else {})
    if kind.on_policy:
        return LearnerWithMemory(make(spec, seed=seed, **settings), NoMemory())
    learners: list[Learner] = []
    memories: list[Memory] = []
    for own in member_seeds(seed, ensemble.members) if ensemble else [seed]:
        if kind.whole_episodes:
            memories.append(EpisodeMemory(spec, replay.capacity))
        else:
            memories.append(buffer(spec, replay, recurrent=bool(algorithm.gru_size)))
        learners.append(make(spec, seed=own, memory=memories[-1], **settings))
    if ensemble is None:
        return LearnerWithMemory(learners[0], memories[0])
    memory = EnsembleMemory(memories, ensemble.bootstrap_share, seed)
    return LearnerWithMemory(EnsembleLearner(learners, memory), memory)
