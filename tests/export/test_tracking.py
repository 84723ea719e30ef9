"""Tracking policies in C and ONNX, against Policy.act."""

import struct
import zlib
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from gymnasium.spaces import Discrete

from lexci.config.loader import load_config
from lexci.core.errors import LexciError, UsageError
from lexci.core.job import ExportRequest
from lexci.core.layers import Dense
from lexci.core.loop_state import input_places
from lexci.core.policy import Policy
from lexci.core.spec import Bound, Track
from lexci.export import c as c_export
from lexci.export import graph
from lexci.export.blob import RUNTIME_FOLDER, policy_blob
from lexci.export.formats import export, find_format
from lexci.export.requests import refusal
from lexci.export.samples import Pool
from lexci.export.saving import save
from lexci.export.verification import near_thresholds
from tests.export.c_driver import BAD_ARGUMENT, BAD_BLOB, NOT_FINITE, OK, UNSUPPORTED
from tests.export.runtimes import onnx_runtime
from tests.export.test_c import build_and_run
from tests.fixtures.samples import box, make_spec, random_episode, rich_policy
from tests.processes import ROOT
from tests.programs import need_programs

SHOWN, GIVEN = Track(0, 2, 0.5), Track(1, None, 0.25)
LIMITED = {"delay": 2, "max_change": (0.7, 0.9), "rest_action": (1.0, 2.0)}


def spec_of(actions, *tracks, history=3, action_history=4, **loop):
    space = box(actions, low=0, high=10, dtype=np.float32)
    loop |= {"history": history, "action_history": action_history, "tracks": tracks}
    return make_spec(box(3, dtype=np.float32), space, **loop)


SPECS = {
    "plain": spec_of(1, SHOWN),
    "no history": spec_of(1, GIVEN, history=0, action_history=0),
    "limited": spec_of(2, GIVEN, SHOWN, keep=(Bound(1, 1, np.inf), Bound(0, -9, 8)), **LIMITED),
    "spare action": spec_of(2, SHOWN, history=1, action_history=1),
    "residual": spec_of(2, SHOWN, GIVEN, max_correction=(2.0, 3.0), **LIMITED),
}


def controller(spec):
    """A PI for each action, and a little of every other input."""
    rng, places = np.random.default_rng(0), input_places(spec)
    weight = rng.normal(0, 0.004, (spec.action.size, spec.input_size))
    for action, row in enumerate(weight):
        track = action % len(spec.loop.tracks)
        row[[places.errors[0, track], places.integrals[track]]] = 0.03, 0.012 * (1 + action)
    head = Dense(weight.astype(np.float32), np.zeros(len(weight), np.float32), "linear")
    return Policy(
        spec=spec,
        version=1,
        input_mean=np.zeros(spec.input_size),
        input_scale=np.ones(spec.input_size),
        input_clip=1e9,
        trunk=(),
        heads={"mean": head},
    )


def closed_loop(spec, act):
    """Two lags, with references that are out of reach for a while. A row of actions a step."""
    state, rng, actions = np.full(2, 5.0), np.random.default_rng(1), []
    given = any(track.reference is None for track in spec.loop.tracks)
    for wanted in np.repeat([6.0, 14, 4, -3, 7], 60):
        observation = np.float32([*state + rng.normal(0, 0.02, 2), wanted])
        reference = np.float32([wanted - 0.5]) if given else None
        base = rng.uniform(4, 6, 2).astype("f4") if spec.loop.max_correction else None
        actions.append(np.array(act(observation, reference, base)))
        driving = actions[-1][::-1] if spec.loop.tracks[0] is GIVEN else actions[-1]
        state += 0.2 * (driving - state)
    return np.array(actions)


def expected_actions(policy):
    actions = closed_loop(policy.spec, lambda o, r, base: policy.act(o, base, reference=r))
    if not policy.spec.loop.max_correction:
        assert actions.max() == 10 and ((actions > 1) & (actions < 9)).mean() > 0.25
    return actions


@pytest.mark.parametrize("name", SPECS)
def test_the_runtime_controls_a_plant_as_the_policy_does(full, name):
    policy = controller(SPECS[name])
    full.start(policy)
    for _ in range(2):  # the second episode keeps nothing of the first
        found = closed_loop(policy.spec, lambda *given: full.ok("follow", *given))
        full.ok("end"), full.ok("begin"), policy.reset()
        np.testing.assert_allclose(found, expected_actions(policy), rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", SPECS)
def test_onnx_controls_a_plant_as_the_policy_does(name):
    policy = controller(SPECS[name])
    call = onnx_runtime(find_format("onnx").encode(policy, None))
    kept = {"state": np.zeros((1, policy.spec.context_size + 1), np.float32)}

    def act(observation, reference, base):
        given = {"observation": observation, "reference": reference, "base_action": base}
        outputs = call(kept | {key: row[None] for key, row in given.items() if row is not None})
        kept["state"] = outputs["next_state"]
        return outputs["action"][0]

    found = closed_loop(policy.spec, act)
    np.testing.assert_allclose(found, expected_actions(policy), rtol=0, atol=1e-4)


def pool_of(spec, steps=200):
    pool = Pool(spec)
    pool.add(random_episode(spec, steps))
    return pool


@pytest.mark.parametrize("form", ["c", "onnx"])
@pytest.mark.parametrize("name", ["limited", "residual", "discrete and recurrent"])
def test_an_export_is_checked_step_by_step_and_on_its_own_state(form, name):
    need_programs("gcc")
    loop = {"history": 1, "action_history": 2, "tracks": (GIVEN,), "delay": 1, "rest_action": (0,)}
    spec = SPECS.get(name) or make_spec(box(3), Discrete(3), **loop)
    policy = rich_policy(spec) if spec.choices else controller(spec)
    [check] = export(policy, find_format(form), pool_of(spec)).checks
    assert check.largest < 1e-5 and check.drift < 1e-4


def test_the_check_notices_another_anti_windup(monkeypatch, tmp_path):
    need_programs("gcc")
    policy = controller(SPECS["limited"])
    monkeypatch.setattr(graph, "FADING", 0.049)
    with pytest.raises(LexciError, match=r"other values than the policy \(integrals\)"):
        export(policy, find_format("onnx"), pool_of(policy.spec))

    for name in ("lexci.c", "lexci.h"):
        text = (RUNTIME_FOLDER / name).read_text()
        (tmp_path / name).write_text(text.replace("saturated <= spare", "1"))
    monkeypatch.setattr(c_export, "RUNTIME_FOLDER", tmp_path)
    with pytest.raises(LexciError, match="its self-test fails"):
        export(policy, find_format("blob"), pool_of(policy.spec))


def test_an_action_on_the_threshold_of_saturation_may_fall_either_way(tmp_path):
    need_programs("gcc")
    spec = replace(SPECS["plain"], observations=make_spec(box(3, low=0, high=9)).observations)
    head = Dense(np.zeros((1, spec.input_size), "f4"), np.float32([0.99]), "linear")
    policy = controller(spec).replace(heads={"mean": head})
    done = export(policy, find_format("c"), Pool(spec))
    assert near_thresholds(spec, done.samples).all() and not done.samples.recorded
    save(done.content, tmp_path)
    assert build_and_run(tmp_path, "-DLEXCI_REAL=double").stdout.startswith(b"passed")


@pytest.mark.parametrize("form", ["tflite", "tflite_int8", "table", "lexci2"])
def test_other_formats_refuse_it_by_name(form):
    policy = controller(SPECS["plain"])
    with pytest.raises(UsageError, match="cannot take a tracking policy"):
        export(policy, find_format(form), pool_of(policy.spec, 5))


def test_a_runtime_without_the_switch_refuses_the_blob(c):
    c.ok("init", 3, 1, 10_000)
    assert c.status("load", policy_blob(controller(SPECS["plain"]))) == UNSUPPORTED


def test_a_reference_is_needed_where_the_plant_shows_none_and_only_there(full):
    full.start(controller(SPECS["no history"]))
    assert full.status("act", [0, 0, 0], None) == BAD_ARGUMENT
    assert full.status("follow", [0, 0, 0], [np.nan], None) == NOT_FINITE
    full.start(controller(SPECS["plain"]))
    assert full.status("follow", [0, 0, 0], [1], None) == BAD_ARGUMENT
    assert full.status("act", [0, 0, 0], None) == OK


def test_an_integral_does_not_wind_up_against_the_devices_own_bounds(full):
    full.start(controller(SPECS["plain"]))
    full.ok("end"), full.ok("limits", [0], [6]), full.ok("begin")
    actions = [full.ok("act", [5, 5, 6], None)[0] for _ in range(100)]
    assert actions[-1] > 5.9 and full.ok("act", [5, 5, 4], None)[0] < 5.9


def test_no_word_on_tracking_leads_the_runtime_astray(full):
    policy = controller(SPECS["limited"])
    blob, statuses = policy_blob(policy), set()
    full.start(policy)
    for word in range(15, 15 + 3 + 2 * 3 + 2 * 5):
        for value in (0, 3, 65_535, 2**31, 2**32 - 1):
            body = blob[: 4 * word] + struct.pack("<I", value) + blob[4 * word + 4 : -4]
            full.ok("end")
            statuses.add(full.status("load", body + struct.pack("<I", zlib.crc32(body))))
            full.ok("begin")
            full("act", [1, 2, 3], None), full("follow", [1, 2, 3], [1, 1], None)
    assert statuses - {UNSUPPORTED} == {OK, BAD_BLOB}


def test_a_device_learns_the_size_of_the_model_based_actor_before_the_run():
    config, spec = load_config("valve"), SPECS["limited"]
    sizes = 3 * 4 + 7 * 2 + 6 * 2, 28, 28, 2  # the inputs; 24 units, and 2 for each action
    assert spec.input_size == sizes[0]
    layers = sum(3 + (inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    size = 4 * (15 + 3 + 2 * 3 + 2 * 5 + 3 * sizes[0] + 2 * 10 + layers + 1)
    assert refusal(ExportRequest("blob", size), spec, config) is None
    assert f"takes {size:,} bytes" in refusal(ExportRequest("blob", size - 1), spec, config)
    refused = refusal(ExportRequest("tflite"), spec, config)
    assert "the format tflite cannot take a tracking policy; choose" in refused
    target = {"factory": "ecu:make", "export": {"format": "table"}}
    with pytest.raises(UsageError, match=r"export.format cannot hold a policy with task\.track"):
        load_config({"target": target, "task": {"track": {"a": {"reference": 1, "tolerance": 1}}}})


def test_a_stored_blob_of_version_2_still_runs(full):
    full.ok("init", 2, 1, 200)
    full.ok("load", (ROOT / "tests/fixtures/stored/v2/policy.blob").read_bytes())
    full.ok("begin")
    actions = [full.ok("follow", [40 + step / 10, 0], [42], None) for step in range(10)]
    assert actions[-1] == pytest.approx([56.439713], abs=1e-3)
