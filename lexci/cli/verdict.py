"""Says in words how a run's best policy stands, from its summary."""

from collections.abc import Iterator
from typing import Any

import yaml

from lexci.core.text import rounded
from lexci.report.scorecard import baseline_name


def bad_news(summary: dict[str, Any]) -> str | None:
    """What must be read first: there is no policy, or the baseline is as good."""
    if not summary.get("has_policy", True):
        return f"No policy became fit for the bench, so none is saved: {summary['objection']}."
    baseline, best = summary.get("baseline"), summary["best_validation_return"]
    if not baseline or baseline["beaten"] is not False:
        return None
    if best is None:
        return f"No policy beats the {_name(baseline)}: none has passed a validation round."
    return f"The best policy does not beat the {_name(baseline)}: {_against(summary)}."


def remarks(summary: dict[str, Any], tunes_pid: bool) -> Iterator[str]:
    if summary.get("has_policy") and summary["objection"]:
        yield f"The newest policy stayed off the bench: {summary['objection']}."
    if outside := summary.get("outside_data_steps"):
        share = f"{100 * outside / summary['steps']:.3g}% of the training steps"
        yield f"{share} were outside the plant model's data, where the model only guesses."
    if not (baseline := summary.get("baseline")):
        return
    if baseline["beaten"]:
        how = "it does not trip" if baseline["trips"] else _against(summary)
        yield f"The best policy beats the {_name(baseline)}: {how}."
    elif baseline["problem"]:
        yield f"There is no PID to compare with: {baseline['problem']}."
    elif baseline["return"] is None:
        yield f"The {_name(baseline)} has not been scored."
    if tunes_pid and baseline["pid"]:
        yield "This is the PID that lexci has tuned:"
        yield "baseline:\n  pid:"
        for signal, gains in baseline["pid"].items():
            line = yaml.safe_dump(
                {signal: gains},
                default_flow_style=None,
                sort_keys=False,
                width=999,
                allow_unicode=True,
            )
            yield f"    {line.strip()}"


def _name(baseline: dict[str, Any]) -> str:
    return baseline_name(baseline["kind"])


def _against(summary: dict[str, Any]) -> str:
    best, other = summary["best_validation_return"], summary["baseline"]["return"]
    return f"a return of {rounded(best, commas=True)} against {rounded(other, commas=True)}"
