"""Keeps the table current: fetches peers' catalogues, serves ours, and tracks which peers are failing."""

import asyncio
import dataclasses
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from meshgate.bases.failure import Failure
from meshgate.config.keystore import KeyStore
from meshgate.config.settings import Key, Peer, Settings
from meshgate.config.urls import site_url
from meshgate.mesh import grants
from meshgate.mesh.bindings import united
from meshgate.mesh.calls import Calls
from meshgate.mesh.catalogues import check_catalogue, write_catalogue
from meshgate.mesh.health import FAILURES_TO_SKIP, Health
from meshgate.mesh.identity import Identity
from meshgate.mesh.memory import Learnt, Memory, recall, remember
from meshgate.mesh.messages import CATALOGUE, SEARCH, Catalogue, CatalogueCall, SearchCall, SearchReply
from meshgate.mesh.omissions import Omission, learn_omissions, out_of_date
from meshgate.mesh.passing import hub_route, trip2g_peers
from meshgate.mesh.routes import Route, learn, own_route, shunning
from meshgate.mesh.table import Table, build_table
from meshgate.ranking.findings import Query

log = logging.getLogger(__name__)

T = TypeVar("T")

FIRST_RETRY = 0.25  # seconds; it doubles up to `refresh`
PAUSE = 0.1  # between two fetches from one peer, however often it says that something changed


@dataclass(eq=False)
class Neighbour:
    peer: Peer
    learnt: Learnt | None
    health: Health = field(default_factory=Health)
    listing: Health = field(default_factory=Health)  # of the fetches of its catalogue alone
    tried: asyncio.Event = field(default_factory=asyncio.Event)
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    announced: str = ""  # the etag that we last told it of
    heard: str = ""  # the etag that it last told us of
    confirmed: float = field(default_factory=time.monotonic)  # when its catalogue was last known to be current
    doubted: bool = False  # a search or a read failed, so a catalogue alone does not show that it is well
    written: tuple[Table, str, int, Catalogue] | None = None
    task: asyncio.Task[None] | None = None

    @property
    def identity(self) -> str | None:
        return self.learnt.identity if self.learnt else None

    @property
    def unknown(self) -> str:
        """The cause, if it may have bases that are not known."""
        if self.learnt is None:
            return self.health.cause or "not_tried"
        # While it is down, its known bases tell of that.
        return self.learnt.fault or ("" if self.health.down else self.listing.down)

    def omitted(self, learnt: Learnt) -> list[Omission]:
        """`unknown` is for this node's own agents. These tell the others, and travel on."""
        return learnt.omitted + (out_of_date(learnt.offers) if self.unknown and self.peer.fanout else [])


def _apart_from_keys(peer: Peer) -> Peer:
    """What a rotation leaves alone. A key that is written anew may be another node's, so that still counts."""
    return dataclasses.replace(peer, inbound=None, outbound=None, previous=None, grace=None, ahead=())


class Router:
    table: Table

    def __init__(self, identity: Identity, calls: Calls, file: Path) -> None:
        self._identity, self._calls, self._file = identity, calls, file
        self.memory = recall(file)
        self._changed = asyncio.Event()
        self._spreader = asyncio.create_task(self._spread())
        self.neighbours: dict[str, Neighbour] = {}
        calls.links.changed = self._wake
        self.bases_down: dict[str, str] = {}  # foreign bases that are being skipped, each with the cause

    def apply(self, settings: Settings) -> None:
        self._settings = settings
        self._calls.follow(KeyStore(settings.folder))
        self._calls.links.apply(settings.peers)
        peers = {name: peer for name, peer in settings.peers.items() if peer.kind == "meshgate"}
        for name, neighbour in list(self.neighbours.items()):
            if name in peers and _apart_from_keys(peers[name]) == _apart_from_keys(neighbour.peer):
                neighbour.peer = peers[name]
            elif neighbour.task:
                neighbour.task.cancel()
                neighbour.tried.set()
                del self.neighbours[name]
        for name in sorted(peers.keys() - self.neighbours.keys()):
            neighbour = self.neighbours[name] = Neighbour(peers[name], self.memory.peers.get(name))
            neighbour.task = asyncio.create_task(self._follow(neighbour))
        self._rebuild()

    async def all_tried(self) -> None:
        for neighbour in list(self.neighbours.values()):
            await neighbour.tried.wait()

    async def close(self) -> None:
        tasks = [self._spreader, *(neighbour.task for neighbour in self.neighbours.values() if neighbour.task)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        remember(self._file, self.memory)

    async def catalogue_for(self, peer: str, taker: str, key: Key, call: CatalogueCall) -> Catalogue:
        neighbour = self.neighbours[peer]
        if call.offering != neighbour.heard and (not neighbour.learnt or call.offering != neighbour.learnt.etag):
            neighbour.wake.set()
        neighbour.heard = call.offering
        catalogue = await self._written(neighbour, taker)
        if catalogue.etag == call.have:
            return Catalogue(catalogue.etag)
        return replace(catalogue, proof=self._identity.sign(grants.proof_of_identity(key, taker)))

    def unreached(self) -> set[str]:
        """The peers of which another worker or replica may know better."""
        asked = (one for one in self.neighbours.values() if one.peer.outbound)
        return {one.peer.name for one in asked if one.listing.failures or not one.learnt}

    def adopt(self, news: Memory) -> None:
        """Takes on what other workers and replicas have learnt. Whether a peer answers is for each to find out."""
        peers, bindings = self.unreached() & news.peers.keys(), united(self.memory.bindings, news.bindings)
        for name in peers:
            self.neighbours[name].learnt = news.peers[name]
        if peers or any(bindings[glob] != bases for glob, bases in self.memory.bindings.items()):
            self.memory = replace(self.memory, bindings=bindings)
            self._rebuild()

    def heard_from(self, peer: str) -> None:
        neighbour = self.neighbours.get(peer)
        if neighbour and neighbour.health.failures:
            neighbour.wake.set()

    def _wake(self, peer: str) -> None:
        if neighbour := self.neighbours.get(peer):
            neighbour.wake.set()

    def base_is(self, name: str, down: str) -> None:
        self.bases_down[name] = down
        self._rebuild()

    def failed(self, neighbour: Neighbour, failure: Failure) -> None:
        """Counts a caller's failed search or read against the peer."""
        neighbour.doubted = True
        self.record(neighbour, failure)

    def record(self, neighbour: Neighbour, failure: Failure | None) -> None:
        """Counts a call for or against the peer itself. Being told to slow down shows that it is there."""
        health, name = neighbour.health, neighbour.peer.name
        if failure is None or failure.cause in ("busy", "rejected"):
            if failure:
                log.info("peer %s: %s", name, failure)
            neighbour.doubted = False
            if not health.failures:
                return
            log.info("peer %s answers again", name)
            if changed := health.record():
                neighbour.listing = Health()  # its fetches failed with the outage, which is over
        else:
            if failure.cause != health.cause:
                log.warning("peer %s: %s", name, failure)
            changed = health.record(failure.cause, failure.detail)
        if changed or neighbour.learnt is None:
            self._rebuild()

    async def _follow(self, neighbour: Neighbour) -> None:
        while True:
            due = time.monotonic() + self._settings.refresh
            neighbour.wake.clear()
            try:
                await self._fetch(neighbour)
                self._calls.keep_linked(neighbour.peer, neighbour.identity or "", self._settings.timeout)
                if neighbour.doubted:
                    await self._probe(neighbour)
                self.record(neighbour, None)
            except Failure as failure:
                self._calls.links.drop_silent(neighbour.peer.name, self._settings.timeout)
                if failure.cause == "unreachable":  # perhaps it is starting, and it may have no way to call us
                    due = min(due, time.monotonic() + FIRST_RETRY * 2 ** min(neighbour.health.failures, 20))
                # A peer that will not give its catalogue is failing, whatever its reason.
                self.record(neighbour, Failure("bad_reply", failure.detail) if failure.cause == "rejected" else failure)
            except Exception:
                log.exception("the catalogue of peer %s could not be handled", neighbour.peer.name)
            neighbour.tried.set()
            await asyncio.sleep(PAUSE)
            with suppress(TimeoutError):
                async with asyncio.timeout(due - time.monotonic()):
                    await neighbour.wake.wait()

    async def _fetch(self, neighbour: Neighbour) -> None:
        peer, learnt = neighbour.peer, neighbour.learnt
        if learnt:
            neighbour.announced = (await self._written(neighbour, learnt.identity)).etag
        call = CatalogueCall(learnt.etag if learnt else "", neighbour.announced)
        try:
            catalogue, key = await self._ask(peer, CATALOGUE, call, Catalogue)
            if not (learnt and catalogue.etag == learnt.etag):
                before = learnt.offers if learnt else ()
                checked = await asyncio.to_thread(check_catalogue, catalogue, key, self._identity.id, before)
                neighbour.learnt = replace(checked, at=time.time())
                if neighbour.learnt.fault:
                    log.warning("peer %s: %s", peer.name, Failure(neighbour.learnt.fault))
        except Failure as failure:
            if neighbour.listing.record(failure.cause) and not neighbour.health.down:
                self._rebuild()
            raise
        neighbour.confirmed = time.monotonic()
        if neighbour.listing.record() or neighbour.learnt is not learnt:
            self._rebuild()

    async def _probe(self, neighbour: Neighbour) -> None:
        """A search for no words, in one of the peer's own bases."""
        own = (
            [offer.kb_id for offer in neighbour.learnt.offers if not (offer.hops or offer.hub)]
            if neighbour.learnt
            else []
        )
        await self._ask(neighbour.peer, SEARCH, SearchCall(Query("", (), 1), own[:1]), SearchReply)

    async def _ask(self, peer: Peer, tool: str, call: Struct, reply: type[T]) -> tuple[T, Key]:
        return await self._calls.ask(peer, tool, call, reply, self._settings.timeout)

    async def _written(self, neighbour: Neighbour, taker: str) -> Catalogue:
        table, until, last = self.table, grants.expiry(time.time()), neighbour.written
        if last and last[0] is table and last[1:3] == (taker, until):
            return last[3]
        before = last[3].routes if last and last[1] == taker else None
        catalogue = await asyncio.to_thread(
            write_catalogue, table, self._identity, neighbour.peer.name, taker, until, before or ()
        )
        neighbour.written = (table, taker, until, catalogue)
        return catalogue

    def _rebuild(self) -> None:
        settings, identity = self._settings, self._identity
        routes = [
            replace(
                own_route(
                    name, settings.node, identity.id, settings.max_depth, base.description, site_url(settings, name)
                ),
                down=self.bases_down.get(name, ""),
            )
            for name, base in settings.bases.items()
        ]
        routes += [
            hub_route(peer, identity.id, settings.max_depth, self.bases_down.get(name, ""))
            for name, peer in trip2g_peers(settings.peers).items()
        ]
        routes += [
            hub_route(peer, identity.id, settings.max_depth, "suspended")
            for peer in trip2g_peers(settings.suspended).values()
        ]
        neighbours = self.neighbours | {
            name: Neighbour(peer, self.memory.peers.get(name), Health(FAILURES_TO_SKIP, "suspended"))
            for name, peer in settings.suspended.items()
            if peer.kind == "meshgate"
        }
        learnt, unknown, omitted = {}, {}, {}
        for name, neighbour in sorted(neighbours.items()):
            if neighbour.peer.outbound is None:
                continue  # it only calls us
            if neighbour.learnt:
                learnt[name] = neighbour.learnt
                routes += self._routes_through(neighbour, neighbour.learnt)
                omitted[name] = learn_omissions(neighbour.omitted(neighbour.learnt), identity.id, settings.max_depth)
            if neighbour.unknown:
                unknown[name] = neighbour.unknown
        identities = {name: known.identity for name, known in learnt.items()}
        routes = shunning(routes, {name: one.identity for name, one in neighbours.items() if not one.peer.fanout})
        self.table, bindings = build_table(
            identity.id, identity.salt, settings.policy, routes, identities, unknown, omitted, self.memory.bindings
        )
        self.memory = Memory(peers=learnt, bindings=bindings)
        self._changed.set()

    def _routes_through(self, neighbour: Neighbour, learnt: Learnt) -> list[Route]:
        now = time.time()
        offers = (replace(one, down=one.down or "lapsed") if grants.lapsed(one, now) else one for one in learnt.offers)
        return learn(offers, neighbour.peer.name, self._identity.id, self._settings.max_depth, neighbour.health.down)

    async def _spread(self) -> None:
        """Tells the peers whose catalogue a change has altered, and no others, and saves what was learnt."""
        saved = self.memory
        while True:
            try:
                async with asyncio.timeout(grants.PERIOD / 10):
                    await self._changed.wait()
            except TimeoutError:
                self._rebuild()  # grants lapse without anything happening
            self._changed.clear()
            for neighbour in list(self.neighbours.values()):
                learnt = neighbour.learnt
                if learnt and (await self._written(neighbour, learnt.identity)).etag != neighbour.announced:
                    neighbour.wake.set()
            if saved != self.memory:
                saved = self.memory
                await asyncio.to_thread(remember, self._file, saved)
            await asyncio.sleep(PAUSE)
