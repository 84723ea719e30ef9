"""Shows a run: live on a terminal, in plain lines elsewhere. All text stays text."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import get_args

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from lexci.cli.chart import chart
from lexci.cli.command import say
from lexci.core.job import Activity
from lexci.core.status import MinionStatus, RunStatus

STOP_REASONS = {
    "steps": "the budget of steps is used",
    "updates": "the budget of updates is used",
    "cycles": "the budget of cycles is used",
    "seconds": "the time is up",
    "bench_hours": "the bench hours are used",
    "validation_return": "the validation return is reached",
    "validation_success_rate": "the success rate is reached",
    "operator": "the operator said stop",
    "interrupt": "it can be resumed",
}
_COLOURS = {"running": "green", "resetting": "cyan", "faulted": "red", "gone": "dim"}
_QUIET_SECONDS = 30.0  # between two plain lines when no validation round has ended


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"


def one_line(status: RunStatus) -> str:
    parts = [f"steps {status.steps}", f"episodes {status.episodes}", f"updates {status.updates}"]
    for name, curve in (("return", status.training_curve), ("validation", status.validation_curve)):
        parts += [f"{name} {curve[-1].value:.5g}"] if curve else []
    if status.validation_success_rate is not None:
        parts.append(f"success {status.validation_success_rate:.0%}")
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
    if status.gate:
        parts.append(Text(f"gate: {status.gate}", "yellow"))
    if status.training_curve or status.validation_curve:
        curves = {"blue": status.training_curve, "bold green": status.validation_curve}
        height = max(3, min(10, console.height - 13 - min(len(status.minions), 4)))
        parts.append(
            chart(dict(curves), min(console.width, 100), height, console.options.ascii_only)
        )
    if status.bench_hours:
        spent = (f"{a} {duration(3600 * status.bench_hours[a])}" for a in get_args(Activity))
        parts.append(Text(f"bench: {'  '.join(spent)}", "dim"))
    if status.minions:
        room = len(status.minions) if all_minions else max(4, console.height - 22)
        parts += _minions(status.minions, room)
    return Group(*parts)


def _scores(status: RunStatus) -> Text:
    scores = Text()
    if status.training_curve:
        scores.append(f"training return {status.training_curve[-1].value:.5g}   ", "blue")
    if status.validation_curve:
        scores.append(f"validation {status.validation_curve[-1].value:.5g}   ", "bold green")
    if status.best_validation_return is not None:
        scores.append(f"best {status.best_validation_return:.5g}   ", "green")
    if status.validation_success_rate is not None:
        scores.append(f"success {status.validation_success_rate:.0%}", "green")
    return scores


def _minions(minions: list[MinionStatus], room: int) -> list[RenderableType]:
    if len(minions) > room:  # those in trouble first, those that are gone last
        minions = sorted(minions, key=lambda m: (m.activity == "gone", not m.errors))
    timed = any(minion.lateness_p99 is not None for minion in minions)
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("minion", no_wrap=True, max_width=24)
    if mixed := len({minion.source for minion in minions}) > 1:
        table.add_column("source", no_wrap=True, max_width=12)
    for name in (
        "episodes",
        "steps run",
        "last return",
        *(("late p99", "missed") if timed else ()),
    ):
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column("state")
    notes: list[RenderableType] = []
    for minion in minions[:room]:
        cells = [minion.name, minion.source] if mixed else [minion.name]
        cells += [f"{minion.episodes:,}", f"{minion.steps:,}"]
        cells.append("" if minion.last_return is None else f"{minion.last_return:.5g}")
        if timed:
            late = minion.lateness_p99
            cells += ["" if late is None else f"{late * 1e3:.2f} ms", f"{minion.missed_ticks:,}"]
        state = minion.activity + (f": {minion.reason}" if minion.reason else "")
        state += f", {minion.spooled} spooled" if minion.spooled > 2 else ""
        state += f", {minion.kept_aside} kept aside" if minion.kept_aside else ""
        table.add_row(*map(Text, cells), Text(state, _COLOURS.get(minion.activity, "")))
        if minion.errors:
            notes.append(Text(f"{minion.name}, error {minion.errors}: {minion.last_error}", "red"))
    if len(minions) > room:
        notes.append(Text(f"and {len(minions) - room} more; lexci status lists all", "dim"))
    return [table, *notes]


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
