"""python -m benchmarks [NAME...]: measure, print each figure beside its bar, and keep the data.

Each module of learning, speed and reliability has a `Size`, whose defaults are the full form,
a `SHORT` one, and `measure`.
"""

import argparse
import json
import os
import platform
import signal
import sys
import time
import traceback
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml

from benchmarks.harness.figures import OUT
from benchmarks.harness.lab import Lab

MODULES = {
    path.stem: f"benchmarks.{group}.{path.stem}"
    for group in ("learning", "speed", "reliability")
    for path in sorted(Path(__file__).with_name(group).glob("[!_]*.py"))
}
NAMES = tuple(MODULES)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Exits with 1 if a figure misses its bar."
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)} (default: all)")
    add("--short", action="store_true", help="tiny sizes and tuning seeds: shows only that it runs")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a field of its Size")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(NAMES)}")
    changes = {k: yaml.safe_load(v) for k, _, v in (text.partition("=") for text in arguments.set)}

    sizes = {}
    for name in arguments.names or NAMES:
        module = import_module(MODULES[name])
        size = module.SHORT if arguments.short else module.Size()
        if unknown := changes.keys() - vars(size).keys():
            parser.error(f"{name} has no {', '.join(sorted(unknown))}; it has {size}")
        sizes[name] = replace(size, **changes)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is cleared
    missed = [name for name, size in sizes.items() if not _run(name, size)]
    print(f"Missed or failed: {', '.join(missed)}" if missed else "Every bar is met.")
    return 1 if missed else 0


def _run(name: str, size: Any) -> bool:
    module = import_module(MODULES[name])
    print(f"{name}: {(module.__doc__ or '').splitlines()[0]}", flush=True)
    began, load = time.monotonic(), os.getloadavg()[0]
    try:
        with Lab() as lab:
            result = module.measure(lab, size)
    except Exception:
        traceback.print_exc()  # the others still run
        return False
    seconds = time.monotonic() - began
    print(*result.figures, f"  ({seconds:.0f} s)\n", sep="\n", flush=True)
    record = {
        "size": asdict(size),
        "seconds": seconds,
        "machine": {"platform": platform.platform(), "cores": os.cpu_count(), "load_before": load},
        "figures": [{**asdict(figure), "met": figure.met} for figure in result.figures],
        "details": result.details,
    }
    OUT.mkdir(exist_ok=True)
    (OUT / f"{name}.json").write_text(json.dumps(record, indent=2) + "\n")
    return all(figure.met for figure in result.figures)


if __name__ == "__main__":
    sys.exit(main())
