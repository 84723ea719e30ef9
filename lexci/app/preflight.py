"""Everything that can be found wrong with a run before anything is written or moves."""

from operator import attrgetter

from lexci.app.learners import check_learner
from lexci.app.prefilling import check_recordings
from lexci.config.bench import IF_HARMLESS
from lexci.config.compatibility import ON_HARDWARE
from lexci.config.schema import Config
from lexci.core.errors import LexciError, UsageError
from lexci.core.job import Hello, forbidden_parameter
from lexci.core.spec import Spec
from lexci.data.replay.columns import lack_of_room
from lexci.fleet.minions import planned_minions
from lexci.fleet.on_ray import check_ray_fleet
from lexci.legacy.admission import check_same_units, gateway_spec
from lexci.legacy.csv_files import check_writable
from lexci.master.baseline import baseline_of, standby_policy
from lexci.master.serving.admission import objection
from lexci.master.team.members import frozen_policies, learners_with_specs
from lexci.minion.arming import Arm, require_armed
from lexci.minion.control.loop import permitted_parameters
from lexci.minion.latch import Device
from lexci.minion.postprocessing import pipeline_maker
from lexci.minion.standalone import open_standalone
from lexci.targets.opening import find_target, is_hardware, target_key
from lexci.targets.stock import is_stock


def check_bench(config: Config) -> None:
    """What can be told about the target on this machine without opening it."""
    find_target(config)
    name, factory = config.target.gymnasium, config.target.factory or ""
    if factory.startswith("__main__:") or (name and ":" not in name and not is_stock(name)):
        raise config.error(
            target_key(config),
            "exists only in this process, and a minion is another; "
            "name it as ./file.py:make, package.module:make or module:Id",
        )
    pipeline_maker(config, None)
    hardware = is_hardware(config)
    permitted = permitted_parameters(config, hardware)
    validation = config.validation.parameters if config.validation else {}
    for key, parameters in (
        ("parameters", config.parameters),
        ("validation.parameters", validation),
        *(("fleet.randomize", member.parameters) for member in planned_minions(config)),
    ):
        if problem := forbidden_parameter(parameters, permitted):
            raise config.error(key, f"cannot be set: {problem}")
    for own in config.learners if hardware else ():
        if not (missing := own.unstated_for_hardware()):
            continue
        defaults = (f"{key} (default {attrgetter(key)(own)})" for key in missing)
        wide = ". A new policy's own noise spans the whole range" * ("exploration.kind" in missing)
        raise config.error(
            "target",
            "is hardware (unless target.simulator is true), which gets no simulator's defaults; "
            f"state {', '.join(defaults)}{wide}",
        )
    if hardware:
        Device(config).require_unlatched()


def check_fleet(config: Config) -> None:
    if is_hardware(config):
        ON_HARDWARE.check(config)
    if config.fleet.backend == "ray":
        check_ray_fleet(config)


def check_fit(config: Config, hello: Hello, key: str = "target") -> None:
    if problem := objection(config, hello):
        raise config.error(key, f"does not fit: {problem}")
    check_writable(config, hello.spec)
    baseline_of(config, hello.spec)
    standby_policy(config, hello.spec)
    frozen_policies(config, hello.spec)
    steps = 1 if config.offline else config.stop.steps  # recordings are not counted yet
    for own, spec in learners_with_specs(config, hello.spec):
        if not own.algorithm.on_policy and (
            problem := lack_of_room(spec, own.replay.capacity, steps)
        ):
            raise own.error("replay.capacity", problem)


def opens_target(config: Config) -> bool:
    """An offline run opens a simulator at most."""
    if not config.target.given:
        return False
    if not (config.offline and is_hardware(config)):
        return True
    if config.validation is not None:
        raise config.error(
            "validation",
            "would move hardware, which an offline run never does; set it to null and use "
            f"lexci eval afterwards, or {IF_HARMLESS}",
        )
    return False


def check_gateway(config: Config, resume: bool = False) -> Spec | None:
    """The spec of the minions that the gateway serves, if there is one."""
    if config.legacy.listen is None:
        return None
    spec = gateway_spec(config)
    check_fit(config, Hello("", "", spec), "legacy")
    check_learner(config, spec, resume)
    return spec


def preflight(config: Config, arm: Arm, resume: bool = False) -> Spec | None:
    """The spec, if the master can learn it without touching hardware."""
    check_learner(config, None, resume)
    if not resume:
        check_recordings(config)
    stated, spec = check_gateway(config, resume), _target_spec(config, arm, resume)
    if stated and spec:
        check_same_units(config, spec)
    return spec or stated


def _target_spec(config: Config, arm: Arm, resume: bool) -> Spec | None:
    if not opens_target(config):
        return None
    name = config.target.gymnasium
    if not config.fleet.minions:
        # The target's code and drivers may exist only at the bench.
        if name is None or ":" in name:
            return None
        find_target(config)
        if is_hardware(config) or not is_stock(name):
            return None
    else:
        check_fleet(config)
        check_bench(config)
        if is_hardware(config):
            if config.fleet.minions > 1:
                raise config.error("fleet.minions", "must be 0 or 1, since the target is hardware")
            require_armed(config, arm)
            return None
    if config.realtime.period is not None:
        return None  # it would need a process of its own, which the first minion is
    try:
        with open_standalone(config) as minion:
            check_fit(config, minion.hello)
            check_learner(config, minion.hello.spec, resume)
            return minion.hello.spec
    except LexciError as error:
        raise UsageError(str(error)) from None
