import numpy as np
import pytest

from lexci import LexciError, load_policy, save_policy
from lexci.storage.records import POLICY, frame, read_record
from lexci.wire.v1.storage_pb2 import PolicyRecord
from tests.fixtures.fuzzing import byte_mutants, message_mutants, refusals
from tests.fixtures.samples import box, make_spec, random_policy

SPEC = make_spec(
    box(2), box(1, low=2000, high=6000), history=1, delay=1, max_change=(900,), rest_action=(2000,)
)


@pytest.fixture
def path(tmp_path):
    save_policy(random_policy(SPEC), tmp_path / "policy.lexci")
    return tmp_path / "policy.lexci"


def test_a_loaded_policy_acts_as_the_saved_one_with_its_whole_loop(path):
    saved, loaded = random_policy(SPEC), load_policy(path)
    for observation in np.random.default_rng(0).normal(size=(8, 2)):
        assert loaded.act(observation) == saved.act(observation)


def test_a_run_folder_gives_its_best_policy_or_else_its_latest(tmp_path):
    with pytest.raises(LexciError, match="holds no policy"):
        load_policy(tmp_path)
    (tmp_path / "policies").mkdir()
    for version, name in enumerate(["latest", "best"]):
        save_policy(random_policy(SPEC, version), tmp_path / f"policies/{name}.lexci")
        assert load_policy(tmp_path).version == version


def test_a_newer_policy_file_asks_for_an_upgrade(path):
    path.write_bytes(frame(POLICY._replace(version=3), read_record(path, POLICY)))
    with pytest.raises(LexciError, match="upgrade lexci"):
        load_policy(path)


def loader(path):
    def load(content):
        path.write_bytes(content)
        load_policy(path)

    return load


def test_a_file_cut_at_any_byte_is_refused(path):
    whole = path.read_bytes()
    assert len(refusals(loader(path), (whole[:cut] for cut in range(len(whole))))) == len(whole)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_mutated_file_loads_or_is_refused_by_name(path):
    whole, payload = path.read_bytes(), read_record(path, POLICY)
    parsed = (m.SerializeToString() for m in message_mutants(PolicyRecord.FromString(payload), 200))
    framed = (frame(POLICY, mutant) for mutant in (*parsed, *byte_mutants(payload, 100)))
    messages = refusals(loader(path), (*framed, *byte_mutants(whole, 100)))
    assert messages
    assert all(message.startswith(str(path)) for message in messages)
