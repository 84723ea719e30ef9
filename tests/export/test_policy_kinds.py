"""Discrete, convolutional, recurrent and clipped-Gaussian policies, in each format."""

import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary

from lexci.core.arrays import rows
from lexci.core.errors import LexciError, UsageError
from lexci.core.layers import Conv, Dense
from lexci.core.loop_state import input_places
from lexci.core.network import Encoder
from lexci.export.formats import EXPORTERS, export, find_format
from lexci.export.samples import Pool, flat_memory
from lexci.export.saving import save
from tests.export.runtimes import litert, onnx_runtime, play, tflite_micro
from tests.export.test_c import build_and_run
from tests.export.test_formats import SPECS, WATTS, own_actions
from tests.fixtures.samples import (
    ARM,
    VALVES,
    box,
    camera_spec,
    make_spec,
    masked,
    random_episode,
    rich_policy,
)
from tests.programs import need_programs

GEARS = Discrete(4, start=-1)
MASKED = make_spec(Dict({"action_mask": MultiBinary(4), "speed": box(2)}), GEARS)
SLOW_ARM = {"max_change": (3, 90, 50, 0.1, 2, 3), "rest_action": (2, 4000, 3000, 0, 1, -1)}
KINDS = {  # the spec, and whether the policy is recurrent
    "discrete": (make_spec(box(3), GEARS), False),
    "masked": (MASKED, False),
    "masked recurrent": (MASKED, True),
    "discrete delayed": (make_spec(box(3), GEARS, history=1, delay=2, rest_action=(1.0,)), True),
    "several choices": (make_spec(masked(5), VALVES), False),
    "mixed": (make_spec(masked(8), ARM), True),
    "mixed in a loop": (make_spec(box(3), ARM, delay=1, **SLOW_ARM), False),
    "recurrent": (SPECS["flat"], True),
    "recurrent in a loop": (SPECS["everything"], True),
    "camera": (camera_spec(), False),
    "camera recurrent": (camera_spec(WATTS), True),
}
USER = """
#include <stdio.h>
#include "policy.h"
int main(void) {
    float in[POLICY_OBSERVATIONS + POLICY_ACTIONS], action[POLICY_ACTIONS];
    if (policy_self_test()) return 1;
    for (int step = 0; fread(in, sizeof in, 1, stdin); step++) {
        if (step % 40 == 0) policy_reset();
        if (policy_act(in, RESIDUAL ? in + POLICY_OBSERVATIONS : NULL, action)) return 2;
        fwrite(action, sizeof action, 1, stdout);
    }
    return 0;
}
"""


def policy_of(case):
    spec, recurrent = KINDS[case]
    policy = rich_policy(spec, recurrent=recurrent)
    if spec.choices:  # so that what it sees decides
        policy.heads["logits"].bias[:] = 0
    places = input_places(spec).all_actions[:, spec.action.high.ravel() > 100]
    policy.input_mean[places] = policy.input_scale[places] = 4000
    return policy


def episode_of(spec, steps=40, seed=0):
    episode, rng = random_episode(spec, steps, seed), np.random.default_rng(seed)
    if not spec.keyed:
        return replace(episode, observations=4 * (episode.observations - 1))
    for value in spec.discrete:
        entries = value.entries.start + rng.integers(value.count, size=steps)
        episode.observations["action_mask"][range(steps), entries] = 1
    if "image" in spec.places:
        episode.observations["image"][:] = rng.integers(256, size=(steps + 1, 7, 6, 2))
    return episode


def exported(policy, form, steps=300):
    pool = Pool.for_policy(policy)
    pool.add(episode_of(policy.spec, steps))
    return export(policy, find_format(form) if isinstance(form, str) else form, pool)


def assert_acts_alike(found, policy, episode):
    spec = policy.spec
    expected = np.array([spec.flat_action(action) for action in own_actions(policy, episode)])
    assert np.ptp(found[2:]) > 0
    np.testing.assert_allclose(found, expected, rtol=0, atol=0.04 if spec.continuous.size else 0)


@pytest.mark.parametrize(
    ("case", "name", "runtime"),
    [(case, "onnx", onnx_runtime) for case in KINDS]
    + [(case, "tflite", r) for case in KINDS if case[0] == "r" for r in (litert, tflite_micro)],
)
def test_a_graph_acts_like_the_policy_over_whole_episodes(case, name, runtime):
    policy = policy_of(case)
    done, spec = exported(policy, name), policy.spec
    assert (done.checks[0].drift is not None) == KINDS[case][1]
    call, memory = runtime(done.content), len(flat_memory(policy.new_memory()))
    for seed in (1, 2):
        episode = episode_of(spec, seed=seed)
        flat = spec.flatten(episode.observations)[:-1]
        assert_acts_alike(play(call, spec, flat, episode.base_actions, memory), policy, episode)


@pytest.mark.parametrize("case", [case for case in KINDS if "camera" not in case])
def test_the_c_folder_acts_like_the_policy_over_whole_episodes(case, tmp_path):
    need_programs("gcc")
    policy = policy_of(case)
    spec, episodes = policy.spec, [episode_of(policy.spec, seed=seed) for seed in (1, 2)]
    save(exported(policy, "c").content, tmp_path)
    (tmp_path / "user.c").write_text(USER)
    given = [
        np.column_stack(
            [
                spec.flatten(e.observations)[:-1],
                e.actions if e.base_actions is None else e.base_actions,
            ]
        )
        for e in episodes
    ]
    flags = ("-Wconversion", "-DPOLICY_NO_MAIN", f"-DRESIDUAL={len(spec.loop.max_correction)}")
    done = build_and_run(tmp_path, *flags, stdin=np.float32(given).tobytes())
    for found, episode in zip(
        np.frombuffer(done.stdout, "f4").reshape(2, 40, -1), episodes, strict=True
    ):
        assert_acts_alike(found, policy, episode)


def test_the_self_test_notices_a_reset_that_leaves_the_memory(tmp_path):
    need_programs("gcc")
    save(exported(policy_of("recurrent"), "c", steps=600).content, tmp_path)
    source = (tmp_path / "lexci.c").read_text()
    (tmp_path / "lexci.c").write_text(source.replace("forget(c);\n    c->random", "c->random"))
    assert build_and_run(tmp_path).stdout.startswith(b"FAILED")


def test_onnx_takes_a_batch_of_images_and_gives_no_action_where_none_is_allowed():
    policy = policy_of("camera")
    content, episode = exported(policy, "onnx").content, episode_of(policy.spec, 5)
    flat = np.float32(policy.spec.flatten(episode.observations))
    flat[-1, :3] = 0
    found = onnx_runtime(content)({"observation": flat})
    priors = [policy.priors_and_value(rows(episode.observations, t))[0] for t in range(5)]
    np.testing.assert_allclose(found["probabilities"], [*priors, [0, 0, 0]], atol=1e-6)
    assert np.isnan(found["action"][:, 0]).tolist() == [False] * 5 + [True]
    names = json.loads(onnx.load_from_string(content).metadata_props[0].value)
    assert names[2:5] == ["action_mask[2]", "image (7, 6, 2)", "speed[0]"]


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("spec", [MASKED, make_spec(box(3), VALVES), make_spec(masked(8), ARM)])
def test_onnx_makes_no_choice_from_an_observation_with_a_nan(spec, activation):
    policy = rich_policy(spec, recurrent=False)
    policy = policy.replace(trunk=(replace(policy.trunk[0], activation=activation),))
    flat = np.ones((2, spec.input_size), "f4")
    flat[:, 0], flat[1, -1] = 0, np.nan
    call = onnx_runtime(find_format("onnx").encode(policy, None))
    sound, unsound = call({"observation": flat})["action"]
    assert np.isfinite(sound).all() and np.isnan(unsound).all()


@pytest.mark.parametrize(
    ("shape", "first"), [((5, 4), False), ((1, 5, 4), True), ((3, 4, 5), True)]
)
def test_onnx_takes_an_observation_that_is_only_an_image(shape, first):
    spec, rng = make_spec(box(*shape, low=0, high=255, dtype=np.uint8)), np.random.default_rng(0)
    weight = rng.normal(size=(2, shape[0] if first else 1, 3, 2)).astype("f4")
    layer = Conv(weight, np.zeros(2, "f4"), "relu", stride=2)
    features = layer.checked(Encoder("observation", (), 1, first).image_shape(spec), "")
    head = Dense(rng.normal(0, 0.2, (1, np.prod(features))).astype("f4"), np.zeros(1, "f4"), "tanh")
    policy = rich_policy(
        spec,
        recurrent=False,
        encoders=(Encoder("observation", (layer,), channels_first=first),),
        input_mean=np.zeros(0),
        input_scale=np.zeros(0),
        trunk=(),
        heads={"mean": head},
    )
    images = rng.integers(256, size=(9, *shape), dtype=np.uint8)
    call = onnx_runtime(export(policy, find_format("onnx"), Pool(spec)).content)
    found = play(call, spec, images.reshape(9, -1))
    np.testing.assert_allclose(found, list(map(policy.act, images)), atol=2e-5)


def with_logits(policy, weight, bias):
    return policy.replace(heads={"logits": Dense(np.float32(weight), np.float32(bias), "linear")})


@pytest.mark.parametrize("name", ["onnx", "blob"])
@pytest.mark.parametrize("case", ["masked recurrent", "discrete delayed"])
def test_a_near_tie_may_fall_either_way_and_is_counted(name, case):
    need_programs("gcc")
    form, blank = find_format(name), np.zeros((4, 4))
    policy = with_logits(policy_of(case), blank, [0, 1, 1 + 1e-6, -1])
    other = with_logits(policy, blank, [0, 1 + 1e-6, 1, -1])
    done = exported(policy, replace(form, encode=lambda _, samples: form.encode(other, samples)))
    tied = (done.samples.probabilities[:, 1:3] > 0).all(axis=1)
    assert done.checks[0].near_ties == tied.sum() > 0
    assert done.checks[0].largest < 1e-6 and done.checks[0].drift > 0.1


@pytest.mark.parametrize("name", ["onnx", "blob"])
@pytest.mark.parametrize("part", ["logits", "memory"])
def test_a_fault_too_small_to_change_an_action_is_still_found(name, part):
    need_programs("gcc")
    policy, other, form = (
        policy_of("masked recurrent"),
        policy_of("masked recurrent"),
        find_format(name),
    )
    if part == "logits":
        other.heads["logits"].bias[0] += 2e-4
    else:
        policy.heads["logits"].weight[:] = other.heads["logits"].weight[:] = 0
        other.trunk[1].hidden_bias[-1] += 1e-3
    wrong = replace(form, encode=lambda _, samples: form.encode(other, samples))
    with pytest.raises(LexciError, match=r"in a probability|in its memory|self-test fails"):
        exported(policy, wrong)


def test_another_action_than_the_best_is_not_kept_whatever_the_probabilities():
    form = find_format("onnx")

    def run(content, policy, samples):
        [answers] = form.run(content, policy, samples).values()
        answers.choices[7] = samples.probabilities[7].argmin() - 1
        return {"a runtime": answers}

    with pytest.raises(LexciError, match="no near-tie explains that"):
        exported(policy_of("masked"), replace(form, run=run))


@pytest.mark.parametrize("name", [name for name in EXPORTERS.own if name != "lexci2"])
@pytest.mark.parametrize("case", ["flat", "residual"])
def test_a_linear_mean_is_clipped_in_every_format(name, case):
    spec = SPECS[case]
    policy = rich_policy(spec, recurrent=False)
    policy.heads["mean"].weight[:] *= 4
    done = exported(policy, name)
    centre, half_range = spec.policy_range
    assert 0.1 < (np.abs(done.samples.own - centre) == half_range).mean() < 0.9
    assert all(c.largest < (1e-5 if find_format(name).exact else 0.03) for c in done.checks)


@pytest.mark.parametrize(
    ("name", "case", "message"),
    [
        ("c", "camera", "the format c cannot take a convolutional policy; choose onnx$"),
        ("blob", "camera recurrent", "blob cannot take a convolutional policy"),
        ("tflite", "masked recurrent", "a discrete policy; choose c or blob or onnx$"),
        ("tflite_int8", "recurrent", "a recurrent policy; choose c or blob or onnx or tflite$"),
        ("tflite", "mixed in a loop", "a mixed policy; choose c or blob or onnx$"),
        ("table", "several choices", "table cannot take a multi-discrete policy"),
        ("table", "discrete", "table cannot take a discrete policy"),
    ],
)
def test_a_format_names_the_kind_of_policy_that_it_cannot_hold(name, case, message):
    with pytest.raises(UsageError, match=message):
        exported(policy_of(case), name)


def test_a_format_that_is_not_installed_is_named_where_no_other_holds_the_policy(monkeypatch):
    monkeypatch.delitem(sys.modules, "lexci.export.onnx", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(UsageError, match="convolutional policy; the format onnx needs onnx; run"):
        exported(policy_of("camera"), "c")


def test_a_choice_that_a_float_cannot_hold_is_refused():
    with pytest.raises(UsageError, match="this one reaches ±16,777,217"):
        exported(rich_policy(make_spec(box(1), Discrete(2, start=2**24))), "onnx")
