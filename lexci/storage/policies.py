"""The .lexci policy file."""

from os import PathLike
from pathlib import Path

from google.protobuf.message import DecodeError

from lexci.core.errors import DataError, UsageError
from lexci.core.policy import Policy
from lexci.storage.records import POLICY, read_record, write_record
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
    """That file, or a run folder's best policy (its latest, if it has no best)."""
    file = Path(path).expanduser()
    problem = f"{file} does not exist"
    if file.is_dir():
        problem = f"{path} holds no policy"
        best = file / "policies" / "best.lexci"
        file = best if best.exists() else best.with_name("latest.lexci")
    if not file.is_file():
        raise UsageError(f"{problem}; give a .lexci file or a run folder")
    return file


def load_policy(path: str | PathLike[str]) -> Policy:
    """Read a policy file, or the best policy of a run folder."""
    file = policy_file(path)
    try:
        payload = read_record(file, POLICY)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    try:
        message = storage_pb2.PolicyRecord.FromString(payload)
        return decode_policy(message.policy, codec.decode_spec(message.spec))
    except (DecodeError, DataError) as error:
        raise DataError(f"{file}: {error}") from None
