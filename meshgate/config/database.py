"""The SQLite files of the state folder. Each carries a format version, and is migrated when it is opened."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from meshgate.config.state import newer_format

PATIENCE = 30  # seconds to wait for another process's write
# The system caches the file as well. SQLite's own 2 MB would stay with each thread that ever read that much.
CACHE_KIB = 128

Migrations = Sequence[Sequence[str]]  # the statements that lead to version 1, then to version 2, and so on


def connect(file: Path, migrations: Migrations) -> sqlite3.Connection:
    """A connection in autocommit mode, for use by one thread at a time. Raises OSError for a newer format."""
    database = sqlite3.connect(file, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
    try:
        database.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        if _version(database) != len(migrations):
            _migrate(database, file, migrations)
    except BaseException:
        database.close()
        raise
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    with database:
        database.execute("BEGIN IMMEDIATE")
        yield


def _migrate(database: sqlite3.Connection, file: Path, migrations: Migrations) -> None:
    from filelock import FileLock

    # SQLite does not wait its turn to change the journal's mode, so two first starts need a lock of their own.
    with FileLock(f"{file}.lock", PATIENCE), database:
        version = _version(database)  # again, since another process may have been first
        if version > len(migrations):
            raise newer_format(file)
        database.execute("PRAGMA journal_mode = WAL")  # first, so that no kill leaves a finished file without it
        database.execute("BEGIN IMMEDIATE")
        for statements in migrations[version:]:
            for statement in statements:
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {len(migrations)}")


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])
