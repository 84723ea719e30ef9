import contextlib

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test
from pettingzoo.utils import parallel_to_aec

from lexci.app.learners import first_policy
from lexci.core.errors import DataError, LexciError
from lexci.core.job import Assignment, Job, JobKey
from lexci.core.layers import GRU, Dense
from lexci.core.policy import MEAN, Policy
from lexci.data.postprocess.agents import agent_uploads
from lexci.master.team.members import specs_by_policy, team_of
from lexci.targets.examples.tanks import CoupledTanks
from lexci.targets.parallel import ParallelTarget
from tests.team.plants import STEPS, Clockwork
from tests.team.runs import PLANTS, Bench, config_of

WORKSHOP = {
    "gears": {"agents": ["gears"], "algorithm": {"name": "ppo"}},
    "cart": {"agents": ["cart"], "postprocess": {"her": {"strategy": "final", "copies": 1}}},
}


@pytest.fixture
def bench():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **others: Bench(config_of(*arguments, **others), stack)


def explored(bench):
    return bench.explore(first_policy(bench.config, bench.spec))


def random_team(bench):
    """With a memory, and weights on every input."""
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.normal(0, 0.3, shape).astype(np.float32)

    def policy(spec):
        inputs, outputs = spec.input_size, spec.action.size
        return Policy(
            spec=spec,
            version=0,
            input_mean=np.zeros(inputs),
            input_scale=np.full(inputs, 10.0),
            input_clip=3.0,
            trunk=(GRU(normal(9, inputs), normal(9), normal(9, 3), normal(9)),),
            heads={MEAN: Dense(normal(outputs, 3), normal(outputs), "tanh")},
        )

    specs = specs_by_policy(bench.config, bench.spec)
    return team_of(bench.config, bench.spec, {name: policy(spec) for name, spec in specs.items()})


def test_the_example_plant_passes_pettingzoos_own_test(capsys):
    parallel_api_test(CoupledTanks(), num_cycles=60)
    assert "Passed" in capsys.readouterr().out


def test_an_environment_whose_agents_take_turns_is_refused():
    with pytest.raises(DataError, match="return a ParallelEnv"):
        ParallelTarget(parallel_to_aec(Clockwork()))


def test_a_target_for_one_policy_may_have_attributes_like_those_of_one_with_agents(bench):
    target = {"observation_names": ["x", "y"], "perturb": {"noise": 0.1}}
    spec = bench("AsOne", target=target, policies={}).spec
    assert [signal.labels for signal in spec.observations] == [("x", "y")]


def test_sensor_noise_spares_an_agents_goal(bench):
    episode = explored(
        bench("Workshop", policies=WORKSHOP, target={"perturb": {"noise": 1}})
    ).episode
    assert set(episode.observations["cart/desired_goal"].flat) == {5}
    assert episode.observations["cart/achieved_goal"][1] != episode.actions[0, 1]


def test_n_step_returns_end_where_each_agent_leaves(bench):
    own = {"agents": ["b"], "algorithm": {"gamma": 0.5}, "postprocess": {"n_step": 2}}
    own["postprocess"]["after"] = [f"{PLANTS}:doubled"]
    upload = explored(
        bench(
            kwargs={"leaves": {"a1": [2, False], "b": [3, True]}},
            policies={"a": {"agents": ["a0", "a1"]}, "b": own},
        )
    )
    a0, a1, b = (upload.agents[name].batch for name in ("a0", "a1", "b"))
    assert upload.episode.rewards.tolist() == [-97, -194, -297, 4, 5, 6, 7, 8]
    assert a0.rewards.tolist() == list(range(1, STEPS + 1))
    assert (a1.rewards.tolist(), a1.discounts.tolist()) == ([2, 4], [0.98, 0.98])
    assert (b.rewards.tolist(), b.discounts.tolist()) == ([-400, -700, -600], [0.25, 0, 0])
    assert b.next_observations[:, 1:3].tolist() == [[2, 2], [3, 2], [3, 2]]
    assert a1.next_observations[:, 3].tolist() == a1.actions[:, 0].tolist()
    assert a0.actions[0] != a1.actions[0]  # one policy, but noise of its own


@pytest.mark.parametrize("copies", [1, 2])
def test_each_plain_policy_acts_alone_as_it_did_on_the_minion(bench, copies):
    bench = bench(
        kwargs={"leaves": {"a1": [5, True]}},
        target={"copies": copies},
        realtime={"observation_history": 2, "action_history": 1, "action_delay": 1},
        safety={"rest_action": [0, 0, 11, 12], "action_rate": [5, 5, 80, 90]},
    )
    team = random_team(bench)
    episode = bench.run(Assignment(Job(JobKey("validation", 0, 0), seed=3), team)).episode
    for agent, name, places, steps in (
        ("a0", "a", [0], 8),
        ("a1", "a", [1], 5),
        ("b", "b", [2, 3], 8),
    ):
        alone = team.policies[name]
        actions = [alone.act(seen) for seen in episode.observations[agent][:steps]]
        np.testing.assert_allclose(actions, episode.actions[:steps, places], atol=1e-5)
    for step in range(5):
        actions = team.act({agent: episode.observations[agent][step] for agent in Clockwork.scales})
        np.testing.assert_allclose(np.hstack([*actions.values()]), episode.actions[step], atol=1e-5)


def test_one_agents_trip_ends_all_that_still_act_each_with_a_penalty_of_its_own_size(
    bench, tmp_path
):
    kwargs = {"leaves": {"a1": [2, False]}, "diary": str(tmp_path / "diary")}
    bench = bench(kwargs=kwargs, safety={"observation_limits": {"a0[1]": [None, 3.5]}})
    upload = explored(bench)
    assert (tmp_path / "diary").read_text().split() == ["safe", *["step"] * 4, "safe"]
    a0, a1, b = (upload.agents[name].batch for name in ("a0", "a1", "b"))
    assert [each.discounts[-1] for each in (a0, a1, b)] == [0, 0.98, 0]
    assert (a0.rewards[-1], a1.rewards[-1]) == (4 - 4, 4)
    assert b.rewards[-1] == pytest.approx(-400 - (400 / 0.02 + 400))


def test_a_masked_discrete_agent_and_one_with_her_share_an_episode(bench):
    bench = bench("Workshop", policies=WORKSHOP)
    upload = explored(bench)
    (_, gears), (_, cart) = agent_uploads(upload, bench.spec, ["gears", "cart"])
    assert gears.episode.actions.tolist() == gears.episode.rewards.tolist()
    np.testing.assert_allclose(gears.episode.log_likelihoods, np.log([0.5] * 3), atol=0.05)
    places, copies = cart.episode.observations["achieved_goal"][1:, 0], cart.batch.relabelled
    np.testing.assert_allclose(cart.batch.rewards[copies], -abs(places - places[-1]))


def test_a_hook_cannot_give_an_agent_an_action_that_its_mask_forbids(bench):
    bench = bench("Workshop", policies=WORKSHOP, safety={"hook": f"{PLANTS}:stay_in_first_gear"})
    with pytest.raises(LexciError, match=r"the action \[1\.\] is not allowed for gears"):
        explored(bench)
