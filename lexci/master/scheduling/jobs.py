"""Makes jobs: their seeds, their noise, and what they need to know of the run so far."""

from collections.abc import Iterable

import numpy as np

from lexci.config.schema import Config
from lexci.core import limits
from lexci.core.arrays import Array, named
from lexci.core.episode import Episode
from lexci.core.frames import frame_signals
from lexci.core.job import Assignment, Baseline, Exploration, Job, JobKey, Relabelling, Upload
from lexci.core.learner import State
from lexci.core.policy import Policy
from lexci.core.spec import ACHIEVED_GOAL

_POOL_GOALS = 1024
_ADAPTATION = 1.01


def reads_in_order(config: Config) -> bool:
    """Whether the learner takes consecutive steps, which HER must then give one goal."""
    return config.replay.unit == "sequences" or bool(config.algorithm.gru_size)


class JobMaker:
    def __init__(self, config: Config) -> None:
        self._config = config
        noise = config.exploration
        # It is kept here, not on a minion, so that a job says all that its episode depends on.
        self.weight_sigma = noise.weight_sigma if noise.kind == "parameter" else 0.0
        self._worst_reward = 0.0
        self._goals: Array | None = None  # a uniform sample of all goals achieved so far
        self._goals_seen = 0

    def sigma(self, steps: int) -> float:
        noise = self._config.exploration
        if noise.kind in ("none", "policy") or noise.sigma is None:
            return 0.0
        if noise.final_sigma is None or noise.decay_steps is None:
            return noise.sigma
        done = min(1.0, max(0, steps - noise.warmup_steps) / noise.decay_steps)
        return noise.sigma + (noise.final_sigma - noise.sigma) * done

    def member(self, key: JobKey) -> int | None:
        """Which of an ensemble acts in this training job."""
        if (ensemble := self._config.ensemble) is None:
            return None
        return int(self._seeds(key).generate_state(2)[1] % ensemble.members)

    def training(self, key: JobKey, policy: Policy, steps: int, budget: int | None) -> Assignment:
        """`steps` is how many the run is expected to have when this job begins."""
        config = self._config
        noise = config.exploration
        job = Job(
            key=key,
            seed=int(self._seeds(key).generate_state(1)[0] >> 1),  # fits any simulator's int32
            policy_version=policy.version,
            max_steps=None if budget is None else max(1, budget - steps),
            max_episode_steps=config.target.max_episode_steps,
            fragment_steps=config.training.fragment_steps,
            exploration=Exploration(
                noise.kind,
                self.sigma(steps),
                noise.theta,
                max(0, noise.warmup_steps - steps) if noise.warmup == "uniform" else 0,
                self.weight_sigma,
                correlation=noise.correlation,
                min_sigma=noise.min_sigma,
            ),
            parameters=config.parameters,
            gamma=config.algorithm.gamma,
            n_step=config.postprocess.n_step,
            relabelling=self.relabelling(),
            member=self.member(key),
            frames_once=bool(frame_signals(policy.spec)),
            worst_reward=self._worst_reward,
        )
        return Assignment(job, policy)

    def for_recording(self, key: JobKey, seed: int) -> Job:
        """It says only how to postprocess."""
        gamma, n_step = self._config.algorithm.gamma, self._config.postprocess.n_step
        return Job(key, seed, gamma=gamma, n_step=n_step, relabelling=self.relabelling())

    def relabelling(self) -> Relabelling | None:
        her, one_goal = self._config.postprocess.her, reads_in_order(self._config)
        return None if her is None else Relabelling(her.strategy, her.copies, self._goals, one_goal)

    def validation(
        self,
        policy: Policy,
        episode: int,
        member: int | None = None,
        baseline: Baseline | None = None,
    ) -> Assignment:
        config, validation = self._config, self._config.validation
        assert validation is not None
        lengths = (validation.max_episode_steps, config.target.max_episode_steps)
        job = Job(
            key=JobKey("validation", policy.version, episode),
            seed=validation.seed + episode,
            policy_version=policy.version,
            max_episode_steps=min(filter(None, lengths), default=None),
            parameters={**config.parameters, **validation.parameters},
            member=member,
            baseline=baseline,
            frames_once=bool(frame_signals(policy.spec)),
            gamma=config.algorithm.gamma,
            worst_reward=self._worst_reward,
        )
        return Assignment(job, policy)

    def observe(self, episode: Episode) -> None:
        self._worst_reward = min(self._worst_reward, float(episode.rewards.min()))
        her = self._config.postprocess.her
        if her is not None and her.strategy == "random":
            self._sample_goals(named(episode.observations)[ACHIEVED_GOAL][1:])

    def observe_afresh(self, episodes: Iterable[Episode]) -> None:
        """A bad sensor's rewards and goals must not go on shaping penalties and relabelling."""
        fresh = JobMaker(self._config)  # other threads go on making jobs meanwhile
        for episode in episodes:
            fresh.observe(episode)
        self._worst_reward = fresh._worst_reward
        self._goals, self._goals_seen = fresh._goals, fresh._goals_seen

    def adapt(self, upload: Upload) -> None:
        """Move parameter noise towards the distance that the upload's job aimed for.

        Many jobs go out with one sigma. Each distance is scaled to the sigma as it is by now, or
        together they would carry it far past the aim.
        """
        if (distance := upload.noise_distance) is not None:
            noise = upload.job.exploration
            too_near = distance * self.weight_sigma < noise.sigma * noise.weight_sigma
            factor = _ADAPTATION if too_near else 1 / _ADAPTATION
            self.weight_sigma = min(self.weight_sigma * factor, limits.WEIGHT_SIGMA)

    def state(self) -> State:
        values = {"worst_reward": self._worst_reward, "goals_seen": self._goals_seen}
        if self.weight_sigma:
            values["first_weight_sigma"] = self._config.exploration.weight_sigma
            values["weight_sigma"] = self.weight_sigma
        return State({} if self._goals is None else {"goals": self._goals}, values)

    def restore(self, state: State) -> None:
        self._worst_reward = state.values["worst_reward"]
        self._goals_seen = state.values["goals_seen"]
        self._goals = state.arrays.get("goals")
        # A resume that states another first value starts from that.
        if self.weight_sigma == state.values.get("first_weight_sigma"):
            self.weight_sigma = state.values["weight_sigma"]

    def _seeds(self, key: JobKey) -> np.random.SeedSequence:
        return np.random.SeedSequence([self._config.seed, key.cycle, key.slot])

    def _sample_goals(self, achieved: Array) -> None:
        """Reservoir sampling, into a new array: jobs that are under way keep the old one."""
        room = max(0, _POOL_GOALS - self._goals_seen)
        old = achieved[:0] if self._goals is None else self._goals
        goals, rest = np.concatenate([old, achieved[:room]]), achieved[room:]
        rng = np.random.default_rng([self._config.seed, self._goals_seen])
        places = rng.integers(self._goals_seen + room + 1 + np.arange(len(rest)))
        goals[places[places < _POOL_GOALS]] = rest[places < _POOL_GOALS]
        self._goals = goals
        self._goals_seen += len(achieved)
