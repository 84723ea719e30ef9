"""python -m benchmarks.plants.tracking [PLANT...]: measure each plant's PID, or tune it anew."""

import argparse

from benchmarks.plants.tracking import PLANTS, VARIATIONS, Pid, measure
from benchmarks.plants.tracking.tuner import tune


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.plants.tracking")
    add = parser.add_argument
    add("names", nargs="*", metavar="PLANT", help=f"{', '.join(PLANTS)} (default: all)")
    add("--tune", action="store_true", help="tune the PID and print its gains, to be stored")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(PLANTS):
        parser.error(f"no plant {', '.join(sorted(unknown))}; there are {', '.join(PLANTS)}")
    for name in arguments.names or PLANTS:
        plant = PLANTS[name]
        if arguments.tune:
            print(f"{name}: {tune(plant)}", flush=True)
            continue
        print(f"{name}: {measure(plant, Pid(plant))}", flush=True)
        for gain, delay in VARIATIONS:
            print(f"  gain {gain}, delay {delay}: {measure(plant, Pid(plant), gain, delay)}")
        if plant.baseline is not None:
            print(f"  baseline: {measure(plant, Pid(plant, plant.baseline))}")


if __name__ == "__main__":
    main()
