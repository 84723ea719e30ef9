"""`lexci.DDPG`, `lexci.TD3` and `lexci.SAC`: the off-policy learner with a replay buffer."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.batch import Batch
from lexci.core.checks import check_episode
from lexci.core.episode import Episode
from lexci.core.errors import UsageError
from lexci.core.spec import Spec
from lexci.data.postprocess.pipeline import make_batch
from lexci.data.replay.buffer import ReplayBuffer
from lexci.learn.arguments import read_replay, read_settings, require_count
from lexci.learn.modes import LearnerWithMemory
from lexci.learn.networks.architectures import describe_actor
from lexci.learn.off_policy.learner import OffPolicyLearner


class OffPolicyFacade(LearnerWithMemory):
    """`settings` are the keys of a config's `algorithm` section, and `replay` its `replay`."""

    name: str
    learner: OffPolicyLearner

    def __init__(
        self,
        spec: Spec,
        *,
        seed: int = 0,
        replay: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        require_count("seed", seed)
        title = type(self).__name__
        algorithm, _ = read_settings(title, self.name, spec, settings)
        self._spec, self._gamma = spec, algorithm.gamma
        self._replay = read_replay(title, algorithm, replay or {})
        self._imagines = self._replay.imagined_share and not describe_actor(spec, algorithm).images
        memory = ReplayBuffer(spec, self._replay, recurrent=bool(algorithm.gru_size))
        settings["name"] = self.name
        super().__init__(OffPolicyLearner(spec, seed=seed, memory=memory, **settings), memory)

    def train(self, batch: Batch, updates: int | None = None) -> dict[str, float]:
        """Normal mode: store the batch, then train on the memory, by default once a real step."""
        require_count("updates", updates or 0)
        self.add_to_replay_memory(batch)
        if updates is None:
            copies = 0 if batch.relabelled is None else np.count_nonzero(batch.relabelled)
            updates = len(batch) - int(copies)
        return self.train_on_replay_memory(updates)

    def make_batch(self, episode: Episode, n_step: int = 1) -> Batch:
        """An episode's transitions under this learner's gamma."""
        require_count("n_step", n_step, least=1)
        check_episode(episode, self._spec)
        if n_step > 1 and self._imagines:
            raise UsageError("imagined steps need an n_step of 1; set replay's imagined_share to 0")
        places = self._replay.unit != "timesteps"
        return make_batch(episode, self._spec, self._gamma, n_step, places=places)

    def q_values(self, batch: Batch) -> Array:
        """The critics' mean value of each row's observation and action, in the reward's units."""
        return self.learner.q_values(batch)


class DDPG(OffPolicyFacade):
    """A deterministic actor and one critic."""

    name = "ddpg"


class TD3(OffPolicyFacade):
    """DDPG with two critics, noise on the target's action, and a delayed actor."""

    name = "td3"


class SAC(OffPolicyFacade):
    """A stochastic actor that also seeks entropy, and two critics."""

    name = "sac"
