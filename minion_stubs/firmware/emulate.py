"""Builds the firmware and runs it in QEMU: while a command runs, or else until Ctrl-C."""

import argparse
import contextlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
PORT = 50516  # as in the shipped config
PROGRAMS = ("make", "arm-none-eabi-gcc", "qemu-system-arm")
PACKAGES = "--no-install-recommends make gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm"
QEMU = ("qemu-system-arm", "-machine", "mps2-an386", "-nodefaults", "-nic", "none", "-nographic")

# An instruction takes 32 ns of the chip's time, and that time jumps ahead whenever the chip sleeps.
# So an episode is over in a moment, and a busy host never makes a tick late.
_CLOCK = ("-icount", "shift=5,sleep=off")


def missing_tools() -> list[str]:
    if missing := [name for name in PROGRAMS if shutil.which(name) is None]:
        return missing
    found = subprocess.check_output([PROGRAMS[1], "-print-file-name=nano.specs"], text=True)
    return [] if Path(found.strip()).is_absolute() else ["newlib"]


def build(folder: Path, *settings: str) -> Path:
    """`folder` is absolute. `settings` are variables of the Makefile, such as PLANT=motor.c."""
    subprocess.run(["make", "--silent", f"BUILD={folder}", *settings], cwd=FOLDER, check=True)
    return folder / "firmware.elf"


@contextlib.contextmanager
def emulated(firmware: Path, port: int = 0, *options: str) -> Iterator[str]:
    """Gives the address of the chip's UART, as target.serial.port takes it."""
    with socket.create_server(("127.0.0.1", port)) as server:
        uart = f"socket,id=uart,fd={server.fileno()},server=on,wait=off,nodelay=on"
        command = [*QEMU, *_CLOCK, "-chardev", uart, "-serial", "chardev:uart", *options]
        # In a session of its own, so that the chip outlasts the Ctrl-C that ends a run.
        qemu = subprocess.Popen(
            [*command, "-kernel", firmware],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=[server.fileno()],
            start_new_session=True,
        )
        address = f"socket://127.0.0.1:{server.getsockname()[1]}"
    try:
        yield address
    finally:
        failed = qemu.poll()
        qemu.kill()
        complaints = qemu.communicate()[1].decode(errors="replace")
        if failed:  # otherwise they are only warnings of no network and no running timer
            print(complaints, end="", file=sys.stderr)


def _serve(firmware: Path, port: int, command: list[str]) -> int:
    with emulated(firmware, port) as address:
        print(f"The emulated chip listens at {address}", file=sys.stderr)
        stops = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
        if not command:
            signal.pthread_sigmask(signal.SIG_BLOCK, stops)
            signal.sigwait(stops)
            return 0
        child = subprocess.Popen(command)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal gives it to the command too
        for stop in stops - {signal.SIGINT}:
            signal.signal(stop, lambda number, _: child.send_signal(number))
        status = child.wait()
    prefix = f"python {sys.argv[0]}"
    print(f"The chip is off. For a command that needs it: {prefix} COMMAND", file=sys.stderr)
    return status


def main() -> int | str:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="The Makefile's settings come from the environment, such as PLANT=motor.c.",
    )
    parser.add_argument("--port", type=int, default=PORT, help="of the UART, on loopback")
    parser.add_argument("--check", action="store_true", help="only see that the tools are there")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="such as: lexci-master firmware")
    arguments = parser.parse_args()
    if missing := missing_tools():
        return f"{', '.join(missing)} not found. On Debian or Ubuntu: sudo apt install {PACKAGES}"
    if arguments.check:
        return 0
    if arguments.command and shutil.which(program := arguments.command[0]) is None:
        return f"{program} not found. Is the virtual environment that has lexci active?"
    try:
        with tempfile.TemporaryDirectory(prefix="lexci-") as folder:
            return _serve(build(Path(folder)), arguments.port, arguments.command)
    except subprocess.CalledProcessError:
        return "the firmware could not be built"
    except (OSError, OverflowError) as error:
        return f"could not start: {error}"


if __name__ == "__main__":
    sys.exit(main())
