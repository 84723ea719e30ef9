"""lexci sweep."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from lexci.cli import command
from lexci.cli.command import say
from lexci.cli.tables import aligned
from lexci.core.errors import INTERRUPTED, LexciError
from lexci.core.text import as_text, printable, rounded

if TYPE_CHECKING:
    from lexci.fleet.sweep.plan import Plan
    from lexci.fleet.sweep.scores import Standing

_ROWS = 30  # results.csv has all


def register(commands: Any) -> None:
    parser = command.add_command(
        commands, "sweep", _sweep, "try the values in a config's sweep, and rank them"
    )
    add = parser.add_argument
    add("config", metavar="CONFIG", help="a config, or a sweep's folder to show or to resume")
    add("--run-dir", metavar="DIR", help="where the results go (default: a new folder in runs/)")
    command.add_set(parser)
    add("--resume", action="store_true", help="run only what the sweep still lacks")
    add("--allow-hardware", action="store_true", help="let the target be hardware")
    command.add_arm(parser)


def _sweep(arguments: Namespace) -> int:
    from lexci.app.sweeping import Sweeping
    from lexci.fleet.sweep.results import BEST_FILE

    sweep = Sweeping(
        arguments.config, command.overrides(arguments), arguments.run_dir, arguments.resume
    )
    if sweep.names_folder and not arguments.resume:
        _say_table(sweep.plan, sweep.standings())
        return 0
    ranked = sweep.run(arguments.allow_hardware, command.arming(arguments))
    if any(each.score is not None for each in ranked):
        _say_table(sweep.plan, ranked)
    path, steps = str(sweep.path), {}
    if any(each.status in ("unfinished", "failed") for each in ranked):
        flags = ["--resume", *["--allow-hardware"] * arguments.allow_hardware]
        steps["go on"] = ["lexci", "sweep", path, *flags]
    if ranked[0].status == "finished":
        steps["train with the best values"] = ["lexci-master", str(sweep.path / BEST_FILE)]
        steps["compare the curves"] = ["lexci", "report", path]
    say(f"The results are in {printable(path)}. Next:")
    command.say_next(steps)
    if sweep.failure:
        raise sweep.failure
    if not sweep.interrupted and ranked[0].status != "finished":
        first = next((f"; point {s.number} with {s.failure}" for s in ranked if s.failure), "")
        raise LexciError(f"no point has finished{first}")
    return INTERRUPTED if sweep.interrupted else 0


def _say_table(plan: "Plan", ranked: "list[Standing]") -> None:
    """Plain columns, which no narrow terminal cuts short."""
    shown, stop = ranked[:_ROWS], plan.points[0].config.stop
    columns = {
        "rank": [str(rank) for rank in range(1, len(shown) + 1)],
        "point": [str(each.number) for each in shown],
        plan.criterion.score: [_number(each.score, 5) for each in shown],
        "std error": [_number(each.standard_error, 3) for each in shown],
        "runs": [f"{round(each.runs, 2):g}" for each in shown],
    }
    if stop.validation_return is not None or stop.validation_success_rate is not None:
        columns["goals"] = [str(each.goals) for each in shown]
    if any(each.trips for each in shown):
        columns["trips"] = [str(each.trips) for each in shown]
    for key in plan.settings.space:
        values = (plan.points[each.number - 1].values[key] for each in shown)
        columns[printable(key)] = [printable(as_text(value), 40) for value in values]
    cells = [[name, *column] for name, column in columns.items()]
    notes = ["", *("" if each.status == "finished" else each.status for each in shown)]
    for line, note in zip(aligned(list(zip(*cells, strict=True)), left=0), notes, strict=True):
        say(f"{line}  {note}".rstrip())
    if len(ranked) > len(shown):
        say(f"and {len(ranked) - len(shown):,} more")


def _number(value: float | None, digits: int) -> str:
    return "" if value is None else rounded(value, digits, commas=True)
