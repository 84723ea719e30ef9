"""lexci-minion."""

import argparse
import os

from lexci.cli import command
from lexci.core.address import DEFAULT_ADDRESS


def make_parser() -> command.Parser:
    parser = command.program_parser("lexci-minion", "Run episodes on a target for a lexci master.")
    add = parser.add_argument
    add("config", nargs="?", metavar="CONFIG", help="the bench's config; not for a stock simulator")
    add(
        "--master",
        type=command.address,
        metavar="HOST:PORT",
        help=f"the master's address (default: {DEFAULT_ADDRESS}); with --join, replaces its own",
    )
    add("--join", type=command.path, metavar="FILE", help="join.json from the master's run folder")
    add("--name", help="shown at the master and kept with each episode (default: from the host)")
    add("--source", default="", metavar="TAG", help="of minions of one sort, such as rig")
    add(
        "--spool",
        type=command.path,
        metavar="DIR",
        help="where episodes wait until the master has them",
    )
    command.add_arm(parser)
    command.add_set(parser)
    add("--proxy", action="store_true", help="connect through the proxy in https_proxy")
    add("--stop-with-stdin", action="store_true", help=argparse.SUPPRESS)
    return parser


@command.entry_point
def main() -> None:
    parser = make_parser()
    arguments = parser.parse_args()
    if arguments.set and arguments.config is None:
        parser.error("--set needs a CONFIG")

    # A policy is far too small for threads to help, and their pool costs memory and jitter.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imported here, because the control process imports this module too and must stay lean.
    from dataclasses import replace

    from lexci.app.serving import choose_endpoint, serve
    from lexci.config.loader import load_config
    from lexci.minion.service import Service

    changes = command.overrides(arguments)
    config = load_config(arguments.config, changes) if arguments.config else None
    endpoint = choose_endpoint(config, arguments.master, arguments.join)
    service = Service(config, arguments.name, arguments.source, command.arming(arguments))
    endpoint = replace(endpoint, use_proxy=arguments.proxy)
    serve(service, endpoint, arguments.spool, arguments.stop_with_stdin)


if __name__ == "__main__":
    main()
