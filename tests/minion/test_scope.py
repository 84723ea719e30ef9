"""The scope's samples are held against the episodes that were recorded beside them."""

import queue
from types import SimpleNamespace

import numpy as np
from gymnasium.spaces import Box, Dict
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import lexci
from lexci.core.episode import Intervention, join_fragments
from lexci.core.job import Assignment, Exploration, Wave
from lexci.core.scope import Channel, Samples
from lexci.minion.control import messages
from lexci.minion.control.sampling import Sampling
from lexci.minion.link.connection import Watched
from lexci.minion.link.sample_reader import SampleReader
from lexci.minion.link.scope import Scope
from lexci.minion.link.thinning import thinned
from lexci.wire.scope_codec import decode_samples, encode_samples
from tests.minion.fakes import HIGH, LOW, Counter, Ecu, Rig, make_job
from tests.minion.test_vector import Drift
from tests.processes import PATIENCE, wait_until

WILD = Exploration("gaussian", 2.0)


class WatchedRig(Rig):
    """`look` takes the samples so far, through the wire's form."""

    def __init__(self, *arguments, **sections):
        super().__init__(*arguments, **sections)
        self.port.ring.watched, self.samples = True, []

    def run(self, *jobs):
        episodes = super().run(*jobs)
        self.look()
        return episodes

    def look(self, *_):
        self.samples += [decode_samples(encode_samples(each)) for each in self.reader.take()]

    def column(self, role, name=None):
        def of(samples):
            wanted = (c.role == role and name in (None, c.name) for c in samples.channels)
            place = next((i for i, is_it in enumerate(wanted) if is_it), None)
            return (
                np.full(len(samples.steps), np.nan) if place is None else samples.values[:, place]
            )

        return np.concatenate([of(each) for each in self.samples])

    def joined(self, field):
        return np.concatenate([getattr(each, field) for each in self.samples]).tolist()

    @property
    def endings(self):
        return [(each.episode_id, each.cause, each.detail) for each in self.samples if each.ended]

    def _hear(self, event):
        if isinstance(event, messages.Opened):
            self.reader = SampleReader(self.port.ring, event.sampling, event.on_device)
        self.reader.hear(event)
        super()._hear(event)


def after_reset(column):
    return np.concatenate([[np.nan], np.ravel(column)]).astype(np.float32)


def assert_shows(rig, episode):
    first = rig.spec.flatten(episode.observations)[:, 0]
    np.testing.assert_array_equal(rig.column("observation"), first)
    np.testing.assert_array_equal(rig.column("action"), after_reset(episode.actions[:, 0]))
    assert rig.joined("steps") == list(range(len(episode) + 1))
    assert rig.endings == [(episode.id, episode.cause, episode.detail)]
    assert not any(each.after_gap for each in rig.samples)


def test_a_tracking_episode_shows_with_references_limits_takeovers_and_its_trip():
    def hook(observation, action):
        return lexci.Takeover([2500.0]) if observation[0] == 3 else action

    def report(result):
        result[4] = {"coil": 70.5, "text": "left out", "spectrum": np.ones(3)}

    plant = Counter(script={5: report})
    track = {0: {"reference": {"steps": [0, 9], "hold_seconds": [0.2, 0.3]}, "tolerance": 0.5}}
    safety = {"observation_limits": {1: [None, 6.5]}}
    rig = WatchedRig(plant, hook=hook, task={"track": track}, safety=safety)
    plant.script[3] = rig.look
    (episode,) = rig.run(make_job(exploration=WILD, policy_version=7))

    assert (episode.cause, len(episode)) == ("trip", 7)
    assert_shows(rig, episode)
    assert rig.samples[-1].channels == (
        Channel("observation[0]", "observation"),
        Channel("observation[1]", "observation", high=6.5),
        Channel("observation[0]", "reference", tolerance=0.5),
        Channel("action", "action", low=LOW, high=HIGH),
        Channel("action", "proposed", low=LOW, high=HIGH),
        Channel("reward", "reward"),
        Channel("target_reward", "info"),
        Channel("coil", "info"),
    )
    for role, name, recorded in (
        ("proposed", None, episode.proposed_actions),
        ("reward", None, episode.rewards),
        ("info", "coil", episode.aux["coil"]),
    ):
        np.testing.assert_array_equal(rig.column(role, name), after_reset(recorded))
    references = episode.aux["observation[0].reference"]
    assert len(set(references)) > 1 and rig.column("reference")[:-1].tolist() == references.tolist()
    assert rig.joined("interventions") == [0, *episode.interventions]
    assert rig.joined("interventions")[4] & Intervention.TAKEN_OVER
    assert {(s.kind, s.policy_version, s.period) for s in rig.samples} == {("training", 7, 0.1)}


def test_nothing_is_sampled_while_nobody_watches():
    plant = Counter()
    rig = WatchedRig(plant)
    rig.port.ring.watched = False
    plant.script[8] = lambda _: setattr(rig.port.ring, "watched", True)
    rig.run(make_job())
    assert rig.joined("steps") == [8, 9, 10] and rig.port.ring.written == 3
    assert rig.samples[0].after_gap


def test_fragments_show_as_one_episode_and_a_fault_ends_it():
    def fail(_):
        rig.look()
        raise RuntimeError("the inverter has tripped")

    rig = WatchedRig(Counter(script={7: fail}))
    rig.run(*(make_job(slot, fragment_steps=4) for slot in range(2)))
    assert rig.joined("steps") == list(range(7))
    ((_, cause, detail),) = rig.endings
    assert cause == "fault" and "the inverter has tripped" in detail


def test_a_reader_that_falls_behind_loses_the_oldest_rows_and_says_so():
    rig = WatchedRig(Counter(), steps=6000)
    (episode,) = rig.run(make_job())
    (samples,) = rig.samples
    assert samples.after_gap and 1000 < len(samples.steps) < len(episode) == 6000
    assert samples.steps.tolist() == list(range(6001 - len(samples.steps), 6001))
    assert rig.column("observation").tolist() == samples.steps.tolist()


def test_of_very_many_episodes_only_the_newest_show():
    rig = WatchedRig(Counter(), steps=2)
    episodes = rig.run(*map(make_job, range(40)))
    assert [each.episode_id for each in rig.samples] == [e.id for e in episodes[-16:]]
    assert [each.after_gap for each in rig.samples] == [True, *[False] * 15]


def test_a_row_waits_for_its_label():
    rig, late = WatchedRig(Counter()), []
    rig.target.script[4] = rig.look
    hear = SampleReader.hear

    def deliver(_):
        assert not rig.samples
        for event in late:
            hear(rig.reader, event)
        del rig.reader.hear

    rig.target.script[5] = deliver
    rig.target.reset = lambda reset=rig.target.reset, **options: (
        setattr(rig.reader, "hear", late.append) or reset(**options)
    )
    assert_shows(rig, *rig.run(make_job()))


def test_a_device_shows_each_step_that_calls_act_and_the_last_from_its_recording():
    ecu = Ecu()
    rig = WatchedRig(ecu)
    ecu.plant.script[5] = rig.look
    (episode,) = rig.run(make_job(exploration=WILD))
    assert rig.samples[0].steps.tolist() == [0, 1, 2, 3, 4]
    assert_shows(rig, episode)


def test_a_device_that_acts_by_itself_shows_its_recording():
    class Firmware(Ecu):
        def run_episode(self, request):
            observations, actions = np.arange(12.0).reshape(6, 2), np.linspace(LOW, HIGH, 5)
            aux = {"supply": np.arange(5.0)}
            return lexci.Recording(
                observations=list(observations), actions=actions, rewards=[-1.0] * 5, aux=aux
            )

    rig = WatchedRig(Firmware())
    rig.run(make_job(fragment_steps=3))
    assert_shows(rig, join_fragments([u.episode for u in rig.uploads]))
    np.testing.assert_array_equal(rig.column("info", "supply"), after_reset(range(5)))
    assert rig.joined("times") == sorted(rig.joined("times"))


def test_of_a_wave_the_first_copy_shows():
    drift = {"factory": "tests.minion.test_vector:Drift", "copies": 3}
    rig = WatchedRig(Drift(), options=drift)
    jobs = (make_job(slot, seed=seed, exploration=WILD) for slot, seed in enumerate((2, 0, 4)))
    rig.run(Wave(tuple(Assignment(job, rig.policy) for job in jobs)))
    (episode,) = (upload.episode for upload in rig.uploads if upload.job.key.slot == 0)
    assert_shows(rig, episode)
    np.testing.assert_array_equal(rig.column("info", "rare"), after_reset(episode.aux["rare"]))


def test_of_many_values_those_with_limits_show_and_pixels_never():
    signals = {"camera": Box(0, 255, (32, 32), np.uint8), "taps": Box(-1, 1, (100_000,))}
    spec = lexci.Spec.from_spaces(Dict(signals), Box(-1, 1, (1,)))
    low, high = np.full((2, spec.observation_size), [[-np.inf], [np.inf]])
    high[[5, 1024 + 70_000]] = 0.5
    shown = [c for c in Sampling.of(spec, (low, high)).channels if c.role == "observation"]
    assert [c.name for c in shown] == [*(f"taps[{i}]" for i in range(63)), "taps[70000]"]
    assert shown[-1].high == 0.5


@given(
    arrays(np.float32, st.tuples(st.integers(0, 60), st.just(2)), elements=st.floats(width=32)),
    st.integers(0, 30),
)
def test_thinning_keeps_each_stretchs_peaks_in_their_order_and_its_flags(values, most):
    count = len(values)
    flags = (1 << np.arange(count) % 7).astype(np.uint8)
    columns = {"steps": np.arange(count), "times": np.arange(count) / 8, "interventions": flags}
    about = {"episode_id": "", "kind": "training", "policy_version": 0, "channels": ()}
    thin = thinned(Samples(values=values, **columns, **about), most)
    assert len(thin.steps) <= max(most, 2) and (thin.times * 8).tolist() == thin.steps.tolist()
    if len(thin.steps) == count:
        np.testing.assert_array_equal(thin.values, values)
        return
    firsts, lasts = thin.steps.reshape(-1, 2).T.tolist()
    assert [*firsts, count] == [0, *(last + 1 for last in lasts)]
    for number, (first, last) in enumerate(zip(firsts, lasts, strict=True)):
        rows = slice(2 * number, 2 * number + 2)
        assert set(thin.interventions[rows]) == {sum(set(flags[first : last + 1].tolist()))}
        for channel in range(2):
            seen = [v for v in values[first : last + 1, channel].tolist() if not np.isnan(v)]
            peaks = sorted([min(seen), max(seen)], key=seen.index) if seen else [np.nan] * 2
            np.testing.assert_array_equal(thin.values[rows, channel], peaks)


def test_a_stalled_link_costs_samples_and_never_steps_and_the_watch_runs_out():
    calls, answers, plant = queue.SimpleQueue(), queue.SimpleQueue(), Counter()

    def show(name, samples):
        calls.put(samples)
        if not answers.get(timeout=PATIENCE):
            raise ValueError("the channel is closed")

    class LinkedRig(Rig):
        def _hear(self, event):
            scope.hear(event)
            super()._hear(event)

    def stall(_):
        scope.watch(Watched(session, PATIENCE))
        wait_until(lambda: ring.watched)

    rig, session = LinkedRig(plant, steps=1000), SimpleNamespace(show=show)
    ring = rig.port.ring
    scope = Scope("bench", ring)
    plant.script = {1: stall, 2: lambda _: calls.get(timeout=PATIENCE)}
    plant.script[500] = lambda result: result[0].fill(-7)
    assert len(rig.run(make_job())[0]) == 1000 and calls.empty()

    answers.put(False)
    (samples,) = calls.get(timeout=PATIENCE)
    assert samples.after_gap and samples.ended and len(samples.steps) <= 128
    assert (samples.values[:, 0].min(), samples.values[:, 0].max()) == (-7, 1000)
    scope.watch(Watched(session, 0))
    answers.put(True)
    wait_until(lambda: not ring.watched)
