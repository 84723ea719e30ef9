"""Makes jobs for a team: one for the whole target, with one inside for each agent that learns."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from lexci.config.schema import Config
from lexci.core.episode import Episode
from lexci.core.job import Assignment, Exploration, Job, JobKey, Upload
from lexci.core.joint import JointSpec
from lexci.core.learner import State
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.data.postprocess.agents import agent_uploads
from lexci.master.scheduling.jobs import JobMaker


def job_maker(config: Config, spec: Spec) -> JobMaker:
    return TeamJobMaker(config, spec) if isinstance(spec, JointSpec) else JobMaker(config)


class TeamJobMaker(JobMaker):
    def __init__(self, config: Config, spec: JointSpec) -> None:
        super().__init__(config)
        self._spec, self.weight_sigma = spec, 0.0
        self.by_policy = {name: JobMaker(own) for name, own in config.learning_policies.items()}

    def training(self, key: JobKey, policy: Policy, steps: int, budget: int | None) -> Assignment:
        job = super().training(key, policy, steps, budget).job
        agents = self._by_agent(lambda maker: maker.training(key, policy, steps, budget).job)
        # Held steps are added to the joint action. Any other noise is each agent's own.
        is_held = job.exploration.kind == "held"
        noise = replace(job.exploration, random_steps=0) if is_held else Exploration()
        return Assignment(replace(job, exploration=noise, agents=agents), policy)

    def for_recording(self, key: JobKey, seed: int) -> Job:
        agents = self._by_agent(lambda maker: maker.for_recording(key, seed))
        return replace(super().for_recording(key, seed), agents=agents)

    def relabelling(self) -> None:
        return None

    def observe(self, episode: Episode) -> None:
        for name, maker in self.by_policy.items():
            for agent in self._config.policies[name].agent_names:
                if (own := self._spec.trajectory(episode, agent)) is not None:
                    maker.observe(own)

    def observe_afresh(self, episodes: Iterable[Episode]) -> None:
        fresh = TeamJobMaker(self._config, self._spec)
        for episode in episodes:
            fresh.observe(episode)
        for name, maker in self.by_policy.items():
            fresh.by_policy[name].weight_sigma = maker.weight_sigma
        self.by_policy = fresh.by_policy

    def adapt(self, upload: Upload) -> None:
        for name, maker in self.by_policy.items():
            if maker.weight_sigma:
                agents = self._config.policies[name].agent_names
                for _, own in agent_uploads(upload, self._spec, agents):
                    maker.adapt(own)

    def state(self) -> State:
        states = {name: maker.state() for name, maker in self.by_policy.items()}
        arrays = {k: v for name, own in states.items() for k, v in own.arrays_as(name).items()}
        return State(arrays, {name: own.values for name, own in states.items()})

    def restore(self, state: State) -> None:
        for name, maker in self.by_policy.items():
            maker.restore(State(state.arrays_of(name), state.values[name]))

    def _by_agent(self, make: Callable[[JobMaker], Job]) -> dict[str, Job]:
        jobs = {}
        for name, maker in self.by_policy.items():
            own = replace(make(maker), parameters={})
            for agent in self._config.policies[name].agent_names:
                jobs[agent] = replace(own, seed=list(self._spec.agents).index(agent))
        return jobs
