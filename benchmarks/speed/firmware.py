"""What the C runtime costs on a Cortex-M4F, in instructions and in flash.

Instructions, not cycles: QEMU counts them, and a loop of known length gives the scale. Each figure
is the most that any of 200 calls took, for a 3-64-64-1 policy with ReLU. An inference is the C
export's policy_act: checks, scaling, network and action limits. The export's self-test must pass on
the chip, and plain loops must give the same actions. The valve and the motor are tracking policies
with the layers and inputs of the model-based learner; their counts include errors and integrals.

The flash is code and initial data of a program with every function of lexci.h and nothing else,
including all that they take from libm and libc (newlib-nano): with its switches off, and with each.
"""

import re
import socket
import struct
import subprocess
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import gymnasium
import numpy as np

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import PATIENCE, Lab
from lexci.core.layers import Activation, Dense
from lexci.core.policy import MEAN, Policy
from lexci.core.spec import Loop, Spec, Track
from lexci.export.blob import RUNTIME_FOLDER
from lexci.export.formats import export, find_format
from lexci.export.samples import Pool
from lexci.export.saving import save
from minion_stubs.firmware import emulate

_KNOWN_INSTRUCTIONS = 200_000
_SWITCHES = ("LEXCI_DISCRETE", "LEXCI_RECURRENT", "LEXCI_TRACKING")


@dataclass(frozen=True)
class Size:
    optimise: str = "-O2"  # as the firmware is built


SHORT = Size()


def measure(lab: Lab, size: Size) -> Result:
    if missing := emulate.missing_tools():
        raise RuntimeError(f"{', '.join(missing)} not found; apt install {emulate.PACKAGES}")
    inference, step, plain = _instructions(lab.new_path("counts"), size, _pendulum())
    valve, motor = (_instructions(lab.new_path("counts"), size, _tracking(n)) for n in (1, 2))
    flash, symbols = _flash(lab.new_path("flash"), size)
    figures = [
        Figure("instructions for an inference", inference, at_most=13_000),
        Figure("with Gaussian noise and the recorder", step),
        Figure("with plain loops instead of the runtime", plain),
        Figure("instructions for the valve's tracking policy", valve[0], at_most=13_000),
        Figure("the valve's with held noise and the recorder", valve[1]),
        Figure("instructions for the motor's tracking policy", motor[0], at_most=14_000),
        Figure("the motor's with held noise and the recorder", motor[1]),
        Figure("bytes of flash for the runtime, with libm and libc", flash, at_most=7_999),
        *(Figure(f"with {name}", _flash(lab.new_path(name), size, name)[0]) for name in _SWITCHES),
    ]
    return Result(figures, {"bytes_by_symbol": symbols})


def _pendulum() -> Policy:
    plant = gymnasium.make("Pendulum-v1")
    policy = _policy(Spec.from_spaces(plant.observation_space, plant.action_space), 64, "tanh")
    return policy.replace(
        input_mean=np.array([-0.3, 0.1, 0.2]), input_scale=np.array([0.7, 0.6, 3.0])
    )


def _tracking(actions: int) -> Policy:
    """Each action has a tracked signal, and the plant shows its reference."""
    spec = Spec.from_spaces(*(gymnasium.spaces.Box(-8, 8, (n * actions,)) for n in (2, 1)))
    tracks = tuple(Track(2 * n, 2 * n + 1, tolerance=1.0) for n in range(actions))
    loop = Loop(history=8, action_history=16, tracks=tracks)
    return _policy(replace(spec, loop=loop), 24 + 2 * actions, "linear")


def _policy(spec: Spec, width: int, ending: Activation) -> Policy:
    rng = np.random.default_rng(0)
    *trunk, head = (
        Dense(
            rng.normal(0, inputs**-0.5, (outputs, inputs)).astype(np.float32),
            rng.normal(0, 0.1, outputs).astype(np.float32),
            "relu" if outputs == width else ending,
        )
        for inputs, outputs in pairwise([spec.input_size, width, width, spec.action.size])
    )
    return Policy(
        spec=spec,
        version=1,
        input_mean=np.zeros(spec.input_size),
        input_scale=np.full(spec.input_size, 8.0),
        input_clip=10.0,
        trunk=tuple(trunk),
        heads={MEAN: head},
    )


def _instructions(folder: Path, size: Size, policy: Policy) -> list[int]:
    save(export(policy, find_format("c"), Pool(policy.spec)).content, folder)
    arrays = {"mean": policy.input_mean, "scale": policy.input_scale}
    for index, layer in enumerate((*policy.trunk, policy.heads[MEAN])):
        arrays |= {f"weight{index}": layer.weight.ravel(), f"bias{index}": layer.bias}
    lines = [f"static const float {n}[] = {{{str(v.tolist())[1:-1]}}};" for n, v in arrays.items()]
    (folder / "plain_weights.h").write_text("\n".join(lines) + "\n")

    sources = [Path(__file__).with_name("firmware_counts.c"), "mps2.c", *folder.glob("*.c")]
    firmware = emulate.build(
        folder,
        f"RUNTIME={folder}",
        f"SOURCES={' '.join(map(str, sources))}",
        f"OPTIMISE={size.optimise} -DPOLICY_NO_MAIN",
        f"LEXCI_TRACKING={int('tracking' in policy.traits)}",
    )
    with (
        emulate.emulated(firmware) as address,
        socket.create_connection(("127.0.0.1", urlsplit(address).port), PATIENCE) as uart,
    ):
        uart.sendall(b"\n")
        known, *counts, wrong = struct.unpack("<5I", uart.makefile("rb").read(20))
    if wrong:
        raise RuntimeError(f"{wrong} results on the chip are wrong")
    return [round(count * _KNOWN_INSTRUCTIONS / known) for count in counts]


def _flash(folder: Path, size: Size, *switches: str) -> tuple[int, dict[str, int]]:
    settings = [f"{name}={int(name in switches)}" for name in _SWITCHES]
    header = str(RUNTIME_FOLDER / "lexci.h")
    command = ["arm-none-eabi-gcc", "-E", *(f"-D{setting}" for setting in settings), header]
    functions = re.findall(r"\b(lexci_\w+)\(", subprocess.check_output(command, text=True))
    roots = " ".join(f"-Wl,--require-defined={name}" for name in functions)
    program = emulate.build(
        folder,
        f"SOURCES={RUNTIME_FOLDER / 'lexci.c'}",
        f"OPTIMISE={size.optimise} {roots} -Wl,--entry=lexci_init",
        *settings,
    )
    text, data = subprocess.check_output(["arm-none-eabi-size", program]).split()[6:8]
    listing = subprocess.check_output(["arm-none-eabi-nm", "--size-sort", program], text=True)
    symbols = {name: int(count, 16) for count, _, name in map(str.split, listing.splitlines())}
    return int(text) + int(data), symbols
