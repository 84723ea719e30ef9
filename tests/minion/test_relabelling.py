from contextlib import closing
from types import SimpleNamespace

import pytest

from lexci.config.loader import load_config
from lexci.core.job import Assignment, Job, JobKey, Relabelling
from lexci.minion.link.spool import Spool
from lexci.minion.minion import Minion
from lexci.wire.transport import Endpoint

KEY, HER = JobKey("training", 0, 0), Relabelling("final", 1)


@pytest.mark.parametrize(
    "asked", [{"relabelling": HER}, {"agents": {"cart": Job(KEY, 0, relabelling=HER)}}]
)
def test_a_plant_that_moves_through_fragments_is_never_asked_for_rewards(tmp_path, asked):
    config = load_config({"target": {"gymnasium": "Pendulum-v1"}, "realtime": {"period": 0.05}})
    with closing(Spool(tmp_path)) as spool:
        minion = Minion(config, Endpoint(()), "rig", spool, hardware=False)
        minion._session = SimpleNamespace(finished=False, timed_out=False)
        minion._handle(Assignment(Job(KEY, 0, fragment_steps=5, **asked), None))
    assert "needs target.compute_reward" in str(minion._departure.error)
