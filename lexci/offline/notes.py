"""What an export says of each episode besides its numbers, so that it imports again equal."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import numpy as np

from lexci.core import limits
from lexci.core.action_parts import ActionPart
from lexci.core.arrays import Array, named
from lexci.core.checks import check_episode
from lexci.core.episode import Episode
from lexci.core.errors import DataError
from lexci.core.job import Upload
from lexci.core.signals import Signal
from lexci.core.spec import Bound, Loop, Spec, Track
from lexci.offline.source import as_upload
from lexci.wire import codec

VERSION = 2  # the newest; a note states the oldest that can hold its spec

_SCALARS = (
    *("id", "minion", "kind", "policy_version", "first_step"),
    *("cause", "detail", "penalty", "missed_ticks"),
)
# The names of an episode's arrays in an export, but for observations and aux.
_FIELDS = {
    "action": "actions",
    "reward": "rewards",
    "proposed_action": "proposed_actions",
    "base_action": "base_actions",
    "draw": "draws",
    "intervention": "interventions",
    "log_likelihood": "log_likelihoods",
    "timestamp": "timestamps",
    "lateness": "lateness",
    "member": "members",
    "context": "context",
}
AUX = "aux."


def escaped(text: str) -> str:
    """Users' text as part of a name that no spreadsheet and no HDF5 path takes apart."""
    return re.sub(r"[^\w -]|^ | $", lambda m: quote(m[0], safe="").replace(".", "%2E"), text)


def observation_key(spec: Spec, name: str) -> str:
    return f"observation.{escaped(name)}" if spec.keyed else "observation"


def is_state(key: str) -> bool:
    """Whether that array has a row more than the episode has steps."""
    return key.startswith(("observation", "context"))


def arrays_of(spec: Spec, episode: Episode) -> dict[str, Array]:
    signals = named(episode.observations)
    return {
        **{observation_key(spec, s.name): signals[s.name] for s in spec.observations},
        **{k: v for k, field in _FIELDS.items() if (v := getattr(episode, field)) is not None},
        **{AUX + escaped(name): values for name, values in episode.aux.items()},
    }


def write_note(spec: Spec, upload: Upload) -> str:
    """Each has the spec, so that any episodes may be taken out of an export."""
    episode = upload.episode
    arrays = arrays_of(spec, episode)
    note = {
        "version": spec.format_version,
        **{name: getattr(episode, name) for name in _SCALARS},
        "source": episode.source,
        "hardware": upload.hardware,
        "steps": len(episode),
        "aux": list(episode.aux),
        "arrays": {key: [values.dtype.name, *values.shape[1:]] for key, values in arrays.items()},
        "spec": _plain_spec(spec),
    }
    # A spreadsheet that splits at semicolons would begin a cell there.
    return json.dumps(note, separators=(",", ":")).replace(";", r"\u003b")


@dataclass(frozen=True)
class Note:
    where: str
    spec: Spec
    steps: int
    first_step: int
    arrays: dict[str, tuple[np.dtype[Any], tuple[int, ...]]]  # dtype, and the shape of a row
    _data: dict[str, Any]

    @classmethod
    def parse(cls, text: str, where: str) -> "Note":
        with _blaming(where):
            data = json.loads(text)
            if data["version"] > VERSION:
                raise DataError(f"written by a newer lexci (version {data['version']}); upgrade")
            arrays = {
                k: (np.dtype(v[0]), tuple(map(int, v[1:]))) for k, v in data["arrays"].items()
            }
            sizes = [math.prod(shape) for _, shape in arrays.values()]
            if not 0 < data["steps"] <= limits.EPISODE_STEPS or max(sizes) > limits.MESSAGE_BYTES:
                raise ValueError
            spec = _spec(json.dumps(data["spec"]))
            return cls(where, spec, int(data["steps"]), int(data["first_step"]), arrays, data)

    def upload(self, find: Callable[[str], Array], terminated: bool, truncated: bool) -> Upload:
        """`find` gives the array of each key."""
        spec, data = self.spec, self._data
        arrays = {key: find(key) for key in self.arrays}
        with _blaming(self.where):
            signals = {s.name: arrays[observation_key(spec, s.name)] for s in spec.observations}
            fields: dict[str, Any] = {field: arrays.get(key) for key, field in _FIELDS.items()}
            episode = Episode(
                observations=signals if spec.keyed else next(iter(signals.values())),
                aux={name: arrays[AUX + escaped(name)] for name in data["aux"]},
                terminated=terminated,
                truncated=truncated,
                **fields,
                **{name: data[name] for name in _SCALARS},
                source=str(data.get("source", "")),
            )
            check_episode(episode, spec)
            codec.encode_episode(episode.part(0, 1))  # refuses what the log could not hold
            return as_upload(episode, bool(data["hardware"]))


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{where}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        raise DataError(f"{where}: lexci's note on the episode is damaged") from None


@lru_cache(maxsize=1)
def _plain_spec(spec: Spec) -> dict[str, Any]:
    def bounds(values: Array) -> Any:
        return float(values.flat[0]) if np.all(values == values.flat[0]) else values.tolist()

    def signal(s: Signal) -> dict[str, Any]:
        plain = {"name": s.name, "dtype": s.dtype, "shape": s.shape, "labels": s.labels}
        return {**plain, "units": s.units, "low": bounds(s.low), "high": bounds(s.high)}

    return {
        "observations": list(map(signal, spec.observations)),
        "action": signal(spec.action),
        "keyed": spec.keyed,
        "period": spec.period,
        "loop": {key: value for key, value in asdict(spec.loop).items() if value},
    } | ({"action_parts": list(map(asdict, spec.action_parts))} if spec.action_parts else {})


@lru_cache(maxsize=1)
def _spec(text: str) -> Spec:
    def signal(s: dict[str, Any]) -> Signal:
        if math.prod(s["shape"]) > limits.OBSERVATION_VALUES:
            raise ValueError
        low, high = (np.full(s["shape"], s[side], np.float64) for side in ("low", "high"))
        return Signal(s["name"], s["dtype"], low, high, tuple(s["labels"]), tuple(s["units"]))

    data = json.loads(text)
    observations, action = tuple(map(signal, data["observations"])), signal(data["action"])
    loop = data["loop"] | {
        key: tuple(kind(**each) for each in data["loop"].get(key, ()))
        for key, kind in (("tracks", Track), ("keep", Bound))
    }
    parts = tuple(ActionPart(**part) for part in data.get("action_parts", ()))
    spec = Spec(observations, action, data["keyed"], data["period"], Loop(**loop), parts)
    return codec.decode_spec(codec.encode_spec(spec))  # with the types that a stored one has
