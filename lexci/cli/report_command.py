"""lexci report."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from lexci.cli.command import add_command, say
from lexci.core.text import printable


def register(commands: Any) -> None:
    parser = add_command(
        commands, "report", _report, "write one HTML page about runs, live or finished"
    )
    add = parser.add_argument
    runs = "a run, or a folder of runs (default: the newest in runs/)"
    add("runs", type=Path, nargs="*", metavar="RUN", help=runs)
    add("--out", type=Path, default=Path("report.html"), help="default: report.html")
    add("--title", help="of the page")
    inputs = "two observations for the policy map (default: those that move the action most)"
    add("--inputs", nargs=2, default=(), metavar="NAME", help=inputs)


def _report(arguments: Namespace) -> None:
    from lexci.app.reporting import write_report
    from lexci.app.run_dirs import newest_run_dir

    runs = arguments.runs or [newest_run_dir()]
    count = write_report(runs, arguments.out, arguments.title, arguments.inputs)
    say(f"Wrote {printable(str(arguments.out))}: {count} run{'s' * (count != 1)}.")
