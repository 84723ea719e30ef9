"""lexci ui."""

import logging
from argparse import Namespace
from typing import Any

from lexci.cli import command
from lexci.cli.run_commands import add_run, operator_of
from lexci.core.address import Address

log = logging.getLogger(__name__)


def register(commands: Any) -> None:
    parser = command.add_command(commands, "ui", _ui, "show a run in the browser, live or finished")
    add_run(parser)
    add = parser.add_argument
    add(
        "--listen",
        type=command.address,
        default="127.0.0.1:0",
        metavar="HOST:PORT",
        help="of the page (default: a free port on loopback)",
    )
    add("--certificate", type=command.path, metavar="FILE", help="for TLS, in PEM")
    add("--key", type=command.path, metavar="FILE", help="that certificate's private key")
    add("--insecure", action="store_true", help="listen off loopback without TLS")


def _ui(arguments: Namespace) -> None:
    import asyncio

    from lexci.app.watching import WatchedRun
    from lexci.ui.access import Access
    from lexci.ui.answers import Answers
    from lexci.ui.server import serve

    address = Address.parse(arguments.listen)
    access = Access(address, arguments.certificate, arguments.key, arguments.insecure)
    if arguments.insecure and not address.is_loopback:
        log.warning("--insecure: whoever listens in on the network can stop this run")
    with WatchedRun(operator_of(arguments)) as run, Answers(run) as answers:
        asyncio.run(serve(answers, address, access, lambda url: command.say(f"Open {url}")))
