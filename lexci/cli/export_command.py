"""lexci export."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from lexci.cli.command import add_command, at_least, say
from lexci.core.errors import UsageError
from lexci.export.formats import NAMES

_OF_EPISODES = ("csv", "mdf", "minari")


def register(commands: Any) -> None:
    parser = add_command(commands, "export", _export, "write a policy or episodes for other tools")
    add = parser.add_argument
    add("source", type=Path, metavar="RUN_OR_POLICY", help="a run: its best policy or its episodes")
    add(
        "--format",
        required=True,
        choices=(*NAMES, "lexci2", *_OF_EPISODES),
        help="the last three are of episodes, the others of a policy",
    )
    add(
        "--out",
        required=True,
        type=Path,
        metavar="PATH",
        help="a folder for c and minari, otherwise a file",
    )
    add("--episodes", type=Path, metavar="RUN_OR_DATASET", help="to check on (default: the run's)")
    add("--points", type=at_least(2), metavar="N", help="on each axis of a table")
    add("--nn-size", type=at_least(1), metavar="BYTES", help="of lexci2 (default: the run's)")


def _export(arguments: Namespace) -> None:
    if arguments.format not in _OF_EPISODES:
        return _export_policy(arguments)
    from lexci.app.exporting import export_episodes

    if arguments.episodes or arguments.points or arguments.nn_size:
        flags = "--nn-size, --episodes and --points"
        raise UsageError(f"{flags} are for policies, not for {arguments.format}")
    export_episodes(arguments.source, arguments.format, arguments.out)
    return say(f"Wrote {arguments.out}.")


def _export_policy(arguments: Namespace) -> None:
    from lexci.app.exporting import export_policy

    options = arguments.episodes, arguments.points, arguments.nn_size
    done = export_policy(arguments.source, arguments.format, arguments.out, *options)
    files = [done.content] if isinstance(done.content, bytes) else done.content.values()
    say(f"Wrote {arguments.out}: {sum(map(len, files)):,} bytes.")
    kind = "recorded" if done.samples.recorded else "drawn"
    for check in done.checks:
        say(
            f"{check.runtime}, on {len(done.samples.inputs):,} {kind} observations: off by at most "
            f"{check.largest:.2g} {done.measure}, {check.mean:.2g} on average."
        )
        discrete = done.samples.probabilities.size
        if check.near_ties:
            say(f"  Near-ties at which it takes the other action: {check.near_ties:,}.")
        elif discrete:
            say("  It takes the same action on each.")
        if check.drift is not None:
            result = (
                f"{check.drift:.1%} of its actions differ"
                if discrete
                else f"off by at most {check.drift:.2g}"
            )
            say(f"  On its own state, for up to {done.samples.steps.max() + 1} steps: {result}.")
    if not done.checks:
        say("It was not checked: this machine has nothing to run it with.")
