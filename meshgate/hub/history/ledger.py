"""Changes a base's notes, whole or not at all, and records every change from any source. It blocks.

The file is the truth. A write first records its intent, then stages drafts, checks that no file has changed, and
renames. Whoever next takes the lock finishes a write that had renamed anything, and undoes any other.
"""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from meshgate.config.database import PATIENCE, transaction
from meshgate.config.state import INDEX, state_folder
from meshgate.hub.history.disk import BadPath, Disk, etag_of, note_path
from meshgate.hub.history.versions import BY_HAND, FOUND, Version, open_history
from meshgate.hub.index.files import UNSETTLED, Listing, Stamp, path_of, read_file, within
from meshgate.hub.index.mounts import check_mounted
from meshgate.hub.notes import MAX_NOTE_BYTES

log = logging.getLogger(__name__)

_BATCH = 500  # hand edits in one transaction

# Runs inside the transaction that records the versions.
Sequel = Callable[[sqlite3.Connection, list[Version]], None]


class Conflict(Exception):
    """The note is not as the writer last saw it."""

    def __init__(self, path: str, current: bytes | None) -> None:
        super().__init__(f"{path} has changed since it was read")
        self.path, self.current = path, current


class _Intent(NamedTuple):
    path: str
    draft: str | None
    before: str
    content: bytes | None
    author: str
    depth: int


class Edit:
    """The notes as one writer sees them. Nothing reaches the disk until its block ends without an exception."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self.before: dict[str, bytes | None] = {}  # each note that was looked at, as it was
        self.after: dict[str, bytes | None] = {}
        self.versions: list[Version] = []  # filled in afterwards

    def read(self, path: str, etag: str | None = None) -> bytes | None:
        """Raises Conflict unless it has this etag, which is empty for a note that must not exist."""
        path = note_path(path)
        if path not in self.before:
            self.before[path] = self._disk.read(path)
        content = self.after.get(path, self.before[path])
        if etag is not None and etag != etag_of(content):
            raise Conflict(path, content)
        return content

    def write(self, path: str, content: bytes | None) -> None:
        """None removes the note."""
        if len(content or b"") > MAX_NOTE_BYTES:
            raise BadPath(f"a note may have at most {MAX_NOTE_BYTES >> 20} MB")
        self.read(path)
        self.after[note_path(path)] = content

    @property
    def changes(self) -> dict[str, bytes | None]:
        return {path: content for path, content in sorted(self.after.items()) if content != self.before[path]}


class Ledger:
    """Any number of threads and processes may have one for the same base."""

    def __init__(
        self, node_folder: Path, base: str, folder: Path, sequel: Sequel | None = None, *, root: Path | None = None
    ) -> None:
        """Bases whose folders overlap have one `root`, and so take turns."""
        self.base, self.disk, self.sequel, self._node_folder = base, Disk(folder), sequel, node_folder
        self._lock_names = base.encode(), os.fsencode((root or folder).resolve())
        self._threads = threading.Lock()
        self._opened: tuple[sqlite3.Connection, list[FileLock]] | None = None

    def close(self) -> None:
        with self._threads:
            if self._opened:
                self._opened[0].close()
                self._opened = None

    @contextmanager
    def edit(self, author: str, depth: int = 0) -> Iterator[Edit]:
        """Raises Conflict, BadPath or OSError, and then no note has changed."""
        with self.locked() as database:
            edit = Edit(self.disk)
            yield edit
            if changes := edit.changes:
                # What the watcher has yet to see must not be lost under this write.
                self._record_by_hand(database, {path: (edit.before[path], UNSETTLED) for path in changes})
                intents = [
                    _Intent(path, self._draft(path, content), etag_of(edit.before[path]), content, author, depth)
                    for path, content in changes.items()
                ]
                edit.versions = self._carry_out(database, intents)

    def observe(self, listing: Listing | None = None, places: Collection[str] | None = None) -> None:
        """Records what was changed by hand in these places, which `listing` lists; by default, anywhere."""
        listing = listing or Listing(self.disk.folder, places)
        with self.locked() as database:
            stamps = self._stamps(database, places)
            due = [path for path, (_, stamp) in listing.notes.items() if stamps.get(path) != stamp]
            due += [path for path in within(places, stamps) if path not in listing.notes]
            for start in range(0, len(due), _BATCH):
                found = {path: one for path in due[start : start + _BATCH] if (one := self._look(path, listing))}
                self._record_by_hand(database, found)
            if places is None and not self._is_known(database):
                database.execute("INSERT INTO known_bases VALUES (?)", [self.base])

    @contextmanager
    def locked(self) -> Iterator[sqlite3.Connection]:
        """The history's database, while nobody else can write to this base."""
        with self._threads:
            try:
                if self._opened is None:
                    state = state_folder(self._node_folder)
                    names = (blake2b(name, digest_size=8).hexdigest() for name in self._lock_names)
                    locks = [FileLock(state / f"write-{name}.lock", PATIENCE) for name in names]
                    self._opened = open_history(self._node_folder), locks
                database, (of_base, of_folder) = self._opened
                with of_base.acquire(poll_interval=0.005), of_folder.acquire(poll_interval=0.005):
                    check_mounted(self.disk.folder, self._node_folder / INDEX)
                    self._recover(database)
                    yield database
            except sqlite3.Error as error:
                raise OSError(f"the history cannot be written: {error}") from error

    def _stamps(self, database: sqlite3.Connection, places: Collection[str] | None) -> dict[str, Stamp]:
        """Of at least the notes at or under these places."""
        query = "SELECT path, stamp FROM heads WHERE base = ? AND etag != ''"
        if places is None:
            return dict(database.execute(query, [self.base]))
        stamps: dict[str, Stamp] = {}
        for place in places:
            path = path_of(place).encode(errors="replace").decode()
            # "0" is the character after "/".
            stamps.update(database.execute(f"{query} AND path >= ? AND path < ?", [self.base, path, f"{path}0"]))
        return stamps

    def _draft(self, path: str, content: bytes | None) -> str | None:
        return None if content is None else self.disk.draft_for(path)

    def _look(self, path: str, listing: Listing) -> tuple[bytes | None, Stamp] | None:
        """None for a file that cannot be read, which the index reports."""
        with suppress(OSError, BadPath):
            if path not in listing.notes:
                return self.disk.read(path), UNSETTLED
            content, stamp, _ = read_file(self.disk.folder, listing.notes[path][0])
            return (content, stamp) if len(content) <= MAX_NOTE_BYTES else None
        return None

    def _carry_out(self, database: sqlite3.Connection, intents: list[_Intent]) -> list[Version]:
        with transaction(database):
            database.executemany("INSERT INTO intents VALUES (?,?,?,?,?,?,?)", [(self.base, *one) for one in intents])
        try:
            for intent in intents:
                if intent.draft and intent.content is not None:
                    self.disk.stage(intent.path, intent.draft, intent.content)
            database.execute("REPLACE INTO staged VALUES (?)", [self.base])
            for intent in intents:
                self.disk.check(intent.path)
                if etag_of(current := self.disk.read(intent.path)) != intent.before:
                    raise Conflict(intent.path, current)
        except BaseException:
            with suppress(OSError, sqlite3.Error):
                self._undo(database, intents)
            raise
        displaced: dict[str, bytes] = {}
        try:
            for intent in intents:
                self._publish(intent, displaced)
        except OSError:
            if versions := self._recover(database, displaced):
                return versions
            raise
        self.disk.sync([intent.path for intent in intents])
        try:
            return self._conclude(database, intents, displaced)
        except sqlite3.Error as error:
            log.error("%s: a write is on disk, and will be recorded once the history can be: %s", self.base, error)
            return []

    def _publish(self, intent: _Intent, displaced: dict[str, bytes]) -> None:
        old = self.disk.publish(intent.path, intent.draft)
        if old is not None and etag_of(old) != intent.before:
            log.warning("%s: %r was saved by hand during a write; its history has that edit", self.base, intent.path)
            displaced[intent.path] = old

    def _undo(self, database: sqlite3.Connection, intents: list[_Intent]) -> None:
        try:
            database.execute("DELETE FROM staged WHERE base = ?", [self.base])
        finally:  # on a full disk, the drafts are what there is to free
            for intent in intents:
                if intent.draft:
                    self.disk.discard(intent.draft)
        self._conclude(database, [], {})

    def _recover(self, database: sqlite3.Connection, displaced: dict[str, bytes] | None = None) -> list[Version]:
        intents = [_Intent(*row[1:]) for row in database.execute("SELECT * FROM intents WHERE base = ?", [self.base])]
        if not intents:
            return []
        now, displaced = {intent.path: self._etag_now(intent.path) for intent in intents}, displaced or {}
        staged = database.execute("SELECT 1 FROM staged WHERE base = ?", [self.base]).fetchone()
        if not (staged and any(self._was_published(intent, now[intent.path]) for intent in intents)):
            self._undo(database, intents)
            return []
        for intent in intents:
            # A note that was edited by hand since then keeps that edit, which follows this write in its history.
            if now[intent.path] == intent.before:
                with suppress(BadPath):
                    self.disk.check(intent.path)
                    if intent.draft and intent.content is not None:
                        self.disk.discard(intent.draft)
                        self.disk.stage(intent.path, intent.draft, intent.content)
                    self._publish(intent, displaced)
        self.disk.sync([path for path, etag in now.items() if etag is not None])
        for intent in intents:
            if intent.draft:
                self.disk.discard(intent.draft)
        return self._conclude(database, intents, displaced)

    def _was_published(self, intent: _Intent, now: str | None) -> bool:
        if intent.draft is None:
            return now == ""
        return now != intent.before and not self.disk.holds(intent.draft)

    def _etag_now(self, path: str) -> str | None:
        try:
            return etag_of(self.disk.read(path))
        except BadPath:
            return None

    def _conclude(
        self, database: sqlite3.Connection, done: list[_Intent], displaced: dict[str, bytes]
    ) -> list[Version]:
        with transaction(database):
            database.execute("DELETE FROM intents WHERE base = ?", [self.base])
            database.execute("DELETE FROM staged WHERE base = ?", [self.base])
            self._followed(database, (self._add(database, *one, UNSETTLED, BY_HAND, 0) for one in displaced.items()))
            added = (self._add(database, one.path, one.content, UNSETTLED, one.author, one.depth) for one in done)
            return self._followed(database, added)

    def _record_by_hand(self, database: sqlite3.Connection, found: dict[str, tuple[bytes | None, Stamp]]) -> None:
        with transaction(database):
            author = BY_HAND if self._is_known(database) else FOUND
            self._followed(database, (self._add(database, path, *found[path], author, 0) for path in sorted(found)))

    def _is_known(self, database: sqlite3.Connection) -> bool:
        return bool(database.execute("SELECT 1 FROM known_bases WHERE base = ?", [self.base]).fetchone())

    def _followed(self, database: sqlite3.Connection, added: Iterator[Version | None]) -> list[Version]:
        versions = [version for version in added if version]
        if self.sequel and versions and versions[0].author != FOUND:
            self.sequel(database, versions)
        return versions

    def _add(
        self, database: sqlite3.Connection, path: str, content: bytes | None, stamp: Stamp, author: str, depth: int
    ) -> Version | None:
        """None when the content is that of the latest version."""
        note, etag = (self.base, path), etag_of(content)
        head = database.execute("SELECT number, etag FROM heads WHERE base = ? AND path = ?", note).fetchone()
        number, last = head or (0, "")
        if etag == last:
            if stamp != UNSETTLED:
                database.execute("UPDATE heads SET stamp = ? WHERE base = ? AND path = ?", (stamp, *note))
            return None
        event = "remove" if content is None else "update" if last else "create"
        row = (*note, number + 1, event, etag, author, time.time(), depth, content)
        database.execute("REPLACE INTO heads VALUES (?, ?, ?, ?, ?)", (*note, number + 1, etag, stamp))
        added = database.execute("INSERT INTO note_versions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        return Version(*(added.lastrowid, *row))  # type: ignore[arg-type]
