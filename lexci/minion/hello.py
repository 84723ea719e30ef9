"""How a minion introduces itself."""

import secrets

from lexci.config.conditions import checksum_of_target, checksum_of_task, conditions_of
from lexci.config.schema import Config
from lexci.core.job import Hello
from lexci.minion.control.loop import permitted_parameters
from lexci.minion.control.messages import Opened

_PROCESS = secrets.token_hex(8)
_FEATURES = ("held_noise", "random_choices", "frame_history", "one_goal", "vector_fragments")


def introduce(
    config: Config, opened: Opened, name: str, identity: str, hardware: bool, own_config: bool
) -> Hello:
    can_run = {"controller": config.baseline.controller, "pid": opened.spec.loop.tracks}
    return Hello(
        name=name,
        identity=identity,
        spec=opened.spec,
        hardware=hardware,
        own_config=own_config,
        custom_steps=config.custom_steps,
        max_episode_steps=opened.max_episode_steps,
        parameters=permitted_parameters(config, hardware),
        export=opened.export,
        copies=config.target.copies,
        process=_PROCESS,
        target_checksum=checksum_of_target(config) if own_config else "",
        has_task=config.task.given,
        task_checksum=checksum_of_task(conditions_of(config)),
        baselines=() if opened.on_device else tuple(filter(can_run.get, can_run)),
        has_scope=True,
        features=_FEATURES,
    )
