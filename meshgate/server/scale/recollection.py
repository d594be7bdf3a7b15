"""Shares what each process has learnt of the mesh, so that one that never reached a peer knows what it is missing.

One hash holds it, sealed: the bindings, and for each peer its catalogue and a short mark of that. A catalogue may take
megabytes, so the marks decide which ones travel. Each process puts back what the store lacks, which mends a lost
update as well as a store that has forgotten.
"""

import asyncio
import logging
import secrets
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from meshgate.config.sealing import Master, find_master
from meshgate.config.shared.store import Away, Store
from meshgate.mesh.bindings import Bindings, united
from meshgate.mesh.memory import FILE, Learnt, Memory, recall, remember
from meshgate.mesh.router import Router
from meshgate.server.scale.shared import CHECK, Shared

log = logging.getLogger(__name__)

_KEY = "routes"
_REVISION, _BINDINGS, _MARK, _PEER = "revision", "bindings", "mark:", "peer:"


class Mark(msgspec.Struct, frozen=True, array_like=True):
    at: float
    etag: str

    @classmethod
    def of(cls, learnt: Learnt | None) -> "Mark | None":
        return cls(learnt.at, learnt.etag) if learnt else None


def seed(store: Store) -> None:
    """Brings the folder's memory up to date before a node is made from it. Raises OSError and ConfigError."""
    file = store.folder / FILE
    with store.explained():
        shelf, mine = _Shelf(store, find_master(store.folder)), recall(file)
        news, _ = shelf.compare(mine, shelf.peers(), mine)
        remember(file, Memory(peers=mine.peers | news.peers, bindings=united(mine.bindings, news.bindings)))


class Recollection:
    def __init__(self, router: Router, shared: Shared) -> None:
        self._router, self._shared, self._shelf = router, shared, _Shelf(shared.store, shared.master)
        self._told, self._seen = router.memory, object()

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(CHECK)
            try:
                await self.exchange()
            except Exception:
                log.exception("routes could not be shared")

    async def exchange(self) -> None:
        router, shared = self._router, self._shared
        with suppress(Away):
            revision = await shared.ask(shared.redis.hget, self._shelf.key, _REVISION)
            mine, unreached = router.memory, router.unreached()
            if (seen := (revision, mine, unreached)) != self._seen:
                news = await asyncio.to_thread(self._shelf.exchange, mine, unreached, self._told)
                router.adopt(news)
                self._told, self._seen = mine, seen


class _Shelf:
    """The hash. Its methods block."""

    def __init__(self, store: Store, master: Master) -> None:
        self.key, self._store, self._redis, self._master = store.prefix + _KEY, store, store.redis, master

    def peers(self) -> set[str]:
        fields = (field.decode() for field in self._redis.hkeys(self.key))
        return {field.removeprefix(_MARK) for field in fields if field.startswith(_MARK)}

    def exchange(self, mine: Memory, wanted: Collection[str], before: Memory) -> Memory:
        """Raises Away. What is gone since `before` has left the config, and its name may come to mean another node."""
        with self._store.explained():
            news, due = self.compare(mine, wanted, before)
            gone = [kind + name for name in before.peers.keys() - mine.peers.keys() for kind in (_MARK, _PEER)]
            if due or gone:
                sealed = {field: self._master.seal(msgspec.msgpack.encode(value)) for field, value in due.items()}
                with self._redis.pipeline() as change:
                    change.hset(self.key, mapping=sealed | {_REVISION: secrets.token_bytes(8)})
                    if gone:
                        change.hdel(self.key, *gone)
                    change.execute()
            return news

    def compare(self, mine: Memory, wanted: Collection[str], before: Memory) -> tuple[Memory, dict[str, object]]:
        """The store's bindings with its newer catalogues of the `wanted` peers, and the fields that it should get."""
        names, news, due = list({*mine.peers, *wanted}), Memory(), dict[str, object]()
        bindings, *marks = self._redis.hmget(self.key, _BINDINGS, *(_MARK + name for name in names))
        for name, sealed in zip(names, marks, strict=True):
            ours, theirs = Mark.of(mine.peers.get(name)), self._opened(sealed, Mark)
            if _is_newer(ours, theirs):
                due |= {_MARK + name: ours, _PEER + name: mine.peers[name]}
            elif name in wanted and _is_newer(theirs, ours) and (whole := self._redis.hget(self.key, _PEER + name)):
                news.peers[name] = self._opened(whole, Learnt)
        news.bindings = self._opened(bindings, Bindings) or {}
        gone = before.bindings.keys() - mine.bindings.keys()
        both = {glob: bases for glob, bases in united(news.bindings, mine.bindings).items() if glob not in gone}
        if both != news.bindings:
            due[_BINDINGS] = both
        return news, due

    def _opened(self, sealed: bytes | None, kind: Any) -> Any:
        return msgspec.msgpack.decode(self._master.unseal(sealed), type=kind) if sealed else None


def _is_newer(one: Mark | None, other: Mark | None) -> bool:
    return one is not None and (other is None or (one.etag != other.etag and one.at > other.at))
