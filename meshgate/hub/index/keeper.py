"""Keeps a snapshot, and the store, in step with a folder. Its methods block, so they run off the event loop."""

import logging
import threading
import time
import unicodedata
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from meshgate.hub.index import workers
from meshgate.hub.index.entries import Record
from meshgate.hub.index.files import Listing, cause_of, identity, path_of, within
from meshgate.hub.index.mounts import check_mounted
from meshgate.hub.index.snapshot import Snapshot
from meshgate.hub.index.spill import WORTH_SPILLING, Spill
from meshgate.hub.index.store import Store
from meshgate.hub.index.unread import lost_notes, unfit_notes

log = logging.getLogger(__name__)

_BATCH = 2000  # notes; an interrupted first index keeps the batches that it finished
_MANY_PLACES = 200  # past this, looking at everything is quicker


class Keeper:
    def __init__(self, name: str, folder: Path, index_file: Path, progress: Callable[[int, int], None]) -> None:
        self.folder = folder
        self.snapshot: Snapshot | None = None  # until the first scan is done
        self.fault = ""  # why the snapshot cannot be trusted just now
        self.problems: dict[str, str] = {}
        self.subfolders: frozenset[str] = frozenset()  # as the disk spells them
        self.mounts: frozenset[str] = frozenset()  # those of them that are disks of their own
        self.stop = threading.Event()
        self.observer: Callable[[Listing, Collection[str] | None], None] | None = None  # told of each look
        self._name = name
        self._store = Store(index_file)
        self._index_folder = index_file.parent
        self._links: set[str] = set()
        self._progress = progress
        self._lock = threading.Lock()
        self._behind_since: float | None = time.monotonic()
        self._last_lag = 0.0

    @property
    def lag(self) -> float:
        """How long the snapshot has been known to be out of date, or else how long it last was."""
        since = self._behind_since
        return self._last_lag if since is None else time.monotonic() - since

    def update(self, places: Collection[str] | None = None) -> None:
        """Brings these files and folders up to date, or all. A failure is left in `fault`."""
        with self._lock:
            if self.snapshot is None or self.fault or len(places or ()) > _MANY_PLACES:
                places = None
            began, before = self._behind_since or time.monotonic(), self.snapshot
            self._behind_since = began
            try:
                self._update(places)
                self.fault, self._behind_since = "", None
                if self.snapshot is not before:
                    self._last_lag = time.monotonic() - began
            except Exception as error:
                place = Path(str(getattr(error, "filename", None) or self.folder))
                fault = f"{place}: {cause_of(error)}"
                if fault != self.fault:
                    log.error("%s: cannot index %s", self._name, fault, exc_info=not isinstance(error, OSError))
                self.fault = fault

    def check_present(self) -> None:
        """Raises OSError if the folder is gone or a disk of it is not mounted, which `fault` may not say yet."""
        identity(self.folder)
        check_mounted(self.folder, self._index_folder, remember=False)

    def _update(self, places: Collection[str] | None) -> None:
        if self.fault:
            self.check_present()  # or each retry would list all that is on the other disks
        listing = Listing(self.folder, None if places is None else self._spellings(places))
        self.mounts = check_mounted(self.folder, self._index_folder, listing.mounts)
        spill = Spill(self._index_folder)
        snapshot = self.snapshot or self._load(spill)
        now, problems = time.time(), listing.problems
        before, refused = snapshot, set(problems)
        removed = [path for path in within(places, snapshot.slots) if path not in listing.notes]
        due = []
        for path, (file, stamp) in listing.notes.items():
            entry = snapshot.entry(path)
            if entry is None or not entry.is_current(file, stamp, now):
                due.append((path, file))
            elif entry.problem:
                problems[path] = entry.problem

        records: list[Record] = []
        with closing(workers.outcomes(self.folder, due)) as outcomes:
            for done, ((path, _), outcome) in enumerate(zip(due, outcomes, strict=True), 1):
                if self.stop.is_set():
                    return
                if isinstance(outcome, Record):
                    records.append(outcome)
                elif path in snapshot.slots:
                    removed.append(path)
                if isinstance(outcome, int):
                    refused.add(path)
                if problem := workers.problem_of(outcome):
                    problems[path] = problem
                if len(records) == _BATCH:
                    snapshot, records, removed = self._apply(snapshot, records, removed, spill), [], []
                if self.snapshot is None and (done % 50 == 0 or done == len(due)):
                    self._progress(done, len(due))
        snapshot = self._apply(snapshot, records, removed, spill) if records or removed else snapshot
        lost, gone = lost_notes(before, snapshot, places, refused)
        if gone:  # the store keeps the lost ones, so that they are still missed after a restart
            self._store.save([], gone)
        others = [snapshot, lost or Snapshot()]
        unfit = unfit_notes(self.folder, before.unfit or Snapshot(), others, places, listing, refused)
        if lost is not snapshot.lost or unfit is not snapshot.unfit:
            snapshot = replace(snapshot, lost=lost, unfit=unfit)
        self._report(places, problems)
        self._report_links(listing.links)
        self.subfolders = frozenset(listing.subfolders if places is None else listing.subfolders | self.subfolders)
        self.snapshot = snapshot
        if self.observer:
            self.observer(listing, places)

    def _spellings(self, places: Collection[str]) -> set[str]:
        """A caller knows a note by its path, which the disk may spell otherwise."""
        known = [self.snapshot.entry(path_of(place)) for place in places] if self.snapshot else []
        forms = {unicodedata.normalize(form, place) for place in places for form in ("NFC", "NFD")}
        return {*places, *forms, *(entry.file for entry in known if entry)}

    def _load(self, spill: Spill) -> Snapshot:
        self._store.make_folder()
        snapshot = Snapshot()
        for records in self._store.load():
            snapshot = _with(snapshot, records, [], spill)
        return snapshot

    def _apply(self, snapshot: Snapshot, records: list[Record], removed: list[str], spill: Spill) -> Snapshot:
        if records:
            self._store.save(records, [])
        return _with(snapshot, records, removed, spill)

    def _report(self, places: Collection[str] | None, problems: dict[str, str]) -> None:
        for path, cause in problems.items():
            if self.problems.get(path) != cause:
                log.warning("%s: %r: %s", self._name, path, cause)
        looked_at = set(within(places, self.problems))
        self.problems = {path: cause for path, cause in self.problems.items() if path not in looked_at} | problems

    def _report_links(self, links: set[str]) -> None:
        if new := links - self._links:
            more = f" and {len(new) - 1} more" if len(new) > 1 else ""
            mend = "To serve a linked folder, make it a base of its own"
            log.warning("%s: symbolic links are not followed: %r%s. %s", self._name, min(new), more, mend)
            self._links |= new


def _with(snapshot: Snapshot, records: list[Record], removed: list[str], spill: Spill) -> Snapshot:
    if len(records) >= WORTH_SPILLING:
        spill.take(record.entry for record in records)
    return snapshot.changed(records, removed)
