"""What visitors have sent through forms. It is kept under the note's base and path, and never among the notes."""

import csv
import io
import json
import re
import sqlite3
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from meshgate.config.database import connect, transaction
from meshgate.config.state import state_folder
from meshgate.hub.site.forms import Value

HOUR = 3600

T = TypeVar("T")

_MIGRATIONS = [
    [
        """CREATE TABLE submissions (id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, base TEXT NOT NULL,
        path TEXT NOT NULL, form TEXT NOT NULL, who TEXT NOT NULL, source TEXT NOT NULL, answers TEXT NOT NULL,
        processed INTEGER NOT NULL DEFAULT 0)""",
        "CREATE INDEX by_form ON submissions (base, path, form, time)",
        "CREATE INDEX by_visitor ON submissions (who, source, time)",
    ]
]
_NOT_TEXT = re.compile(r"[\W\d_]|(?:true|false|[a-z]{3,9}[ ./-]?\d[\d ,./-]*)\Z", re.I)
# Where the list separator is not a comma, a spreadsheet misreads the quotes and starts cells here.
_INNER_FORMULA = re.compile(r"""(?<=[;\t\n])(?=[ "]*+[=+@-])""")
_OF_FORM = "base = ? AND path = ? AND form = ?"


class Place(NamedTuple):
    base: str
    path: str
    form: str


class Submission(NamedTuple):
    id: int
    time: float
    place: Place
    who: str
    source: str  # the address of a visitor who has not signed in
    answers: dict[str, Value]
    processed: bool = False


class TooMany(Exception):
    """A limit for the hour is reached."""


def using(node_folder: Path, work: Callable[[sqlite3.Connection], T]) -> T:
    """Blocks."""
    with closing(connect(state_folder(node_folder) / "forms.sqlite", _MIGRATIONS)) as database:
        database.execute("PRAGMA secure_delete = ON")
        return work(database)


def check_room(database: sqlite3.Connection, new: Submission, per_visitor: int, per_form: int) -> None:
    """Counted from what is stored, so the limits hold across workers and restarts."""
    for where, values, most, words in (
        ("who = ? AND source = ?", (new.who, new.source), per_visitor, "You have sent too many forms."),
        (_OF_FORM, new.place, per_form, "This form has had too many submissions."),
    ):
        count = f"SELECT count(*) FROM submissions WHERE {where} AND time > ?"
        if database.execute(count, (*values, new.time - HOUR)).fetchone()[0] >= most:
            raise TooMany(f"{words} Try again in an hour.")


def add(
    database: sqlite3.Connection,
    new: Submission,
    per_visitor: int,
    per_form: int,
    announce: Callable[[Submission], None] = lambda _: None,
) -> int:
    """`announce` runs before the commit, so that no kill leaves a submission that nobody is told of."""
    with transaction(database):
        check_room(database, new, per_visitor, per_form)
        row = new.time, *new.place, new.who, new.source, json.dumps(new.answers, ensure_ascii=False)
        insert = "INSERT INTO submissions (time, base, path, form, who, source, answers) VALUES (?, ?, ?, ?, ?, ?, ?)"
        number = database.execute(insert, row).lastrowid or 0
        announce(new._replace(id=number))
        return number


def announced(database: sqlite3.Connection, number: int, time: float) -> Submission | None:
    """Waits for `add` to end. If that was cut short, the number goes to a later submission, so the time must match."""
    with transaction(database):
        return next(iter(_select(database, "id = ? AND time = ?", number, time)), None)


def newest(database: sqlite3.Connection, place: Place, limit: int = -1, offset: int = 0) -> list[Submission]:
    return _select(database, f"{_OF_FORM} ORDER BY time DESC, id DESC LIMIT ? OFFSET ?", *place, limit, offset)


def overview(database: sqlite3.Connection) -> list[dict[str, Any]]:
    rows = database.execute(
        "SELECT base, path, form, count(*), sum(NOT processed) FROM submissions GROUP BY 1, 2, 3 ORDER BY max(id) DESC"
    )
    return [dict(zip((*Place._fields, "count", "new"), row, strict=True)) for row in rows]


def mark(database: sqlite3.Connection, number: int, processed: bool) -> bool:
    return bool(database.execute("UPDATE submissions SET processed = ? WHERE id = ?", (processed, number)).rowcount)


def delete(database: sqlite3.Connection, number: int) -> bool:
    return bool(database.execute("DELETE FROM submissions WHERE id = ?", [number]).rowcount)


def as_csv(submissions: list[Submission]) -> str:
    """With a byte order mark, without which Excel does not read UTF-8."""
    names = list(dict.fromkeys(name for one in submissions for name in one.answers))
    writer = csv.writer(out := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["submission", "submitted_at", "submitted_by", "source", "processed", *map(_cell, names)])
    for one in reversed(submissions):
        answers = (_cell(one.answers.get(name, "")) for name in names)
        when = datetime.fromtimestamp(one.time, UTC).isoformat(timespec="seconds")
        writer.writerow([one.id, when, one.who, _cell(one.source), one.processed, *answers])
    return "\ufeff" + out.getvalue()


def _cell(value: Value) -> Value:
    """A spreadsheet runs what starts with = + - or @, and makes a number or a date of 007 or 1/2, even in quotes."""
    return "'" * bool(_NOT_TEXT.match(value)) + _INNER_FORMULA.sub("'", value) if isinstance(value, str) else value


def _select(database: sqlite3.Connection, where: str, *values: object) -> list[Submission]:
    columns = "id, time, base, path, form, who, source, answers, processed"
    rows = database.execute(f"SELECT {columns} FROM submissions WHERE {where}", values)
    return [Submission(r[0], r[1], Place(*r[2:5]), r[5], r[6], json.loads(r[7]), bool(r[8])) for r in rows]
