"""Exports a saved policy, checked on the episodes of its run, or those episodes themselves."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from itertools import groupby
from pathlib import Path

from lexci.config.loader import load_stored_config
from lexci.core.checks import non_finite
from lexci.core.errors import DataError, LexciError, UsageError
from lexci.core.job import Upload
from lexci.core.joint import JointSpec
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.core.team import Team
from lexci.export.formats import COARSE, VerifiedExport, export, find_format, require_held
from lexci.export.samples import Pool
from lexci.export.saving import save
from lexci.export.verification import TOLERANCE
from lexci.legacy.block import NN_SIZE
from lexci.master.persistence.recordings import Recordings
from lexci.offline.adaptation import unmeasured_places
from lexci.offline.steps import Dataset
from lexci.storage.episodes import (
    SUFFIX,
    episode_files,
    read_uploads,
    revised_uploads,
    stored_revisions,
)
from lexci.storage.files import drafted, require_vacant
from lexci.storage.policies import load_named_policy, load_policy, policy_file, run_of
from lexci.storage.revisions import Revision
from lexci.storage.run_files import CONFIG_FILE, is_run

log = logging.getLogger(__name__)


def export_policy(
    source: Path,
    name: str,
    out: Path,
    episodes: Path | None = None,
    points: int | None = None,
    nn_size: int | None = None,
) -> VerifiedExport:
    file = policy_file(source)
    run = run_of(file)
    form = find_format(name, points)
    if name == "lexci2":
        form = form.with_options(nn_size=nn_size or _nn_size_of(run))
    elif nn_size is not None:
        raise UsageError(f"--nn-size is for the format lexci2, not for {name}")
    if out.suffix == ".lexci" or out.resolve() == file.resolve():
        raise UsageError(f"{out} is the name of a policy file; choose another --out")
    if out.is_file() and _is_a_record(out.resolve()):
        raise UsageError(f"{out} is a run's or a dataset's own file; choose another --out")
    policy = load_named_policy(source, None)
    require_held(form, policy)  # before all episodes are read
    if episodes is None and (run / "episodes").is_dir():
        episodes = run
    done = export(policy, form, _recorded(policy, episodes, _agents_of(file)))
    save(done.content, out)

    if not done.samples.recorded:
        log.warning(
            "found no episodes, so the export was made and checked on inputs drawn from the "
            "policy's own statistics; name a run or a dataset with --episodes"
        )
    if (moved := abs(done.samples.rounding).max()) > TOLERANCE:
        log.warning(
            "an export takes float32, and rounding the observation to that moves the action by up "
            "to %.2g %s",
            moved,
            done.measure if policy.spec.choices else "of its range",
        )
    if (largest := max((check.largest for check in done.checks), default=0)) > COARSE:
        log.warning("an action is off by %.0f%% of its range; try this with care", 100 * largest)
    # An integrator never forgets a difference. In use the plant's feedback removes it.
    drift = max((check.drift or 0 for check in done.checks), default=0)
    if "tracking" not in policy.traits and not drift <= COARSE:
        log.warning(
            "this policy's memory amplifies rounding errors: on the same observations, the export "
            "strays from it by %.2g",
            drift,
        )
    return done


def export_episodes(source: Path, name: str, out: Path) -> None:
    """All but those that are set aside or, like a spool's last, hold a NaN.

    Of a run that has changed, `out` gets the newest, and earlier revisions go beside it.
    """
    _require_replaceable(name, out)
    numbers = [0]
    if len(stored_revisions(source)) > 1:
        numbers = sorted({revision.number for revision, _ in _usable(source)}) or numbers
    outs = {number: _beside(out, number) for number in numbers[:-1]}
    for each in outs.values():
        _require_replaceable(name, each)
    _write_episodes(source, numbers[-1] if outs else None, name, out)
    for number, each in outs.items():
        _write_episodes(source, number, name, each)
        log.warning("the run has changed, and episodes from before that are in %s", each)


def _beside(out: Path, number: int) -> Path:
    """A Minari dataset's name ends with its version."""
    stem, version = re.fullmatch(r"(.*?)(-v\d+)?", out.stem, re.DOTALL).groups("")  # type: ignore[union-attr]
    return out.with_name(f"{stem}-revision{number}{version}{out.suffix}")


def _require_replaceable(name: str, out: Path) -> None:
    if name == "minari":
        require_vacant(out)
    elif out.exists() and not out.is_file():
        raise UsageError(f"{out} is no file, and this format is one; give --out a file's name")
    elif out.suffix == ".lexci" or _is_a_record(out.resolve()):
        raise UsageError(f"{out} is a run's or a dataset's own file; choose another --out")


def _usable(source: Path) -> Iterator[tuple[Revision, Upload]]:
    for revision, upload in revised_uploads(source):
        if not (upload.episode.set_aside or non_finite(upload.episode, revision.spec)):
            yield revision, upload


def _write_episodes(source: Path, number: int | None, name: str, out: Path) -> None:
    """Those of one revision, or else all."""

    def usable() -> Iterator[tuple[Spec, Upload]]:
        return ((r.spec, upload) for r, upload in _usable(source) if number in (None, r.number))

    if (first := next(usable(), None)) is None:
        raise DataError(f"{source} holds no episode to export")

    def uploads() -> Iterator[Upload]:
        known = None
        for spec, upload in usable():
            if spec is not known and (difference := first[0].difference(spec)):
                raise DataError(f"{source} holds episodes of two targets: {difference}")
            known = spec
            yield upload

    try:
        with drafted(out) as draft:
            import_module(f"lexci.offline.sources.{name}").write(Dataset(first[0], uploads), draft)
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror or error}") from None


def _nn_size_of(run: Path) -> int:
    return load_stored_config(run / CONFIG_FILE).legacy.nn_size if is_run(run) else NN_SIZE


def _is_a_record(path: Path) -> bool:
    """An earlier export may be replaced, also in a run's folder."""
    if path.suffix in (SUFFIX, ".checkpoint"):
        return True
    is_own = path.suffix in (".json", ".yaml") or path.name in ("log.csv", "validation.csv")
    return is_own and is_run(path.parent)


def _agents_of(file: Path) -> tuple[str, ...]:
    """Those that a policy has controlled in its run, if that had several."""
    with suppress(LexciError):
        if isinstance(team := load_policy(run_of(file)), Team):
            return team.members.get(file.resolve().parent.name, ((),))[0]
    return ()


def _agents_like(policy: Policy, spec: JointSpec, preferred: tuple[str, ...]) -> list[str]:
    fitting = [name for name, part in spec.parts.items() if not policy.spec.difference(part.spec)]
    return [name for name in fitting if name in preferred] or fitting


def _recorded(policy: Policy, folder: Path | None, own_agents: tuple[str, ...]) -> Pool:
    pool = Pool.for_policy(policy)
    if folder is None:
        return pool
    # A run that has changed also holds episodes that are not the policy's concern.
    specs = [revision.spec for revision in stored_revisions(folder)]
    is_own = len(specs) > 1 and not all(map(policy.spec.difference, specs))
    for file in [*episode_files(folder), *Recordings(folder).files()]:
        for spec, group in groupby(read_uploads(file), key=lambda found: found[0]):
            if isinstance(spec, JointSpec) and (agents := _agents_like(policy, spec, own_agents)):
                for _, upload in group:
                    agents.append(agents.pop(0))  # the pool holds out every other stretch
                    for own in filter(None, (spec.trajectory(upload.episode, a) for a in agents)):
                        pool.add(own)
                continue
            if (difference := policy.spec.difference(spec)) and not is_own:
                raise UsageError(f"{file} is of another target than the policy: {difference}")
            for _, upload in () if difference else group:
                if not unmeasured_places(upload.episode):
                    pool.add(upload.episode)
    return pool
