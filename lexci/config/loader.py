"""Reads a config, applies overrides, and words the first thing that is wrong with it."""

import copy
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import product
from operator import attrgetter
from os import PathLike, fspath
from os.path import exists, expanduser, isdir
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from lexci.config import compatibility, yaml_reader
from lexci.config.compatibility import Rules
from lexci.config.defaults import NEWEST_VERSION, defaults_of
from lexci.config.legacy import refuse_their_config
from lexci.config.policies import OWN_SECTIONS, stated_for
from lexci.config.presets import implied_by
from lexci.config.schema import Config
from lexci.config.section import Conflict, Section
from lexci.config.shipped import STARTER_CONFIG, shipped_configs
from lexci.config.source import Document, Source
from lexci.core import limits
from lexci.core.decoding import decode
from lexci.core.errors import UsageError
from lexci.core.text import printable, suggestion

ConfigLike = str | PathLike[str] | Mapping[str, Any]

_Kind = TypeVar("_Kind", bound=Section)

# Several policies share one schedule, whose defaults are the largest of theirs.
_LARGEST_COUNTS = ("training.steps_per_cycle", "training.updates_per_step", "stop.steps")


class Override(NamedTuple):
    key: str  # dotted
    value: Any
    origin: str  # for messages, such as the flag that set it

    @classmethod
    def parse(cls, text: str) -> "Override":
        """From the KEY=VALUE of `--set`. The value is YAML."""
        origin = f"--set {printable(text, 200)}"
        key, equals, value = text.partition("=")
        if not equals or not all(key.strip().split(".")):
            raise UsageError(f"{origin}: write KEY=VALUE, such as algorithm.gamma=0.99")
        return cls(key.strip(), yaml_reader.parse(value, lambda _: origin)[0], origin)


def find_config(name: str | PathLike[str]) -> Path:
    """That file, or the shipped config of that name."""
    # Unlike those of Path, these functions take an unknown user or an overlong name calmly.
    path, shipped = Path(expanduser(name)), shipped_configs()  # noqa: PTH111
    is_folder = isdir(path)  # noqa: PTH112
    if exists(path) and not is_folder:  # noqa: PTH110
        return path
    if (stem := fspath(name).removesuffix(".yaml")) in shipped:
        return shipped[stem]
    if is_folder:
        meant = [str(path / own) for own in (STARTER_CONFIG, "config.yaml") if exists(path / own)]  # noqa: PTH110
    else:
        meant = get_close_matches(stem, shipped, cutoff=0.8)
    advice = f"give a YAML file or one of {', '.join(shipped)}"
    advice = f"did you mean {meant[0]}?" if meant else advice
    problem = "is a folder" if is_folder else "no such file"
    raise UsageError(f"{fspath(name)}: {problem}; {advice}")


class Draft(NamedTuple):
    """A config as the user has stated it, not checked yet and without defaults."""

    data: dict[Any, Any]
    source: Source
    folder: Path  # where its relative paths begin

    def changed(self, overrides: Iterable[Override]) -> "Draft":
        data, source = _plain(self.data), copy.deepcopy(self.source)
        for override in overrides:
            _apply(override, data, source)
        return Draft(data, source, self.folder)

    def load(self) -> Config:
        data: dict[Any, Any] = {
            key: {} if value is None and _cannot_be_off(key) else value
            for key, value in self.data.items()
            if not str(key).startswith("x-")  # these only hold anchors
        }
        if data.get("policies"):
            return _with_policies(data, self.source, self.folder)
        return _complete(data, self.source, self.folder, compatibility.ANY_RUN)

    def under(self, defaults_version: int) -> "Draft":
        """With those defaults, unless it names its own."""
        return self._replace(data={"defaults_version": defaults_version} | self.data)


def _with_policies(stated: dict[Any, Any], source: Source, folder: Path) -> Config:
    """Each policy that learns is checked as a run of its own."""
    learning, stated = {}, _plain(stated)
    for name, policy in _complete(stated, source, folder, ()).policies.items():
        if policy.frozen is not None:
            continue
        place = ("policies", name)
        own = {key[2:]: at for key, at in source.places.items() if key[:2] == place and key[2:]}
        try:
            own_source = Source(source.name, source.places | own)
            learning[name] = config = _complete(stated_for(stated, policy), own_source, folder, ())
        except UsageError as error:
            raise UsageError(f"{error} (policy {name})") from None
        config._policy_name = name
        for section in OWN_SECTIONS:  # with their paths made absolute
            values = getattr(config, section).model_dump(exclude_unset=True)
            stated["policies"][name][section] = {k: values[k] for k in getattr(policy, section)}
    most = {key: [attrgetter(key)(own) for own in learning.values()] for key in _LARGEST_COUNTS}
    shared = {key: max(values) for key, values in most.items() if values and None not in values}
    if any(own.exploration.warmup == "held" for own in learning.values()):
        shared["exploration.warmup"] = "held"  # or that policy would act with no warm-up at all
    config = _complete(stated, source, folder, (), shared)
    config._learning_policies = learning
    compatibility.WITH_POLICIES.check(config)
    for own_config, rules in product(learning.values(), compatibility.ANY_RUN):
        rules.check(own_config)
    return config


def _complete(
    stated: dict[Any, Any],
    source: Source,
    folder: Path | None,
    rules: Iterable[Rules],
    other_defaults: Mapping[str, Any] = {},
) -> Config:
    """With its defaults, and checked."""
    data, named = _plain(stated), stated.get("defaults_version")
    defaults = defaults_of(
        next((n for n in range(1, NEWEST_VERSION) if n == named), NEWEST_VERSION)
    )
    implied = implied_by(data, defaults) | dict(other_defaults)
    filled = [key for key, value in implied.items() if _fill(data, key, value)]
    config = validate(Config, data, source, folder)
    for path, _, name in (key.rpartition(".") for key in filled if "." in key):
        attrgetter(path)(config).model_fields_set.discard(name)
    for each in rules:
        each.check(config)
    return config


def _fill(data: Any, key: str, value: Any) -> bool:
    """Set it, unless it is stated or its section is off."""
    kind: Any = Config
    *path, last = key.split(".")
    for name in path:
        if name not in data and kind.default_of(name) is not None:
            data[name] = {}
        data, kind = data.get(name), kind.section_under(name)
        if not isinstance(data, dict):
            return False
    if is_missing := last not in data:
        data[last] = value
    return is_missing


def _cannot_be_off(key: Any) -> bool:
    """Such a section has its defaults if nothing stands under it."""
    section = Config.section_under(key)
    return section is not None and Config.model_fields[key].annotation is section


def read_draft(config: ConfigLike) -> Draft:
    if isinstance(config, Mapping):
        return Draft(_plain(config), Source(), Path.cwd())
    path = find_config(config)
    folder = Path.cwd() if path in shipped_configs().values() else path.parent
    data, source = read_file(path, "config", "lexci init writes one")
    refuse_their_config(data, path)
    return Draft(data, source, folder)


def load_config(config: ConfigLike, overrides: Iterable[Override] = ()) -> Config:
    return read_draft(config).changed(overrides).load()


def load_stored_config(file: Path, overrides: Iterable[Override] = ()) -> Config:
    """One that lexci wrote. Those of the first release name no version of their defaults."""
    return read_draft(file).under(1).changed(overrides).load()


def load_learner_settings(title: str, **sections: Mapping[str, Any]) -> Config:
    """The `algorithm` and the `replay` of a learner that is made in Python, outside any run."""
    stated = {**sections, "fleet": {"minions": 0}}
    return _complete(stated, Source(title), None, compatibility.ANY_LEARNER)


def dump_config(config: Config) -> str:
    return yaml_reader.dump(config.stored())


def validate(kind: type[_Kind], data: Any, source: Source, folder: Path | None = None) -> _Kind:
    """An instance of a section, or a UsageError of one line."""
    try:
        loaded = kind.model_validate(_plain(data), context={"folder": folder or Path.cwd()})
    except ValidationError as error:
        # A mistyped key often causes other errors, so it goes first.
        first = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        key, message = _word(kind, dict(first))
        raise UsageError(printable(f"{source.locate(key)}: {message}")) from None
    if isinstance(loaded, Document):
        loaded._source = source
    return loaded


def _plain(value: Any) -> Any:
    """A copy with the types that YAML would give, for configs that come from Python."""
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, PathLike):
        return fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def read_file(path: Path, noun: str, advice: str) -> tuple[dict[Any, Any], Source]:
    try:
        with path.open("rb") as file:
            content = file.read(limits.YAML_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if len(content) > limits.YAML_BYTES:
        raise UsageError(f"{path}: larger than {limits.YAML_BYTES:,} bytes; is it a {noun}?")
    data, places = yaml_reader.parse(decode(content), lambda line: f"{path}:{line}")
    if data is not None and not isinstance(data, dict):
        raise UsageError(f"{path}:1: a {noun} is lines of key: value; {advice}")
    return data or {}, Source(f"{path}:1", places)


def _apply(override: Override, data: dict[Any, Any], source: Source) -> None:
    path = tuple(override.key.split("."))
    for depth, name in enumerate(path[:-1], start=1):
        if data.get(name) is None:
            data[name] = {}
            source.places[path[:depth]] = override.origin
        if not isinstance(data := data[name], dict):
            raise UsageError(f"{override.origin}: {'.'.join(path[:depth])} has no keys under it")
    # An index is a number in a file and text in a dotted key.
    data[next((key for key in data if str(key) == path[-1]), path[-1])] = _plain(override.value)
    source.places = {key: at for key, at in source.places.items() if key[: len(path)] != path}
    source.places[path] = override.origin


def all_keys(kind: Any, prefix: str = "") -> Iterable[str]:
    for key in kind.model_fields:
        yield prefix + key
        if key != "policies" and (inner := kind.section_under(key)):  # which repeats the others
            yield from all_keys(inner, f"{prefix}{key}.")


_EXPECTED = {
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "bool_type": "true or false",
    "string_type": "text",
    "list_type": "a list in square brackets",
    "dict_type": "a section with keys under it",
    "model_type": "a section with keys under it",
    "greater_than": "above {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "less_than": "below {lt:g}",
    "less_than_equal": "at most {le:g}",
    "too_short": "a list of at least {min_length} values",
    "too_long": "a list of at most {max_length} values",
    "literal_error": "{expected}",
}


def _word(kind: Any, error: dict[str, Any]) -> tuple[list[Any], str]:
    """The key that a pydantic error is about, and the message."""
    path, context, found = list(error["loc"]), error.get("ctx", {}), error["input"]
    if "[key]" in path:
        path = path[: path.index("[key]")]
        return path, f"the key {'.'.join(map(str, path))} must be text; put it in quotes"
    key = ".".join(map(str, path))
    if error["type"] in ("extra_forbidden", "invalid_key"):
        word = str(path[-1])
        if elsewhere := [k for k in all_keys(kind) if f".{k}".endswith(f".{word}")]:
            return path, f"unknown key {key}; did you mean {' or '.join(elsewhere)}, indented so?"
        for name in path[:-1]:
            kind = kind.section_under(name) or kind  # a name of the user's, as under task.track
        return path, f"unknown key {key}; {suggestion(word, kind.model_fields)}"
    if error["type"] == "missing":
        return path, f"{key} is missing; add it"
    if isinstance(cause := context.get("error"), Conflict):
        path += filter(None, cause.key.split("."))
        return path, f"{'.'.join(path)} {cause}"
    expected = _EXPECTED.get(error["type"], "").format(**context).replace("'", "")
    problem = cause or (f"must be {expected}" if expected else f"is wrong: {error['msg']}")
    shown = "null" if found is None else str(found).lower() if type(found) is bool else repr(found)
    return path, f"{key} {problem}, not {shown:.80}{_hint(error['type'], found)}"


def _hint(problem: str, found: Any) -> str:
    """The fix for a value that was probably meant right."""
    if problem == "model_type" and isinstance(found, bool):
        return "; {} turns it on with its defaults" if found else "; null turns it off"
    if not (isinstance(found, str) and problem.endswith("_type")):
        return ""
    if found.lower() == "none":
        return "; YAML's word for None is null"
    if problem in ("int_type", "float_type") and re.fullmatch(r"[-+]?[0-9][0-9.,eE +-]*", found):
        return "; write it like 1500 or 0.25, without quotes, commas or spaces"
    return "; put a space after each colon" if re.match(r"\w+:\S", found) else ""
