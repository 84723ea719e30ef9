"""The file that tells a minion or an operator how to reach a master. It holds a secret."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lexci.core import limits
from lexci.core.address import Address
from lexci.core.errors import DataError, UsageError
from lexci.storage.files import write_atomically
from lexci.wire.transport import Endpoint

JOIN_FILE = "join.json"
OPERATOR_FILE = "operator.json"

_VERSION = 1
_TEXTS = {"token": r"[ -~]*", "certificate": r"[ -~\t\r\n]*", "server_name": r"[ -~]*"}


def write_join_file(path: Path, endpoint: Endpoint) -> None:
    fields = {name: asdict(endpoint)[name] for name in ("addresses", *_TEXTS)}
    text = json.dumps({"lexci_join": _VERSION, **fields}, indent=2) + "\n"
    write_atomically(path, text.encode(), secret=True)


def read_join_file(path: Path) -> Endpoint:
    try:
        with path.open("rb") as file:
            content = file.read(limits.JOIN_FILE_BYTES + 1)
        if len(content) > limits.JOIN_FILE_BYTES:
            raise DataError(f"larger than {limits.JOIN_FILE_BYTES:,} bytes")
        return _endpoint(json.loads(content), path)  # finds the encoding itself, BOM and all
    except OSError as error:
        problem = f"{path}: {error.strerror}"
    except json.JSONDecodeError as error:
        problem = f"{path}:{error.lineno}: no valid JSON at column {error.colno}"
    except DataError as error:
        problem = f"{path}: {error}"
    except (ValueError, RecursionError):
        problem = f"{path}: no JSON text"
    # Without any value from the file, which could be the token.
    raise UsageError(f"{problem}; copy it from the master's run folder again")


def _endpoint(fields: Any, path: Path) -> Endpoint:
    version = fields.get("lexci_join") if isinstance(fields, dict) else None
    if type(version) is not int or version < 1:
        raise DataError("no join file, since it has no version number under lexci_join")
    if version > _VERSION:
        raise UsageError(f"{path} is a join file of version {version}; upgrade lexci")
    texts = {}
    for name, pattern in _TEXTS.items():
        if not isinstance(text := fields.get(name), str) or not re.fullmatch(pattern, text.strip()):
            raise DataError(f"{name} is missing or damaged")
        texts[name] = text.strip()
    if texts["certificate"] and not texts["server_name"]:
        raise DataError("server_name is empty")
    try:
        addresses = tuple(str(Address.parse(address)) for address in fields["addresses"])
    except (ValueError, KeyError, TypeError, AttributeError):
        addresses = ()
    if not addresses:
        raise DataError('addresses must be a list like ["HOST:PORT"]')
    return Endpoint(addresses, texts["token"], texts["certificate"], texts["server_name"])
