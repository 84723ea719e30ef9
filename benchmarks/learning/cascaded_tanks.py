"""The free-run error of `lexci identify` on real data, beside a linear model's.

The data are the cascaded tanks benchmark of M. Schoukens, P. Mattsson, T. Wigren and J. P. Noël.
They are not part of lexci: name their CSV file with --set data=FILE. It has the columns uEst and
yEst to fit, and uVal and yVal to test.
"""

from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from lexci.app.identifying import identify_plant


@dataclass(frozen=True)
class Size:
    data: str | None = None


SHORT = Size()


def measure(lab: Lab, size: Size) -> Result:
    if size.data is None:
        print("  Nothing is measured without the data; name their file with --set data=FILE.")
        return Result([])
    for half in ("Est", "Val"):
        keys = {"observations": [f"y{half}"], "actions": {f"u{half}": [0, 10]}, "period": 4}
        (mapping := lab.folder / f"{half}.yaml").write_text(yaml.safe_dump(keys))
        files = Path(size.data).resolve(), "--map", mapping, "--out", lab.folder / half
        lab.start("lexci", "import", *files).finish()
    outcome = identify_plant([lab.folder / "Est"], lab.folder / "model", test=lab.folder / "Val")
    judged = outcome.found.judgement
    return Result(
        [
            Figure("free-run RMS error on the test half, V", float(judged.model[0]), at_most=0.45),
            Figure("the linear model's, V", float(judged.linear[0])),
            Figure("outputs that the run starts from", judged.runs[0].first, at_most=50),
        ]
    )
