"""The commits that were pushed, in `.meshgate/pushes.sqlite`. With the versions, they are the whole branch.

A push is recorded just before its notes are written. Whether it happened is read from the versions afterwards, so a
kill between the two steps leaves nothing to repair.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from meshgate.config.database import connect, transaction
from meshgate.config.state import state_folder
from meshgate.hub.history.versions import versions_after

MIGRATIONS = [
    [
        # `through` is NULL until the push is known to have happened; `etags` is what it meant to write.
        """CREATE TABLE pushes (
            id INTEGER PRIMARY KEY, base TEXT NOT NULL, tip TEXT NOT NULL, after INTEGER NOT NULL, through INTEGER,
            author TEXT NOT NULL, etags TEXT NOT NULL
        )""",
        "CREATE TABLE packs (push INTEGER NOT NULL REFERENCES pushes ON DELETE CASCADE, piece BLOB NOT NULL)",
        "CREATE INDEX packs_by_push ON packs (push)",
    ]
]


class Push(NamedTuple):
    """Its commits stand for the base's versions whose ids are above `after` and at most `through`."""

    id: int
    tip: str
    after: int
    through: int


class Pushes:
    """For whoever holds the mirror's lock."""

    def __init__(self, node_folder: Path, base: str) -> None:
        self._base, self._database = base, connect(state_folder(node_folder) / "pushes.sqlite", MIGRATIONS)
        self._database.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")

    def close(self) -> None:
        self._database.close()

    def announce(self, tip: str, after: int, author: str, etags: dict[str, str], pack: Iterable[bytes]) -> None:
        with transaction(self._database):
            row = (self._base, tip, after, author, json.dumps(etags))
            push = self._database.execute("INSERT INTO pushes VALUES (NULL, ?, ?, ?, NULL, ?, ?)", row).lastrowid
            self._database.executemany("INSERT INTO packs VALUES (?, ?)", ((push, piece) for piece in pack))

    def settled(self, history: sqlite3.Connection) -> list[Push]:
        """Those that happened, oldest first. The ledger must have finished or undone any interrupted write."""
        execute = self._database.execute
        open_ones = execute(
            "SELECT id, after, author, etags FROM pushes WHERE base = ? AND through IS NULL", [self._base]
        )
        for push, after, author, text in open_ones.fetchall():
            etags = json.loads(text)
            versions = islice(versions_after(history, self._base, after), len(etags))
            written = {one.id: (one.path, one.etag) for one in versions if one.author == author}
            if dict(written.values()) == etags:
                execute("UPDATE pushes SET through = ?, etags = '' WHERE id = ?", (max(written, default=after), push))
            else:
                execute("DELETE FROM pushes WHERE id = ?", [push])
        rows = execute("SELECT id, tip, after, through FROM pushes WHERE base = ? ORDER BY id", [self._base])
        return [Push(*row) for row in rows]

    def pack(self, push: Push) -> Iterator[bytes]:
        with closing(
            self._database.execute("SELECT piece FROM packs WHERE push = ? ORDER BY rowid", [push.id])
        ) as rows:
            yield from (piece for (piece,) in rows)
