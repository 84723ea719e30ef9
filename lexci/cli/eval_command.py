"""lexci eval."""

import shutil
import sys
import textwrap
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lexci.cli import command
from lexci.cli.command import say
from lexci.cli.tables import aligned
from lexci.core.errors import LexciError
from lexci.core.text import counted, printable
from lexci.report import scorecard
from lexci.report.scorecard import Result

if TYPE_CHECKING:
    from lexci.app.evaluation import Evaluation
    from lexci.config.schema import Config
    from lexci.core.episode import Episode


def register(commands: Any) -> None:
    parser = command.add_command(commands, "eval", _eval, "score a policy against its baseline")
    add = parser.add_argument
    add(
        "policy",
        type=command.path,
        metavar="RUN_OR_POLICY",
        help="a run: its best policy. A config in this place: its baseline alone",
    )
    add("config", nargs="?", metavar="CONFIG", help="default: the run's own")
    add("--episodes", type=command.at_least(1), help="default: as in validation")
    add("--seed", type=command.at_least(0), help="default: as in validation")
    add(
        "--vary",
        action="append",
        default=[],
        metavar="KEY=A,B,C",
        help="also score a simulator at each of these values, such as "
        "target.perturb.gain=0.8,1,1.2; several make a grid",
    )
    add("--margins", action="store_true", help="search a simulator for the gain and delay margins")
    add("--no-baseline", action="store_true", help="run the policy alone")
    add("--out", type=command.path, metavar="DATASET", help="keep the episodes in this new folder")
    add("--json", action="store_true", help="print the result as JSON")
    command.add_set(parser)
    command.add_arm(parser)


def _eval(arguments: Namespace) -> None:
    from lexci.app.evaluation import Evaluation, Request

    command.warn_once()  # each point of a grid opens the target again
    request = Request(
        arguments.policy,
        arguments.config,
        command.overrides(arguments),
        arguments.episodes,
        arguments.seed,
        arguments.vary,
        arguments.margins,
        not arguments.no_baseline,
        arguments.out,
    )
    with Evaluation(request) as evaluation:
        try:
            _run(evaluation, arguments)
        finally:
            _show_progress("")
            if (kept := evaluation.dataset) and kept.episodes and not arguments.json:
                say(printable(f"The dataset {kept.path} has {counted(kept.episodes, 'episode')}."))
    if evaluation.fault and evaluation.is_hardware:
        raise LexciError(f"the baseline's episodes ended in a fault: {evaluation.fault}")


def _run(evaluation: "Evaluation", arguments: Namespace) -> None:
    def arm(config: "Config") -> bool:
        if not (arguments.json and arguments.arm):  # a script may read both streams as one
            rounds = (f"{counted(evaluation.episodes, 'episode')} of the {r}" for r in roles)
            say(f"This runs {', then '.join(rounds)}.", error=True)
        return command.arming(arguments)(config)

    def show(role: str, number: int, episode: "Episode") -> None:
        trip = f", tripped: {printable(episode.detail)}" if episode.cause == "trip" else ""
        whose = "baseline " * (role == "baseline")
        outcome = f"return {episode.total_reward:.6g} in {len(episode)} steps{trip}"
        say(f"{whose}episode {number}: {outcome}")

    roles = evaluation.roles
    evaluation.run(arm, None if arguments.json else show)
    if not arguments.json:
        _say_all(_nominal(evaluation.result))
    evaluation.run_grid(_show_progress)
    _show_progress("")
    if arguments.json:
        command.say_json(evaluation.result)
    else:
        _say_all(_robustness(evaluation.result))
        verdict = [*scorecard.verdict(evaluation.result), *scorecard.caveats(evaluation.result)]
        if evaluation.is_flattered and evaluation.result.get("verdict") in ("better", "undecided"):
            verdict += [scorecard.FLATTERED, "Another --seed gives a fair test."]
        _say_all(_paragraph(verdict))
    try:
        if (file := evaluation.keep()) and not arguments.json:
            say(f"lexci report shows this result, from {printable(command.shortened(file))}.")
    except OSError as error:
        if not arguments.json:
            say(printable(f"This result is not kept for the report: {error.strerror}."))


def _nominal(result: Result) -> Iterator[str]:
    sides = scorecard.sides(result)
    for role, scores in sides.items():
        rate, trips = scores["success_rate"], scores["trips"]
        yield (
            "baseline: " * (role == "baseline")
            + f"mean return {scores['return_mean']:.6g} "
            + f"(standard deviation {scores['return_std']:.4g}, {scores['episodes']} episodes)"
            + ("" if rate is None else f", success {rate:.0%}")
            + (f", {trips} trips" if trips else "")
        )
        for name, own in scores.get("policies", {}).items():
            yield f"  of that, the policy {name}: {own['return_mean']:.6g}"
    compared = ["difference", "95% interval", ""] if len(sides) > 1 else []
    table, subject = [["", *sides, *compared]], ""
    for row in scorecard.metric_rows(result):
        if row.subject != subject:
            table.append([subject := row.subject])
        name = "  " * bool(subject) + row.metric + (f" [{row.unit}]" if row.unit else "")
        table.append([name, *row.values, *row[4:][: len(compared)]])
    yield ""
    yield from aligned(table)
    yield from _paragraph(list(scorecard.remarks(result)))


def _robustness(result: Result) -> Iterator[str]:
    if columns := scorecard.grid_columns(result):
        titles = [title for title, _, _ in columns]
        pairs = zip(columns, ["", *titles], strict=False)
        shown = [
            [title * (title != before), role, *cells] for (title, role, cells), before in pairs
        ]
        yield ""
        yield from aligned(list(zip(*shown, strict=True)), left=0)
        yield from _paragraph(list(scorecard.grid_problems(result)))
    if margins := scorecard.margin_rows(result):
        yield ""
        yield from aligned([["", *scorecard.sides(result)], *margins], left=3)


def _paragraph(sentences: Sequence[str]) -> Iterator[str]:
    if sentences:
        yield ""
    for sentence in sentences:
        yield from textwrap.wrap(printable(sentence), 100, break_long_words=False)


def _say_all(lines: Iterator[str]) -> None:
    for line in lines:
        say(printable(line))


def _show_progress(text: str) -> None:
    """One line of a terminal, which the next replaces."""
    if sys.stderr and sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        print(f"\r{text[:width]:<{width}}\r", end="", file=sys.stderr, flush=True)
