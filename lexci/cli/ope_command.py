"""lexci ope."""

import json
import math
import textwrap
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lexci.cli.command import add_command, at_least, say

if TYPE_CHECKING:
    from lexci.offline.evaluation.report import Evaluation

_WIDTH = 100


def register(commands: Any) -> None:
    parser = add_command(commands, "ope", _ope, "judge a policy by recordings, without running it")
    add = parser.add_argument
    add("policy", type=Path, metavar="RUN_OR_POLICY", help="a run for its best policy, or a file")
    add("dataset", type=Path, metavar="DATASET", help="a dataset or a run")
    add("--horizon", type=at_least(1), metavar="STEPS", help="of a return (default: an episode's)")
    add("--gamma", type=float, default=1.0, help="the discount (default: 1)")
    add("--kernel", type=float, metavar="SIGMA", help="noise to judge the policy with; 0: none")
    add("--folds", type=at_least(2), metavar="K", help="of the cross-fitting (default: 5)")
    add("--test-share", type=float, metavar="SHARE", help="judge on this share, fit on the rest")
    add("--cut", action="store_true", help="cut long episodes into stretches of the horizon")
    add("--seed", type=at_least(0), default=0, help="of the folds and the bootstrap")
    add("--json", action="store_true", help="print JSON")


def _ope(arguments: Namespace) -> None:
    from lexci.app.off_policy_evaluation import ope

    names = ("horizon", "gamma", "kernel", "folds", "test_share", "cut", "seed")
    settings = {name: getattr(arguments, name) for name in names}
    found = ope(arguments.policy, arguments.dataset, **settings)
    if arguments.json:
        say(json.dumps({"format": 1, **_plain(asdict(found))}, indent=2))
    else:
        say("\n".join(_lines(found)))


def _plain(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, tuple):
        return [_plain(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _lines(found: "Evaluation") -> list[str]:
    def cells(value: float, deviation: float, interval: tuple[float, float]) -> list[str]:
        return [
            f"{value:.4g}",
            f"{float(f'{deviation:.2g}'):g}",
            "{:.4g} to {:.4g}".format(*interval),
        ]

    table = [["", "v_target", "std", "95% interval", "v_gain", "std", "95% interval", "ESS"]]
    weak: dict[str, list[str]] = {}
    for key, e in found.estimates.items():
        name = key.replace("_", " ").replace("weighted importance sampling", "weighted")
        target = cells(e.v_target, e.v_target_std, e.v_target_interval)
        gain = cells(e.v_gain, e.v_gain_std, e.v_gain_interval)
        table.append(
            [name + " *" * bool(e.weakness), *target, *gain, f"{e.effective_sample_size:.1f}"]
        )
        if e.weakness:
            weak.setdefault(e.weakness, []).append(name)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    direct = found.estimates["direct"]
    logged = cells(direct.v_behavior, direct.v_behavior_std, direct.v_behavior_interval)
    remarks = [f"* Too weak ({', '.join(names)}): {why}." for why, names in weak.items()]
    verdict = (
        f"The policy is {found.verdict} than the logged ones" if found.verdict else "No verdict"
    )
    return [
        f"{found.episodes:,} episodes, {found.steps:,} steps. "
        f"Returns are over {found.horizon:,} steps, with gamma {found.gamma:g}.",
        "v_behavior {}, std {}, 95% interval {}".format(*logged),
        "",
        *(
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in table
        ),
        "",
        *(textwrap.fill(text, _WIDTH, subsequent_indent="  ") for text in (*remarks, *found.notes)),
        "",
        textwrap.fill(f"{verdict}: {found.reason}.", _WIDTH),
    ]
