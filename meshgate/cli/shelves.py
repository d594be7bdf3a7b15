"""The facts of a folder's notes as they are on disk now, read without writing anything."""

import sqlite3
import time
import zlib
from contextlib import closing, suppress
from pathlib import Path

from msgspec import msgpack

from meshgate.config.state import INDEX
from meshgate.hub.index.entries import Entry, Record, is_stale
from meshgate.hub.index.files import Listing, cause_of, read_file
from meshgate.hub.index.mounts import check_mounted
from meshgate.hub.index.store import version
from meshgate.hub.index.workers import outcomes, problem_of
from meshgate.hub.notes import BadNote, parse, text_of
from meshgate.policy.exposure import Shelf
from meshgate.policy.facts import Facts


def listed(home: Path, folder: Path, places: list[str] | None = None) -> Listing:
    """Of a base of the node at `home`. Raises OSError, also for a bare mount point."""
    check_mounted(folder, home / INDEX, remember=False)
    return Listing(folder, places)


def read_facts(folder: Path, path: str, file: str) -> tuple[Facts, str]:
    """With the reason why its frontmatter cannot be parsed, if so. Raises OSError or BadNote."""
    raw, _, written = read_file(folder, file)
    note = parse(path, raw)
    return note.facts(is_stale(note.stale_at(written), time.time())), note.problem


def _is_text(folder: Path, file: str) -> bool:
    """If not, it is read as any note is, which gives the reason."""
    try:
        text_of(read_file(folder, file)[0])
    except (OSError, BadNote):
        return False
    return True


class Shelves:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._shelves: dict[tuple[Path, bool], Shelf | None] = {}
        self._indexed: dict[tuple[str, int], Entry] | None = None
        self.problems: list[str] = []

    def at(self, folder: Path, *, paths_only: bool = False) -> Shelf | None:
        """None when the folder cannot be listed. `paths_only` is for rules with no `where`, and parses nothing."""
        if (key := (folder, paths_only)) not in self._shelves:
            try:
                self._shelves[key] = self._read(folder, paths_only)
            except OSError as error:
                self.problems.append(f"{folder} cannot be listed: {cause_of(error)}")
                self._shelves[key] = None
        return self._shelves[key]

    def _read(self, folder: Path, paths_only: bool) -> Shelf:
        listing, indexed, now, notes, due = listed(self._home, folder), self.index(), time.time(), [], []
        for path, (file, stamp) in listing.notes.items():
            if (entry := indexed.get((path, stamp))) and entry.is_current(file, stamp, now):
                notes.append(entry.facts)
            elif paths_only and _is_text(folder, file):
                notes.append(Facts(path, {}))
            else:
                due.append((path, file))
        for (path, _), outcome in zip(due, outcomes(folder, due, searchable=False), strict=True):
            if isinstance(outcome, Record):
                notes.append(outcome.entry.facts)
            elif outcome:
                listing.problems[path] = f"nobody is served it: {problem_of(outcome)}"
        self.problems += (f"{folder / path}: {cause}" for path, cause in sorted(listing.problems.items()))
        return Shelf(notes)

    def index(self) -> dict[tuple[str, int], Entry]:
        """What the node has parsed already. A record is believed while its file's stamp is the same."""
        if self._indexed is None:
            self._indexed, unpack = {}, msgpack.Decoder(Record).decode
            for file in (self._home / INDEX).glob("*.sqlite"):
                address = f"{file.absolute().as_uri()}?mode=ro"
                with suppress(sqlite3.Error, TypeError), closing(sqlite3.connect(address, uri=True)) as database:
                    for record, checksum in database.execute(f"select record, checksum from notes_{version()}"):
                        if zlib.crc32(record) == checksum:
                            entry = unpack(record).entry
                            entry.shown = entry.marks = b""
                            self._indexed[entry.path, entry.stamp] = entry
        return self._indexed
