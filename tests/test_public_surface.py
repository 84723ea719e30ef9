"""What programs may rely on stays for good. Lines are added to the list, and never changed."""

import argparse
import contextlib
import inspect
import json
import shutil
from dataclasses import asdict, fields
from typing import Literal, get_args, get_origin

import pytest

import lexci
from lexci.app import evaluation
from lexci.cli import master, minion, tool
from lexci.config.learners import LEARNERS
from lexci.config.recording_map import RecordingMap
from lexci.config.schema import Config
from lexci.config.shipped import shipped_configs
from lexci.core.job import Exploration
from lexci.core.layers import Dense
from lexci.core.learner import Advice
from lexci.core.signals import Signal
from lexci.core.status import CurvePoint, MinionStatus, PolicyStatus, RunStatus
from lexci.master.persistence.tally import Tally
from lexci.offline.evaluation.report import Estimate, Evaluation
from lexci.wire.v1 import data_pb2, minion_pb2, operator_pb2, storage_pb2
from tests.master.rig import FakeLearner, Rig
from tests.processes import ROOT, read_csv, read_summary

LIST = ROOT / "tests/fixtures/public_surface.txt"

# The members that docs/api.md lists. `__init__` where users make one; `*` for every field.
OFF_POLICY = (
    "__init__ train train_on_given_batch train_on_replay_memory add_to_replay_memory "
    "add_demonstrations get_replay_memory_size make_batch q_values policy"
)
MEMBERS = {
    **dict.fromkeys((lexci.DDPG, lexci.TD3, lexci.SAC), OFF_POLICY),
    lexci.PPO: "__init__ train_on_given_batch make_batch values policy",
    lexci.Spec: "from_spaces period observations action choices",
    lexci.Policy: "act sample priors_and_value reset spec version "
    "input_mean input_scale input_clip trunk heads",
    lexci.Episode: "__init__ * total_reward success",
    lexci.Batch: "__init__ * take",
    lexci.Recording: "__init__ *",
    lexci.Takeover: "__init__ *",
    lexci.Limits: "*",
    lexci.EpisodeRequest: "*",
    Signal: "* shape",
    Dense: "*",
    Exploration: "kind sigma theta random_steps",
    Evaluation: "*",
    Estimate: "*",
}


def arguments(name, function):
    yield f"python {name}()"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters):
        if parameter.kind is not parameter.VAR_KEYWORD:
            yield f"python {name}({parameter.name}=)"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"python {name}({parameter.name}) is argument {place + 1}"
        if parameter.default is not parameter.empty:
            yield f"python {name}({parameter.name}) is optional"


def python_lines():
    for name in lexci.__all__:
        is_function = inspect.isfunction(thing := getattr(lexci, name))
        yield from arguments(name, thing) if is_function else [f"python {name}"]
    for kind, members in MEMBERS.items():
        given = inspect.signature(kind).parameters  # each is kept as an attribute
        for member in members.replace("*", " ".join(given)).split():
            name, found = f"{kind.__name__}.{member}", getattr(kind, member, None)
            if inspect.isfunction(found) or inspect.ismethod(found):
                yield from arguments(name, found)
            elif member in given or found is not None:
                yield f"python {name}"


def choices(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return [choice for inner in get_args(annotation) for choice in choices(inner)]


def key_lines(section, prefix):
    for key, field in section.model_fields.items():
        yield f"{prefix}{key}"
        yield from (f"{prefix}{key}: {choice}" for choice in choices(field.annotation))
        if not field.is_required():
            yield f"{prefix}{key} is optional"
        if inner := section.section_under(key):
            yield from key_lines(inner, f"{prefix}{key}.")


def command_lines(parser):
    yield f"command {parser.prog}"
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for inner in action.choices.values():
                yield from command_lines(inner)
        elif action.help != argparse.SUPPRESS and action.dest != "help":
            for word in action.option_strings or [action.metavar]:
                yield f"command {parser.prog} {word}"
                yield from (f"command {parser.prog} {word} {one}" for one in action.choices or ())


def message_lines(message):
    for field in message.fields:
        kind = getattr(field.message_type or field.enum_type, "name", f"type {field.type}")
        yield f"proto {field.full_name} = {field.number}: {'repeated ' * field.is_repeated}{kind}"
    for inner in message.nested_types:
        yield from message_lines(inner)


def proto_lines(file):
    for message in file.message_types_by_name.values():
        yield from message_lines(message)
    for enum in file.enum_types_by_name.values():
        yield from (f"proto {enum.full_name}.{v.name} = {v.number}" for v in enum.values)
    for service in file.services_by_name.values():
        for call in service.methods:
            yield f"proto {call.full_name}({call.input_type.name}): {call.output_type.name}"


def json_lines(place, value, names=()):
    """A user's own `names`, such as those of signals, stand as NAME."""
    for item in value if isinstance(value, list) else [value]:
        for key, inner in item.items() if isinstance(item, dict) else ():
            yield (line := f"{place}{'NAME' if key in names else key}")
            yield from json_lines(f"{line}.", inner, names)


class Advising(FakeLearner):
    def advice(self):
        return Advice(excitation=0.01)


def run_lines(folder):
    """From a scripted run, whose learner only counts."""
    sections = {"baseline": {"controller": "bench:Pid"}, "validation": {"episodes": 1}}
    with contextlib.closing(Rig(folder, Advising(), **sections)) as rig:
        rig.add()
        rig.train()
    yield from json_lines("key summary.json ", read_summary(folder))
    for table in ("log.csv", "validation.csv"):
        yield from (f"column {table} {name}" for name in read_csv(folder / table)[0])
    yield from (f"column log.csv {name}" for name in Tally().row(1.0, on_policy=True))


def eval_lines(folder):
    run, gain = (
        shutil.copytree(ROOT / "tests/fixtures/stored/v2/run", folder),
        "target.perturb.gain",
    )
    with evaluation.Evaluation(evaluation.Request(run, episodes=2, vary=[f"{gain}=1.1"])) as done:
        done.run(lambda _: False)
        done.run_grid(lambda _: None)
        stored = json.loads(done.keep().read_bytes())
    result = stored["result"]
    # These repeat the layout of the top level.
    for scores in (result["baseline"], *result["grid"]):
        for key in scores.keys() & result.keys():
            del scores[key]
    result["difference"] = {"return_mean": result["difference"]["return_mean"]}
    yield from json_lines("key eval --json ", result, ("flow", "valve", gain))
    yield from (f"key evaluations/N.json {key}" for key in stored)


def printed_lines():
    lists = {"minions": [MinionStatus("")], "policies": [PolicyStatus("", [], "")]}
    status = RunStatus(training_curve=[CurvePoint(0, 0)], **lists)
    yield from json_lines("key status --json ", asdict(status))
    yield from (f"key ope --json {field.name}" for field in fields(Evaluation))
    yield from (f"key ope --json estimates.NAME.{field.name}" for field in fields(Estimate))


@pytest.fixture(scope="module")
def surface(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surface")
    outputs = *run_lines(folder / "scripted"), *eval_lines(folder / "scored"), *printed_lines()
    return [*input_lines(), *outputs]


def input_lines():
    yield from python_lines()
    yield from key_lines(Config, "config ")
    yield from (f"config algorithm.name: {name}" for name in LEARNERS.own)
    yield from key_lines(RecordingMap, "map ")
    yield from (f"shipped {name}" for name in shipped_configs())
    for program in (tool, master, minion):
        yield from command_lines(program.make_parser())
    for module in (data_pb2, minion_pb2, operator_pb2, storage_pb2):
        yield from proto_lines(module.DESCRIPTOR)


def missing(lines, among):
    return "\n".join(sorted(set(lines) - set(among)))


def test_all_that_was_released_is_still_there(surface):
    gone = missing(LIST.read_text().splitlines(), surface)
    assert not gone, f"programs rely on these; bring them back:\n{gone}"


def test_nothing_becomes_public_unnoticed(surface):
    new = missing(surface, LIST.read_text().splitlines())
    assert not new, f"if these are to stay for good, add them to {LIST.name}:\n{new}"
