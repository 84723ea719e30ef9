"""Postprocessing of a joint episode: each agent's own trajectory goes through its own pipeline."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.job import AgentResult, Job, Upload
from lexci.core.joint import REWARD, JointSpec, column_of
from lexci.data.postprocess.pipeline import Pipeline
from lexci.data.postprocess.trips import trip_penalty


def agent_penalties(stated: float | None, job: Job, episode: Episode) -> dict[str, float]:
    """One agent's rewards may be far smaller than another's, or cancel them in the sum."""
    rewards = {agent: episode.aux.get(column_of(agent, REWARD)) for agent in job.agents}
    return {
        agent: trip_penalty(stated, job.agents[agent], np.nan_to_num(own))
        for agent, own in rewards.items()
        if episode.cause == "trip" and own is not None
    }


def agent_uploads(
    upload: Upload, spec: JointSpec, agents: Iterable[str]
) -> Iterator[tuple[str, Upload]]:
    """What each would have uploaded, had it been alone. Left out are those that had left before."""
    for agent in agents:
        if agent not in upload.job.agents:
            raise DataError(f"the job has nothing for the agent {agent}")
        if (episode := spec.trajectory(upload.episode, agent)) is None:
            continue
        own, job = upload.agents.get(agent, AgentResult()), upload.job.of_agent(agent)
        if episode.cause == "trip" and own.penalty is not None:
            episode = replace(episode, penalty=own.penalty)
        ending = upload.completes_job, upload.hardware
        yield agent, Upload(episode, job, *ending, own.batch, own.noise_distance)


@dataclass(frozen=True)
class JointPipeline(Pipeline):
    spec: JointSpec
    agents: Mapping[str, Pipeline] = field(default_factory=dict)


def postprocessed(upload: Upload, pipeline: Pipeline) -> Upload:
    """With its batch, or with one for each agent that learns."""
    if not isinstance(pipeline, JointPipeline):
        return replace(upload, batch=pipeline(upload.episode, upload.job))
    results = dict(upload.agents)
    for agent, own in agent_uploads(upload, pipeline.spec, upload.job.agents):
        batch = pipeline.agents[agent](own.episode, own.job)
        results[agent] = replace(results.get(agent, AgentResult()), batch=batch)
    return replace(upload, agents=results)
