"""lexci convert."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from lexci.cli.command import add_command, say


def register(commands: Any) -> None:
    parser = add_command(commands, "convert", _convert, "turn a LExCI 2 config into one of ours")
    parser.add_argument("config", type=Path, metavar="LEXCI2_CONFIG")
    parser.add_argument("--out", required=True, type=Path, metavar="CONFIG", help="a new file")


def _convert(arguments: Namespace) -> None:
    from lexci.legacy.convert import convert_config

    say(convert_config(arguments.config, arguments.out).report())
    say(f"\nWrote {arguments.out}. Its comments say the same.")
