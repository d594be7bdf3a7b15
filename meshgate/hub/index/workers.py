"""Reads many notes in other processes. In a thread that would hold the interpreter's lock, and slow every call.

A worker takes its files on standard input and answers on standard output. So it runs no further ahead than the pipe
allows, and it ends by itself when the node is killed.
"""

import errno
import os
import subprocess
import sys
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from typing import IO, cast

from msgspec import msgpack

from meshgate.hub.index.entries import Record, entry_of, record_of
from meshgate.hub.index.files import is_gone, is_shortage, read_file
from meshgate.hub.notes import BadNote, parse

Due = tuple[str, str]  # a path, and its name on disk
Outcome = Record | str | int | None  # or what is wrong with it, or the errno of reading it, or nothing if it has gone

WORTH_A_WORKER = 1000  # notes; starting one costs as much as reading a few hundred
MAX_WORKERS = 4
_PARCEL = 200  # notes

_unpack = msgpack.Decoder(list[Outcome]).decode


def outcomes(folder: Path, due: Sequence[Due], *, searchable: bool = True) -> Generator[Outcome]:
    """In the order of `due`. Closing it ends the workers. Records that only a policy will judge take far less work."""
    if len(due) >= WORTH_A_WORKER:
        return _from_workers(folder, due, searchable)
    return (outcome_of(folder, path, file, searchable) for path, file in due)


def outcome_of(folder: Path, path: str, file: str, searchable: bool) -> Outcome:
    try:
        raw, stamp, written = read_file(folder, file)
        found = parse(path, raw), file, stamp, written, time.time()
        return record_of(*found) if searchable else Record(entry_of(*found))
    except Exception as error:  # whatever one note does, the rest are indexed
        if is_shortage(error):
            raise
        if is_gone(error):
            return None
        if isinstance(error, OSError):
            return error.errno or errno.EIO
        return str(error) if isinstance(error, BadNote) else repr(error)


def problem_of(outcome: Outcome) -> str:
    if isinstance(outcome, Record):
        return outcome.entry.problem
    return os.strerror(outcome) if isinstance(outcome, int) else outcome or ""


def _from_workers(folder: Path, due: Sequence[Due], searchable: bool) -> Generator[Outcome]:
    parcels = [due[first : first + _PARCEL] for first in range(0, len(due), _PARCEL)]
    count = min(os.cpu_count() or 1, MAX_WORKERS, len(due) // WORTH_A_WORKER)
    # -P keeps the working folder, which may hold anybody's files, out of the import path.
    command = [sys.executable, "-P", "-c", f"from {__name__} import work; work()"]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    with ExitStack() as stack:
        workers = []
        for _ in range(count):
            # In a session of its own it is spared the terminal's Ctrl-C, which is for the node to act on.
            worker = subprocess.Popen(
                [*command, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, start_new_session=True
            )
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        for number, worker in enumerate(workers):
            with cast(IO[bytes], worker.stdin) as pipe:
                pipe.write(msgpack.encode((searchable, parcels[number::count])))
        for _, pipe in zip(parcels, cycle(cast(IO[bytes], worker.stdout) for worker in workers)):
            size = int.from_bytes(pipe.read(8))
            if not size or len(packed := pipe.read(size)) < size:
                raise OSError("a process that was reading the notes ended early")
            yield from _unpack(packed)


def work() -> None:
    folder = Path(sys.argv[1])
    try:
        searchable, parcels = msgpack.decode(sys.stdin.buffer.read())
        for parcel in parcels:
            packed = msgpack.encode([outcome_of(folder, path, file, searchable) for path, file in parcel])
            sys.stdout.buffer.write(len(packed).to_bytes(8) + packed)
            sys.stdout.buffer.flush()
    except BrokenPipeError:
        os._exit(0)  # the node has gone, and an ordinary exit would complain of the unwritten rest
