"""Real kills and a really full disk."""

import os
import random
import signal
import sys
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPException
from itertools import count
from pathlib import Path

import pytest

from meshgate.hub.history.ledger import Ledger
from meshgate.hub.history.versions import versions_of
from tests.disks import run_with_disk

PATHS = ("a.md", "b.md", "deep/c.md")


def content(number):
    return f"{number}\n".encode() * 3000


def write_for_ever(ledger, acknowledge):
    while True:
        with ledger.edit("agent:w") as edit:
            number = int((edit.read("a.md") or b"0").split()[0]) + 1
            for path in PATHS:
                edit.write(path, content(number))
        os.write(acknowledge, b"%d\n" % number)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_100_kills_lose_and_tear_nothing(tmp_path):
    (notes := tmp_path / "notes").mkdir()
    chance, interrupted = random.Random(7), 0
    for _ in range(100):
        heard, said = os.pipe()
        if not (child := os.fork()):
            try:
                write_for_ever(Ledger(tmp_path, "kb", notes), said)
            finally:
                os._exit(1)
        os.close(said)
        with os.fdopen(heard, "rb") as pipe:
            first, began = pipe.readline(), time.monotonic()
            second = pipe.readline()
            time.sleep(chance.random() * (time.monotonic() - began))  # some way into the third write
            os.kill(child, signal.SIGKILL)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
            acknowledged = int((first + second + pipe.read()).split()[-1])
        whole = content(acknowledged), content(acknowledged + 1)
        assert all((notes / path).read_bytes() in whole for path in PATHS)
        interrupted += any(notes.rglob(".*"))
        with closing(Ledger(tmp_path, "kb", notes)) as ledger, ledger.locked() as database:
            now = whole.index((notes / "a.md").read_bytes()) + acknowledged
            assert {(notes / path).read_bytes() for path in PATHS} == {content(now)}
            assert {next(versions_of(database, "kb", path)).number for path in PATHS} == {now}
        assert not list(notes.rglob(".*"))
    assert interrupted >= 5
    with closing(Ledger(tmp_path, "kb", notes)) as ledger, ledger.locked() as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        for path in PATHS:
            kept = [(one.author, one.content) for one in versions_of(database, "kb", path)]
            assert kept == [("agent:w", content(number)) for number in range(now, 0, -1)]


def test_a_node_that_is_killed_keeps_each_acknowledged_update(mesh):
    node = mesh.node("a", bases={"kb": {"folder": "kb", "writable": True}})
    node.policy("owner", "kb", {"to": ["agent:owner"], "access": "write"})
    node.note("log.md", "start\n")
    numbers, acknowledged = count(), []
    for delay in (0.03, 0.08, 0.13):
        mesh.start()
        killer = threading.Timer(delay, node.kill)
        with suppress(OSError, HTTPException):
            for done, number in enumerate(numbers):
                assert not node.call("notebook_update", notebook="kb", id="/log", append=f"line-{number}")["isError"]
                acknowledged.append(f"line-{number}")
                if not done:
                    killer.start()
        killer.join()
    mesh.start()
    kept = (node.folder / "kb/log.md").read_text().split()
    assert [line for line in kept if line in acknowledged] == acknowledged and len(kept) <= len(acknowledged) + 4
    assert [file.name for file in (node.folder / "kb").iterdir()] == ["log.md"]
    assert node.command("history", "kb", "/log", "--limit", "9999").stdout.count("by agent:owner") == len(kept) - 1


def fill_up(folder, notes):
    """Tries a write with ever more room, so that the disk fills at each of its steps in turn."""
    notes.mkdir()
    ledger, ballast, written, refused = Ledger(folder, "kb", notes), notes.parent / "ballast", 0, 0
    for room in [2**20, *range(0, 160_000, 4096)]:
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while file.write(bytes(65536)):
                pass
        os.truncate(ballast, max(0, ballast.stat().st_size - room))
        try:
            with ledger.edit("agent:w") as edit:
                for path in PATHS:
                    edit.write(path, content(written + 1))
            written += 1
        except OSError as error:
            assert "full" in str(error) or "No space" in str(error), error
            refused += 1
        assert {(notes / path).read_bytes() for path in PATHS} == {content(written)}
        ballast.unlink()
        with ledger.locked() as database:
            assert [one.content for one in versions_of(database, "kb", "b.md")][::-1] == [
                content(number + 1) for number in range(written)
            ]
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert not list(notes.rglob(".*"))
    assert written > 1 and refused > 1, (written, refused)


@pytest.mark.parametrize("state_too", [True, False])
def test_a_full_disk_refuses_a_write_whole(tmp_path, state_too):
    (small := tmp_path / "small").mkdir()
    run_with_disk(small, __name__, small if state_too else tmp_path, small / "notes")


if __name__ == "__main__":
    fill_up(*map(Path, sys.argv[1:]))
