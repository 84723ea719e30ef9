"""The commands about a run: status, pause, resume, stop and set-aside."""

import math
import time
from argparse import ArgumentTypeError, Namespace
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Any

from lexci.cli import command
from lexci.cli.command import say
from lexci.core.errors import UsageError
from lexci.core.status import LIVE, STOP_REASONS
from lexci.core.text import counted, printable

if TYPE_CHECKING:
    from lexci.app.operating import Operator
    from lexci.core.episode import Episode

_VERBS = {
    "pause": ("let running episodes finish, and start no new one", "Paused"),
    "resume": ("go on after a pause", "Resumed"),
    "stop": ("truncate running episodes at the next step, and end", "Stopping"),
}


def register(commands: Any) -> None:
    status = command.add_command(commands, "status", _status, "show a run and its minions")
    status.add_argument("--watch", action="store_true", help="keep showing it until it ends")
    status.add_argument("--json", action="store_true", help="print JSON, a line at a time")
    add_run(status)
    for verb, (purpose, _) in _VERBS.items():
        parser = command.add_command(commands, verb, _command, purpose)
        parser.add_argument("--minion", metavar="NAME", help="only this one, not the whole run")
        parser.set_defaults(verb=verb)
        add_run(parser)

    aside = command.add_command(
        commands, "set-aside", _set_aside, "never train on some of a run's episodes again"
    )
    aside.add_argument("run", type=command.path, metavar="RUN", help="its folder")
    aside.add_argument("--reason", required=True, help="kept with the episodes")
    aside.add_argument("--minion", metavar="NAME", help="only this minion's")
    aside.add_argument(
        "--episode", action="append", metavar="ID", help="only this one; may be repeated"
    )
    for word in ("since", "until"):
        purpose = f"only those with a step {word} then, such as 2027-01-31T14:30 in local time"
        aside.add_argument(f"--{word}", type=_moment, metavar="TIME", help=purpose)


def add_run(parser: Any) -> None:
    add = parser.add_argument
    add(
        "run",
        nargs="?",
        type=command.path,
        metavar="RUN",
        help="default: the live one in runs/, or the newest",
    )
    add("--master", type=command.address, metavar="HOST:PORT", help="instead of a run folder")
    add("--join", type=command.path, metavar="FILE", help="operator.json from the run folder")


def _moment(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise ArgumentTypeError(f"{text} is no time such as 2027-01-31T14:30") from None


def operator_of(arguments: Namespace) -> "Operator":
    from lexci.app.operating import Operator, meant_run
    from lexci.app.serving import choose_endpoint

    if arguments.master or arguments.join:
        if arguments.run:
            raise UsageError("give a run folder, or --master or --join, but not both")
        return Operator(endpoint=choose_endpoint(None, arguments.master, arguments.join))
    return Operator(folder=arguments.run or meant_run())


def _status(arguments: Namespace) -> None:
    from rich.console import Console

    from lexci.app.operator_calls import NoMasterError
    from lexci.cli.view import render, watching

    operator = operator_of(arguments)
    status = operator.status()

    def follow() -> None:
        nonlocal status
        while True:
            if arguments.json:
                command.say_json(asdict(status))
            if not (arguments.watch and status.status in LIVE):
                return
            time.sleep(1.0 if arguments.json else 0.5)
            try:
                status = operator.status()
            except NoMasterError:
                status.doing = "the master does not answer"
                if operator.folder is None:  # with a folder, its lock says that the master lives
                    status.status = "ended"

    if arguments.json:
        follow()
    elif arguments.watch and status.status in LIVE:
        with watching(lambda: status):
            follow()
        say(f"{status.status}: {STOP_REASONS.get(status.doing, status.doing)}")
    else:
        console = Console(highlight=False)
        console.print(render(status, console, all_minions=True))
        say(f"Run folder {printable(status.run_dir)}")


def _command(arguments: Namespace) -> None:
    operator_of(arguments).command(arguments.verb, arguments.minion)
    say(f"{_VERBS[arguments.verb][1]} {arguments.minion or 'the run'}.")


def _set_aside(arguments: Namespace) -> None:
    from lexci.app.operating import Operator

    timed = arguments.since is not None or arguments.until is not None
    if not (arguments.minion or arguments.episode or timed):
        raise UsageError("say which episodes: --minion, --episode, --since or --until")
    since, until = arguments.since or -math.inf, arguments.until or math.inf

    def chosen(episode: "Episode") -> bool:
        times = episode.timestamps
        if timed and (times is None or times[-1] < since or times[0] > until):
            return False
        return arguments.minion in (None, episode.minion) and episode.id in (
            arguments.episode or [episode.id]
        )

    if not (ids := Operator(folder=arguments.run).set_aside(chosen, arguments.reason or "?")):
        raise UsageError("no training episode matches that is not set aside already")
    count = counted(len(ids), "episode")
    say(f"Set {count} aside: out of the replay memory, but still in the log.")
