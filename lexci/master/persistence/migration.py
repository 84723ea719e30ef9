"""Brings a checkpoint up to the run's newest revision, in memory.

Each checkpoint says which spec and task it was made for. So after a kill this is simply done again.
"""

import logging
from collections.abc import Callable

import numpy as np

from lexci.config.schema import Config
from lexci.core.errors import DataError
from lexci.core.learner import State
from lexci.core.spec_map import ABSENT, SpecMap
from lexci.master.persistence.checkpoints import Checkpoint
from lexci.master.persistence.run_folder import RunFolder
from lexci.master.scheduling.gentle_start import rescaled_levels
from lexci.offline.policies import carried_policy
from lexci.storage.episodes import parse_record
from lexci.storage.revisions import Revision, with_latest_names
from lexci.targets.mapping import changes_in, map_controller
from lexci.wire.policy_codec import policy_as_array, policy_from_array

log = logging.getLogger(__name__)

_MOST_CATCHING_UP = 2000  # updates


def revision_state(folder: RunFolder) -> State:
    revision = folder.episodes.revisions[-1]
    record = revision._replace(task_checksum=folder.task_of(revision)).record()
    return State({"record": np.frombuffer(record, np.uint8)}, {})


def revision_of(checkpoint: Checkpoint) -> Revision | None:
    """None for one from before runs could change."""
    if "revision" not in checkpoint:
        return None
    return Revision.of(parse_record(checkpoint["revision"].arrays["record"].tobytes()))


def migrate(
    checkpoint: Checkpoint,
    config: Config,
    folder: RunFolder,
    carried_learner: Callable[[State, SpecMap], State],
) -> None:
    """In place. It takes out the memory's state, so that the trainer rebuilds that afresh."""
    first, *_ = revisions = folder.episodes.revisions
    made_for = revision_of(checkpoint) or first._replace(task_checksum=folder.task_of(first))
    old, new = with_latest_names(made_for.spec, revisions), revisions[-1].spec
    has_other_task = made_for.task_checksum != folder.task_of(revisions[-1])
    if len(revisions) == 1 or not (has_other_task or old.difference(new)):
        return
    try:
        changes = changes_in(found := map_controller(old, new))
        log.info("the run has changed: %s", "; ".join(["its task"] * has_other_task + changes))
        checkpoint["learner"] = carried_learner(checkpoint["learner"], found)
        for part in checkpoint.keys() & {"clearance", "gate"}:
            arrays = checkpoint[part].arrays
            for name, data in arrays.items():
                arrays[name] = policy_as_array(carried_policy(policy_from_array(data, old), found))
    except DataError as error:
        raise config.error("target", f"differs from that of the run to resume: {error}") from None
    del checkpoint["memory"]
    _keep_noise(checkpoint, found.noise_factor)
    trainer, run = checkpoint["trainer"].values, checkpoint["run"].values
    if means := trainer.get("means"):
        trainer["means"] = [None if place == ABSENT else means[place] for place in found.observed]
    run["changes"] = changes
    run.pop("baseline", None)
    tally = run.get("tally", {})  # its returns so far are of the old task
    tally.update(return_min=None, return_max=None)
    tally.get("means", {}).pop("return_mean", None)
    if config.algorithm.kind.plans and (has_other_task or _needs_another_policy(found)):
        steps = run["progress"]["steps"] + trainer.get("recorded_steps", 0)
        updates = 0 if config.offline else int(steps * config.training.updates_per_step)
        run["progress"]["updates_to_catch_up"] = min(updates, _MOST_CATCHING_UP)


def _needs_another_policy(found: SpecMap) -> bool:
    same_range = np.array_equal(found.old_range, found.new.policy_range)
    same_rate = sorted(found.old.loop.max_change) == sorted(found.new.loop.max_change)
    return bool(found.removed) or not (same_range and same_rate)


def _keep_noise(checkpoint: Checkpoint, factor: float) -> None:
    """Held noise is a share of the range, and a wider range must not make it larger."""
    if "start" in checkpoint:
        checkpoint["start"] = rescaled_levels(checkpoint["start"], factor)
    if "clearance" in checkpoint and checkpoint["clearance"].values["excitation"]:
        checkpoint["clearance"].values["excitation"] *= factor
