"""What a benchmark hands back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

OUT = Path(__file__).resolve().parents[1] / "out"


@dataclass(frozen=True)
class Figure:
    """Without a bar it is only reported. A value of None was never reached, and meets no bar."""

    name: str
    value: float | None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        value, low, high = self.value, self.at_least, self.at_most
        if value is None:
            return low is None and high is None
        return (low is None or value >= low) and (high is None or value <= high)

    def __str__(self) -> str:
        bars = {"at least": self.at_least, "at most": self.at_most}
        bar = ", ".join(f"{word} {_text(at)}" for word, at in bars.items() if at is not None)
        verdict = f"{bar:<18}{'met' if self.met else 'MISSED'}" if bar else ""
        return f"  {self.name:<62}{_text(self.value):>9}  {verdict}".rstrip()


@dataclass(frozen=True)
class Result:
    figures: list[Figure]
    details: dict[str, Any] = field(default_factory=dict)  # the data behind them, as plain JSON

    def __getitem__(self, name: str) -> float | None:
        return {figure.name: figure.value for figure in self.figures}[name]


def _text(value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
