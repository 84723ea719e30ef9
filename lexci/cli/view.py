"""Shows a run: live on a terminal, in plain lines elsewhere. All text stays text."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import get_args

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from lexci.cli.chart import chart
from lexci.cli.command import say
from lexci.core.job import Activity
from lexci.core.status import STOP_REASONS, MinionStatus, PolicyStatus, RunStatus
from lexci.core.text import rounded

_COLOURS = {"running": "green", "resetting": "cyan", "faulted": "red", "gone": "dim"}
_STATE_WIDTH = 20  # that a table must leave for it; a longer one wraps
_QUIET_SECONDS = 30.0  # between two plain lines when no validation round has ended


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"


def one_line(status: RunStatus) -> str:
    parts = [f"steps {status.steps}", f"episodes {status.episodes}", f"updates {status.updates}"]
    for name, curve in (("return", status.training_curve), ("validation", status.validation_curve)):
        parts += [f"{name} {rounded(curve[-1].value)}"] if curve else []
    returns = ((each.name, each.validation_return) for each in status.policies)
    parts += [f"{name} {rounded(value)}" for name, value in returns if value is not None]
    if status.validation_success_rate is not None:
        parts.append(f"success {status.validation_success_rate:.0%}")
    for name, value in (("baseline", status.baseline_return), ("model error", status.model_error)):
        parts += [] if value is None else [f"{name} {rounded(value)}"]
    parts.append(f"minions {sum(minion.activity != 'gone' for minion in status.minions)}")
    if status.seconds_left is not None:
        parts.append(f"at most {duration(status.seconds_left)} left")
    state = status.doing if status.status == "running" else status.status
    return f"{time.strftime('%H:%M:%S')} {', '.join(parts)} ({state})"


def render(status: RunStatus, console: Console, all_minions: bool = False) -> RenderableType:
    doing = STOP_REASONS.get(status.doing, status.doing)
    heading = Text.assemble((status.status, "bold"), f": {doing}" if doing else "")
    counters = (
        f"{status.steps:,} steps   {status.episodes:,} episodes   {status.updates:,} updates   "
        f"{duration(status.wall_seconds)} elapsed"
    )
    parts: list[RenderableType] = [heading, Text(counters)]
    if status.fraction_done is not None:
        left = status.seconds_left if status.status in ("running", "paused") else None
        bar = Table.grid(padding=(0, 1))
        bar.add_row(
            ProgressBar(1.0, status.fraction_done, width=max(10, min(50, console.width - 42))),
            Text(f"{status.fraction_done:.0%} of the budget"),
            Text("" if left is None else f"at most {duration(left)} left"),
        )
        parts.append(bar)
    parts.append(_scores(status))
    if status.policies:
        parts.append(_policies(status.policies))
    if status.objection:
        parts.append(Text(f"the newest policy is held back: {status.objection}", "yellow"))
    if status.gate:
        parts.append(Text(f"gate: {status.gate}", "yellow"))
    if status.training_curve or status.validation_curve:
        curves = {"blue": status.training_curve, "bold green": status.validation_curve}
        unit = "updates" if status.updates and not status.steps else "steps"  # an offline run's
        rows = min(len(status.minions), 4) + len(status.policies) + bool(status.policies)
        height = max(3, min(10, console.height - 13 - rows))
        width = min(console.width, 100)
        parts.append(chart(curves, width, height, console.options.ascii_only, unit))
    if status.bench_hours:
        spent = (f"{a} {duration(3600 * status.bench_hours[a])}" for a in get_args(Activity))
        parts.append(Text(f"bench: {'  '.join(spent)}", "dim"))
    if status.minions:
        room = len(status.minions) if all_minions else max(4, console.height - 22)
        parts += _minions(status.minions, room, console.width, all_minions)
    return Group(*parts)


def _scores(status: RunStatus) -> Text:
    scores = Text()
    if status.training_curve:
        scores.append(f"training return {rounded(status.training_curve[-1].value)}   ", "blue")
    if status.validation_curve:
        scores.append(f"validation {rounded(status.validation_curve[-1].value)}   ", "bold green")
    if status.best_validation_return is not None:
        scores.append(f"best {rounded(status.best_validation_return)}   ", "green")
    if status.validation_success_rate is not None:
        scores.append(f"success {status.validation_success_rate:.0%}", "green")
    if status.baseline_return is not None:
        scores.append(f"   baseline {rounded(status.baseline_return)}")
    if status.model_error is not None:
        scores.append(f"   model error {status.model_error:.3g}")
    return scores


def _policies(policies: list[PolicyStatus]) -> Table:
    table = Table("policy", "agents", "algorithm", box=None, pad_edge=False, header_style="dim")
    for name in ("updates", "training", "validation", "in the best"):
        table.add_column(name, justify="right", no_wrap=True)
    for each in policies:
        returns = each.training_return, each.validation_return, each.best_validation_return
        cells = [each.name, ", ".join(each.agents), each.algorithm, f"{each.updates:,}"]
        table.add_row(*map(Text, cells + ["" if r is None else rounded(r) for r in returns]))
    return table


def _minions(
    minions: list[MinionStatus], room: int, width: int, show_all: bool
) -> list[RenderableType]:
    """A table or, where that would leave no space for the state, two lines for each."""
    columns = _columns(minions)
    taken = sum(2 + max(map(cell_len, [name, *cells])) for name, cells in columns.items())
    fits = width - taken >= min(_STATE_WIDTH, max(5, *(len(_state(m)) for m in minions)))
    room = room if fits or show_all else room // 2
    rows = list(range(len(minions)))
    if len(rows) > room:  # those in trouble first, those that are gone last
        rows.sort(key=lambda row: (minions[row].activity == "gone", not minions[row].errors))
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name in columns:
        table.add_column(
            name, justify="left" if name in ("minion", "source") else "right", no_wrap=True
        )
    table.add_column("state", overflow="fold")
    lines: list[RenderableType] = []
    notes: list[RenderableType] = []
    for row in rows[:room]:
        minion, cells = minions[row], {name: cells[row] for name, cells in columns.items()}
        table.add_row(*map(Text, cells.values()), _state(minion))
        figures = (f"{name} {cell}" for name, cell in cells.items() if cell and name != "minion")
        lines += [
            Text.assemble(minion.name, "  ", _state(minion)),
            Text(f"  {', '.join(figures)}", "dim"),
        ]
        if minion.errors:
            notes.append(Text(f"{minion.name}, error {minion.errors}: {minion.last_error}", "red"))
    if len(minions) > room:
        notes.append(Text(f"and {len(minions) - room} more; lexci status lists all", "dim"))
    return [table, *notes] if fits else lines + notes


def _columns(minions: list[MinionStatus]) -> dict[str, list[str]]:
    columns = {"minion": [m.name for m in minions]}
    if len({m.source for m in minions}) > 1:
        columns["source"] = [m.source for m in minions]
    columns["episodes"] = [f"{m.episodes:,}" for m in minions]
    columns["steps run"] = [f"{m.steps:,}" for m in minions]
    columns["last return"] = [
        "" if m.last_return is None else rounded(m.last_return) for m in minions
    ]
    if any(m.lateness_p99 is not None for m in minions):
        lateness = (m.lateness_p99 for m in minions)
        columns["late p99"] = ["" if late is None else f"{late * 1e3:.2f} ms" for late in lateness]
        columns["missed"] = [f"{m.missed_ticks:,}" for m in minions]
    return columns


def _state(minion: MinionStatus) -> Text:
    state = minion.activity + (f": {minion.reason}" if minion.reason else "")
    state += f", {minion.spooled} spooled" if minion.spooled > 2 else ""
    state += f", {minion.kept_aside} kept aside" if minion.kept_aside else ""
    return Text(state, _COLOURS.get(minion.activity, ""))


@contextlib.contextmanager
def watching(status: Callable[[], RunStatus]) -> Iterator[None]:
    """Show the run from another thread for as long as the block lasts."""
    console = Console(highlight=False)
    if console.is_terminal and not console.is_dumb_terminal:
        live = Live(console=console, get_renderable=lambda: render(status(), console))
        live.start()
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # the terminal may be gone
                live.stop()
        return
    done = threading.Event()
    thread = threading.Thread(target=_print_lines, args=(status, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _print_lines(status: Callable[[], RunStatus], done: threading.Event) -> None:
    seen, due = None, time.monotonic() + _QUIET_SECONDS / 6
    while True:
        last, now = done.wait(0.5), status()
        newest = now.validation_curve[-1] if now.validation_curve else None
        if newest != seen or time.monotonic() >= due:
            say(one_line(now))
            seen, due = newest, time.monotonic() + _QUIET_SECONDS
        if last:
            return
