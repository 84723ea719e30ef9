"""A policy as a folder of C that compiles alone, or as the blob that such code can load later."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from string import Template

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import LexciError
from lexci.core.layers import GRU
from lexci.core.loop_state import input_places
from lexci.core.policy import Policy
from lexci.core.text import printable
from lexci.export.blob import RUNTIME_FOLDER, TRAITS, policy_blob
from lexci.export.formats import Exporter, Folder
from lexci.export.labels import labels, reference_labels
from lexci.export.samples import Samples, action_inputs
from lexci.export.verification import (
    MEMORY_TOLERANCE,
    STATE_TOLERANCE,
    TOLERANCE,
    Answers,
    near_thresholds,
    near_ties,
    tolerance,
)

_TEMPLATES = Path(__file__).with_name("c_templates")
_COMPILERS = ("cc", "gcc", "clang")  # not $CC, which may build for another machine
_SELF_TEST_ROWS = 32
_SELF_TEST_STEPS = 16  # of one stretch, so that a reset is among the rows
_SELF_TEST_VALUES = 4096  # so that it fits a small device
_WORDS_A_LINE = 6


def _folder(blob: bytes, policy: Policy, samples: Samples) -> Folder:
    spec, residual = policy.spec, bool(policy.spec.loop.max_correction)
    words = [f"{{0x{word:08X}u}}," for word in np.frombuffer(blob, "<u4").tolist()]
    lines = [words[at : at + _WORDS_A_LINE] for at in range(0, len(words), _WORDS_A_LINE)]
    memory, units = samples.memory.shape[1], sum(u.size for u in policy.trunk if isinstance(u, GRU))
    widths = [layer.size if isinstance(layer, GRU) else layer.bias.size for layer in policy.trunk]
    places, loop = input_places(spec), spec.loop
    given = reference_labels(spec)
    fields = {
        "version": policy.version,
        "observations": spec.observation_size,
        "observation_names": _comments(labels(spec.observations)),
        "actions": spec.action.size,
        "action_names": _comments(labels([spec.action])),
        "tracking": int("tracking" in policy.traits),
        "references": len(given),
        "reference_names": f"{_comments(given)}\n" * bool(given),
        "first_action": places.observations.max() + 1,
        "earlier_actions": places.all_actions.size,
        "integrals": len(loop.tracks),
        "state_tolerance": f"{STATE_TOLERANCE}f",
        "period": f"\n#define POLICY_PERIOD_SECONDS {spec.period!r}\n" if spec.period else "",
        "base_note": "`base_action` is the existing controller's, which this policy corrects."
        if residual
        else "Give NULL for `base_action`: only a residual policy has one.",
        "inputs": spec.input_size,
        "choices": spec.choices,
        "first_choices": ", ".join(str(value.first) for value in spec.discrete),
        "memory": memory,
        "action_inputs": action_inputs(policy),
        "width": max([spec.choices, *widths]),
        "recurrent_cells": f" + LEXCI_RECURRENT_CELLS({units}, {action_inputs(policy)})"
        * bool(memory),
        "words": len(words),
        "blob": "\n".join("    " + " ".join(line) for line in lines),
        "is_residual": int(residual),
        "delay": spec.loop.delay,
        "feedback": _first_step_with_feedback(policy, samples),
        "tolerance": _array(tolerance(spec) * (spec.action.high - spec.action.low).ravel()),
        "probability_tolerance": f"{TOLERANCE}f",
        "memory_tolerance": f"{MEMORY_TOLERANCE}f",
        "samples": "\n".join(_test_vectors(policy, samples)),
    }
    files = {name: (RUNTIME_FOLDER / name).read_bytes() for name in ("lexci.c", "lexci.h")}
    for trait in (*policy.traits, *["discrete"] * bool(spec.choices)):
        switch = f"#define LEXCI_{trait.upper()} ".encode()
        files["lexci.h"] = files["lexci.h"].replace(switch + b"0", switch + b"1")
    for name in ("policy.c", "policy.h", "self_test.c"):
        files[name] = Template((_TEMPLATES / name).read_text("utf-8")).substitute(fields).encode()
    return files


def _comments(names: Iterable[str]) -> str:
    """As comments that no name can end, nest or continue with a trigraph."""
    names = (re.sub(r"([*/?])(?=[*/?])", r"\1 ", printable(name)) for name in names)
    return "\n".join(f"/* {index}: {name} */" for index, name in enumerate(names))


def _array(values: Array) -> str:
    return "{" + ", ".join(f"{value!s}f" for value in values.astype(np.float32)) + "}"


def _test_vectors(policy: Policy, samples: Samples) -> Iterator[str]:
    steps, tied = samples.steps, near_ties(policy.spec, samples)
    always = samples.inputs, _bases(samples), samples.own, samples.actions
    optional = samples.probabilities, samples.memory, samples.references
    others = [column for column in optional if column.size]
    near = near_thresholds(policy.spec, samples) if "tracking" in policy.traits else None
    values = sum(column.shape[1] for column in (samples.inputs, *others))
    count = max(1 + bool(samples.memory.size), min(_SELF_TEST_ROWS, _SELF_TEST_VALUES // values))
    for row in np.flatnonzero(steps < _SELF_TEST_STEPS)[:count]:
        fields = [str(steps[row]), *(_array(column[row]) for column in always), str(int(tied[row]))]
        fields += [_array(column[row]) for column in others]
        fields += [] if near is None else [str(int(near[row]))]
        yield f"    {{{', '.join(fields)}}},"


def _first_step_with_feedback(policy: Policy, samples: Samples) -> int:
    loop = policy.spec.loop
    fed_back = (loop.delay or loop.max_change) and "tracking" not in policy.traits
    return loop.delay + 1 if fed_back else len(samples.first)


def _bases(samples: Samples) -> Array:
    return np.zeros_like(samples.actions) if samples.base_actions is None else samples.base_actions


def _run(files: Folder, policy: Policy, samples: Samples) -> dict[str, Answers]:
    compiler = next(filter(shutil.which, _COMPILERS), None)
    if compiler is None:
        return {}
    spec, steps, runtime = policy.spec, samples.steps, f"C ({compiler})"
    with tempfile.TemporaryDirectory(prefix="lexci-") as place:
        folder = Path(place)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        shutil.copy(_TEMPLATES / "check.c", folder)
        given = samples.inputs, _bases(samples), samples.memory_before, samples.references
        np.column_stack([steps, *given]).astype("f4").tofile(folder / "rows")
        sources = ["check.c", "lexci.c", "policy.c"]
        _call([compiler, "-std=c99", "-O1", *sources, "-lm", "-o", "check"], folder, runtime)
        _call([str(folder / "check")], folder, runtime)
        found = np.fromfile(folder / "answers", np.float32).reshape(len(steps), -1)
    sizes = [spec.action.size, spec.choices, samples.memory.shape[1], spec.action.size]
    outputs, probabilities, memory, actions, guided = np.hsplit(found, np.cumsum(sizes))
    whole, context = np.abs(actions - samples.actions), None
    whole[steps >= _first_step_with_feedback(policy, samples)] = 0  # see self_test.c
    if guided.size:
        whole = np.abs(guided[:, : spec.action.size] - samples.actions)
        context = _next_context(policy, guided[:, spec.action.size :])
    elif memory.size:  # the self-test checks the later steps, each from the policy's own memory
        whole[steps > spec.loop.delay] = 0
    tied = np.roll(near_ties(spec, samples), spec.loop.delay) & (steps >= spec.loop.delay)
    whole[np.ix_(tied, spec.entries[0])] = 0
    own = spec.continuous
    whole[:, own] = np.maximum(whole, np.abs(outputs - samples.own))[:, own]
    return {runtime: Answers(whole, outputs, probabilities, memory, actions, context)}


def _next_context(policy: Policy, states: Array) -> Array:
    """The runtime moves the histories of observations and errors on as its next step begins."""
    places, moved = input_places(policy.spec), states.copy()
    for rows in (places.observations[:, places.observations[-1] >= 0], places.errors):
        moved[:, rows[1:]] = states[:, rows[:-1]]
    return moved[:, policy.spec.observation_size :]


def _call(command: list[str], folder: Path, runtime: str) -> None:
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
    except OSError as error:
        problem = f"{command[0]} cannot be run: {error.strerror}"
    else:
        if not done.returncode:
            return
        problem = " ".join(done.stderr.split()) or f"exit status {done.returncode}"
    raise LexciError(f"in {runtime} the export fails: {printable(problem, 300)}; it was not kept")


FOLDER: Exporter[Folder] = Exporter(
    "c", lambda policy, samples: _folder(policy_blob(policy), policy, samples), _run, TRAITS
)
BLOB: Exporter[bytes] = Exporter(
    "blob",
    encode=lambda policy, _: policy_blob(policy),
    run=lambda blob, policy, samples: _run(_folder(blob, policy, samples), policy, samples),
    traits=TRAITS,
)
