"""A base that is a copy of the leader's base of the same name."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from filelock import AsyncFileLock
from msgspec import msgpack

from meshgate.bases.failure import Failure
from meshgate.bases.folder import FolderBase
from meshgate.bases.transport import HttpFailure, Transport, bearer
from meshgate.bases.writable import WritableBase
from meshgate.config.settings import Leader, Settings
from meshgate.hub.following.comparing import batches
from meshgate.hub.following.copy import Copy
from meshgate.hub.following.inventory import Inventory, Stock
from meshgate.hub.following.messages import FEED, WAIT, Parcel, Pull, Rules, State, Watch
from meshgate.hub.history.ledger import Edit
from meshgate.hub.index.files import Listing
from meshgate.hub.index.snapshot import Snapshot
from meshgate.hub.index.unread import stand_in
from meshgate.policy.facts import Facts
from meshgate.policy.sameness import Asker, is_within, reading, unconfirmed

log = logging.getLogger(__name__)

T = TypeVar("T")

STATE_TIMEOUT, PULL_TIMEOUT = WAIT + 4, 120  # seconds


class Behind(Exception):
    """The copy was not brought up to date. The text is for this node's admin."""


class FollowerBase(FolderBase):
    def __init__(self, leader: Leader, settings: Callable[[], Settings], *arguments: Any) -> None:
        super().__init__(*arguments)
        self.leader, self._settings = leader, settings
        self.followed = ""  # the identity of the leader that the copy came from; empty until the first copy is done
        self._heard: Rules | None = None
        self._was_lax = False
        self._missed = Snapshot()  # stand-ins for the notes that the leader can no longer read
        self.trouble = "the leader has not been asked yet"
        self._matched = time.time()
        self._copy, self._inventory = Copy(self._keeper.folder), Inventory(self._keeper.folder)
        self._transport = Transport().trusting(leader.ca)
        self._copying = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def problems(self) -> dict[str, str]:
        return super().problems | ({".": f"not following its leader: {self.trouble}"} if self.trouble else {})

    @property
    def behind(self) -> float:
        """Seconds since the copy was last known to match the leader."""
        return max(0.0, time.time() - self._matched)

    @property
    def lax(self) -> bool:
        """Whether this node's rules may show somebody a note that the leader's hide."""
        return self.withheld(None) == "lax_replica"

    def withheld(self, asker: Asker | None) -> str:
        if not self.followed:
            return "indexing"
        if (heard := self._heard) is None:
            return "lax_replica"
        if heard.reading is None:
            return "withdrawn"
        both = reading(self._settings().policy, self.name), heard.reading
        return "" if (is_within(*both, asker) if asker else not any(unconfirmed(*both))) else "lax_replica"

    async def start(self) -> None:
        """Returns once the leader was tried."""
        with suppress(OSError):  # the first round reports it
            await self._open()
        await super().start()
        await self.catch_up()
        self._keep(asyncio.create_task(self._follow()))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._transport.close()
        await super().close()

    async def catch_up(self) -> bool:
        """Whether searches now see all that the leader held when this was called. It outlives a caller who leaves."""
        return bool(await asyncio.shield(self._keep(asyncio.create_task(self._round([])))))

    async def post(self, action: str, body: bytes) -> bytes:
        """Raises Failure."""
        url = f"{self.leader.url}{FEED}/{quote(self.name, safe='')}/{action}"
        return await self._transport.post(url, body, bearer(self.leader.token), 0)

    def trusted(self) -> Snapshot:
        if not self.followed:
            raise Failure("indexing", self.trouble)
        if self._heard and self._heard.reading is None:
            raise Failure("withdrawn")
        return super().trusted()

    def _lost(self, snapshot: Snapshot) -> list[Snapshot]:
        return super()._lost(snapshot) + ([self._missed] if self._missed.slots else [])

    def _miss(self, lost: list[Facts]) -> None:
        if new := [facts for facts in lost if not (known := self._missed.entry(facts.path)) or known.facts != facts]:
            self._missed = self._missed.changed(list(map(stand_in, new)))

    def _keep(self, task: asyncio.Task[T]) -> asyncio.Task[T]:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _follow(self) -> None:
        seen: list[int] = []
        while True:
            if self.lax and not self._was_lax:
                log.error("%s: not served to those named by a share only here, or a deny only at the leader", self.name)
            self._was_lax = self.lax
            if not (seen := await self._round(seen)):
                await asyncio.sleep(WAIT)

    async def _round(self, seen: list[int]) -> list[int]:
        """The leader's sums, which the copy now has. Empty after a failure, which is left in `trouble`."""
        try:
            state = await self._ask("state", Watch(seen), State, STATE_TIMEOUT)
            told = time.time()
            if state.leader == self.followed:
                self._hear(state.rules)  # at once, as the disk may be slow or failing
            # Other processes of this node write to the same copy, and an older parcel must not land on a newer one.
            async with self._copying, AsyncFileLock(f"{self._copy.folder}.lock", run_in_executor=False):
                await self._match(state, told)
        except Exception as error:
            trouble = error.detail if isinstance(error, HttpFailure) else str(error)
            if trouble != self.trouble:
                odd = not isinstance(error, Behind | Failure | OSError)
                log.error("%s: not following %s: %s", self.name, self.leader.url, trouble, exc_info=odd)
            self.trouble = trouble or repr(error)
            return []
        if self.trouble:
            log.info("%s: in step with %s", self.name, self.leader.url)
        self.trouble = ""
        return state.sums or []

    def _hear(self, rules: Rules) -> None:
        if rules != self._heard:  # what is cached for the same object is found at no cost
            self._heard = rules

    async def _open(self) -> None:
        if sealed := await asyncio.to_thread(self._copy.open):
            self._heard = await asyncio.to_thread(self._copy.rules)
            self.followed, self._matched = sealed

    async def _match(self, state: State, told: float) -> None:
        sealed = await asyncio.to_thread(self._copy.open)
        if sealed is None:
            self.followed = ""
        elif sealed[0] != state.leader:
            # It may be the wrong node, or a new and empty one, and this copy the last of the notes.
            raise Behind(
                f"it is not the node that the copy came from, so the copy is kept as it is. "
                f"To have this node's notes replace it, delete {self._copy.seal}"
            )
        if state.leader != self.followed:
            self._hear(state.rules)
        await asyncio.to_thread(self._copy.keep_rules, state.rules)
        if state.sums is None:
            raise Behind(state.fault)
        self._miss(state.lost)  # ahead of their removal, and until their return
        if not self.followed or self._keeper.fault:
            await self.refresh()  # another process may have filled the folder
        stock = await asyncio.to_thread(self._inventory.stock, super().trusted())
        changed, faults = set[str](), list[str]()
        try:
            for buckets in batches(stock.buckets, stock.sums, state.sums):
                held = {key: mark for number in buckets for key, mark in stock.buckets[number].items()}
                await self._pull(Pull(state.leader, buckets, held, policy=state.policy), stock, changed, faults)
        finally:
            if changed:
                await self.refresh(changed)
        if faults:
            raise Behind(faults[0])
        super().trusted()
        if back := self._missed.slots.keys() - {facts.path for facts in state.lost}:
            self._missed = self._missed.changed([], back)
        self._matched = max(told, self._matched) if sealed else told
        await asyncio.to_thread(self._copy.confirm, state.leader, self._matched, first=sealed is None)
        self.followed = state.leader

    async def _pull(self, pull: Pull, stock: Stock, changed: set[str], faults: list[str]) -> None:
        while True:
            parcel = await self._ask("pull", pull, Parcel, PULL_TIMEOUT)
            removed = [stock.names[key][1] for key in parcel.gone if key in pull.held]
            changed.update(removed, (file.path for file in parcel.files))
            faults += (await asyncio.to_thread(self._copy.change, removed, parcel.files))[:1]
            if parcel.next is None:
                return
            if parcel.next <= pull.start:
                raise Behind("its reply was not valid")
            pull.start = parcel.next

    async def _ask(self, action: str, question: Watch | Pull, answer: type[T], seconds: float) -> T:
        try:
            async with asyncio.timeout(seconds):
                return msgpack.decode(await self.post(action, msgpack.encode(question)), type=answer)
        except TimeoutError:
            raise Behind(f"no answer in {seconds:g} s") from None
        except msgspec.DecodeError:
            raise Behind("its reply was not valid") from None


class FollowerNotebook(FollowerBase, WritableBase):
    """The notebook tools read it. The writes and their versions are the leader's."""

    async def edit(self, author: str, work: Callable[[Edit], T], depth: int = 0) -> T:
        raise OSError("this node is a follower, and only its leader writes")

    def _observe(self, listing: Listing, places: Collection[str] | None) -> None:
        pass
