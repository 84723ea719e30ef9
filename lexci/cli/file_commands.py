"""The commands that work on files alone: import, export, ope, report and convert."""

import textwrap
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lexci.cli.command import add_command, at_least, path, say, say_json
from lexci.cli.tables import aligned
from lexci.core.errors import UsageError
from lexci.core.text import counted, printable
from lexci.export.formats import EXPORTERS

if TYPE_CHECKING:
    from lexci.offline.evaluation.report import Evaluation

_OF_EPISODES = ("csv", "mdf", "minari")
_WIDTH = 100


def register(commands: Any) -> None:
    purpose = "make a dataset of recordings, spools or runs"
    add = add_command(commands, "import", _import, purpose).add_argument
    add("files", nargs="+", type=path, metavar="FILE", help="or a folder")
    add("--out", required=True, type=path, metavar="DATASET", help="a new folder")
    add("--map", type=path, metavar="MAP.yaml", help="what the signals mean")
    add("--config", metavar="CONFIG", help="with the bounds for LExCI 2's files")

    purpose = "write a policy or episodes for other tools"
    add = add_command(commands, "export", _export, purpose).add_argument
    add("source", type=path, metavar="RUN_OR_POLICY", help="a run: its best policy or its episodes")
    add(
        "--format",
        required=True,
        choices=(*EXPORTERS, *_OF_EPISODES),
        help="the last three are of episodes, the others of a policy",
    )
    add(
        "--out",
        required=True,
        type=path,
        metavar="PATH",
        help="a folder for c and minari, otherwise a file",
    )
    add("--episodes", type=path, metavar="RUN_OR_DATASET", help="to check on (default: the run's)")
    add("--points", type=at_least(2), metavar="N", help="on each axis of a table")
    add("--nn-size", type=at_least(1), metavar="BYTES", help="of lexci2 (default: the run's)")

    purpose = "judge a policy by recordings, without running it"
    add = add_command(commands, "ope", _ope, purpose).add_argument
    add("policy", type=path, metavar="RUN_OR_POLICY", help="a run for its best policy, or a file")
    add("dataset", type=path, metavar="DATASET", help="a dataset or a run")
    add("--horizon", type=at_least(1), metavar="STEPS", help="of a return (default: an episode's)")
    add("--gamma", type=float, default=1.0, help="the discount (default: 1)")
    add("--kernel", type=float, metavar="SIGMA", help="noise to judge the policy with; 0: none")
    add("--folds", type=at_least(2), metavar="K", help="of the cross-fitting (default: 5)")
    add("--test-share", type=float, metavar="SHARE", help="judge on this share, fit on the rest")
    add("--cut", action="store_true", help="cut long episodes into stretches of the horizon")
    add("--seed", type=at_least(0), default=0, help="of the folds and the bootstrap")
    add("--json", action="store_true", help="print JSON")

    purpose = "write one HTML page about runs, live or finished"
    add = add_command(commands, "report", _report, purpose).add_argument
    runs = "a run, or a folder of runs (default: the newest in runs/)"
    add("runs", type=path, nargs="*", metavar="RUN", help=runs)
    add("--out", type=path, default=Path("report.html"), help="default: report.html")
    add("--title", help="of the page")
    inputs = "two observations for the policy map (default: those that move the action most)"
    add("--inputs", nargs=2, default=(), metavar="NAME", help=inputs)

    purpose = "turn a LExCI 2 config into one of ours"
    add = add_command(commands, "convert", _convert, purpose).add_argument
    add("config", type=path, metavar="LEXCI2_CONFIG")
    add("--out", required=True, type=path, metavar="CONFIG", help="a new file")


def _import(arguments: Namespace) -> None:
    from lexci.app.importing import import_episodes

    episodes, steps = import_episodes(
        arguments.files, arguments.out, arguments.map, arguments.config
    )
    say(f"Wrote {arguments.out}: {counted(episodes, 'episode')}, {steps:,} steps.")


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


def _ope(arguments: Namespace) -> None:
    from lexci.app.off_policy_evaluation import ope

    names = ("horizon", "gamma", "kernel", "folds", "test_share", "cut", "seed")
    settings = {name: getattr(arguments, name) for name in names}
    found = ope(arguments.policy, arguments.dataset, **settings)
    if arguments.json:
        say_json({"format": 1, **asdict(found)}, indent=2)
    else:
        say("\n".join(_ope_lines(found)))


def _ope_lines(found: "Evaluation") -> list[str]:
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
        *aligned(table),
        "",
        *(textwrap.fill(text, _WIDTH, subsequent_indent="  ") for text in (*remarks, *found.notes)),
        "",
        textwrap.fill(f"{verdict}: {found.reason}.", _WIDTH),
    ]


def _report(arguments: Namespace) -> None:
    from lexci.app.reporting import write_report
    from lexci.app.run_dirs import newest_run_dir

    runs = arguments.runs or [newest_run_dir()]
    count = write_report(runs, arguments.out, arguments.title, arguments.inputs)
    say(f"Wrote {printable(str(arguments.out))}: {counted(count, 'run')}.")


def _convert(arguments: Namespace) -> None:
    from lexci.legacy.convert import convert_config

    say(convert_config(arguments.config, arguments.out).report())
    say(f"\nWrote {arguments.out}. Its comments say the same.")
