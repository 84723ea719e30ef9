"""Episodes on the minion's disk, from when they are recorded until the master has them."""

import contextlib
import errno
import logging
import os
import re
import secrets
import shutil
import threading
from collections import deque
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from lexci.core.errors import LexciError, UsageError
from lexci.core.job import Upload
from lexci.core.spec import Spec
from lexci.core.text import file_name
from lexci.minion.link.reserve import RESERVE_BYTES, Reserve
from lexci.storage.episode_writer import EpisodeWriter
from lexci.storage.episodes import SUFFIX, episode_file, read_uploads, upload_record
from lexci.storage.files import hold_lock, write_atomically
from lexci.storage.revisions import Revision
from lexci.storage.spool_files import (
    JOURNAL,
    KILLED,
    add_entry,
    entry_path,
    make_folder,
    next_number,
    read_journal,
    save_elsewhere,
)

log = logging.getLogger(__name__)

_ASIDE = "aside"
_SPARE_BYTES = 2**20  # must be free, on top of the reserve and twice the largest entry so far


@dataclass(eq=False)
class Entry:
    path: Path
    upload: Upload | None = None  # None until it is read, for one left by an earlier process
    on_disk: bool = True
    has_other_spec: bool = False  # it was recorded before the run changed


class Spool:
    """A folder for each run, with a file for each upload. Safe across threads."""

    def __init__(self, folder: Path, wait_seconds: float = 0) -> None:
        self.folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
            taken = f"the spool {folder} is in use by another minion; give this one its own --spool"
            self._folder_lock = hold_lock(folder / "lock", taken, wait_seconds)
            identity = folder / "identity"
            is_sound = identity.exists() and re.fullmatch(rb"[!-~]+\s*", identity.read_bytes())
            if not is_sound:
                write_atomically(identity, secrets.token_hex(16).encode())
            self.identity = identity.read_text("ascii", "ignore")
        except OSError as error:
            raise UsageError(f"cannot use the spool {folder}: {error.strerror}") from None
        self._lock = threading.RLock()
        self._queue: deque[Entry] = deque()
        self._journal: EpisodeWriter | None = None
        self._unsynced = False  # the journal
        self._only_journalled: set[Entry] = set()  # the closed journal is all the disk has of these
        self._largest = self._number = self.kept_aside = 0
        self._reserve, self._wants_reserve = Reserve(folder / "reserve"), False
        self._reserve.release()  # a killed minion's

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def all_on_disk(self) -> bool:
        with self._lock:
            return all(entry.on_disk for entry in self._queue)

    def tie(self, run_id: str, spec: Spec, reserve: bool = False) -> Path:
        """From now on, queue this run's episodes and no others. Return their folder.

        Journals are recovered only now, when the caller has the device: until it let go of that,
        a killed minion's control process may have been adding the whole episode.
        """
        with self._lock:
            self._close_journal()
            run = self.folder / f"run-{file_name(run_id)}"
            try:
                for journal in self.folder.glob(f"*/{JOURNAL}"):
                    _recover(journal, spec if journal.parent == run else None)
            except OSError as error:
                raise UsageError(f"cannot use the spool {self.folder}: {error.strerror}") from None
            self._run, self._spec = run, spec
            self._wants_reserve = reserve
            files = sorted(self.folder.glob(f"*/*{SUFFIX}"))
            self._queue = deque(Entry(path) for path in files if path.parent == self._run)
            self.kept_aside = len(files) - len(self._queue)
            self._number = next_number(self._run)
            return self._run

    def put(self, *uploads: Upload) -> None:
        """They replace the journal. One that the disk refuses waits in memory; see `no_room`."""
        with self._lock:
            entries = [Entry(self._next_path(), upload, on_disk=False) for upload in uploads]
            self._queue.extend(entries)
            self._only_journalled.update(entries)
            for entry in entries:
                self._write(entry)
            self.sync_journal()  # if it is still needed
            self._close_journal()

    def journal(self, upload: Upload) -> None:
        """It survives a kill at once, and a power cut after `sync_journal`."""
        # The whole episode is still to come, and `put` reports the disk.
        with self._lock, contextlib.suppress(OSError):
            if self._journal is None:
                make_folder(self._run)
                (self._run / JOURNAL).unlink(missing_ok=True)
                self._only_journalled.clear()
                self._journal = EpisodeWriter(self._run / JOURNAL)
            self._journal.keep_revision(Revision(self._spec))
            self._journal.append(upload_record(upload), sync=False)
            if not (upload.episode.terminated or upload.episode.truncated):  # or `put` comes next
                self._unsynced = True

    def sync_journal(self) -> None:
        if self._unsynced:
            with self._lock, contextlib.suppress(OSError):
                self._unsynced = False
                if self._journal is not None:
                    self._journal.sync()

    def recover_journal(self, why: str) -> None:
        """Queue the journalled steps of an episode that will never be finished."""
        with self._lock:
            if self._journal is not None:
                self._close_journal()
                with contextlib.suppress(OSError):
                    self.put(*(upload for _, upload in read_journal(self._run / JOURNAL, why)))

    def first(self, besides: Container[Entry] = ()) -> tuple[Entry, Upload] | None:
        """The oldest entry. One that cannot be read is kept aside."""
        with self._lock:
            while entry := next((each for each in self._queue if each not in besides), None):
                try:
                    return entry, entry.upload or self._read(entry)
                except (StopIteration, OSError):
                    self.keep_aside(entry, "its file is damaged")
                except LexciError as error:
                    self.keep_aside(entry, str(error))
            return None

    def remove(self, entry: Entry) -> None:
        with self._lock:
            self._queue.remove(entry)
            self._settle(entry)
            entry.path.unlink(missing_ok=True)

    def keep_aside(self, entry: Entry, reason: str) -> None:
        with self._lock:
            if not self._write_or_evict(entry):
                self._settle(entry)
                return
            self._queue.remove(entry)
            self.kept_aside += 1
            kept = self.folder / _ASIDE / f"{secrets.token_hex(8)}{SUFFIX}"
            try:
                kept.parent.mkdir(exist_ok=True)
                os.replace(entry.path, kept)
                kept.with_suffix(".txt").write_text(reason + "\n", "utf-8")
            except OSError as error:
                reason += f"; and moving it failed: {error.strerror}"
            log.warning("an episode is kept aside as %s: %s", kept, reason)

    def no_room(self) -> str | None:
        """Why another episode could not be spooled."""
        with self._lock:
            problems = [self._write(entry) for entry in self._queue]
            try:
                free = shutil.disk_usage(self.folder).free
            except OSError as error:
                return f"the spool {self.folder} is out of reach: {error.strerror}"
            if free < _SPARE_BYTES + 2 * self._largest + RESERVE_BYTES * (not self._reserve.held):
                return f"no room to spool: {free // 2**20} MiB are free in {self.folder}"
            problem = next(filter(None, problems), None)
            if self._wants_reserve and not self._reserve.held and not problem:
                self._reserve.take()
            return problem

    def flush(self) -> None:
        """Leave nothing in memory: what the disk still refuses goes to another folder."""
        with self._lock:
            for entry in list(self._queue):
                self._write_or_evict(entry)

    def close(self) -> None:
        with self._lock:
            self.flush()
            self._reserve.release()
            self._close_journal()
            for run in self.folder.glob("run-*"):
                with contextlib.suppress(OSError):
                    run.rmdir()
            self._folder_lock.release()

    def _read(self, entry: Entry) -> Upload:
        spec, upload = next(read_uploads(entry.path, self._spec))
        entry.has_other_spec = self._spec.difference(spec) is not None
        return upload

    def _next_path(self) -> Path:
        self._number += 1
        return entry_path(self._run, self._number - 1)

    def _write(self, entry: Entry) -> str | None:
        if not entry.on_disk and entry.upload is not None:
            content = episode_file(self._spec, [entry.upload])
            self._largest = max(self._largest, len(content))
            try:
                make_folder(self._run)
                # A simulator can run again what a power cut takes.
                write_atomically(entry.path, content, sync=entry.upload.hardware)
            except OSError as error:
                if self._reserve.held and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    self._reserve.release()
                    return self._write(entry)
                return f"cannot spool to {self.folder}: {error.strerror}"
            entry.on_disk = True
            self._settle(entry)
        return None

    def _write_or_evict(self, entry: Entry) -> bool:
        """Whether it is still in the spool."""
        if problem := self._write(entry):
            assert entry.upload is not None
            self._queue.remove(entry)
            save_elsewhere(self._spec, entry.upload, problem)
        return not problem

    def _settle(self, entry: Entry) -> None:
        """It is safe now. A journal that stayed would bring its steps back a second time."""
        if entry in self._only_journalled:
            self._only_journalled.remove(entry)
            if not self._only_journalled:
                self._close_journal()
                with contextlib.suppress(OSError):
                    (self._run / JOURNAL).unlink()

    def _close_journal(self) -> None:
        if self._journal is not None:
            self._journal.close()
            self._journal = None


def _recover(journal: Path, spare: Spec | None) -> None:
    run = journal.parent
    for spec, upload in read_journal(journal, KILLED, run.glob(f"*{SUFFIX}"), spare):
        add_entry(run, spec, upload)
        log.info("recovered %d steps of an episode that was cut off", len(upload.episode))
    journal.unlink()
