"""`jobs`: the queue, which can be read and mended whether or not the node runs."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from meshgate.cli.failures import Failed
from meshgate.cli.places import require_node
from meshgate.cli.terminal import counted, one_line, say, say_json
from meshgate.config.database import transaction
from meshgate.hub.automation import jobs
from meshgate.hub.automation.overview import overview
from meshgate.hub.history.versions import open_history

PATHS_SHOWN = 3


def show_jobs(folder: Path, state: str | None, limit: int, as_json: bool) -> None:
    with _opened(folder) as database:
        found = overview(database, state, limit)
    if as_json:
        say_json(found)
        return
    for job in reversed(found["jobs"]):
        words = [str(job["id"]), _when(job["created"]), f"{job['kind']} {job['key']}", job["state"]]
        words += [f"attempt {job['attempt']} of {job['attempts']}"] * (job["attempt"] > 0 and job["attempts"] > 1)
        words += [f"due {_when(job['run_at'])}"] * (job["state"] == "waiting")
        say("  ".join(map(one_line, words)), colour="red" if job["state"] == "failed" else None)
        paths = job["paths"]
        if len(paths) > PATHS_SHOWN + 1:
            paths[PATHS_SHOWN:] = [f"and {len(paths) - PATHS_SHOWN} more"]
        for line in filter(None, [", ".join(paths), job["outcome"]]):
            say(f"    {one_line(line)}")
    for one in found["schedules"]:
        due = f"{_when(one['next_run_at'], ZoneInfo(one['timezone']))} {one['timezone']}"
        say(f"{one['kind']} {one['key']} ({one['schedule']}) next runs at {due}")
    counts = ", ".join(f"{count} {name}" for name, count in found["counts"].items())
    hint = " `meshgate jobs --retry ID` runs one again." * ("failed" in found["counts"])
    say(f"Jobs: {counts}.{hint}" if counts else "No jobs.")


def retry_jobs(folder: Path, ids: list[int], all_failed: bool, as_json: bool) -> None:
    with _opened(folder) as database, transaction(database):
        ids = sorted({*ids, *(job.id for job in jobs.newest(database, "failed", -1 if all_failed else 0))})
        for job_id in ids:
            if not jobs.retry(database, job_id, time.time()):
                job = jobs.find(database, job_id)
                cause = f"job {job_id} is {job.state} and has not failed" if job else f"there is no job {job_id}"
                raise Failed(f"{cause}, so nothing was retried; see `meshgate jobs --state failed`")
    if as_json:
        say_json({"retried": ids})
    else:
        say(f"{counted(len(ids), 'job')} queued again.")


@contextmanager
def _opened(folder: Path) -> Iterator[sqlite3.Connection]:
    require_node(folder)
    try:
        with closing(open_history(folder)) as database:
            yield database
    except sqlite3.Error as error:
        raise Failed(f"the history, which holds the jobs, cannot be used: {error}") from None


def _when(moment: float, zone: ZoneInfo | None = None) -> str:
    return f"{datetime.fromtimestamp(moment, zone):%Y-%m-%d %H:%M:%S}"
