"""What programs may rely on stays for good. Lines are added to the list, and never changed."""

import argparse
import inspect
from typing import Literal, get_args, get_origin

import lexci
from lexci.cli import master, minion, tool
from lexci.config.learners import LEARNERS
from lexci.config.recording_map import RecordingMap
from lexci.config.schema import Config
from lexci.config.shipped import shipped_configs
from lexci.core.job import Exploration
from lexci.core.layers import Dense
from lexci.core.spec import Signal
from lexci.offline.evaluation.report import Estimate, Evaluation
from lexci.wire.v1 import data_pb2, minion_pb2, operator_pb2, storage_pb2
from tests.processes import ROOT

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
        fields = inspect.signature(kind).parameters  # each is kept as an attribute
        for member in members.replace("*", " ".join(fields)).split():
            name, found = f"{kind.__name__}.{member}", getattr(kind, member, None)
            if inspect.isfunction(found) or inspect.ismethod(found):
                yield from arguments(name, found)
            elif member in fields or found is not None:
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


def surface():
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


def test_all_that_was_released_is_still_there():
    gone = missing(LIST.read_text().splitlines(), surface())
    assert not gone, f"programs rely on these; bring them back:\n{gone}"


def test_nothing_becomes_public_unnoticed():
    new = missing(surface(), LIST.read_text().splitlines())
    assert not new, f"if these are to stay for good, add them to {LIST.name}:\n{new}"
