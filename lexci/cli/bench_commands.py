"""The commands that are typed at the bench: init, check, eval and clear."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lexci.cli import command, eval_command
from lexci.cli.command import say
from lexci.cli.tables import aligned
from lexci.core.errors import LexciError
from lexci.core.shell import command_line
from lexci.core.text import printable

if TYPE_CHECKING:
    from lexci.config.schema import Config


def register(commands: Any) -> None:
    init = command.add_command(commands, "init", _init, "write a starter config and stub")
    init.add_argument(
        "folder",
        nargs="?",
        type=command.path,
        default=Path(),
        metavar="FOLDER",
        help="default: the current one",
    )
    init.add_argument(
        "--kind",
        choices=(
            "stepped",
            "tracking",
            "on_device",
            "goal",
            "fmu",
            "can",
            "modbus",
            "opcua",
            "xcp",
            "signals",
        ),
        default="stepped",
        help="stepped (default): a Python class that the minion steps; tracking: the same, as a "
        "control loop with a setpoint and a PID to beat; goal: the same, with HER; "
        "on_device: a device that runs the policy; fmu: a model; can: a plant on a CAN bus; "
        "modbus: one on Modbus; opcua: one on OPC UA; xcp: an ECU with an A2L file; "
        "signals: a plant behind a driver of yours",
    )

    check = command.add_command(
        commands, "check", _check, "try a config and its target before a run"
    )
    check.add_argument("config", metavar="CONFIG", help="a YAML file, or a shipped one")
    check.add_argument("--steps", type=command.at_least(1), default=20, help="to try (default: 20)")
    check.add_argument(
        "--read-only",
        action="store_true",
        help="show the live value, unit and round-trip time of each of a bench's named signals. "
        "This writes nothing to the bench, and needs no arming",
    )

    eval_command.register(commands)

    clear = command.add_command(commands, "clear", _clear, "let a latched bench move again")
    clear.add_argument("config", metavar="CONFIG", help="the bench's")

    for parser in (check, clear):
        command.add_set(parser)
    command.add_arm(check)


def _init(arguments: Namespace) -> None:
    from lexci.app.starter import write_starter

    config, *stub, _ = write_starter(arguments.folder, arguments.kind)
    say(f"Wrote {', '.join(map(str, (config, *stub)))}.")
    say("They train as they are, and YOURS marks what to replace. Next:")
    for plant in (path for path in stub if path.name == "plant.py"):
        command.say_next({"in a second terminal": [sys.executable, str(plant)]})
    say(f"  {command_line([command.spelling('lexci'), 'check', str(config)])}")
    say(f"  {command_line([command.spelling('lexci-master'), str(config)])}")


def _check(arguments: Namespace) -> None:
    from lexci.app.checking import check
    from lexci.config.loader import load_config

    config = load_config(arguments.config, command.overrides(arguments))
    if arguments.read_only:
        _show_live_signals(config, arguments.steps)
        return
    for finding in check(config, arguments.steps, command.arming(arguments)):
        say(printable(finding))
    program, *words = ("lexci", "sweep") if config.sweep else ("lexci-master",)
    words = [command.spelling(program), *words, arguments.config]
    words += [word for change in arguments.set for word in ("--set", change)]
    words += ["--insecure"] * config.legacy.exposed
    say(f"Ready to train: {printable(command_line(words))}")


def _show_live_signals(config: "Config", reads: int) -> None:
    from lexci.app import live_signals

    found = live_signals.read_live(config, reads)
    table = [list(map(printable, row)) for row in live_signals.rows(found)]
    for line in (*aligned(table, left=3), *live_signals.remarks(config, found)):
        say(line)
    say("Nothing was written to the bench.")
    if problems := live_signals.problems(found):
        raise LexciError("; ".join(problems))


def _clear(arguments: Namespace) -> None:
    from lexci.config.loader import load_config
    from lexci.minion.latch import Device

    device = Device(load_config(arguments.config, command.overrides(arguments)))
    latches = device.latches()
    device.clear()
    for latch, reason in latches.items():
        scope = "" if device.owns(latch) else ". It still holds for the config that has set it"
        say(f"Cleared the latch of {printable(reason)}{scope}")
    if not latches:
        say("The bench is not latched.")
