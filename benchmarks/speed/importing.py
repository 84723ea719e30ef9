"""How long `lexci import` takes for a million rows, and whether its memory grows with the file.

A log has eight signals with all their digits, in episodes of 200 rows. The time is that of the
whole command. Growth is its peak memory less that for a file a tenth as long.
"""

import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.io import savemat

from benchmarks.harness.figures import Figure, Result
from benchmarks.harness.lab import Lab
from lexci import load_episodes
from lexci.offline.source import library

_NAMES = ("t", "run", "x", "y", "z", "w", "u", "r")
_EPISODE = 200
_SUFFIXES = {"mdf": "mf4", "tdms": "tdms", "mat": "mat", "xlsx": "xlsx"}
_LOADED_WHOLE = ("mat", "xlsx")
_MAP = {"observations": list("xyzw"), "actions": {"u": [0, 1]}, "period": 0.01}
_REWARD = 'def reward(signals):\n    return -signals["x"] ** 2\n'


@dataclass(frozen=True)
class Size:
    rows: int = 1_000_000
    forms: Sequence[str] = ("csv", "decimal commas", "reward function", "one episode", *_SUFFIXES)


SHORT = Size(rows=20_000)


def measure(lab: Lab, size: Size) -> Result:
    figures, details = [], {}
    (lab.folder / "reward.py").write_text(_REWARD)
    for form in size.forms:
        small, large = (_import(lab, form, rows) for rows in (size.rows // 10, size.rows))
        growth, is_whole = large["megabytes"] - small["megabytes"], form in _LOADED_WHOLE
        seconds = f"{form}: seconds for {size.rows:,} rows"
        figures += [
            Figure(seconds, large["seconds"], at_most=None if is_whole else 15),
            Figure(f"{form}: CPU seconds", large["cpu_seconds"]),
            Figure(f"{form}: peak MB", large["megabytes"]),
            Figure(f"{form}: growth in MB", growth, at_most=None if is_whole else 10),
        ]
        details[form] = {"small": small, "large": large}
    return Result(figures, details)


def _import(lab: Lab, form: str, rows: int) -> dict[str, float]:
    file, out = lab.new_path(f"log.{_SUFFIXES.get(form, 'csv')}"), lab.new_path("dataset")
    _write(file, form, rows)
    keys: dict[str, object] = {} if form == "mdf" else {"time": "t"}
    keys |= {} if form == "one episode" else {"episode": "run"}
    keys |= {"reward_function": "reward.py:reward"} if "reward" in form else {"reward": "r"}
    arguments = ["import", file, "--out", out, "--map", lab.config(**_MAP, **keys)]
    # A child's peak memory starts at its parent's, so a small process stands in between.
    command = [sys.executable, "-c", _MEASURE, Path(sys.executable).with_name("lexci"), *arguments]
    began = time.monotonic()
    said = subprocess.check_output(list(map(str, command)), text=True)
    seconds = time.monotonic() - began
    cpu_seconds, kilobytes = map(float, said.split()[-2:])
    expected = rows - (1 if form == "one episode" else -(-rows // _EPISODE))
    if (steps := sum(map(len, load_episodes(out)))) != expected:
        raise RuntimeError(f"{form}: imported {steps} steps, not {expected}")
    file.unlink()
    return {"seconds": seconds, "cpu_seconds": cpu_seconds, "megabytes": kilobytes / 1e3}


_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def _write(file: Path, form: str, rows: int) -> None:
    values = np.random.default_rng(0).random((rows, len(_NAMES)))
    values[:, 0], values[:, 1] = np.arange(rows) / 100, np.arange(rows) // _EPISODE
    if form == "mdf":
        asammdf = library("asammdf", "mdf")
        with asammdf.MDF(version="4.10") as mdf:
            columns = list(zip(_NAMES, values.T, strict=True))[1:]
            mdf.append([asammdf.Signal(v, values[:, 0], name=name) for name, v in columns])
            mdf.save(file)
        return
    if form == "tdms":
        nptdms = library("nptdms", "tdms")
        with nptdms.TdmsWriter(file) as writer:
            for part in np.array_split(values, max(1, rows // 1000)):
                channels = zip(_NAMES, part.T, strict=True)
                writer.write_segment([nptdms.ChannelObject("log", n, v) for n, v in channels])
        return
    if form == "mat":
        savemat(file, dict(zip(_NAMES, values.T, strict=True)), do_compression=True)
        return
    if form == "xlsx":
        with library("xlsxwriter", "dev").Workbook(file, {"constant_memory": True}) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([_NAMES, *values]):
                sheet.write_row(number, 0, row)
        return
    spelling = str.maketrans(",.", ";,") if form == "decimal commas" else {}
    with file.open("w") as text:
        text.write(",".join(_NAMES).translate(spelling) + "\n")
        for part in np.array_split(values, 100):
            lines = "".join(",".join(map(repr, row)) + "\n" for row in part.tolist())
            text.write(lines.translate(spelling))
