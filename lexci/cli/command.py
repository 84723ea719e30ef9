"""What the three commands share: arguments, messages and exit statuses."""

import argparse
import contextlib
import json
import logging
import os
import shutil
import sys
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from lexci.core.address import Address
from lexci.core.errors import INTERRUPTED, LexciError, UsageError
from lexci.core.installing import FULL_INSTALL
from lexci.core.shell import command_line, with_comment
from lexci.core.text import printable
from lexci.core.version import __version__

if TYPE_CHECKING:
    from lexci.config.loader import Override
    from lexci.config.schema import Config

_NOT_IN_THE_LIGHT_INSTALL = (
    "cryptography",
    "grpc_health",
    "numba",
    "plotly",
    "psutil",
    "ray",
    "safetensors",
    "scipy",
    "tensorboard",
    "threadpoolctl",
    "torch",
    "tornado",
)


class Parser(argparse.ArgumentParser):
    """Also of each subcommand. A shortened flag is refused: a new flag could make it ambiguous."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        takes_config = "--set" in self.format_usage()
        if message.startswith("unrecognized") and takes_config:
            message += "; a key of the config is changed with --set KEY=VALUE"
        raise UsageError(f"{message}; see {self.prog} --help")


def program_parser(name: str, description: str) -> Parser:
    parser = Parser(prog=name, description=description)
    parser.add_argument("--version", action="version", version=f"lexci {__version__}")
    return parser


def add_command(
    commands: Any, name: str, handler: Callable[[argparse.Namespace], int | None], purpose: str
) -> Parser:
    parser: Parser = commands.add_parser(name, help=purpose, description=purpose)
    parser.set_defaults(handler=handler)
    return parser


def address(text: str) -> str:
    try:
        return str(Address.parse(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text} {error}") from None


def path(text: str) -> Path:
    """cmd.exe leaves a ~ as it is, and so does bash in --out=~/name."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (calm about an unknown user)


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} on, not {text}")
        return int(text)

    return whole_number


def add_set(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a key of the config, such as algorithm.gamma=0.99; may be repeated",
    )


def overrides(arguments: argparse.Namespace) -> "list[Override]":
    from lexci.config.loader import Override

    return [Override.parse(text) for text in arguments.set]


def add_arm(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--arm", action="store_true", help="let hardware move without asking")


def arming(arguments: argparse.Namespace) -> "Callable[[Config], bool]":
    def ask(config: "Config") -> bool:
        if arguments.arm or not (sys.stdin and sys.stdin.isatty()):
            return bool(arguments.arm)
        target = printable(config.target.device or config.target.address)
        print(f"{target} is hardware and is about to move.", file=sys.stderr)
        question = "Is the bench ready and clear? Type yes to arm it: "
        print(question, end="", file=sys.stderr, flush=True)
        answer = ""
        try:
            answer = sys.stdin.readline()
        finally:
            if not answer.endswith("\n"):  # Ctrl-C or Ctrl-D
                print(file=sys.stderr)
        return answer.strip().lower() in ("y", "yes")

    return ask


def spelling(program: str) -> str:
    """How to type one of this environment's programs, also when it is not activated."""
    own, found = shutil.which(program, path=sysconfig.get_path("scripts")), shutil.which(program)
    if own is None or Path(program).is_absolute() or (found and Path(own).samefile(found)):
        return program
    return shortened(Path(own).with_name(program))


def shortened(file: Path) -> str:
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)


def say(line: str, error: bool = False) -> None:
    """Print, also after the terminal has gone: a run must still end in good order then."""
    with contextlib.suppress(OSError):
        print(line, file=sys.stderr if error else sys.stdout, flush=True)


def say_json(data: Any, indent: int | None = None) -> None:
    """JSON has no infinity and no NaN, so those become null."""
    say(json.dumps(json.loads(json.dumps(data), parse_constant=lambda _: None), indent=indent))


def say_next(steps: dict[str, list[str]]) -> None:
    """Commands to copy, by their purpose."""
    for purpose, (program, *rest) in steps.items():
        for line in with_comment(command_line([spelling(program), *rest]), purpose):
            say(f"  {printable(line)}")


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        text = ("warning: " if warning else "") + printable(record.getMessage())
        say(f"{time.strftime('%H:%M:%S')} {text}", error=True)


def warn_once() -> None:
    """From now on, a message that has been printed is left out."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(said)
        said.add(record.getMessage())
        return len(said) > before

    for handler in logging.getLogger("lexci").handlers:
        handler.addFilter(is_new)


def entry_point(main: Callable[[], int | None]) -> Callable[[], NoReturn]:
    return lambda: _run(main)


def _run(command: Callable[[], int | None]) -> NoReturn:
    """Run a command, and end the process with one line for an error that is the user's to fix."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError):
            stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    logger = logging.getLogger("lexci")
    logger.addHandler(_Lines())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        status = command() or 0
    except LexciError as error:
        say(f"error: {printable(str(error))}", error=True)
        status = error.exit_status
    except OSError as error:
        place = (
            f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        )
        say(f"error: {printable(place + (error.strerror or str(error)))}", error=True)
        status = 1
    except ModuleNotFoundError as error:
        if (missing := (error.name or "").partition(".")[0]) not in _NOT_IN_THE_LIGHT_INSTALL:
            raise
        problem = f"this needs {missing}, which the light install lacks"
        say(f"error: {problem}; {FULL_INSTALL}", error=True)
        status = UsageError.exit_status
    except KeyboardInterrupt:
        status = INTERRUPTED
    sys.exit(status)
