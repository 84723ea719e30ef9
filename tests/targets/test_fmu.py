import re
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import fmpy
import gymnasium
import numpy as np
import pytest
from fmpy.validation import validate_fmu

import lexci
from lexci.config.loader import load_config
from lexci.config.shipped import shipped_folder
from lexci.core.errors import LexciError, UsageError
from lexci.core.job import Assignment
from lexci.core.policy import centre_policy
from lexci.minion.standalone import open_standalone
from lexci.targets.describing import describe_target
from lexci.targets.opening import find_target, is_hardware
from lexci.targets.signals.fmu.unpacking import compiler_command
from tests.minion.fakes import make_job
from tests.processes import free_address
from tests.programs import need_programs
from tests.targets import tank

EXAMPLE = shipped_folder("minion_stubs") / "fmu"
TASK = """
def reward(signals):
    return -signals["level"]

def gain(signals, before):
    return signals["level"] - before["level"] + 100 * before["pipe.inflow"]

def is_high(signals, limit=2.0):
    return signals["level"] > limit

def misspelt(signals):
    return signals["levl"]

def of_nothing():
    return 0

def out_of_order(signals, weight=2.0, before=None):
    return weight

def by_keyword(signals, *, before):
    return 0
"""
both_versions = pytest.mark.parametrize("version", [2, 3])


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    return {version: tank.compiled(version, tmp_path_factory.mktemp("c")) for version in (2, 3)}


@pytest.fixture
def experiment(binaries, tmp_path, monkeypatch):
    """Writes an FMU, and gives its config as a mapping."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "task.py").write_text(TASK)

    def experiment(version=2, files=None, top=None, **keys):
        tank.pack(tmp_path / "my tänk.fmu", files or binaries[version])
        section = {
            "file": "my tänk.fmu",
            "observations": ["level"],
            "actions": {"pipe.inflow": [-1, 4]},
            "reward": "./task.py:reward",
            **keys,
        }
        if version == 3:
            section.setdefault("start", {}).setdefault("leaks[3]", 0)
        return {"target": {"fmu": section, "max_episode_steps": 20}, **(top or {})}

    return experiment


@pytest.fixture
def opened(experiment):
    with ExitStack() as stack:
        yield lambda *arguments, **keys: stack.enter_context(
            find_target(load_config(experiment(*arguments, **keys)))()
        )


def test_a_task_needs_no_reward_function_of_the_plant(experiment):
    task = {"track": {"level": {"reference": 1.5, "tolerance": 0.5}}, "smoothness": 0}
    config = load_config(experiment(reward=None, top={"task": task}))
    with open_standalone(config) as minion:
        (episode,) = minion.run([Assignment(make_job(), centre_policy(minion.hello.spec))])
    assert np.ptp(episode.observations) > 0
    np.testing.assert_allclose(episode.rewards, -np.abs(episode.observations[1:, 0] - 1.5) / 0.5)


def test_the_example_is_a_valid_fmu_and_equals_gymnasiums_pendulum(tmp_path):
    need_programs("cc")
    folder = EXAMPLE / "pendulum"
    files = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.*")}
    assert validate_fmu(str(tank.pack(tmp_path / "pendulum.fmu", files))) == []
    theirs, random = gymnasium.make("Pendulum-v1"), np.random.default_rng(0)
    with find_target(load_config(EXAMPLE / "experiment.yaml"))() as ours:
        for seed in range(5):
            np.testing.assert_allclose(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0], 1e-6)
            for torque in random.uniform(0, 2, (200, 1)):  # one-sided, to reach the top speed
                got, wanted = ours.step(torque), theirs.step(torque)
                np.testing.assert_allclose(got[0], wanted[0], atol=1e-5)
                assert got[1] == pytest.approx(wanted[1], abs=1e-5)


@both_versions
def test_names_units_bounds_and_the_step_size_come_from_the_model(experiment, version):
    config = load_config(experiment(version, observations=["level", "clock", "is_full"]))
    with find_target(config)() as target:
        spec = describe_target(config, target)
    [signal], action = spec.observations, spec.action
    assert (signal.labels, signal.units) == (("level", "clock", "is_full"), ("m", "s", ""))
    assert (action.labels, action.units, action.low, action.high) == (
        ("pipe.inflow",),
        ("m³/s",),
        -1,
        4,
    )
    assert spec.period == 0.5 and not is_hardware(config)


@both_versions
def test_a_step_sets_inputs_of_each_type_and_each_episode_starts_afresh(opened, version):
    target = opened(
        version,
        step_size=2.0,
        observations=["clock", "level", "is_full"],
        actions={"pipe.inflow": [-1, 4], "pumps": [0.5, 3.9]},
        start={"level": 1, "pipe.inflow": 0.25, "label": "süd", "mode": False},
        recorded=["letters", "mode", "pumps"],
        reward="./task.py:gain",
    )
    for _ in range(2):
        assert target.reset(seed=0)[0].tolist() == [2, 1, 0]
        observation, reward, *ends, info = target.step(np.array([1.5, 1.6]))
        assert (observation.tolist(), reward, ends) == ([4, 7, 0], 6 + 25, [False, False])
        assert info == {"letters": 4, "mode": 2, "pumps": 2}  # YAML reads the mode Off as false
        observation, *_, info = target.step(np.array([1.0, 3.9]))
        assert (observation.tolist(), info["pumps"]) == ([6, 13, 1], 3)  # 4 is out of bounds


def test_an_element_of_an_array_is_set_and_read_by_its_index(opened):
    target = opened(3, observations=["leaks[2]", "level", "leaks[1]"], start={"leaks[2]": 0.5})
    assert target.reset(options={"level": 50, "leaks[1]": 2})[0].tolist() == [0.5, 50, 2]
    assert target.step(np.array([1.0]))[0][1] == 50 + 0.5 * (1 - 2 - 10 * 0.5)


def test_the_other_elements_of_an_array_keep_their_start_values(experiment):
    config = experiment(3, observations=["leaks[3]"])
    config["target"]["fmu"]["start"] = {"leaks[1]": 1}
    with find_target(load_config(config))() as target:
        assert target.reset()[0] == 0.125


def test_draws_follow_the_seed_and_a_parameter_replaces_only_its_own(opened):
    target = opened(
        observations=["level", "pumps", "goal"],
        start={"level": [3, 4], "pumps": [1, 3]},
        setpoints={"goal": [10, 20]},
    )
    level, pumps, goal = np.array([target.reset(seed=seed)[0] for seed in range(600)]).T
    assert 3 <= level.min() < 3.02 and 3.98 < level.max() <= 4
    assert goal.min() >= 10 and goal.max() <= 20 and len(set(goal)) == 600
    assert np.bincount(pumps.astype(int)) == pytest.approx([0, 200, 200, 200], abs=40)
    assert target.reset(seed=7, options={"level": 9})[0].tolist() == [9, pumps[7], goal[7]]
    assert target.reset(seed=7, options={"goal": 5})[0].tolist() == [level[7], pumps[7], 5]


@both_versions
@pytest.mark.parametrize(
    ("keys", "steps", "ends"),
    [
        ({"terminated": "./task.py:is_high"}, 5, [True, False]),
        ({"start": {"end_above": 1.2}}, 3, [True, False]),
        ({"start": {"end_above": 4.8}}, 10, [False, True]),  # at the model's stop time
    ],
)
def test_the_users_function_or_the_model_ends_an_episode(opened, version, keys, steps, ends):
    target = opened(version, **{k: v.copy() if k == "start" else v for k, v in keys.items()})
    target.reset()
    results = [list(target.step(np.array([1.0]))[2:4]) for _ in range(steps)]
    assert results == [[False, False]] * (steps - 1) + [ends]


@both_versions
def test_a_failing_step_gives_the_models_own_reason_and_the_next_episode_runs(opened, version):
    target = opened(version, start={"fail_above": 1.2})
    for _ in range(2):
        target.reset()
        target.step(np.array([2.0]))
        message = (
            rf"tänk.fmu: fmi{version}DoStep .*error.* t = 2.5 s: the solver gave up at level 2$"
        )
        with pytest.raises(LexciError, match=message):
            target.step(np.array([2.0]))


def test_a_run_keeps_the_steps_before_a_failing_one_and_tries_again(lab, experiment):
    config = experiment(actions={"pipe.inflow": [3.9, 4]}, start={"fail_above": 7})
    lab.config(**config, validation=None, safety={"retry_seconds": 0, "max_faults": 2})
    flags = ("--run-dir", "run", "--listen", (address := free_address()), "--minions", "0")
    master = lab.start("lexci-master", "experiment.yaml", *flags)
    output = lab.run("lexci-minion", "experiment.yaml", "--master", address, status=1)
    assert output.count("the solver gave up") >= 2
    lab.run("lexci", "stop", "run")
    master.expect(0)
    episodes = lexci.load_episodes(lab.folder / "run")
    assert [(len(episode), episode.cause) for episode in episodes] == [(3, "fault")] * 2


@both_versions
def test_sources_are_compiled_if_the_binary_is_for_another_platform(
    opened, version, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    with opened(version, tank.sources(version) | {"binaries/win64/tank.dll": b"MZ"}) as target:
        target.reset()
        assert target.step(np.array([3.0]))[0] == 1.5
    assert not list(scratch.iterdir())
    target.close()  # again, as Gymnasium permits


@both_versions
@pytest.mark.parametrize("has_own_header", [False, True])
def test_sources_may_prefix_their_functions(opened, version, has_own_header):
    files, header = tank.sources(version), f"fmi{version}Functions.h"
    files["sources/rest.c"] = re.sub(r".*GetVersion.*\n", "", files["sources/rest.c"])
    files["sources/prefixed.c"] = (
        f"#define FMI{version}_FUNCTION_PREFIX tank_\n"
        f'#include "{header}"\n'
        f"const char *fmi{version}GetVersion(void) {{ return fmi{version}Version; }}\n"
    )
    listing = "modelDescription.xml" if version == 2 else "sources/buildDescription.xml"
    files[listing] = re.sub(r'(<\w+ name=)"rest.c"/>', r'\g<0>\1"prefixed.c"/>', files[listing])
    if has_own_header:
        files[f"sources/{header}"] = (
            f'#define fmi{version}Version "{version}.0"\n'
            f"#define fmi{version}GetVersion tank_fmi{version}GetVersion\n"
        )
    target = opened(version, files)
    target.reset()
    assert target.step(np.array([3.0]))[0] == 1.5


@pytest.mark.parametrize(
    ("stated", "is_windows", "words"),
    [
        (r"C:\Tom's\gcc.exe -m64", True, [r"C:\Tom's\gcc.exe", "-m64"]),
        (r'"C:\My Tools\gcc.exe" -I"D:\a b"', True, [r"C:\My Tools\gcc.exe", r"-ID:\a b"]),
        (r"/my\ tools/cc '-DA=#1 2'", False, ["/my tools/cc", "-DA=#1 2"]),
    ],
)
def test_the_compiler_is_read_as_the_systems_shell_would(stated, is_windows, words):
    assert compiler_command(stated, is_windows) == words


@both_versions
@pytest.mark.parametrize(
    ("label", "step_size", "limit", "steps", "is_truncated"),
    [
        ("timed", 0.5, None, 10, True),  # up to the default experiment's stop time
        ("timed", 2.0, None, 2, True),
        ("timed", 0.1, 300, 300, False),  # whose sum is a little over 30
        ("timed", 1.0, 30, 30, True),
        ("", 0.5, None, 40, False),
    ],
)
def test_a_model_that_needs_a_stop_time_gets_one_that_no_episode_passes(
    experiment, version, label, step_size, limit, steps, is_truncated
):
    config = experiment(version, start={"label": label}, step_size=step_size)
    config["target"]["max_episode_steps"] = limit
    with find_target(load_config(config))() as target:
        for _ in range(2):
            target.reset()
            ends = [target.step(np.array([0.0]))[2:4] for _ in range(steps)]
            assert ends == [(False, False)] * (steps - 1) + [(False, is_truncated)]


def test_a_model_that_needs_a_stop_time_and_states_none_is_told_where_to_set_it(
    experiment, binaries
):
    config = experiment(files=changed(binaries[2], ' stopTime="7"', ""), start={"label": "timed"})
    config["target"]["max_episode_steps"] = None
    with find_target(load_config(config))() as target, pytest.raises(LexciError) as caught:
        target.reset()
    assert "if it needs a stop time, set target.max_episode_steps" in str(caught.value)


def changed(files, old, new):
    text = files["modelDescription.xml"]
    assert old in text
    return files | {"modelDescription.xml": text.replace(old, new)}


def with_binary(files, name, content):
    return {"modelDescription.xml": files["modelDescription.xml"], f"binaries/{name}": content}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: with_binary(f, "win64/tank.dll", b"MZ"), "only for win64, and no C sources"),
        (lambda f: with_binary(f, f"{fmpy.platform}/tank.so", b"?"), "cannot be loaded: .*tank.so"),
        (lambda f: changed(f, "CoSimulation", "ModelExchange"), "model exchange only"),
        (lambda f: changed(f, "</ModelVariables>", ""), "no usable modelDescription.xml.*line"),
        (lambda f: changed(f, ' stepSize="0.5"', ""), "step_size is missing"),
        (lambda f: changed(f, 'stepSize="0.5"', 'stepSize="0,5"'), "stepSize='0,5', not a number"),
        (lambda _: {"readme.txt": ""}, "no usable modelDescription.xml"),
        (lambda _: tank.sources(2) | {"sources/rest.c": "?"}, "do not compile: sources/rest.c:1"),
    ],
)
def test_an_unusable_fmu_is_refused_with_the_cause(opened, binaries, tmp_path, change, message):
    with pytest.raises(LexciError, match=message):
        opened(files=change(binaries[2]))
    assert Path.cwd() == tmp_path


def test_sources_without_a_compiler_say_what_to_install(opened, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(LexciError, match="no no-such-cc to compile it; install gcc"):
        opened(files=tank.sources(2))


@pytest.mark.parametrize("damage", ["cut short", "flipped"])
def test_a_damaged_file_is_named(lab, experiment, damage):
    lab.config(**experiment())
    data = bytearray((path := lab.folder / "my tänk.fmu").read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data if damage == "flipped" else data[:-100])
    assert "my tänk.fmu is damaged" in lab.run("lexci", "check", "experiment.yaml", status=2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"file": "absent.fmu"}, "absent.fmu does not exist"),
        ({"file": "."}, "folder without modelDescription.xml"),
        ({"observations": ["levle"]}, "has no variable levle; did you mean level?"),
        ({"observations": ["label"]}, "label is text"),
        ({"observations": ["level", "level"]}, "names level twice"),
        ({"recorded": ["Pumps"]}, "did you mean pumps?"),
        (
            {"actions": {"level": [0, 1]}},
            "level is no input or tunable parameter; choose from pipe",
        ),
        ({"actions": {"pipe.inflow": [0, 6]}}, "pipe.inflow takes -5 to 5, not 6"),
        ({"actions": {"pumps": [1.2, 1.8]}}, "steps of 1, and none lies from 1.2 to 1.8"),
        (
            {
                "actions": {"pumps": [0, 3]},
                "top": {"safety": {"action_low": 1.2, "action_high": 1.8}},
            },
            "steps of 1, and none lies from 1.2 to 1.8",
        ),
        ({"actions": {"pumps": 3}}, "must be the action's bounds"),
        ({"actions": {}}, "needs a signal with its bounds"),
        ({"start": {"clock": 1}}, "clock takes no start value"),
        ({"start": {"level": [-1, 1]}}, "level takes 0 to inf, not -1"),
        ({"start": {"level": [2, 1]}}, "the lower one first"),
        ({"start": {"mode": "Atuo"}}, "no value called Atuo"),
        ({"setpoints": {"level": 1}}, "setpoints.level is a signal of the plant"),
        ({"top": {"parameters": {"levl": 1}}}, "parameters.levl cannot be used"),
        ({"top": {"validation": {"parameters": {"level": [1, 2, 3]}}}}, "one value or [low, high]"),
        ({"reward": "./task.py:of_nothing"}, "must take (signals) or (signals, before)"),
        ({"reward": "./task.py:out_of_order"}, "must take (signals) or (signals, before)"),
        ({"reward": "./task.py:by_keyword"}, "must take (signals) or (signals, before)"),
    ],
)
def test_a_config_that_does_not_fit_the_model_is_refused_unopened(experiment, keys, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        find_target(load_config(experiment(**keys)))


def test_a_reward_that_asks_for_an_unknown_signal_hears_of_the_right_name(opened):
    target = opened(reward="./task.py:misspelt")
    target.reset()
    with pytest.raises(LexciError, match=r"the signal levl.*did you mean level"):
        target.step(np.array([0.0]))


def test_keys_of_other_kinds_are_refused(experiment):
    for key, value, message in [("kwargs", {"a": 1}, "no effect"), ("factory", "a:b", "both set")]:
        (config := experiment())["target"][key] = value
        with pytest.raises(UsageError, match=message):
            load_config(config)


def test_a_missing_library_says_which_extra_to_install(experiment, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("lexci.targets.signals.fmu")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "fmpy", None)
    with pytest.raises(UsageError, match=re.escape("pip install '.[fmu]'")):
        find_target(load_config(experiment()))


def test_copies_of_a_model_do_not_share_their_state(experiment):
    config = experiment()
    config["target"]["copies"] = 2
    loaded = load_config(config)
    copies = find_target(loaded)()
    try:
        copies.begin(describe_target(loaded, copies), 2, {0: 0, 1: 0}, {})
        (levels,) = copies.advance(np.float32([[0], [4]]), np.array([True, True])).signals
    finally:
        copies.close()
    with find_target(load_config(experiment()))() as alone:
        alone.reset(seed=0)
        assert levels[0] == alone.step(np.float32([0]))[0] < levels[1]
