"""What users keep of a sweep: results.csv and best.yaml."""

import contextlib
from pathlib import Path

from lexci.config import yaml_reader
from lexci.config.loader import dump_config, load_config
from lexci.config.schema import Config
from lexci.core.errors import UsageError
from lexci.core.text import cell_text
from lexci.fleet.space import as_cell
from lexci.fleet.sweep.plan import Plan, describe_values
from lexci.fleet.sweep.scores import Standing
from lexci.storage.delimited import as_csv
from lexci.storage.files import write_atomically

RESULTS_FILE, BEST_FILE = "results.csv", "best.yaml"

_TURNED_ON = ("ensemble", "gate")  # by an empty section


def write_results(folder: Path, plan: Plan, ranked: list[Standing]) -> None:
    header = ["rank", "point", "status", plan.criterion.score, "standard_error", "runs", "goals"]
    rows = [[*header, "trips", *map(cell_text, plan.settings.space), "failure"]]
    for rank, each in enumerate(ranked, start=1):
        numbers = (each.score, each.standard_error, each.runs, each.goals, each.trips)
        cells = ["" if number is None else f"{number:.10g}" for number in numbers]
        cells += map(as_cell, plan.points[each.number - 1].values.values())
        rows.append([str(rank), str(each.number), each.status, *cells, cell_text(each.failure)])
    write_atomically(folder / RESULTS_FILE, as_csv(rows))
    if ranked[0].status == "finished":
        best = plan.points[ranked[0].number - 1]
        comment = f"# The sweep's best, point {best.number}: {describe_values(best.values)}\n"
        write_atomically(folder / BEST_FILE, (comment + _short(best.config)).encode())


def _short(config: Config) -> str:
    """Without the defaults, as long as that comes to the same."""
    stated = config.model_dump(exclude_unset=True, exclude={"sweep"})
    stated["defaults_version"] = config.defaults_version
    stated = {key: value for key, value in stated.items() if value != {} or key in _TURNED_ON}
    with contextlib.suppress(UsageError):
        if load_config(stated).model_dump() == config.model_dump():
            return yaml_reader.dump(stated)
    return dump_config(config)
