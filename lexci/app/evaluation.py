"""Scores a saved policy on a target."""

from collections.abc import Iterator
from pathlib import Path

from lexci.config.loader import Override, load_config, load_stored_config
from lexci.config.running import Validation
from lexci.config.schema import Config
from lexci.core.episode import Episode
from lexci.core.errors import DataError, UsageError
from lexci.master.scheduling.jobs import JobMaker
from lexci.minion.arming import Arm, require_armed
from lexci.minion.standalone import open_standalone
from lexci.offline.adapting import adapted_policy
from lexci.storage.policies import load_policy, policy_file
from lexci.storage.run_files import CONFIG_FILE
from lexci.targets.opening import find_target, is_hardware


def config_for(policy: Path, config: str | None, overrides: list[Override]) -> Config:
    """That config, or the one of the run that the policy lies in."""
    own = policy_file(policy).resolve().parent.parent / CONFIG_FILE
    if config is None and not own.is_file():
        load_policy(policy)  # so that a file that is no policy is named as that
        raise UsageError(
            f"{policy} lies in no run folder; name its target: lexci eval POLICY CONFIG"
        )
    return load_config(config, overrides) if config else load_stored_config(own, overrides)


def evaluate(
    path: Path, config: Config, episodes: int | None, seed: int | None, arm: Arm
) -> Iterator[Episode]:
    """The episodes of a validation round, as the config has it unless told otherwise."""
    policy, hardware = load_policy(path), is_hardware(config)
    find_target(config)  # its errors and warnings come before the arming
    if hardware and episodes is None and config.validation is None:
        raise UsageError("the target is hardware and the config has no validation; give --episodes")
    given = {"episodes": episodes, "seed": seed}
    validation = (config.validation or Validation()).model_copy(
        update={key: value for key, value in given.items() if value is not None}
    )
    jobs = JobMaker(config.model_copy(update={"validation": validation}))
    if hardware:
        require_armed(config, arm)
    with open_standalone(config) as minion:
        try:
            policy = adapted_policy(policy, minion.hello.spec)
        except DataError as error:
            raise config.error("target", f"differs from the policy's: {error}") from None
        yield from minion.run([jobs.validation(policy, n) for n in range(validation.episodes)])
