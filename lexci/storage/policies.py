"""The .lexci policy file."""

from os import PathLike
from pathlib import Path

from google.protobuf.message import DecodeError

from lexci.core.errors import DataError, UsageError
from lexci.core.policy import Policy
from lexci.core.policy_files import meant_policy
from lexci.core.team import Team
from lexci.storage.files import reading
from lexci.storage.records import POLICY, read_record, write_record
from lexci.storage.run_files import is_run
from lexci.wire import codec
from lexci.wire.policy_codec import decode_policy, encode_policy
from lexci.wire.v1 import storage_pb2


def save_policy(policy: Policy, path: str | PathLike[str]) -> None:
    """Write a policy file, replacing any old one atomically."""
    message = storage_pb2.PolicyRecord(
        spec=codec.encode_spec(policy.spec), policy=encode_policy(policy)
    )
    file = Path(path).expanduser()
    file.parent.mkdir(parents=True, exist_ok=True)
    write_record(file, POLICY.holding(policy.spec), message.SerializeToString(deterministic=True))


def policy_file(path: str | PathLike[str]) -> Path:
    """The `meant_policy`, which must exist."""
    given = Path(path).expanduser()
    if not (file := meant_policy(given)).is_file():
        problem = f"{path} holds no policy" if given.is_dir() else f"{given} does not exist"
        raise UsageError(f"{problem}; give a .lexci file or a run folder")
    return file


def run_of(file: Path) -> Path:
    """The run folder in which a policy file lies, if it lies in one."""
    folder = file.resolve().parent.parent
    return folder.parent if folder.name == "policies" and is_run(folder.parent) else folder


def load_named_policy(path: str | PathLike[str], name: str | None) -> Policy:
    """As `load_policy`. Where that gives several, this gives the one of that name."""
    if not isinstance(found := load_policy(path), Team):
        return found
    if name not in found.members:
        folders = (str(run_of(policy_file(path)) / "policies" / each) for each in found.members)
        raise UsageError(f"{path} has several policies; name one: {' or '.join(folders)}")
    return found.policies[name]


def load_policy(path: str | PathLike[str]) -> Policy:
    """Read a policy file, or the best policy of a run folder.

    Of a run with several, that is all of them as one, whose `act` takes and gives a dict by agent.
    """
    with reading(file := policy_file(path)):
        payload = read_record(file, POLICY)
    try:
        message = storage_pb2.PolicyRecord.FromString(payload)
        return decode_policy(message.policy, codec.decode_spec(message.spec))
    except (DecodeError, DataError) as error:
        raise DataError(f"{file}: {error}") from None
