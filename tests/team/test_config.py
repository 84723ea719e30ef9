import pytest
from gymnasium.spaces import Box

from lexci.config.loader import Override, dump_config, load_config, load_stored_config
from lexci.core.errors import UsageError
from lexci.core.job import Hello
from lexci.core.spec import Spec
from lexci.master.serving.admission import objection
from lexci.targets.parallel import ParallelTarget
from lexci.wire.session_codec import encode_hello
from tests.team.plants import Clockwork
from tests.team.runs import POLICIES, config_of

JOINT = ParallelTarget(Clockwork()).joint_spec
CONFIG = """\
target: {factory: ./rig.py:make}
algorithm: {gamma: 0.9}
policies:
  left: {agents: [arm_0]}
  right:
    agents: [arm_1, arm_2]
    algorithm: {name: sac, critic: ./nets.py:critic}
  gears: {agents: [3], algorithm: {name: ppo, gamma: 0.8}}
"""


def with_b(**keys):
    return {"policies": POLICIES | {"b": {"agents": ["b"], **keys}}}


def test_each_policy_has_the_defaults_of_its_own_algorithm_also_in_the_stored_config(tmp_path):
    (tmp_path / "run").mkdir()
    (file := tmp_path / "rig.yaml").write_text(CONFIG)
    (stored := tmp_path / "run" / "config.yaml").write_text(dump_config(load_config(file)))
    config = load_stored_config(stored, [Override.parse("algorithm.batch_size=7")])
    assert [
        (c.algorithm.gamma, c.algorithm.critics, c.exploration.kind, c.algorithm.batch_size)
        for c in config.learners
    ] == [(0.9, 1, "gaussian", 7), (0.9, 2, "policy", 7), (0.8, 1, "policy", 7)]
    assert config.learning_policies["right"].algorithm.critic == f"{tmp_path}/nets.py:critic"
    assert (config.training.steps_per_cycle, config.training.updates_per_step) == (1000, 1)


def test_a_mistake_in_a_policys_own_keys_names_its_line_and_the_policy(tmp_path):
    (file := tmp_path / "rig.yaml").write_text(CONFIG.replace("critic:", "gama:"))
    with pytest.raises(UsageError, match=r"rig.yaml:7: unknown key algorithm.gama.*policy right"):
        load_config(file)


def test_a_run_with_one_policy_stores_none_of_these_keys():
    stored = dump_config(load_config("pendulum"))
    assert "policies" not in stored and " mode:" not in stored


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        (
            {"replay": {"mode": "lockstep", "prioritized": True}},
            "prioritized must be false in lock",
        ),
        (
            {"replay": {"mode": "lockstep"}, **with_b(replay={"prioritized": True})},
            r"policies\.b\.replay\.prioritized must be false in lockstep",
        ),
        ({"replay": {"mode": "lockstep"}, "policies": {}}, "mode has no effect without policies"),
        (with_b(agents=["a0"]), "has a0, which a controls already"),
        (with_b(frozen="b.lexci", algorithm={"tau": 1}), "has no effect on a frozen policy"),
        (with_b(training={"schedule": "stream"}), "is the same for all policies"),
        (with_b(algorithm={"temperature": 1}), r"unless algorithm.name is sac.*\(policy b\)"),
        (
            {"exploration": {"kind": "held"}, **with_b(exploration={"sigma": 0.01})},
            r"policies\.b\.exploration\.sigma is the whole rig's in held noise",
        ),
        (
            {
                "algorithm": {"name": "ppo"},
                "baseline": {"controller": "./rig.py:pid"},
                **with_b(algorithm={"name": "sac"}),
            },
            "is PPO, which learns nothing in a held warm-up",
        ),
        ({"policies": {"../a": {"agents": ["a0"]}}}, "needs a name of its own"),
    ],
)
def test_what_cannot_work_is_refused(sections, message):
    with pytest.raises(UsageError, match=message):
        config_of(**sections)


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        ({}, "it has several agents; add a section like policies: {a0: {agents: [a0]}"),
        ({"a": {"agents": ["a0", "a1"]}}, "each agent needs one policy, also b"),
        ({"a": {"agents": ["a0", "a2", "b"]}}, "has a2, which is no agent"),
        ({"a": {"agents": ["a0", "a1", "b"]}}, "a0 and b cannot share the policy a: in b, action"),
    ],
)
def test_policies_must_fit_the_agents(policies, message):
    assert message in objection(config_of(policies=policies), Hello("m", "m", JOINT))


def test_a_minion_or_a_master_that_knows_no_agents_is_refused():
    older = Hello("m", "m", Spec.from_spaces(Box(0.0, 1.0), Box(0.0, 1.0)))
    assert "on a minion whose lexci knows those" in objection(config_of(), older)
    assert encode_hello(Hello("m", "m", JOINT)).protocol_version == 2
