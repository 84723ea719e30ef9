"""lexci: the commands before, beside and after a run."""

from lexci.cli import (
    bench_commands,
    command,
    convert_command,
    export_command,
    ope_command,
    report_command,
    run_commands,
    sweep_command,
)

_OTHER_PROGRAMS = "To train, run lexci-master CONFIG. At a bench, run lexci-minion."


def main() -> None:
    command.run(_tool)


def make_parser() -> command.Parser:
    parser = command.program_parser("lexci", "Prepare, watch and use lexci runs.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    bench_commands.register(commands)
    run_commands.register(commands)
    export_command.register(commands)
    ope_command.register(commands)
    report_command.register(commands)
    sweep_command.register(commands)
    convert_command.register(commands)
    parser.epilog = _OTHER_PROGRAMS
    return parser


def _tool() -> int | None:
    arguments = make_parser().parse_args()
    status: int | None = arguments.handler(arguments)
    return status


if __name__ == "__main__":
    main()
