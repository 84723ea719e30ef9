"""lexci: the commands before, beside and after a run."""

from lexci.cli import (
    bench_commands,
    command,
    file_commands,
    identify_command,
    run_commands,
    sweep_command,
    ui_command,
)


def make_parser() -> command.Parser:
    parser = command.program_parser("lexci", "Prepare, watch and use lexci runs.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    about_runs = (run_commands, ui_command, file_commands)
    for group in (bench_commands, *about_runs, identify_command, sweep_command):
        group.register(commands)
    parser.epilog = "To train, run lexci-master CONFIG. At a bench, run lexci-minion."
    return parser


@command.entry_point
def main() -> int | None:
    arguments = make_parser().parse_args()
    status: int | None = arguments.handler(arguments)
    return status


if __name__ == "__main__":
    main()
