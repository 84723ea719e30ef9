"""lexci-master."""

import argparse
import contextlib
from typing import TYPE_CHECKING, Any

from lexci.cli import command
from lexci.cli.command import say
from lexci.cli.garbage import spare_collections
from lexci.cli.verdict import bad_news, remarks
from lexci.core.errors import INTERRUPTED, LexciError, UsageError
from lexci.core.shell import command_line
from lexci.core.status import STOP_REASONS
from lexci.core.text import rounded
from lexci.storage.run_files import CONFIG_FILE

if TYPE_CHECKING:
    from lexci.app.training import Training


def make_parser() -> command.Parser:
    parser = command.program_parser("lexci-master", "Train a controller on what minions record.")
    add = parser.add_argument
    add("config", metavar="CONFIG", help="a YAML file, or a shipped one such as pendulum")
    add("--run-dir", metavar="DIR", help="where the results go (default: a new folder in runs/)")
    add("--listen", type=command.address, metavar="HOST:PORT", help="where minions connect")
    add(
        "--minions",
        type=command.at_least(0),
        metavar="N",
        help="how many minions to start; 0 waits for outside ones",
    )
    command.add_set(parser)
    add("--resume", action="store_true", help="continue the run in --run-dir, or the newest one")
    command.add_arm(parser)
    add("--insecure", action="store_true", help="no TLS and no token, even off loopback")
    add("--stop-with-stdin", action="store_true", help=argparse.SUPPRESS)
    return parser


@command.entry_point
def main() -> int:
    arguments = make_parser().parse_args()
    spare_collections()

    from lexci.app.training import Training, load_run
    from lexci.cli.view import watching
    from lexci.config.loader import Override
    from lexci.fleet.child import at_end_of_stdin

    changes = command.overrides(arguments)
    for flag, key in (("listen", "link.listen"), ("minions", "fleet.minions")):
        if (value := getattr(arguments, flag)) is not None:
            changes.append(Override(key, value, f"--{flag} {value}"))
    config, path = load_run(arguments.config, changes, arguments.run_dir, arguments.resume)
    training = Training(config, path, arguments.resume, arguments.insecure)
    if arguments.stop_with_stdin:
        at_end_of_stdin(training.request.stop)
    with training.prepared(command.arming(arguments)):
        _greet(training)
        watch = command_line([command.spelling("lexci"), "ui", str(path)])
        say(f"Watch it in a browser with: {watch}")
        try:
            with watching(training.status.now):
                summary = training.run()
        except LexciError as error:
            if not isinstance(error, UsageError):
                say("The run has failed. Once the cause below is fixed:")
                command.say_next({"go on": _resuming(training, arguments)})
            raise
    _farewell(summary, training, arguments)
    return INTERRUPTED if summary["status"] == "interrupted" else 0


def _greet(training: "Training") -> None:
    server = training.listener.server
    if not training.config.takes_minions:
        say(f"Run folder {training.path}")
        return
    say(f"Run folder {training.path}, listening on {server.address}")
    if training.gateway:
        say(f"LExCI 2's minions connect to {training.gateway.address}")
    if training.listener.secure and not (
        server.address.is_loopback and training.config.fleet.backend == "ray"
    ):
        say(f"Copy {training.path / 'join.json'} to the bench, and run there:")
        say("  lexci-minion [CONFIG] --join join.json")
    elif not (training.config.fleet.minions or training.gateway):
        say(f"Start a minion with: lexci-minion [CONFIG] --master {server.addresses()[0]}")


def _resuming(training: "Training", arguments: argparse.Namespace) -> list[str]:
    flags = ["--resume", *(["--insecure"] if arguments.insecure else [])]
    if training.folder.accepted:
        return ["lexci-master", str(training.path / CONFIG_FILE), *flags]
    for flag in ("listen", "minions"):
        value = getattr(arguments, flag)
        flags += [] if value is None else [f"--{flag}", str(value)]
    flags += [word for change in arguments.set for word in ("--set", change)]
    return ["lexci-master", arguments.config, "--run-dir", str(training.path), *flags]


def _farewell(summary: dict[str, Any], training: "Training", arguments: argparse.Namespace) -> None:
    from lexci.core.team import Team
    from lexci.storage.policies import load_policy

    path, config = training.path, training.config
    unit = "updates" if config.offline else "steps"
    status, best = summary["status"], summary["best_validation_return"]
    if verdict := bad_news(summary):
        say(verdict)
    say(
        f"{status.capitalize()} after {summary[unit]:,} {unit} and "
        f"{summary['wall_seconds']:.0f} s: {STOP_REASONS[summary['stop_reason']]}."
        + ("" if best is None else f" Best validation return: {rounded(best, commas=True)}.")
    )
    for line in remarks(summary, config.baseline.pid == "auto"):
        say(line)
    steps, longer = {}, {}
    if status != "finished":
        steps["go on"] = _resuming(training, arguments)
    elif (budget := summary["stop_reason"]) in ("steps", "updates", "cycles"):
        more = f"stop.{budget}={2 * summary[budget]}"
        longer = {"train for longer": [*_resuming(training, arguments), "--set", more]}
    with contextlib.suppress(LexciError):  # a run that never began has no policy
        policy = load_policy(path)
        target = [] if config.target.given else ["CONFIG"]
        steps["score the best policy"] = ["lexci", "eval", str(path), *target]
        steps["see curves and episodes"] = ["lexci", "report", str(path)]
        for name, own in (policy.policies if isinstance(policy, Team) else {"": policy}).items():
            source, out = path / "policies" / name if name else path, name or "policy"
            # C needs no extra.
            form, out = ("onnx", f"{out}.onnx") if "convolutional" in own.traits else ("c", out)
            export = ["lexci", "export", str(source), "--format", form, "--out", out]
            steps[f"export {name or 'the policy'}"] = export
    say(f"The results are in {path}." + " Next:" * bool(steps))
    command.say_next(steps | longer)


if __name__ == "__main__":
    main()
