import re
from pathlib import Path

import numpy as np
import pytest

from lexci.config.loader import Override, dump_config, load_config
from lexci.core import limits
from lexci.core.errors import UsageError
from tests.fixtures.fuzzing import byte_mutants, refusals

TARGET = "target: {gymnasium: Pendulum-v1}\n"
RICH = """\
x-noise: &noise {kind: ornstein_uhlenbeck, sigma: 0.3}
target:
  factory: ./bench.py:make  # Prüfstand
  kwargs: {port: COM3, gains: [1, 2.5], code: '1e3', channels: {0: a}}
  observation_names: ["heat [°C]"]
  residual: {controller: my.control:PID, max_correction: 0.5}
parameters: {load: 3, map: [1, 2], warm: true}
safety:
  observation_limits: {0: [~, 90]}
  action_rate: [2]
  rest_action: 0
algorithm:
  actor_learning_rate: 1e-3
  hidden: [32, 1e2]
exploration:
  <<: *noise
  sigma: 0.1
postprocess: {her: {copies: 2}, after: [steps.py:weigh]}
replay: {capacity: 1e6}
link: {listen: "[::1]:0"}
validation: ~
fleet:
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, *overrides):
        Path("my.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config("my.yaml", map(Override.parse, overrides))

    return load


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_config_loads_however_it_was_saved(load, encoding, newline):
    config = load(RICH.replace("\n", newline).encode(encoding))
    assert config.target.observation_names == ["heat [°C]"]
    assert (config.algorithm.actor_learning_rate, config.algorithm.hidden) == (0.001, [32, 100])
    assert (config.replay.capacity, type(config.replay.capacity)) == (1_000_000, int)
    assert (config.exploration.kind, config.exploration.sigma) == ("ornstein_uhlenbeck", 0.1)
    assert (config.validation, config.fleet.minions) == (None, 1)
    assert config.safety.observation_limits == {0: [None, 90]}


@pytest.mark.posix
def test_paths_start_at_the_config_or_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/my.yaml").write_text("target: {factory: ./a.py:make, residual: ~}\n")
    config = load_config("~/lab/my.yaml", [Override.parse("safety.hook=~/b.py:Shield.check")])
    assert config.target.factory == f"{tmp_path}/lab/a.py:make"
    assert config.safety.hook == f"{tmp_path}/b.py:Shield.check"


def test_a_dumped_config_loads_again_equal_from_any_folder(load, tmp_path):
    config = load(RICH)
    (tmp_path / "run").mkdir()
    (tmp_path / "run/config.yaml").write_text(dump_config(config), "utf-8")
    assert load_config("run/config.yaml").model_dump() == config.model_dump()
    assert "gamma:" in dump_config(config)


def test_overrides_are_yaml_and_the_last_one_wins(load):
    config = load(
        RICH,
        "algorithm.gamma=0.5",
        "algorithm.gamma=9e-1",
        "algorithm.hidden=[8, 8]",
        "postprocess.her=null",
        "validation.episodes=3",
        "target.kwargs.query=a=b",
        "safety.observation_limits.0=[0, 120]",
    )
    assert (config.algorithm.gamma, config.algorithm.hidden) == (0.9, [8, 8])
    assert (config.postprocess.her, config.validation.episodes) == (None, 3)
    assert config.target.kwargs["query"] == "a=b"
    assert config.safety.observation_limits == {0: [0, 120]}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("algorithm.gamma", "write KEY=VALUE"),
        ("algorithm..gamma=1", "write KEY=VALUE"),
        ("algorithm.gama=0.5", "did you mean gamma?"),
        ("algorithm.actor_learning_rate=fast", "must be a number, not 'fast'"),
        ("algorithm.hidden=[1,", "brackets"),
        ("algorithm.hidden.0=1", "algorithm.hidden has no keys under it"),
        ("sed.a=1", "did you mean seed?"),
    ],
)
def test_a_bad_override_is_blamed_and_not_the_file(load, override, message):
    with pytest.raises(UsageError, match=f"^--set {re.escape(override)}: .*{re.escape(message)}"):
        load(RICH, override)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algorithm:\n  gama: 0.9", "3: unknown key algorithm.gama; did you mean gamma?"),
        ("gamma: 0.9", "2: unknown key gamma; did you mean algorithm.gamma, indented so?"),
        ("fleet: {zzz: 1}", "2: unknown key fleet.zzz; choose from backend, minions"),
        ('fleet: {"a\\nb": 1}', "2: unknown key fleet.a b; choose from backend, minions"),
        ("seed: 1\nseed: 2", "3: repeated key seed, first on line 2; keep one"),
        ("seed: 1.5", "2: seed must be a whole number, not 1.5"),
        ("seed: true", "2: seed must be a whole number, not true"),
        ("algorithm:\n  gamma: 1", "3: algorithm.gamma must be below 1, not 1"),
        ("algorithm: {tau: .nan}", "2: algorithm.tau must be a finite number, not nan"),
        ("algorithm:\n  hidden:\n  - 8\n  - 0", "3: algorithm.hidden.1 must be at least 1, not 0"),
        ("algorithm: {hidden: 8}", "2: algorithm.hidden must be a list in square brackets, not 8"),
        ("algorithm: {device: gpu}", "2: algorithm.device must be cpu, cuda or cuda:N, not 'gpu'"),
        ("algorithm: {loss: l1}", "2: algorithm.loss must be squared or huber, not 'l1'"),
        ("algorithm:\n  gamma: 0,9", "3: algorithm.gamma must be a number, not '0,9'; write it"),
        ("stop: {steps: None}", "2: stop.steps must be a whole number, not 'None'; YAML's word"),
        ("stop:\n  steps:5", "2: stop must be a section with keys under it, not 'steps:5'; put a"),
        ("parameters: {1: 2}", "2: the key parameters.1 must be text; put it in quotes"),
        ("parameters: {a: {b: 1}}", "2: parameters.a must be a number, a list of numbers"),
        ("safety: {hook: shield}", "2: safety.hook must be ./file.py:function or"),
        ("safety: {parameters: {a: [2, 1]}}", "2: safety.parameters.a must be [low, high]"),
        ("link: {listen: bench}", "2: link.listen must be HOST:PORT"),
        ("x-a: &a\n  l2: -1\nalgorithm: *a", "3: algorithm.l2 must be at least 0, not -1"),
    ],
)
def test_a_mistake_gets_one_line_with_its_place_and_fix(load, text, message):
    with pytest.raises(UsageError) as caught:
        load(TARGET + text)
    assert str(caught.value).startswith(f"my.yaml:{message}")
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "my.yaml:1: target is missing; add it, such as"),
        ("seed: 1\ntarget:", "my.yaml:2: target needs gymnasium"),
        ("- a", "my.yaml:1: a config is lines of key: value"),
        ("#" * (limits.YAML_BYTES + 1), "my.yaml: larger than 1,048,576 bytes"),
        ("seed: 1\nx-a: [" + "0, " * 300_000, "my.yaml:2: more than 100,000 values"),
    ],
    ids=["empty", "no target", "list", "huge", "many values"],
)
def test_a_file_that_is_no_config_is_refused(load, text, message):
    with pytest.raises(UsageError, match=f"^{message}"):
        load(text)


@pytest.mark.parametrize(
    "text", ["safety: {action_high: 1}", "realtime: {period: 0.1}", "target: {simulator: true}"]
)
def test_a_master_without_minions_needs_no_target_and_refuses_what_only_a_minion_reads(load, text):
    assert not load("fleet: {minions: 0}").target.given
    with pytest.raises(UsageError, match=r"^my.yaml:2: \S+ has no effect without a target"):
        load(f"fleet: {{minions: 0}}\n{text}")


@pytest.mark.parametrize("name", ["missing.yaml", ".", "~nobody-here/a.yaml", "x" * 300])
def test_a_wrong_name_lists_the_shipped_configs(name):
    with pytest.raises(UsageError, match=r"give a YAML file or one of .*pendulum"):
        load_config(name)


def test_a_near_miss_of_a_config_s_name_gets_what_was_meant(load):
    Path("rig").mkdir()
    Path("rig/experiment.yaml").touch()
    for name, meant in (("pendulm", "pendulum"), ("rig", "rig/experiment.yaml")):
        with pytest.raises(UsageError, match=f"did you mean {meant.replace('/', '.')}[?]"):
            load_config(name)


def test_a_file_beats_the_shipped_config_of_its_name_but_a_folder_does_not(load):
    Path("pendulum").mkdir()
    Path("oven").write_text(TARGET)
    assert load_config("pendulum").target.gymnasium == "Pendulum-v1"
    assert load_config("oven").target.gymnasium == "Pendulum-v1"


def test_a_config_from_python_takes_tuples_paths_and_numpy_and_is_left_alone():
    target = {"gymnasium": "A-v0", "kwargs": {"file": Path("a"), "gains": np.ones(2)}}
    data = {"target": target, "algorithm": {"hidden": (np.int64(8),)}}
    config = load_config(data, [Override.parse("algorithm.tau=1")])
    assert (config.target.kwargs, config.algorithm.hidden) == ({"file": "a", "gains": [1, 1]}, [8])
    assert data["algorithm"] == {"hidden": (8,)}


def test_a_config_from_python_that_no_file_could_hold_is_refused():
    with pytest.raises(UsageError, match=r"target\.kwargs\.ports must be made of"):
        load_config({"target": {"gymnasium": "A-v0", "kwargs": {"ports": [object()]}}})


def test_an_error_found_later_still_has_its_line(load):
    assert str(load(RICH).error("safety.rest_action", "is odd")) == (
        "my.yaml:11: safety.rest_action is odd"
    )


WORDS = b'&a |*noise|<<: |!!int |!!set |? |- |\t|"\\|"\\U00110000"|~x/|\0|1e999|0x|%YAML 9|\xff\xfe'


def test_a_mutated_config_loads_and_dumps_or_is_refused_in_one_line(load):
    def load_twice(content):
        dumped = dump_config(load(content))
        assert dump_config(load(dumped)) == dumped

    messages = refusals(load_twice, byte_mutants(RICH.encode(), 250, WORDS.split(b"|")))
    assert messages
    for message in messages:
        assert message.isprintable()
        assert re.match(r"my\.yaml:\d+: ", message)


def test_comments_in_another_encoding_do_no_harm(tmp_path):
    (path := tmp_path / "my.yaml").write_bytes(
        "target: {gymnasium: Pendulum-v1}  # 振り子、試験。\nseed: 7\n".encode("shift_jis")
    )
    assert load_config(path).seed == 7


@pytest.mark.parametrize("flaw", ["x-a: [b:]", "x-a: {b: 1}}", "x-a: \x01"])
def test_a_flaw_does_not_leave_many_values_to_the_slow_parser(load, monkeypatch, flaw):
    monkeypatch.delattr("lexci.config.yaml_reader._Loader")
    with pytest.raises(UsageError, match=r"^my.yaml:2: "):
        load(f"seed: 1\n{flaw}\nx-b: [" + "0, " * 300_000 + "]")
