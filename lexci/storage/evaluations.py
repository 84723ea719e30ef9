"""The results of `lexci eval` that a run folder keeps, each in a JSON file of its own."""

import hashlib
import itertools
import json
from pathlib import Path
from typing import Any

from lexci.core import limits
from lexci.core.errors import DataError
from lexci.core.policy import Policy
from lexci.storage.files import write_atomically
from lexci.storage.run_files import EVALUATIONS
from lexci.wire.policy_codec import encode_policy

FORMAT_VERSION = 1


def policy_checksum(policy: Policy) -> str:
    """A live run replaces its best policy, so a file's name does not say what was scored."""
    return hashlib.sha256(encode_policy(policy).SerializeToString(deterministic=True)).hexdigest()


def evaluation_bytes(record: dict[str, Any]) -> bytes:
    content = {"format": FORMAT_VERSION, **record}
    return json.dumps(content, default=lambda values: values.tolist()).encode() + b"\n"


def add_evaluation(run: Path, record: dict[str, Any]) -> Path:
    """Under the next number. It takes no lock and replaces nothing, so the run may be live."""
    (folder := run / EVALUATIONS).mkdir(exist_ok=True)
    content = evaluation_bytes(record)
    path = _claim(folder, max((int(file.stem) for file in evaluation_files(run)), default=0))
    try:
        write_atomically(path, content)
    finally:
        if not path.stat().st_size:  # nothing but the claim
            path.unlink()
    return path


def evaluation_files(run: Path) -> list[Path]:
    """The oldest first."""
    files = (file for file in run.glob(f"{EVALUATIONS}/*.json") if file.stem.isdecimal())
    return sorted(files, key=lambda file: int(file.stem))


def read_evaluation(path: Path) -> dict[str, Any] | None:
    """None for one whose number is claimed, and that is about to be written."""
    with path.open("rb") as file:
        if not (content := file.read(limits.JSON_BYTES)):
            return None
    try:
        record = dict(json.loads(content))
        is_newer = record["format"] > FORMAT_VERSION
    except (ValueError, TypeError, KeyError, RecursionError):
        raise DataError(f"{path} is damaged; remove it, and run lexci eval again") from None
    if is_newer:
        raise DataError(f"{path} is from a later lexci; upgrade to read it")
    return record


def _claim(folder: Path, last: int) -> Path:
    for number in itertools.count(last + 1):
        try:
            (path := folder / f"{number:03d}.json").touch(exist_ok=False)
        except FileExistsError:  # another eval has just ended
            continue
        break
    return path
