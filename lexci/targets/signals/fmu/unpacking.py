"""Unpacks an FMU, and compiles its C sources if it has no library for this machine."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import fmpy

from lexci.core.errors import DataError
from lexci.targets.signals.fmu.description import ModelDescription

_HEADERS = Path(fmpy.__file__).parent / "c-code"


def unpack(model: ModelDescription, folder: Path) -> None:
    try:
        if model.path.is_dir():
            shutil.copytree(model.path, folder, dirs_exist_ok=True)
        else:
            fmpy.extract(model.path, folder)
    except Exception as error:  # fmpy raises nothing narrower
        raise DataError(f"{model.path} is damaged or cannot be unpacked: {error}") from None
    platform = fmpy.platform if model.is_fmi2 else fmpy.platform_tuple
    identifier = model.description.coSimulation.modelIdentifier
    library = folder / "binaries" / platform / f"{identifier}{fmpy.sharedLibraryExtension}"
    if library.exists():
        return
    others = sorted({path.parent.name for path in folder.glob(f"binaries/*/{identifier}.*")})
    lack = f"{model.path} has no binary for {platform}"
    lack += f", only for {', '.join(others)}" if others else ""
    if not (arguments := _compiler_arguments(model, identifier, folder / "sources")):
        raise DataError(f"{lack}, and no C sources; export it for this platform or with sources")
    compiler = compiler_command(os.environ.get("CC", ""), is_windows := sys.platform == "win32")
    if shutil.which(compiler[0]) is None:
        raise DataError(
            f"{lack}, and there is no {compiler[0]} to compile it; install gcc or clang"
        )
    library.parent.mkdir(parents=True, exist_ok=True)
    # Sources may put a prefix before their functions' names, which a library must not have.
    # fmpy's header for FMI 2 ignores it, and that for FMI 3 does when it is told to.
    for header in folder.glob("sources/**/fmi[23]Functions.h"):
        header.unlink()  # it may be read-only
        shutil.copyfile(_HEADERS / header.name, header)
    command = [*compiler, "-shared", "-O2", "-DFMI3_OVERRIDE_FUNCTION_PREFIX", *arguments]
    command += ["-o", str(library), *([] if is_windows else ["-fPIC", "-lm"])]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = done.stderr.replace(f"{folder}{os.sep}", "").splitlines() or ["no message"]
        reason = next((line for line in lines if "error" in line), lines[0])
        raise DataError(f"{lack}, and its sources do not compile: {reason}")


def compiler_command(stated: str, is_windows: bool) -> list[str]:
    """The words of `CC`. On Windows, a backslash or an apostrophe is a part of a path."""
    if not stated.strip():
        return [next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")]
    if shutil.which(stated):  # a path with spaces and no quotes
        return [stated]
    words = shlex.shlex(stated, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if is_windows:
        words.escape, words.quotes = "", '"'
    try:
        return list(words)
    except ValueError:
        raise DataError(f"CC is {stated}, which has an unclosed quote") from None


def _compiler_arguments(model: ModelDescription, identifier: str, sources: Path) -> list[str]:
    builds = [b for b in model.description.buildConfigurations if b.modelIdentifier == identifier]
    files, flags = [], [f"-I{sources}", f"-I{_HEADERS}"]
    for file_set in builds[0].sourceFileSets if builds else ():
        files += [str(sources / name) for name in file_set.sourceFiles]
        flags += [f"-I{sources / name}" for name in file_set.includeDirectories]
        flags += [
            f"-D{macro.name}={macro.value or 1}"
            for macro in file_set.preprocessorDefinitions
            if not macro.optional
        ]
    return [*flags, *files] if files else []
