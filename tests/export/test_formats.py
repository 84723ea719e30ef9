import csv
import io
import sys
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from gymnasium.spaces import Dict

from lexci.core.arrays import rows
from lexci.core.errors import LexciError, UsageError
from lexci.core.layers import Dense
from lexci.core.policy import Policy
from lexci.export.formats import export, find_format
from lexci.export.samples import Pool
from lexci.export.verification import Answers
from tests.export.runtimes import litert, onnx_runtime, play, tflite_micro
from tests.fixtures.samples import (
    OBSERVATION_SPACES,
    box,
    counting_episode,
    make_spec,
    random_episode,
    random_policy,
)

WATTS = box(2, low=2000, high=6000, dtype=np.float32)
REST = {"rest_action": (2500.0, 5000.0)}
GOAL = Dict({"achieved_goal": box(2), "desired_goal": box(2), "observation": box(3)})
SPECS = {
    **{name: make_spec(space, WATTS) for name, space in OBSERVATION_SPACES.items()},
    "history": make_spec(box(2), WATTS, history=12),
    "delay": make_spec(box(2), WATTS, delay=1, **REST),
    "rate limit": make_spec(box(2), WATTS, max_change=(100.0, 900.0), **REST),
    "residual": make_spec(box(2), WATTS, max_correction=(300.0, 800.0)),
    "everything": make_spec(
        GOAL,
        WATTS,
        history=2,
        delay=3,
        max_change=(400.0,) * 2,
        max_correction=(900.0,) * 2,
        **REST,
    ),
}
RUNTIMES = [("onnx", onnx_runtime), ("tflite", litert), ("tflite", tflite_micro)]


def table(points):
    return find_format("table", points)


def changed(policy, **changes):
    names = ("spec", "version", "input_mean", "input_scale", "input_clip", "trunk", "heads")
    return Policy(**{name: getattr(policy, name) for name in names} | changes)


def policy_for(spec):
    """It scales the actions in its context, so that they move it without saturating it."""
    policy = random_policy(spec)
    watts = (spec.loop.delay + bool(spec.loop.max_change)) * spec.action.size
    policy.input_mean[spec.input_size - watts :] = 4000
    policy.input_scale[spec.input_size - watts :] = 4000
    return policy


def pool_of(spec, steps=48):
    pool = Pool(spec)
    pool.add(random_episode(spec, steps))
    return pool


def own_actions(policy, episode):
    policy.reset()
    bases = [None] * len(episode) if episode.base_actions is None else episode.base_actions
    return [policy.act(rows(episode.observations, t), base) for t, base in enumerate(bases)]


@pytest.mark.parametrize(("name", "runtime"), RUNTIMES)
@pytest.mark.parametrize("case", SPECS)
def test_an_export_acts_like_the_policy_over_whole_episodes(case, name, runtime):
    spec = SPECS[case]
    policy = policy_for(spec)
    call = runtime(export(policy, find_format(name), pool_of(spec)).content)
    for seed in (1, 2):
        episode = random_episode(spec, 20, seed)
        found = play(call, spec, spec.flatten(episode.observations)[:-1], episode.base_actions)
        assert np.ptp(found) > 100
        np.testing.assert_allclose(found, own_actions(policy, episode), rtol=0, atol=1e-5 * 4000)


@pytest.mark.parametrize(("name", "runtime"), RUNTIMES)
def test_a_small_signal_on_a_large_offset_keeps_its_digits(name, runtime):
    spec = make_spec(box(1, dtype=np.float32))
    scaling = {"input_mean": np.array([101_325.003]), "input_scale": np.array([0.1])}
    policy = changed(random_policy(spec), **scaling)
    call = runtime(export(policy, find_format(name), Pool(spec)).content)
    pressures = np.float32(101_325 + np.arange(-20, 20)[:, None] / 128)
    expected = [policy.act(pressure) for pressure in pressures]
    np.testing.assert_allclose(play(call, spec, pressures), expected, rtol=0, atol=2e-5)


def test_onnx_takes_a_batch_of_loops_at_different_steps():
    spec = SPECS["everything"]
    call = onnx_runtime(export(policy_for(spec), find_format("onnx"), pool_of(spec)).content)
    sizes = {"observation": 7, "state": spec.context_size + 1, "base_action": 2}
    inputs = {
        name: np.random.default_rng(0).random((2, n), np.float32) for name, n in sizes.items()
    }
    inputs["state"][0], inputs["state"][1, -1] = 0, 1
    alone = [call({name: values[[row]] for name, values in inputs.items()}) for row in (0, 1)]
    for name, values in call(inputs).items():
        np.testing.assert_allclose(values, [outputs[name][0] for outputs in alone], rtol=1e-6)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("runtime", [litert, tflite_micro])
def test_int8_is_close_and_its_reported_error_is_the_real_one(runtime, activation):
    spec = make_spec(box(3), WATTS)
    policy = random_policy(spec)
    policy = changed(policy, trunk=(replace(policy.trunk[0], activation=activation),))
    done = export(policy, find_format("tflite_int8"), pool_of(spec, 800))
    episode = random_episode(spec, 400, seed=1)
    found = play(runtime(done.content), spec, episode.observations[:-1])
    errors = np.abs(found - own_actions(policy, episode)) / 4000
    assert 1e-4 < errors.max() < 0.02
    assert [check.runtime for check in done.checks] == ["LiteRT", "TFLite Micro"]
    assert [check.mean for check in done.checks] == pytest.approx([errors.mean()] * 2, rel=0.25)


def test_int8_holds_where_signals_that_went_together_in_calibration_part():
    spec = make_spec(box(2), box(1, low=-1, high=1))
    gap = Dense(np.float32([[1, -1], [-1, 1]]), np.zeros(2, "f4"), "relu")
    head = Dense(np.float32([[0.4, -0.4]]), np.zeros(1, "f4"), "tanh")
    scaling = {"input_mean": np.zeros(2), "input_scale": np.ones(2)}
    policy = changed(random_policy(spec), trunk=(gap,), heads={"mean": head}, **scaling)
    together = np.linspace([-1, -1], [1, 1], 801, dtype=spec.observations[0].dtype)
    pool = Pool(spec)
    pool.add(replace(random_episode(spec, 800), observations=together))
    call = litert(export(policy, find_format("tflite_int8"), pool).content)
    found = play(call, spec, np.float32([[0.8, -0.8], [-0.8, 0.8]]))
    assert np.ravel(found) == pytest.approx(np.tanh([0.64, -0.64]), abs=0.01)


@pytest.mark.parametrize(("name", "kind"), [("tflite", "FLOAT32"), ("tflite_int8", "INT8")])
def test_tflite_weights_have_the_stated_type_and_are_aligned(name, kind):
    spec = SPECS["flat"]
    content = export(random_policy(spec), find_format(name), pool_of(spec)).content
    model = schema.Model.GetRootAs(content)
    tensors = map(model.Subgraphs(0).Tensors, range(model.Subgraphs(0).TensorsLength()))
    weights = [t for t in tensors if t.ShapeAsNumpy().tolist() in ([4, 3], [2, 4])]
    assert [tensor.Type() for tensor in weights] == [getattr(schema.TensorType, kind)] * 2
    start = np.frombuffer(content, np.uint8).ctypes.data
    for index in range(1, model.BuffersLength()):
        assert (model.Buffers(index).DataAsNumpy().ctypes.data - start) % 16 == 0


@pytest.mark.parametrize("case", ["flat", "delay"])
@pytest.mark.parametrize("name", ["onnx", "tflite"])
def test_an_export_that_acts_differently_is_not_kept(name, case):
    spec, form = SPECS[case], find_format(name)
    policy = policy_for(spec)
    head = policy.heads["mean"]
    other = changed(policy, heads={"mean": replace(head, bias=head.bias + np.float32(2e-4))})
    wrong = replace(form, encode=lambda _, samples: form.encode(other, samples))
    with pytest.raises(LexciError, match="differs from the policy"):
        export(policy, wrong, pool_of(spec))


def test_an_export_that_gives_nan_is_not_kept_even_where_the_error_is_only_reported():
    spec = make_spec()
    form = replace(
        find_format("table"), run=lambda *_: {"a runtime": Answers(np.array([[np.nan]]))}
    )
    with pytest.raises(LexciError, match="differs from the policy"):
        export(random_policy(spec), form, pool_of(spec))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "lexci.export.onnx", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UsageError, match=r"needs onnxruntime; run pip install '\.\[onnx\]'"):
        find_format("onnx")


def test_a_table_lists_the_policy_on_a_grid_and_interpolates_a_plane_exactly():
    spec = make_spec(box(2, low=0, high=2), box(1, low=-10, high=10))
    named = replace(spec.observations[0], labels=("=speed", 'a "b", c'), units=("1/s", ""))
    spec = replace(spec, observations=(named,))
    head = Dense(np.float32([[0.1, -0.2]]), np.zeros(1, np.float32), "linear")
    scaling = {"input_mean": np.zeros(2), "input_scale": np.ones(2)}
    policy = changed(random_policy(spec), trunk=(), heads={"mean": head}, **scaling)
    done = export(policy, table(3), pool_of(spec))
    header, *lines = csv.reader(io.StringIO(done.content.decode()))
    assert header == ["'=speed [1/s]", 'a "b", c', "action[0]"]
    expected = [[x, y, x - 2 * y] for x in range(3) for y in range(3)]
    np.testing.assert_allclose(np.float64(lines), expected, atol=1e-6)
    assert done.checks[0].largest < 1e-6


def test_a_finer_table_reports_a_smaller_error_also_for_a_correction():
    spec = SPECS["residual"]
    coarse, fine = (export(random_policy(spec), table(n), pool_of(spec, 400)) for n in (3, 33))
    assert fine.checks[0].mean < coarse.checks[0].mean / 10
    assert b"correction of action[1]\n" in fine.content


@pytest.mark.parametrize(
    ("case", "points", "message"),
    [("matrix", 2, "up to 4 inputs"), ("delay", 2, "keeps no state"), ("flat", 101, "1,030,301")],
)
def test_a_table_refuses_what_it_cannot_hold(case, points, message):
    with pytest.raises(UsageError, match=message):
        export(random_policy(SPECS[case]), table(points), Pool(SPECS[case]))


def test_the_pool_is_bounded_even_and_checks_on_other_steps_than_it_calibrates_on():
    spec = make_spec()
    pool, policy = Pool(spec), random_policy(spec)
    for start in range(0, 40_000, 400):
        pool.add(counting_episode(np.zeros(400), start))
    pool.add(counting_episode(np.zeros(40_000), -1e6, set_aside="a loose sensor"))
    first, second = (pool.samples(policy, held_out=held).inputs[:, 0] for held in (False, True))
    assert len(first) == len(second) == 2048
    assert not set(first) & set(second)
    assert first.min() >= 0
    assert first.mean() == pytest.approx(20_000, rel=0.1)
