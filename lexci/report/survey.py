"""One pass over an episode file, which may be larger than memory and may still be growing."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.core.checks import check_episode
from lexci.core.episode import Episode, Intervention, join_fragments
from lexci.core.errors import DataError
from lexci.storage.episodes import borrowed_spec, parse_record, scan, spec_from_episodes
from lexci.storage.records import EPISODES, read_record, read_records
from lexci.wire import codec

_FLAGS = {str(flag.name).lower(): int(flag) for flag in Intervention}
_EVENTS = 100
_STRETCHES = 60
_FRAGMENTS = 20  # that are shown of an episode which never ends
# Upper edges in seconds, from 1 us to 100 s. Each is 2.3% above the last.
_LATENESS = np.logspace(-6, 2, 801)
_BINS_A_BAR = 10


class Piece(NamedTuple):
    offset: int
    episode_id: str
    total_reward: float
    seed: int = 0
    hardware: bool = False
    limit: int | None = None  # its job's, on the steps


@dataclass
class _Minion:
    hardware: bool = False
    source: str = ""
    counts: Counter[str] = field(default_factory=Counter)
    lateness: Array = field(default_factory=lambda: np.zeros(len(_LATENESS), int))
    latest: float = 0.0

    def add_lateness(self, seconds: Array) -> None:
        if len(seconds := seconds[np.isfinite(seconds)]):
            bins = np.searchsorted(_LATENESS[:-1], seconds)
            self.lateness += np.bincount(bins, minlength=len(_LATENESS))
            self.latest = max(self.latest, float(seconds.max()))

    def jitter(self) -> dict[str, float] | None:
        if not (below := np.cumsum(self.lateness))[-1]:
            return None
        edges = _LATENESS[np.searchsorted(below, np.array([0.5, 0.99]) * below[-1])]
        median, p99 = np.minimum(edges, self.latest).tolist()
        return {"median": median, "p99": p99, "max": self.latest}


class Survey:
    def __init__(self, path: Path) -> None:
        self._path = path
        exists = path.exists()
        revisions, set_aside = scan(path) if exists else ([], {})
        self.spec = revisions[-1].spec if revisions else None
        if self.spec is None and exists:
            self.spec = borrowed_spec(path) or spec_from_episodes(path)
        # A run that has changed is drawn with its newest spec. Its earlier episodes only count.
        self._specs = {each.number: each.spec for each in revisions}
        self.low: Array = np.array(np.inf)  # of each observed value that was acted on
        self.high: Array = np.array(-np.inf)
        self.unreadable = 0
        self._minions: defaultdict[str, _Minion] = defaultdict(_Minion)
        self._events: deque[dict[str, Any]] = deque(maxlen=_EVENTS)
        self._flagged: list[list[int]] = []  # of each training upload: its steps, then by flag
        # An operator's decision comes after the episodes that it is about.
        self._set_aside = set(set_aside)
        self._rounds: defaultdict[int, dict[int, Piece]] = defaultdict(dict)  # by version and slot
        self.baseline_round: dict[int, Piece] = {}  # the newest episode for each seed
        self._training: list[Piece] = []
        self._ended: set[str] = set()
        for record in read_records(path, EPISODES, quiet_tail=True) if exists else ():
            try:
                self._read(parse_record(record.payload), record.offset)
            except DataError:
                self.unreadable += 1

    def validation_round(self, version: int | None) -> tuple[int, list[Piece]]:
        """That policy's episodes, or else the newest that was validated. The best comes first."""
        if version is None or version not in self._rounds:
            version = max(self._rounds, default=0)
        pieces = self._rounds.get(version, {}).values()
        return version, sorted(pieces, key=lambda piece: -piece.total_reward)

    def last_training_episode(self) -> list[Piece]:
        """Its last fragments. One that was cut off is taken only where there is no other."""
        usable = [piece for piece in self._training if piece.episode_id not in self._set_aside]
        usable = [piece for piece in usable if piece.episode_id in self._ended] or usable
        return [p for p in usable if p.episode_id == usable[-1].episode_id][-_FRAGMENTS:]

    def episode(self, pieces: list[Piece]) -> Episode:
        assert self.spec is not None
        records = (parse_record(read_record(self._path, EPISODES, p.offset)) for p in pieces)
        return join_fragments([codec.decode_episode(r.upload.episode, self.spec) for r in records])

    def bench(self) -> dict[str, Any]:
        """What befell the targets, for the page."""
        everyone = _Minion()
        for minion in self._minions.values():
            everyone.counts += minion.counts
            everyone.lateness += minion.lateness
            everyone.latest = max(everyone.latest, minion.latest)
        bars = np.add.reduceat(everyone.lateness, [0, *range(1, len(_LATENESS), _BINS_A_BAR)])
        return {
            "counts": dict(everyone.counts),
            "set_aside": len(self._set_aside),
            "jitter": everyone.jitter(),
            "lateness": {"up_to": _LATENESS[::_BINS_A_BAR], "steps": bars},
            "minions": [
                {"name": name, "hardware": m.hardware, "source": m.source, "jitter": m.jitter()}
                | m.counts
                for name, m in self._minions.items()
            ],
            "events": list(self._events),
            "interventions": self._interventions(),
        }

    def _interventions(self) -> dict[str, Array]:
        """The share of steps with each flag, in stretches of the training."""
        if not (count := len(self._flagged)):
            return {}
        starts = np.linspace(0, count, min(count, _STRETCHES), endpoint=False).astype(int)
        steps, *flagged = np.add.reduceat(np.array(self._flagged), starts).T
        shares = {name: n / steps for name, n in zip(_FLAGS, flagged, strict=True) if n.any()}
        return {"steps": np.cumsum(steps), **shares}

    def _read(self, record: Any, offset: int) -> None:
        self._set_aside.update(record.set_aside.episode_ids)
        if not record.HasField("upload"):
            return
        if self.spec is None:
            raise DataError("the file holds no intact spec")
        upload, spec = record.upload, self._specs.get(record.revision, self.spec)
        episode = codec.decode_episode(upload.episode, spec)
        check_episode(episode, spec)
        self._count(episode, upload.hardware, self.spec.period)
        if episode.set_aside or episode.id in self._set_aside:
            self._set_aside.add(episode.id)
            return
        if record.revision < max(self._specs, default=0) and spec.difference(self.spec):
            return
        flat = self.spec.flatten(episode.observations)[:-1]  # a glitch that trips comes last
        self.low, self.high = np.fmin(self.low, flat.min(0)), np.fmax(self.high, flat.max(0))
        job = upload.job
        limit = job.max_episode_steps or None
        piece = Piece(offset, episode.id, episode.total_reward, job.seed, upload.hardware, limit)
        if episode.kind == "training":
            self._training.append(piece)
            if (episode.terminated or episode.truncated) and not episode.interrupted:
                self._ended.add(episode.id)
        elif upload.completes_job and not episode.interrupted:
            if job.HasField("baseline"):
                self.baseline_round[job.seed] = piece
            else:
                self._rounds[episode.policy_version].setdefault(job.key.slot, piece)

    def _count(self, episode: Episode, hardware: bool, period: float | None) -> None:
        minion, times = self._minions[episode.minion], episode.timestamps
        minion.hardware |= hardware
        minion.source = episode.source
        flags = np.zeros(0, int) if episode.interventions is None else episode.interventions
        flagged = {name: int(np.count_nonzero(flags & flag)) for name, flag in _FLAGS.items()}
        minion.counts.update(
            flagged,
            intervened=int(np.count_nonzero(flags)),
            steps=len(episode),
            episodes=int(episode.first_step == 0),
            missed_ticks=episode.missed_ticks,
        )
        if episode.kind == "training":
            self._flagged.append([len(episode), *flagged.values()])
        if episode.lateness is not None:
            minion.add_lateness(episode.lateness)
        elif hardware and period and times is not None:  # it keeps its own time
            minion.add_lateness(np.maximum(np.diff(times) - period, 0))
        if episode.cause not in ("", "stop"):
            minion.counts[episode.cause] += 1
            self._events.append(
                {
                    "time": None if times is None else times[-1],
                    "step": episode.first_step + len(episode),
                    **{key: getattr(episode, key) for key in ("minion", "kind", "cause", "detail")},
                }
            )
