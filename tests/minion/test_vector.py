"""A wave's episodes are held against those that the single runner makes of the same jobs."""

import itertools
from dataclasses import fields, replace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList

from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from lexci.core.job import Assignment, Exploration, Wave
from lexci.minion.control import messages
from lexci.targets.opening import find_target
from tests.fixtures.samples import rich_policy
from tests.minion.fakes import Ecu, Rig, make_job, plugged

HERE = "tests.minion.test_vector"
FORMS = ["plain", *(mode.value for mode in AutoresetMode)]
GAUSSIAN = Exploration("gaussian", 0.6)


class Drift(gymnasium.Env):
    """An episode ends after 3 + seed steps, and `script` may change the result of (seed, step)."""

    dt = 0.1

    def __init__(self):
        self.observation_space = Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = Box(np.float32([1, -3]), np.float32([2, 5]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed, self.steps = seed, 0
        self.place = self.np_random.normal(size=2) + (options or {}).get("offset", 0)
        return self.observe(), {"only_at_reset": 1.0}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        self.place = 0.5 * self.place + 0.1 * action
        ended = self.steps >= 3 + (self.seed or 0)
        info = {"is_success": np.bool_(ended), "place": self.place, "text": "left out"}
        info |= {"rare": 7} if self.steps == 4 else {}
        odd = bool((self.seed or 0) % 2)
        result = [self.observe(), -float(self.place[0]), ended and odd, ended and not odd, info]
        plugged.get("script", {}).get((self.seed, self.steps), lambda _: None)(result)
        return tuple(result)

    def observe(self):
        return self.place.astype(np.float32)

    def compute_reward(self, achieved, goal, info):
        return achieved - goal


class Gears(Drift):
    def __init__(self):
        image, speed = Box(0, 255, (7, 6, 2), np.uint8), Drift().observation_space
        self.observation_space = Dict(action_mask=MultiBinary(3), image=image, speed=speed)
        self.action_space = Discrete(3, start=-1)

    def step(self, action):
        assert action + 1 != self.steps % 3, "a masked action"
        return super().step(action)

    def observe(self):
        image = self.np_random.integers(255, size=(7, 6, 2), dtype=np.uint8)
        mask = (np.arange(3) != self.steps % 3).astype(np.int8)
        return {"action_mask": mask, "image": image, "speed": super().observe()}


class EveryThirdStep:
    """A shield that counts, so copies cannot share one."""

    def reset(self):
        self._count = itertools.count()

    def __call__(self, observation, action):
        return None if next(self._count) % 3 else [1.5, observation[0]]


def controller(observation):
    return [1.5, observation[1]]


def make(plant, form="plain", num_envs=None):
    if form == "Async":
        return AsyncVectorEnv([globals()[plant]] * num_envs, context="spawn")
    if form.startswith("Listed"):
        return DictInfoToList(make(plant, form.removeprefix("Listed"), num_envs))
    if num_envs is None:
        return globals()[plant]()
    return SyncVectorEnv([globals()[plant]] * num_envs, autoreset_mode=form)


@pytest.fixture(autouse=True)
def script():
    plugged["script"] = {}
    return plugged["script"]


def rig_for(form, plant="Drift", steps=400, target=None, **sections):
    """`form` None is the single runner."""
    options = {"factory": f"{HERE}:make", "kwargs": {"plant": plant}, **(target or {})}
    rig = Rig(make(plant), steps=steps, options=options, **sections)
    if form is not None:
        values = rig.config.model_dump(exclude_unset=True)
        values["target"] |= {"copies": 6, "vectorized": form != "plain"}
        values["target"]["kwargs"]["form"] = form
        rig.config = load_config(values)
    return rig


def run_wave(rig, jobs, policies=None):
    rig.run(Wave(tuple(map(Assignment, jobs, policies or [rig.policy] * len(jobs)))))
    return sorted(rig.uploads, key=lambda upload: upload.job.key.slot)


def assert_as_alone(form, jobs, policies=None, **options):
    alone = rig_for(None, **options)
    policies = [rich_policy(alone.spec, **keys) for keys in policies or [{}]]
    policies = [policies[n * len(policies) // len(jobs)] for n in range(len(jobs))]
    alone.run(*map(Assignment, jobs, policies))
    rig = rig_for(form, **options)
    uploads = run_wave(rig, jobs, policies)
    assert (alone.fault, rig.fault) == (None, None)
    assert rig.sent(messages.Opened)[0].spec.difference(alone.spec) is None
    assert len({upload.episode.id for upload in uploads}) == len(jobs)
    assert_same_uploads(uploads, alone.uploads)
    return [upload.episode for upload in uploads]


def assert_same_uploads(uploads, alone):
    for found, expected in zip(uploads, alone, strict=True):
        assert found.job.key == expected.job.key and found.completes_job
        assert_close(found.noise_distance, expected.noise_distance, "noise_distance")
        for name in {field.name for field in fields(found.episode)} - {"id", "timestamps"}:
            assert_close(getattr(found.episode, name), getattr(expected.episode, name), name)
        assert found.episode.timestamps.shape == expected.episode.timestamps.shape


def assert_close(found, expected, name):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), name
        for key in expected:
            assert_close(found[key], expected[key], key)
    elif isinstance(expected, np.ndarray | float):
        np.testing.assert_allclose(found, expected, 1e-3, 1e-4, err_msg=name, strict=True)
    else:
        assert found == expected, name


def jobs_with(noise=GAUSSIAN, **keys):
    """The warm-up ends at another step in each."""
    return [make_job(n, exploration=replace(noise, random_steps=n % 3), **keys) for n in range(5)]


@pytest.mark.parametrize("form", [*FORMS, "ListedNextStep", "ListedSameStep"])
def test_no_autoreset_gets_into_an_episode(form):
    episodes = assert_as_alone(form, jobs_with(parameters={"offset": 2.0}))
    assert [(len(e), e.terminated, e.success) for e in episodes] == [
        (3 + n, bool(n % 2), True) for n in range(5)
    ]
    assert ["rare" in episode.aux for episode in episodes] == [False, True, True, True, True]


@pytest.mark.parametrize(
    ("noise", "policy"),
    [
        (Exploration(), {}),
        (GAUSSIAN, {"recurrent": False}),
        (Exploration("ornstein_uhlenbeck", 0.3), {}),
        (Exploration("policy"), {"mean": "tanh"}),
        (Exploration("policy"), {"mean": "linear"}),
        (Exploration("parameter", 0.2, weight_sigma=0.1), {}),
    ],
)
def test_each_copy_explores_as_it_would_alone_also_with_two_policies(noise, policy):
    jobs = [*jobs_with(noise), make_job(300, exploration=replace(noise, random_steps=260))]
    assert_as_alone("plain", jobs, [policy, policy | {"seed": 1}])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("noise", [Exploration(), Exploration("policy")])
def test_discrete_actions_keep_to_their_mask_even_in_an_idle_copy(form, noise):
    assert_as_alone(form, jobs_with(noise), plant="Gears")


@pytest.mark.parametrize("form", ["plain", "SameStep"])
@pytest.mark.parametrize(
    "options",
    [
        {"safety": {"hook": f"{HERE}:EveryThirdStep"}},
        {"target": {"residual": {"controller": f"{HERE}:controller", "max_correction": 0.4}}},
        {
            "safety": {"action_rate": 2, "rest_action": [1, 0], "action_high": [1.8, 4]},
            "realtime": {"action_delay": 2, "observation_history": 1},
        },
    ],
)
def test_each_copy_has_its_own_guard(form, options):
    episodes = assert_as_alone(form, jobs_with(), **options)
    assert any(episode.interventions.any() for episode in episodes)


@pytest.mark.parametrize("form", FORMS)
def test_a_trip_or_a_step_limit_ends_one_copy_only(form, script):
    script[2, 2] = lambda result: result[0].fill(50)
    jobs = [*jobs_with()[:4], make_job(4, max_steps=1)]
    episodes = assert_as_alone(form, jobs, safety={"observation_limits": {0: [-9, 9]}}, steps=5)
    assert [(len(e), e.cause) for e in episodes] == [
        (3, ""),
        (4, ""),
        (2, "trip"),
        (5, ""),
        (1, ""),
    ]
    assert episodes[2].penalty > 0


def test_jobs_with_other_parameters_get_a_reset_of_their_own():
    jobs = [make_job(0, "validation", parameters={"offset": 5.0}), make_job(1), make_job(2)]
    assert_as_alone("NextStep", jobs)


@pytest.mark.parametrize("form", FORMS)
def test_a_stop_keeps_every_step_of_every_copy(form, script):
    rig = rig_for(form)
    script[2, 4] = lambda _: rig.port.deliver(messages.Halt())
    uploads = run_wave(rig, jobs_with())
    assert [(len(u.episode), u.episode.cause, u.completes_job) for u in uploads] == [
        *[(3, "", True), (4, "", True)],
        *[(4, "stop", False)] * 3,
    ]
    later = rig.events[rig.events.index(messages.Halted()) :]
    assert not any(isinstance(event, messages.Recorded) for event in later)


def jam(result):
    raise OSError("the solver has jammed")


def test_the_other_copies_finish_when_one_fails(script):
    script[1, 3] = jam
    script[3, 2] = lambda result: result[0].fill(np.nan)
    rig = rig_for("plain")
    uploads = run_wave(rig, jobs_with())
    assert [(len(u.episode), u.completes_job, u.episode.set_aside) for u in uploads] == [
        *[(3, True, ""), (2, False, ""), (5, True, "")],
        *[(2, False, "observation[0] is nan"), (7, True, "")],
    ]
    assert "jammed" in uploads[1].episode.detail
    assert rig.fault.message == "observation[0] is nan (and 1 more of the copies failed)"


def test_a_vector_that_fails_leaves_the_steps_before(script):
    script[3, 5] = jam
    rig = rig_for("NextStep")
    uploads = run_wave(rig, jobs_with())
    assert [(len(u.episode), u.episode.cause) for u in uploads] == [
        *[(3, ""), (4, "")],
        *[(4, "fault")] * 3,
    ]
    assert "jammed" in rig.fault.message


def test_a_copy_that_starts_outside_its_limits_costs_only_its_own_job():
    starts = [Drift().reset(seed=seed)[0][0] for seed in range(5)]
    rig = rig_for("plain", safety={"observation_limits": {0: [None, max(starts) - 0.01]}})
    slots = [upload.job.key.slot for upload in run_wave(rig, jobs_with())]
    assert set(range(5)) - set(slots) == {np.argmax(starts)}
    assert "after reset, observation[0] is" in rig.fault.message


@pytest.mark.parametrize("form", ["plain", "NextStep", "Async"])
def test_the_extras_of_a_copy_are_found(form):
    target = {"factory": f"{HERE}:make", "simulator": True, "copies": 2}
    target |= {"kwargs": {"plant": "Drift", "form": form}, "vectorized": form != "plain"}
    copies = find_target(load_config({"target": target}))()
    try:
        assert (copies.dt, copies.compute_reward(5, 3, {})) == (0.1, 2)
    finally:
        copies.close()


def stock_wave(name, jobs, **keys):
    rig = Rig(gymnasium.make(name.replace("lexci/VectorPendulum-v0", "Pendulum-v1")), steps=200)
    rig.config = load_config({"target": {"gymnasium": name, **keys}})
    if not keys:
        return rig.run(*jobs)
    return [upload.episode for upload in run_wave(rig, jobs)]


def test_the_vectorised_pendulum_is_gymnasiums():
    jobs = jobs_with(max_steps=40, parameters={"x_init": 2.0})
    together = stock_wave("lexci/VectorPendulum-v0", jobs, copies=8, vectorized=True)
    for found, expected in zip(together, stock_wave("Pendulum-v1", jobs), strict=True):
        assert_close(found.observations, expected.observations, "observations")
        assert_close(found.rewards, expected.rewards, "rewards")


def test_a_vector_with_one_seed_for_all_gives_true_and_repeatable_episodes():
    jobs = jobs_with(Exploration("policy"))
    first, again = (stock_wave("CartPole-v1", jobs, copies=8, vectorized=True) for _ in range(2))
    assert len({episode.observations[0, 0] for episode in first}) == 5
    plant = gymnasium.make("CartPole-v1").unwrapped
    for episode, repeat in zip(first, again, strict=True):
        np.testing.assert_array_equal(episode.observations, repeat.observations)
        plant.reset()
        plant.state = episode.observations[0]
        states, _, ended, *_ = zip(*map(plant.step, episode.actions), strict=True)
        np.testing.assert_allclose(episode.observations[1:], states, atol=1e-4)
        assert ended.index(True) == len(episode) - 1 and episode.terminated


PENDULUMS = {"gymnasium": "Pendulum-v1", "copies": 4}


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"target": PENDULUMS | {"simulator": False}}, "target.copies is for simulators"),
        ({"target": {"factory": "a:b", "vectorized": True}}, "target.vectorized is for simulators"),
        (
            {"target": {"serial": {"port": "COM3"}, "copies": 2}},
            "must be 1 with a kind of target that is one device",
        ),
        ({"target": PENDULUMS | {"export": {"format": "blob"}}}, "target.export is for an on-dev"),
        ({"target": PENDULUMS, "realtime": {"period": 0.1}}, "period must be null with target.cop"),
        ({"target": PENDULUMS | {"vectorized": True, "kwargs": {"num_envs": 2}}}, "move it there"),
        ({"target": PENDULUMS | {"vectorized": True}}, "Pendulum-v1 has no vector form"),
        ({"target": {"gymnasium": "MyBench-v0", "copies": 2}}, "target.copies is for simulators"),
    ],
)
def test_what_copies_cannot_do_is_refused_before_anything_opens(sections, message, monkeypatch):
    bench = gymnasium.envs.registration.EnvSpec("MyBench-v0", f"{HERE}:Drift")
    monkeypatch.setitem(gymnasium.registry, bench.id, bench)
    with pytest.raises(UsageError, match=message):
        find_target(load_config(sections))


def undeclared():
    env = gymnasium.make_vec("CartPole-v1", 2)
    env.metadata = {}
    return env


def opened(num_envs=None):
    return plugged["opener"]()


@pytest.mark.parametrize(
    ("opener", "keys", "message"),
    [
        (Drift, {"vectorized": True}, "gave a Drift, but target.vectorized needs"),
        (lambda: SyncVectorEnv([Drift] * 2), {}, "gave a VectorEnv; set target.vectorized"),
        (lambda: SyncVectorEnv([Drift] * 3), {"vectorized": True}, "has 3 copies, but target.cop"),
        (undeclared, {"vectorized": True}, "set its metadata['autoreset_mode']"),
        (lambda: plugged["target"], {}, "gave one object twice"),
        (Ecu, {}, "target.copies cannot step an on-device target"),
    ],
)
def test_a_target_that_does_not_fit_its_keys_is_refused(opener, keys, message):
    rig, plugged["opener"] = Rig(Drift()), opener
    target = {"factory": f"{HERE}:opened", "simulator": True, "copies": 2, "max_episode_steps": 9}
    rig.config = load_config({"target": target | keys})
    rig.run()
    assert rig.fault.usage and message in rig.fault.message
