"""Finds the configs and stubs that come with lexci."""

from pathlib import Path

STARTER_CONFIG = "experiment.yaml"  # what lexci init writes


def shipped_folder(name: str) -> Path:
    """`configs` or `minion_stubs`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "shipped" / name
    return in_wheel if in_wheel.is_dir() else package.parent / name


def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_folder("configs").glob("*.yaml"))}
