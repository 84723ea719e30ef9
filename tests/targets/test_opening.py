import sys

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec

from lexci.config.loader import load_config
from lexci.core.errors import UsageError
from lexci.targets.examples.plants import Oven
from lexci.targets.opening import find_target, is_hardware, longest_episode
from lexci.targets.results import extra

BENCH = """
import lexci_test_driver

opened = []
level = 3

def make(port):
    opened.append(port)
    return lexci_test_driver.PREFIX + port, opened
"""


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(gymnasium.registry, "Bench-v0", EnvSpec("Bench-v0", "my_lab:Bench"))
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/my bench.py").write_text(BENCH)
    (tmp_path / "lab/lexci_test_driver.py").write_text("PREFIX = 'port '")
    (tmp_path / "lexci_test_broken.py").write_text("\n1 / 0")
    (tmp_path / "lexci_test_script.py").write_text("import sys\nsys.exit(0)")


def config(**target):
    return load_config({"target": target})


@pytest.mark.parametrize(
    ("target", "hardware"),
    [
        ({"gymnasium": "Pendulum-v1"}, False),
        ({"gymnasium": "lexci/Oven-v0"}, False),
        ({"gymnasium": "Pendulum-v1", "simulator": False}, True),
        ({"gymnasium": "Bench-v0"}, True),
        ({"gymnasium": "lexci_test_broken:Pendulum-v1"}, True),  # and nothing is imported
        ({"factory": "a:b"}, True),
        ({"factory": "a:b", "simulator": True}, False),
    ],
)
def test_all_but_stock_and_declared_simulators_is_hardware(target, hardware):
    assert is_hardware(config(**target)) == hardware


def test_finding_a_factory_imports_its_neighbours_but_opens_nothing():
    bench = config(factory="lab/my bench.py:make", kwargs={"port": "3"})
    find_target(bench)
    assert find_target(bench)() == ("port 3", ["3"])


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"factory": "bench.py:make"}, "does not exist"),
        ({"factory": "lab/my bench.py:mak"}, "did you mean make"),
        ({"factory": "lab/my bench.py:level"}, "no function or class"),
        ({"factory": "lexci_test_broken.py:make"}, r"ZeroDivisionError.*broken\.py:2"),
        ({"factory": "lexci_test_broken:make"}, r"ZeroDivisionError.*broken\.py:2"),
        ({"factory": "lexci_test_script.py:make"}, r"SystemExit.*script\.py:2"),
        ({"gymnasium": "lexci_test_script:A-v0"}, r"SystemExit.*script\.py:2"),
        ({"gymnasium": "lexci_test_absent:A-v0"}, "cannot be imported"),
        ({"gymnasium": "Pendulum"}, "did you mean Pendulum-v1"),
    ],
)
def test_a_target_that_cannot_be_found_says_why_every_time(target, message):
    for _ in range(2):
        with pytest.raises(UsageError, match=message):
            find_target(config(**target))


@pytest.mark.parametrize(("stated", "steps"), [(None, 200), (7, 7), (300, 300)])
def test_a_gymnasium_target_gets_its_arguments_and_its_length(stated, steps):
    pendulum = config(gymnasium="Pendulum-v1", kwargs={"g": 1.6}, max_episode_steps=stated)
    target = find_target(pendulum)()
    target.reset(seed=0)
    truncated = [target.step([0.0])[3] for _ in range(steps)]
    assert truncated.index(True) + 1 == longest_episode(pendulum, target) == steps
    assert (extra(target, "g"), extra(target, "safe_state")) == (1.6, None)


def test_a_time_limit_around_an_unregistered_target_counts():
    wrapped = gymnasium.Wrapper(gymnasium.wrappers.TimeLimit(Oven(), 9))
    assert longest_episode(config(factory="a:b"), wrapped) == 9
    assert longest_episode(config(factory="a:b"), Oven()) is None
