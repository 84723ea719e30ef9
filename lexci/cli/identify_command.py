"""lexci identify."""

import textwrap
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lexci.cli.command import add_command, path, say
from lexci.cli.tables import aligned
from lexci.core.text import counted, printable

if TYPE_CHECKING:
    from lexci.models.identification import Identification

_WIDTH = 100


def register(commands: Any) -> None:
    purpose = "fit a model of the plant to recordings, to train and test on"
    add = add_command(commands, "identify", _identify, purpose).add_argument
    add("recordings", nargs="+", type=path, metavar="RUN_OR_DATASET", help="they need no reward")
    add("--out", required=True, type=path, metavar="PLANT.model", help="its plot goes beside it")
    add("--config", metavar="CONFIG", help="names the signals, and those to track")
    add("--test", type=path, metavar="DATASET", help="to judge on (default: a held-out part)")
    replay = "the signals that only the scenario moves (default: told from the data)"
    add("--replay", nargs="*", metavar="SIGNAL", help=replay)


def _identify(arguments: Namespace) -> None:
    from lexci.app.identifying import identify_plant
    from lexci.config.loader import load_config

    config = load_config(arguments.config) if arguments.config else None
    found, episodes, steps, warnings, plot = identify_plant(
        arguments.recordings, arguments.out, config, arguments.test, arguments.replay
    )
    period = f" of {seconds:g} s" if (seconds := found.plant.spec.period) else ""
    lines = [
        f"{counted(episodes, 'episode')}, {steps:,} steps{period}.",
        *_findings(found),
        "",
        f"RMS errors on {found.judgement.steps:,} "
        + (f"steps of {arguments.test}:" if arguments.test else "held-out steps:"),
        *_errors(found),
        "",
        *(
            line
            for text in warnings
            for line in textwrap.wrap(f"Warning: {text}.", _WIDTH, subsequent_indent="  ")
        ),
        f"Wrote {arguments.out}, and its plot {plot}. To use it, set target.model to it.",
    ]
    for line in lines:
        say(printable(line))


def _findings(found: "Identification") -> Iterator[str]:
    from lexci.models.identified import action_labels, observed_labels
    from lexci.models.structure import CLEAR_EFFECT

    plant, period = found.plant, found.plant.spec.period
    observed, roles = observed_labels(plant.spec), plant.roles
    others = [p for p in range(len(observed)) if p not in (*roles.predicted, *roles.disturbances)]
    for role, places in (
        ("Predicted", roles.predicted),
        ("Replayed, and acting on the plant", roles.disturbances),
        ("Replayed, with no effect on the plant", others),
    ):
        if places:
            yield f"{role}: {', '.join(observed[place].name for place in places)}."
    delays = plant.dynamics.structure.delays
    for label, delay, evidence in zip(
        action_labels(plant.spec), delays, found.evidence, strict=False
    ):
        steps = counted(delay, "step") + (f", {delay * period:g} s" if period else "")
        yield f"Dead time of {label.name}: {steps if evidence > CLEAR_EFFECT else 'not found'}."
    for place, limits in zip(roles.predicted, found.saturation.T, strict=True):
        if ends := [observed[place].amount(end, 6) for end in limits if abs(end) < float("inf")]:
            yield f"{observed[place].name} saturates at {' and '.join(ends)}."


def _errors(found: "Identification") -> Iterator[str]:
    from lexci.models.identified import observed_labels

    observed, judged = observed_labels(found.plant.spec), found.judgement
    columns = judged.model, judged.linear, judged.deviation, judged.ahead, judged.one_step
    ahead = f"{judged.horizon} steps ahead", "1 step ahead"
    table = [["", "free run", "linear model", "a constant", *ahead]]
    for place, *figures in zip(found.plant.roles.predicted, *columns, strict=True):
        table.append([observed[place].name, *map(observed[place].amount, figures)])
    yield from aligned(table)
    if any(judged.model >= judged.deviation):
        yield "A free run drifts away where the plant integrates, is unstable or has large loads."
