"""The table of versions, in `.meshgate/history.sqlite`. Unlike the index, it cannot be made again."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from meshgate.config.database import connect
from meshgate.config.state import state_folder

FOUND = "found"  # the author of a note as it was when its base became writable
BY_HAND = "file"  # the author of a change that was made to the file itself

MIGRATIONS = [
    [
        """CREATE TABLE note_versions (
            id INTEGER PRIMARY KEY AUTOINCREMENT, base TEXT NOT NULL, path TEXT NOT NULL, number INTEGER NOT NULL,
            event TEXT NOT NULL, etag TEXT NOT NULL, author TEXT NOT NULL, time REAL NOT NULL, depth INTEGER NOT NULL,
            content BLOB
        )""",
        "CREATE UNIQUE INDEX versions_by_note ON note_versions (base, path, number)",
        # The latest version of each note. `stamp` spares an unchanged file the reading.
        """CREATE TABLE heads (
            base TEXT NOT NULL, path TEXT NOT NULL, number INTEGER NOT NULL, etag TEXT NOT NULL, stamp INTEGER,
            PRIMARY KEY (base, path)
        ) WITHOUT ROWID""",
        # The write in progress, so that one which was killed can be finished or undone.
        """CREATE TABLE intents (
            base TEXT NOT NULL, path TEXT NOT NULL, draft TEXT, before TEXT NOT NULL, content BLOB,
            author TEXT NOT NULL, depth INTEGER NOT NULL
        )""",
        "CREATE TABLE known_bases (base TEXT PRIMARY KEY)",
    ],
    # Bases whose write in progress has all its drafts on disk, so that a draft which is gone has been renamed.
    ["CREATE TABLE staged (base TEXT PRIMARY KEY)"],
    # The queue of hub/automation. It is here so that a job and the version that causes it are one transaction.
    [
        """CREATE TABLE jobs (
            id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, queue TEXT NOT NULL, key TEXT NOT NULL,
            state TEXT NOT NULL DEFAULT 'waiting', priority INTEGER NOT NULL, run_at REAL NOT NULL,
            attempt INTEGER NOT NULL DEFAULT 0, attempts INTEGER NOT NULL, kills INTEGER NOT NULL DEFAULT 0,
            alone INTEGER NOT NULL, concurrency INTEGER NOT NULL, created REAL NOT NULL, finished REAL,
            error TEXT NOT NULL DEFAULT '', payload TEXT NOT NULL, result TEXT NOT NULL DEFAULT 'null'
        )""",
        "CREATE INDEX jobs_in_turn ON jobs (state, queue, priority DESC, run_at)",
        "CREATE INDEX open_jobs ON jobs (kind, key) WHERE finished IS NULL",
        """CREATE TABLE schedules (
            kind TEXT NOT NULL, key TEXT NOT NULL, schedule TEXT NOT NULL, zone TEXT NOT NULL,
            next_run_at REAL NOT NULL, PRIMARY KEY (kind, key)
        )""",
    ],
]


class Version(Struct, frozen=True):
    id: int  # rises across all bases
    base: str
    path: str
    number: int  # from 1, for each note
    event: Literal["create", "update", "remove"]
    etag: str
    author: str
    time: float
    depth: int  # how many automatic writes led to this one
    content: bytes | None  # None once removed


def open_history(node_folder: Path) -> sqlite3.Connection:
    database = connect(state_folder(node_folder) / "history.sqlite", MIGRATIONS)
    database.execute("PRAGMA synchronous = FULL")
    return database


def versions_of(database: sqlite3.Connection, base: str, path: str) -> Iterator[Version]:
    """Newest first."""
    rows = database.execute(
        "SELECT * FROM note_versions WHERE base = ? AND path = ? ORDER BY number DESC", (base, path)
    )
    return (Version(*row) for row in rows)


def versions_after(database: sqlite3.Connection, base: str, last_id: int) -> Iterator[Version]:
    """Oldest first."""
    rows = database.execute("SELECT * FROM note_versions WHERE id > ? AND +base = ? ORDER BY id", (last_id, base))
    return (Version(*row) for row in rows)
