import queue
import threading
from dataclasses import replace
from unittest.mock import Mock

from lexci.minion.link.spool import Spool
from lexci.minion.link.uploader import Uploader
from lexci.minion.postprocessing import pipeline_maker
from lexci.wire.v1 import minion_pb2
from tests.minion.fakes import Counter, Rig, make_job


def test_a_fragment_never_overtakes_the_one_before_it(tmp_path):
    rig = Rig(Counter())
    rig.run(*(make_job(slot, fragment_steps=5) for slot in range(2)))
    first, second = rig.uploads
    other = replace(first, episode=replace(first.episode, id="other"), job=make_job(2))
    spool = Spool(tmp_path)
    spool.tie("run", rig.spec)
    spool.put(first, other, second)
    stored, second_came = [], threading.Event()

    def store(upload):
        if upload.job.key.slot == 0:
            second_came.wait(0.5)
        stored.append(upload.job.key.slot)
        if upload.job.key.slot == 1:
            second_came.set()
        return minion_pb2.StoreResponse(verdict=minion_pb2.VERDICT_STORED)

    done = queue.SimpleQueue()
    uploader = Uploader(spool, pipeline_maker(rig.config, None)(rig.spec), done.put, lanes=3)
    uploader.session = Mock(store=store)
    uploader.wake()
    problems = [done.get(timeout=30).problem for _ in range(3)]
    uploader.close()
    spool.close()
    assert problems == [""] * 3 and stored.index(0) < stored.index(1)
