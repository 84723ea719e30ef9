"""A master with real learners and a real minion's control side, with no socket between them."""

import contextlib
from dataclasses import replace
from pathlib import Path

from lexci.app.learners import make_team_learner
from lexci.app.prefilling import copy_recordings
from lexci.app.preflight import check_fit
from lexci.core.job import JobKey
from lexci.data.postprocess.agents import postprocessed
from lexci.master.team.jobs import job_maker
from lexci.minion.control.messages import Recorded
from lexci.minion.standalone import open_standalone
from lexci.wire import codec
from lexci.wire.policy_codec import policy_as_array, policy_from_array
from tests.master.rig import Minion, Rig, make_config

PLANTS = Path(__file__).with_name("plants.py")
POLICIES = {"a": {"agents": ["a0", "a1"]}, "b": {"agents": ["b"]}}


def sections(plant="Clockwork", kwargs=None, target=None, **others):
    opened = {"factory": f"{PLANTS}:{plant}", "simulator": True, "kwargs": kwargs or {}}
    defaults = {
        "target": {**opened, "max_episode_steps": 20, **(target or {})},
        "policies": POLICIES,
        "algorithm": {"hidden": [4], "batch_size": 8},
        "stop": {"cycles": 2},
    }
    return defaults | others


def config_of(*arguments, **others):
    return make_config(**sections(*arguments, **others))


class Bench:
    """All that it gets and gives goes through the codec."""

    def __init__(self, config, stack):
        self._uploads = []
        self.minion = stack.enter_context(open_standalone(config, self._hear))
        self.config, self.spec = (
            config,
            codec.decode_spec(codec.encode_spec(self.minion.hello.spec)),
        )
        check_fit(config, self.minion.hello)

    def run(self, assignment):
        job = codec.decode_job(codec.encode_job(assignment.job))
        policy = policy_from_array(policy_as_array(assignment.policy), self.minion.hello.spec)
        list(self.minion.run([replace(assignment, job=job, policy=policy)]))
        upload = self._uploads.pop()
        upload = replace(upload, episode=replace(upload.episode, minion="a"))
        if job.key.kind == "training":
            upload = postprocessed(upload, self.minion.pipeline)
        return codec.decode_upload(codec.encode_upload(upload), self.spec)

    def explore(self, policy, slot=0):
        key = JobKey("training", 0, slot)
        return self.run(job_maker(self.config, self.spec).training(key, policy, 0, None))

    def _hear(self, minion, event):
        if isinstance(event, Recorded):
            self._uploads.append(event.upload)


class _Minion(Minion):
    def finish(self):
        self.uploads.append(self._rig.bench.run(self._waiting.popleft()))
        assert not self._rig.store(self.uploads[-1]).set_aside


class TeamRun(Rig):
    def __init__(self, path, stated):
        self._stack, config = contextlib.ExitStack(), make_config(**dict(stated))
        self.bench = Bench(config, self._stack)
        spec, resumes = self.bench.spec, (path / "run.json").exists()

        def prepare():
            copy_recordings(config, spec, self.folder.recordings, lambda: None)

        super().__init__(path, make_team_learner(config, spec, resumes), spec, prepare, **stated)
        self.minions.append(_Minion(self, "a"))

    def close(self):
        super().close()
        self._stack.close()


def trained(path, stated):
    with contextlib.closing(TeamRun(path, stated)) as run:
        run.train()
    return run
