from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexci.core import job as jobs
from lexci.core.checks import check_batch, check_episode, non_finite
from lexci.core.episode import STEP_COLUMNS, Cause, Kind
from lexci.core.errors import DataError
from lexci.core.job import Exploration, Job, JobKey, Relabelling
from lexci.core.layers import Dense
from lexci.core.network import ValueNetwork
from lexci.data.postprocess.n_step import n_step_batch
from lexci.wire import codec
from lexci.wire.policy_codec import decode_policy, encode_policy
from tests.fixtures.fuzzing import message_mutants, refusals
from tests.fixtures.samples import (
    OBSERVATION_SPACES,
    assert_same,
    camera_spec,
    make_job,
    make_spec,
    make_upload,
    random_policy,
    rich_policy,
)

LOOP = {"history": 1, "delay": 2, "max_change": (0.5,), "rest_action": (0.25,)}
SPEC = make_spec(OBSERVATION_SPACES["dict"], max_correction=(0.1,), **LOOP)

specs = st.builds(
    lambda space, loop, period: replace(make_spec(space, **loop), period=period),
    st.sampled_from(list(OBSERVATION_SPACES.values())),
    st.sampled_from([{}, LOOP, {"max_correction": (0.1,)}]),
    st.sampled_from([None, 0.01]),
)
texts = st.text("aµ\0\n🔧", max_size=4)
counts = st.integers(0, 2**64 - 1)
limits = st.none() | st.integers(1, 2**64 - 1)
numbers = st.floats(allow_nan=False, allow_infinity=False)


def one_of(literal):
    return st.sampled_from(get_args(literal))


def sent(message):
    return type(message).FromString(message.SerializeToString())


@given(specs)
def test_a_spec_arrives_as_it_was_sent(spec):
    spec = replace(spec, action=replace(spec.action, labels=("Drehzahl",), units=("min⁻¹",)))
    assert_same(codec.decode_spec(sent(codec.encode_spec(spec))), spec)


@settings(max_examples=30)
@given(
    spec=specs,
    scalars=st.fixed_dictionaries(
        {
            **dict.fromkeys(["minion", "detail", "set_aside"], texts),
            **dict.fromkeys(["policy_version", "missed_ticks"], counts),
            **dict.fromkeys(["terminated", "truncated"], st.booleans()),
            "first_step": st.integers(0, 2**53),
            "penalty": st.floats(0, 1e30),
            "kind": one_of(Kind),
            "cause": one_of(Cause),
        }
    ),
    absent=st.sets(st.sampled_from(STEP_COLUMNS)),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_an_upload_arrives_as_it_was_sent(spec, scalars, absent, flags):
    upload = make_upload(spec, **scalars, **dict.fromkeys(absent))
    batch = replace(upload.batch, weights=np.ones(5), priorities=np.full(5, np.nan))
    upload = replace(
        upload, completes_job=flags[0], hardware=flags[1], batch=batch if flags[2] else None
    )
    assert_same(codec.decode_upload(sent(codec.encode_upload(upload)), spec), upload)


@given(
    st.builds(
        Job,
        key=st.builds(JobKey, one_of(Kind), counts, counts),
        seed=counts,
        policy_version=counts,
        max_steps=limits,
        max_episode_steps=limits,
        fragment_steps=limits,
        exploration=st.builds(
            Exploration, one_of(jobs.NoiseKind), st.floats(0, 9), st.floats(0, 1), counts
        ),
        parameters=st.dictionaries(
            texts,
            st.booleans() | st.integers(-(2**63), 2**63 - 1) | numbers | texts | st.lists(numbers),
            max_size=3,
        ),
        gamma=st.floats(0, 0.999),
        n_step=st.integers(1, 100),
        relabelling=st.none() | st.builds(Relabelling, one_of(jobs.Strategy), st.integers(1, 64)),
        worst_reward=numbers,
    )
)
def test_a_job_arrives_as_it_was_sent(job):
    found = codec.decode_job(sent(codec.encode_job(job)))
    assert_same(found, job)
    assert all(type(found.parameters[n]) is type(value) for n, value in job.parameters.items())


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"gamma": 1.0}, "gamma"),
        ({"gamma": np.nan}, "gamma"),
        ({"n_step": 0}, "n_step"),
        ({"fragment_steps": 0}, "fragment_steps"),
        ({"exploration": Exploration("gaussian", np.inf)}, "sigma"),
        ({"relabelling": Relabelling("final", 0)}, "copies"),
        ({"relabelling": Relabelling("final", 65)}, "copies"),
    ],
)
def test_a_job_out_of_range_is_refused(changes, name):
    with pytest.raises(DataError, match=name):
        codec.decode_job(codec.encode_job(make_job(**changes)))


def test_weights_and_scaling_travel_as_one_bundle():
    policy = random_policy(SPEC, seed=3)
    found = decode_policy(sent(encode_policy(policy)), SPEC)
    for name in ("version", "input_mean", "input_scale", "input_clip", "trunk", "heads"):
        assert_same(getattr(found, name), getattr(policy, name))


def rich_message():
    policy = rich_policy(camera_spec())
    value = ValueNetwork(
        (Dense(np.ones((1, 17), "f4"), np.ones(1, "f4"), "linear"),), policy.encoders
    )
    policy = policy.replace(heads={"logits": policy.heads["logits"]}, value_network=value)
    return policy, encode_policy(policy)


def test_every_kind_of_layer_travels():
    policy, message = rich_message()
    found = decode_policy(sent(message), codec.decode_spec(sent(codec.encode_spec(policy.spec))))
    for name in ("trunk", "heads", "encoders", "sees_action", "value_network"):
        assert_same(getattr(found, name), getattr(policy, name))
    assert (found.spec.choices, found.spec.first_choice) == (3, -1)


def test_a_layer_out_of_its_place_is_refused():
    policy, message = rich_message()
    message.trunk[0].CopyFrom(message.encoders[0].layers[0])
    with pytest.raises(DataError, match="conv layer in its trunk"):
        decode_policy(message, policy.spec)


def use_rich_policy(message):
    observation = {"action_mask": [1, 0, 1], "image": np.ones((7, 6, 2)), "speed": [1.0, 2.0]}
    assert decode_policy(message, camera_spec()).act(observation) in (-1, 1)


def test_a_policy_with_an_unknown_kind_of_layer_is_refused():
    message = encode_policy(random_policy(SPEC))
    message.trunk.add()
    with pytest.raises(DataError, match="cannot run"):
        decode_policy(message, SPEC)


def use_upload(message):
    upload = codec.decode_upload(message, SPEC)
    check_episode(upload.episode, SPEC)
    if not non_finite(upload.episode, SPEC):
        n_step_batch(upload.episode, SPEC, upload.job.gamma, upload.job.n_step)
    if upload.batch is not None:
        check_batch(upload.batch, SPEC)


def use_policy(message):
    observation = {"gear": 1, "lamps": [0, 1], "speed": [1.0, 2.0]}
    assert abs(decode_policy(message, SPEC).act(observation, [0.0])) <= 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("message", "use"),
    [
        (codec.encode_spec(SPEC), lambda message: SPEC.difference(codec.decode_spec(message))),
        (codec.encode_upload(make_upload(SPEC)), use_upload),
        (codec.encode_job(make_upload(SPEC).job), codec.decode_job),
        (encode_policy(random_policy(SPEC)), use_policy),
        (rich_message()[1], use_rich_policy),
    ],
    ids=["spec", "upload", "job", "policy", "rich policy"],
)
def test_a_mutated_message_is_usable_or_refused(message, use):
    assert refusals(use, message_mutants(message, 400))
