"""Keeps a folder in step with the sealed record in Redis or Valkey. Its methods block."""

import logging
import os
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
from filelock import FileLock
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from meshgate.config.problems import ConfigError, Problem
from meshgate.config.sealing import KEY_VARIABLE, Master, StoreError, find_master
from meshgate.config.shared import Missing, copy
from meshgate.config.shared.record import Record, is_config, merged, noted
from meshgate.config.state import STATE, state_folder, write_private

log = logging.getLogger(__name__)

FILE = f"{STATE}/shared.json"
PATIENCE = 1  # seconds, for one answer of the store
TURN_SECONDS = 10
OPTIONS: dict[str, Any] = {"socket_timeout": PATIENCE, "socket_connect_timeout": PATIENCE, "protocol": 2}

_SWAP = """
if (redis.call('HGET', KEYS[1], 'revision') or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'revision', ARGV[2], 'sealed', ARGV[3])
return 1
"""
_UNWRITTEN = "is shared by the other replicas, and cannot be written here; make its folder writable, or copy it in"
_MISSING = (
    "is shared with the other replicas, and is missing or empty here. `meshgate serve --missing restore` "
    "brings it back; `meshgate serve --missing remove` removes it from every replica"
)


class Away(OSError):
    """The store does not answer. The message holds no password."""


class Store:
    def __init__(self, folder: Path, node: str, url: str) -> None:
        self.folder, self.node, self.url, self.prefix = folder, node, url, f"meshgate:{node}:"
        self.record: Record = {}
        self.missing: set[str] = set()  # shared config files that are gone here, and may have been lost or removed
        self.redis: Any = Redis.from_url(url, retry=Retry(NoBackoff(), 0), **OPTIONS)
        self.lock = FileLock(state_folder(folder) / "shared.lock", 2 * TURN_SECONDS, mode=0o600)
        self._thread = threading.local()

    def away(self, error: Exception) -> Away:
        parts, cause = urlsplit(self.url), str(error).rstrip(".") or "no answer in time"
        if parts.password:
            cause = cause.replace(parts.password, "***").replace(unquote(parts.password), "***")
        return Away(f"the `state` store at {parts.netloc.rpartition('@')[2]} cannot be used ({cause})")

    def start(self, missing: Missing | None = None) -> None:
        """Before the config is used. Raises OSError, and ConfigError for files that are missing.

        Only the owner knows which is right: to remove a lost file may lift a deny, and to restore a deleted one may
        undo a revocation.
        """
        with self.lock:
            self.sync()
            if missing == "remove":
                self.sync(self.missing)
            elif missing == "restore":
                for name in sorted(self.missing):
                    log.warning("%s was missing here, and is restored", name)
                self.sync(restore=True)
            wanted = {name for name, entry in self.record.items() if is_config(name) and entry.value}
            absent = {name for name in wanted if not (self.folder / name).exists()}
            if unwritten := absent if missing else absent - self.missing:
                raise ConfigError([Problem(name, 0, _UNWRITTEN) for name in sorted(unwritten)])
            _refuse(self.missing)

    def sync(self, files: Collection[str] = (), more: Record | None = None, *, restore: bool = False) -> bytes:
        """Merges both ways, and returns the revision that the folder now has. Raises OSError and ConfigError.

        `files` are shared as they are now. No other config file is taken as removed because it is gone.
        """
        with self.lock, self.explained():
            while True:
                try:
                    before, sealed = self.redis.hmget(self.prefix + "record", "revision", "sealed")
                except RedisError:
                    if (self.folder / FILE).exists():
                        self._merge(find_master(self.folder), {}, files)  # dates a change by when it was made
                    raise
                master = find_master(self.folder, create=not (sealed or any(self.folder.glob(f"{STATE}/[ks]*.json"))))
                theirs = _opened(master, sealed)
                record = self._merge(master, merged(theirs, more or {}), files, restore)
                if sealed and record == theirs:
                    return bytes(before)
                sealed = master.seal(msgspec.json.encode(record))
                revision = sha256(sealed).digest()
                if self.redis.eval(_SWAP, 1, self.prefix + "record", before or b"", revision, sealed):
                    return revision

    def evaluate(self, *arguments: str | int) -> Any:
        """EVAL. Raises OSError."""
        with self.explained():
            return self.redis.eval(*arguments)

    @contextmanager
    def turn(self, *, offline: bool, files: Collection[str]) -> Iterator[None]:
        if getattr(self._thread, "files", None) is not None:  # inside a turn, whose end shares everything
            _refuse(self.missing.intersection(files))
            yield
            self._thread.files += files
            return
        with ExitStack() as stack:
            stack.enter_context(self.lock)
            try:
                lock = self.redis.lock(self.prefix + "turn", TURN_SECONDS, 0.02, blocking_timeout=TURN_SECONDS + 1)
                with self.explained():
                    if not lock.acquire():
                        raise RedisError("other replicas keep it busy")
                stack.callback(_release, lock)
                self.sync()
            except Away:
                if not offline:
                    raise
            _refuse(self.missing.intersection(files))  # a new file of that name would replace it everywhere
            before, self._thread.files = copy.stamps(self.folder, {}), list(files)
            try:
                yield
            finally:
                files, self._thread.files = self._thread.files, None
            try:
                self.sync(files)
            except Away as error:
                if before != copy.stamps(self.folder, {}):
                    raise Away(f"{error}. The change holds here, and reaches other replicas once it is back") from None

    def _merge(self, master: Master, theirs: Record, files: Collection[str], restore: bool = False) -> Record:
        kept: Record = {}
        with suppress(FileNotFoundError):
            kept = _opened(master, (self.folder / FILE).read_bytes())
        found = copy.read(self.folder, master, {*kept, *files})
        latest = merged(kept, theirs)
        gone = {
            name for name in kept if is_config(name) and kept[name].value and latest[name].value and not found[name]
        }
        for name in sorted(gone.intersection(files)):
            log.warning("%s was removed here, and so is removed from every replica", name)
        missing = gone.difference(files)
        certain = {name: value for name, value in found.items() if name not in missing}
        record = self.record = merged(noted(kept, certain, theirs, time.time()), theirs)
        self.missing = set() if restore else missing
        written = copy.write(self.folder, master, found | {name: record[name].value for name in self.missing}, record)
        if written != kept or not (self.folder / FILE).exists():
            write_private(self.folder / FILE, master.seal(msgspec.json.encode(written)))
        return record

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except RedisError as error:
            raise self.away(error) from None
        except StoreError as error:
            mend = "" if KEY_VARIABLE in os.environ else f". Give every replica the same {KEY_VARIABLE}"
            raise ConfigError([Problem("state", 0, f"the shared record {error}{mend}")]) from None


def _refuse(missing: Iterable[str]) -> None:
    if problems := [Problem(name, 0, _MISSING) for name in missing]:
        raise ConfigError(problems)


def _opened(master: Master, sealed: bytes | None) -> Record:
    return msgspec.json.decode(master.unseal(sealed), type=Record) if sealed else {}


def _release(lock: Any) -> None:
    with suppress(RedisError):  # it lapses by itself
        lock.release()
