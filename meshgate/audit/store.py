"""The audit log on disk: one table, which the node and the commands both write."""

import logging
import sqlite3
import time
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from meshgate.config.database import connect, transaction
from meshgate.config.settings import Audit
from meshgate.config.state import state_folder
from meshgate.policy.rules import PUBLIC

log = logging.getLogger(__name__)

Kind = Literal["call", "refusal", "key", "gap"]

STRANGER = "unknown"  # the principal of a call whose credential was not accepted

# Each lane has its own limit on rows, so that a flood from outside cannot push out what matters.
KNOWN, STRANGERS, KEYS = range(3)

MIGRATIONS = [
    [
        """CREATE TABLE events (
            id INTEGER PRIMARY KEY, lane INTEGER NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL,
            principal TEXT NOT NULL, action TEXT NOT NULL, outcome TEXT NOT NULL, detail TEXT NOT NULL,
            route TEXT NOT NULL, trace TEXT NOT NULL, query TEXT NOT NULL, count INTEGER NOT NULL, notes TEXT NOT NULL
        )""",
        "CREATE INDEX events_by_lane ON events (lane, time)",
        "CREATE INDEX events_by_time ON events (time)",
    ]
]
_INSERT = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, CAST(? AS TEXT))"
_TRIM = """DELETE FROM events WHERE lane = :lane AND time <= max(:before, coalesce(
    (SELECT time FROM events WHERE lane = :lane ORDER BY time DESC LIMIT 1 OFFSET :rows), 0))"""

Notes = Sequence[tuple[str, Sequence[str]]]  # each kb_id with its paths


class Event(Struct, gc=False):
    time: float
    kind: Kind
    principal: str
    action: str  # the tool, or what was done to a key
    outcome: str = "ok"
    detail: str = ""
    route: str = ""  # the nodes that the call came through, the first asker first
    trace: str = ""
    query: str = ""
    count: int = 1  # equal refusals within a second share a row
    notes: Notes = ()  # disclosed or changed


def _row_of(event: Event) -> tuple[object, ...]:
    stranger = event.kind == "refusal" or event.principal == PUBLIC
    lane = KEYS if event.kind in ("key", "gap") else STRANGERS if stranger else KNOWN
    fields = [_storable(one) if isinstance(one, str) else one for one in msgspec.structs.astuple(event)[:-1]]
    try:
        notes = msgspec.json.encode(event.notes)
    except UnicodeEncodeError:
        notes = msgspec.json.encode([(kb_id, [*map(_storable, paths)]) for kb_id, paths in event.notes])
    return lane, *fields, notes


def _storable(text: str) -> str:
    """aiohttp and the file system give bytes that are not UTF-8 as lone surrogates, which sqlite3 refuses."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def file_in(folder: Path) -> Path:
    return state_folder(folder) / "audit.sqlite"


def append(folder: Path, events: Iterable[Event], keep: Audit | None = None) -> None:
    """All of them or none. With `keep`, older events past its limits go."""
    # Opened each time: a connection that is kept would go on writing to a log that was moved or deleted.
    with closing(connect(file_in(folder), MIGRATIONS)) as database, transaction(database):
        database.executemany(_INSERT, map(_row_of, events))
        if keep:
            limits = {"before": time.time() - keep.days * 86_400, "rows": keep.rows}
            database.executemany(_TRIM, [limits | {"lane": lane} for lane in (KNOWN, STRANGERS, KEYS)])


def key_event(folder: Path, action: str, subject: str, detail: str = "") -> None:
    """Waits for the disk. A log that cannot be written must not undo a revocation, so that is only reported."""
    try:
        append(folder, [Event(time.time(), "key", subject, action, detail=detail)])
    except (OSError, sqlite3.Error) as error:
        log.error("`%s` of %s could not be written to the audit log: %s", action, subject, error)


class Selection(Struct, frozen=True):
    principal: str = ""  # with or without its kind, as in `peer:bob` or `bob`
    note: str = ""  # a path, with or without a kb_id before it; * and ? are wildcards
    kind: str = ""
    trace: str = ""
    since: float = 0
    until: float = float("inf")
    limit: int = 50


_SELECT = """SELECT time, kind, principal, action, outcome, detail, route, trace, query, count, notes FROM events
    WHERE time BETWEEN :since AND :until AND :kind IN ('', kind) AND :trace IN ('', trace)
    AND :principal IN ('', principal, substr(principal, instr(principal, ':') + 1))
    AND (:note = '' OR action = 'git_fetch' OR instr(notes, :hint) AND EXISTS (
        SELECT 1 FROM json_each(notes) AS base, json_each(base.value, '$[1]') AS path
        WHERE path.value GLOB :note OR json_extract(base.value, '$[0]') || '/' || path.value GLOB :note))
    ORDER BY time DESC, id DESC LIMIT :limit"""


def select(folder: Path, selection: Selection) -> list[Event]:
    """The newest events that fit, oldest first."""
    note = unicodedata.normalize("NFC", selection.note)
    # The file's name as the JSON holds it, which spares most rows the unpacking.
    hint = max(note.rpartition("/")[2].replace("?", "*").split("*"), key=len)
    given = msgspec.structs.asdict(selection)
    given |= {"note": note.replace("[", "[[]"), "hint": msgspec.json.encode(hint).decode()[1:-1]}
    with closing(connect(file_in(folder), MIGRATIONS)) as database:
        rows = database.execute(_SELECT, given).fetchall()
    events = [
        msgspec.structs.replace(Event(*row), notes=msgspec.json.decode(notes, type=Notes)) for *row, notes in rows
    ]
    return events[::-1]
