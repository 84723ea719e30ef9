"""The sections that say how a run goes."""

from typing import Annotated, Literal

from pydantic import Field

from lexci.config.section import (
    Count,
    FilePath,
    Fraction,
    HostPort,
    Natural,
    NotNegative,
    Parameters,
    Positive,
    Section,
    Whole,
)
from lexci.core import limits


class Training(Section):
    """The schedule."""

    schedule: Literal["cycles", "stream", "offline"] = "cycles"
    """`cycles` takes turns between collecting and training, and with whole episodes on a
    simulator it repeats exactly. `stream` does both at once, so that
    hardware never waits for the learner. [`offline`](offline.md) trains on `recordings` alone."""
    steps_per_cycle: Count = 200
    """Steps to collect before training; episodes are not cut to fit. Under `stream`, the steps
    between two rows of the log. For PPO, 1,000."""
    given_batch_epochs: Natural | None = None
    """Passes over fresh data before it goes into replay memory. With null, 1 under `cycles` and
    0 under `stream`. For PPO, 10. For `model_based`, 0."""
    updates_per_step: NotNegative = 1.0
    """Updates on replay memory for each real step. For PPO, 0. For `model_based`, 2."""
    fragment_steps: Annotated[int, Field(ge=1, le=limits.EPISODE_STEPS), Whole] | None = None
    """Upload training episodes in fragments of this many steps, for a plant that runs without
    resets. Null: whole episodes."""
    max_debt_steps: Natural = 200
    """Under `stream`, how many steps the learner may fall behind. Beyond that simulators wait,
    and the updates owed for hardware's steps are dropped."""
    updates_per_cycle: Count = 1000
    """Under `offline`, the updates between two rows of the log, and between two validations."""

    @property
    def epochs(self) -> int:
        given = self.given_batch_epochs
        return int(self.schedule == "cycles") if given is None else given


class Validation(Section):
    """Episodes without noise that score the policy and are never trained on."""

    every_steps: Count = 1000
    """Training steps between two rounds."""
    episodes: Annotated[int, Field(ge=1, le=100_000), Whole] = 20
    """Episodes in a round."""
    seed: Natural = 1000
    """Episode i resets with this seed plus i."""
    max_episode_steps: Count | None = None
    """Cuts these episodes shorter. With null they have the target's limit or, on a target that
    has none, 10,000 steps."""
    parameters: Parameters = {}
    """Replace those of the top-level `parameters` in these episodes."""
    sources: Annotated[list[str], Field(min_length=1)] | None = None
    """Only minions of these [sources](scaling.md#simulators-and-benches-in-one-run) validate. With
    null all do or, once hardware has joined, only hardware."""


class Gate(Section):
    """[Scores each new policy on logged steps](evaluation.md#the-gate) before a minion gets it."""

    margin: NotNegative = 0.0
    """A policy may be so much worse, in the reward's units, and still pass."""
    patience: Count = 5
    """The most policies that are held back in a row. The next one passes, whatever its score."""
    steps: Annotated[int, Field(ge=400, le=100_000), Whole] = 10_000
    """The most logged steps to score on. The time that it takes grows with them."""


class Stop(Section):
    """The run ends when the first of these is reached. Null: unused."""

    steps: Count | None = 20_000
    """Training steps, the warm-up included. For PPO, 200,000. For `model_based`, 3,600. Under
    `offline`, null."""
    updates: Count | None = None
    """Updates, under `offline` only. There it is 50,000, and for `model_based` 4,000."""
    cycles: Count | None = None
    """Cycles."""
    seconds: Positive | None = None
    """Time that the master has run, over all resumes."""
    bench_hours: Positive | None = None
    """Hours that minions have spent running and resetting, added up."""
    validation_return: float | None = None
    """The mean return of a validation round."""
    validation_success_rate: Fraction | None = None
    """The share of a round's episodes whose last info has `is_success`."""


class Checkpoints(Section):
    """A checkpoint is also written after each validation round and when the run ends."""

    every_seconds: NotNegative = 30.0
    """The time between two checkpoints; 0 writes one after every cycle."""
    keep: Annotated[int, Field(ge=2, le=10**6), Whole] = 3
    """How many stay. The older ones stand in for a damaged newest one."""


class Link(Section):
    """The connection between master and minions."""

    listen: HostPort | None = None
    """HOST:PORT. With null, 127.0.0.1:50515, or a free port if that is taken and the run has local
    minions. Off loopback, TLS and a token are required."""
    timeout_seconds: Annotated[float, Field(ge=0.1, le=3600)] = 10.0
    """After this much silence, either side takes the other for dead."""
    secure: bool = False
    """Require TLS and a token on loopback too."""
    certificate: FilePath | None = None
    """A PEM file with your own certificate and its chain. With null, the master makes one."""
    key: FilePath | None = None
    """A PEM file with its private key, without a password."""
