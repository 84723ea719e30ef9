"""What the master keeps in memory of an upload. The upload itself is in the episode log."""

from dataclasses import dataclass, field

import numpy as np

from lexci.core.episode import Intervention
from lexci.core.job import JobKey, Upload
from lexci.core.joint import agent_returns

BY_GUARD = int(Intervention.SHIELDED | Intervention.TAKEN_OVER)


@dataclass(frozen=True, slots=True, eq=False)
class Receipt:
    offset: int
    key: JobKey
    minion: str
    hardware: bool
    repeatable: bool  # the same job would give the same episode again
    completes_job: bool
    interrupted: bool
    usable: bool  # not set aside
    begins_episode: bool
    policy_version: int
    steps: int
    total_reward: float
    success: bool | None
    terminated: bool
    tripped: bool
    taken_over: bool
    interventions: int  # steps on which a shield or a person acted
    missed_ticks: int
    lateness_p99: float | None
    noise_distance: float | None = None
    agent_returns: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, upload: Upload, offset: int) -> "Receipt":
        episode = upload.episode
        by_guard = 0 if episode.interventions is None else episode.interventions & BY_GUARD
        interventions = int(np.count_nonzero(by_guard))
        live = upload.hardware or episode.lateness is not None
        whole = episode.first_step == 0 and (episode.terminated or episode.truncated)
        return cls(
            offset=offset,
            key=upload.job.key,
            minion=episode.minion,
            hardware=upload.hardware,
            repeatable=whole and not live,
            completes_job=upload.completes_job and not episode.interrupted,
            interrupted=episode.interrupted,
            usable=not episode.set_aside,
            begins_episode=episode.first_step == 0,
            policy_version=episode.policy_version,
            steps=len(episode),
            total_reward=0.0 if episode.set_aside else episode.total_reward,
            success=episode.success,
            terminated=episode.terminated,
            tripped=episode.cause == "trip",
            taken_over=interventions > 0 and bool(np.any(by_guard & int(Intervention.TAKEN_OVER))),
            interventions=interventions,
            missed_ticks=episode.missed_ticks,
            noise_distance=upload.noise_distance,
            agent_returns=agent_returns(episode),
            lateness_p99=None
            if episode.lateness is None
            else float(np.quantile(np.nan_to_num(episode.lateness), 0.99)),
        )
