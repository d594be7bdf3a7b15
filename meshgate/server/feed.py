"""What a leader serves its followers. It shows every note, so it takes only a token whose role is `replica`."""

import asyncio
import time
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import msgspec
from aiohttp import web
from msgspec import msgpack

from meshgate import tracing
from meshgate.audit.store import STRANGER, Event
from meshgate.bases.failure import Failure
from meshgate.bases.folder import FolderBase
from meshgate.config.settings import Settings
from meshgate.gateway import notebook_tools
from meshgate.gateway.caller import Caller, Credential
from meshgate.gateway.node import Node
from meshgate.gateway.results import Result
from meshgate.gateway.writing import Refused, writable
from meshgate.hub.following.inventory import Inventory, Stock
from meshgate.hub.following.messages import MAX_LOST, WAIT, Pull, Rules, State, Watch, Write, Written
from meshgate.hub.index.snapshot import Snapshot
from meshgate.policy.facts import Facts
from meshgate.policy.rules import MACHINE_OWNER
from meshgate.policy.sameness import reading, rules_mark
from meshgate.protocol.jsonrpc import MALFORMED, RpcError
from meshgate.server.git import GitServer
from meshgate.server.running import Running

LOOK = 0.1  # seconds between looks for a change
STOCKTAKING = 3  # seconds that the rules wait for a folder's sums

NO_BASE = "The leader has no `folder` base of this name"

_WRITES = {tool.name: tool for tool in notebook_tools.TOOLS if tool.writes}


class Feed:
    def __init__(self, running: Running) -> None:
        self._running, self._node = running, running.node
        self._inventories: WeakKeyDictionary[FolderBase, Inventory] = WeakKeyDictionary()

    async def handle(self, request: web.Request) -> web.Response:
        follower, name = self._admit(request), request.match_info["base"]
        if leader := self._node.settings.leader:
            raise web.HTTPConflict(text=f"This node is a follower itself. Its leader is {leader.url}")
        try:
            body = await request.read()
            match request.match_info["action"]:
                case "state":
                    answer = await self._state(name, msgpack.decode(body, type=Watch))
                case "pull":
                    answer = await self._pull(follower, self._base(name), msgpack.decode(body, type=Pull))
                case _:
                    answer = await self._write(follower, self._base(name).name, msgspec.json.decode(body, type=Write))
        except (*MALFORMED, web.RequestPayloadError):
            raise web.HTTPBadRequest(text="The request is not valid") from None
        except (Failure, OSError) as error:
            raise web.HTTPServiceUnavailable(text=_cannot_answer(error)) from None
        return web.Response(body=answer)

    def _admit(self, request: web.Request) -> str:
        reporter, wanted = self._running.endpoint.reporter, "A follower needs a token whose role is `replica`"
        try:
            agent = self._running.authenticator.agent(request.headers.get("Authorization"))
        except RpcError as error:
            reporter.refusal(error)
            raise web.HTTPUnauthorized(text=error.message) from None
        if agent is None:
            reporter.refused(STRANGER, "token", wanted)
            raise web.HTTPUnauthorized(text=wanted)
        if agent.role != "replica":
            reporter.refused(agent.principal, "role", wanted)
            raise web.HTTPForbidden(text=wanted)
        return agent.principal

    def _base(self, name: str) -> FolderBase:
        if not isinstance(base := self._node.bases.get(name), FolderBase):
            raise web.HTTPNotFound(text=NO_BASE)
        return base

    async def _state(self, name: str, watch: Watch) -> bytes:
        """Gives the rules whatever ails the base, since followers go on serving their copies of it."""
        node, sums, fault, lost = self._node, None, "", []
        if isinstance(base := node.bases.get(name), FolderBase):
            try:
                async with asyncio.timeout(WAIT + STOCKTAKING):
                    latest = await self._sums(base, watch.seen)
                sums, lost = latest, _lost(base)
            except (Failure, OSError) as error:
                fault = _cannot_answer(error)
        policy = node.settings.policy
        said = partial(State, node.identity.id, rules_mark(policy, name))
        if not isinstance(node.bases.get(name), FolderBase):
            return msgpack.encode(said(Rules(None), None, NO_BASE))
        return msgpack.encode(said(Rules(reading(policy, name)), sums, fault, lost))

    async def _sums(self, base: FolderBase, seen: list[int]) -> list[int]:
        """Waits a while for them, or the config, to change."""
        settings, until = self._node.settings, time.monotonic() + WAIT
        while (sums := (await self._stock(base)).sums) == seen and time.monotonic() < until:
            if self._node.settings is not settings:
                break
            await asyncio.sleep(LOOK)
        return sums

    async def _pull(self, follower: str, base: FolderBase, pull: Pull) -> bytes:
        self._check_meant(pull.leader)
        stock = await self._stock(base)
        parcel = await asyncio.to_thread(self._inventories[base].parcel, stock, pull)
        if pull.policy != rules_mark(self._node.settings.policy, base.name):
            raise web.HTTPConflict(text="The leader's rules changed during the copy, which will start again")
        if paths := [file.path for file in parcel.files]:
            self._node.audit.add(Event(time.time(), "call", follower, "replica_pull", "ok", notes=[(base.name, paths)]))
        return msgpack.encode(parcel)

    async def _write(self, follower: str, base: str, write: Write) -> bytes:
        self._check_meant(write.leader)
        if (tool := _WRITES.get(write.tool)) is None:
            raise web.HTTPBadRequest(text="The leader has no such tool that writes")
        settings = self._node.settings
        credential, objection = _vouched(settings, base, write)
        caller = Caller.arriving(credential, settings.timeout)

        async def run(node: Node, caller: Caller, given: object, federated: bool) -> Result:
            if objection or not writable(node, caller, base):
                caller.trail.denied = True
                raise Refused("forbidden", objection or "The leader does not let you write to this notebook.")
            return await tool.run(node, caller, given, federated)

        named, trail = replace(caller, credential=Credential(credential.who)), caller.trail
        with self._running.endpoint.reporter.call(named, tool.name, tracing.begin(None, None)):
            arguments = write.arguments | {"notebook": base}
            result = await notebook_tools.call(self._node, caller, replace(tool, run=run), arguments)
            detail, trail.detail = trail.detail, f"through {follower}. {trail.detail}".strip()
        return msgspec.json.encode(Written(result, trail.outcome, trail.denied, detail, trail.notes))

    def _check_meant(self, leader: str) -> None:
        if leader != self._node.identity.id:
            raise web.HTTPConflict(text="This is not the node that the follower's copy came from")

    async def _stock(self, base: FolderBase) -> Stock:
        if base not in self._inventories:
            self._inventories[base] = Inventory(base.folder)
        return await asyncio.to_thread(self._inventories[base].stock, base.trusted())


def _lost(base: FolderBase) -> list[Facts]:
    lost = base.trusted().lost or Snapshot()
    if len(lost.slots) > MAX_LOST:
        raise Failure("lost_notes")
    return [lost.entries[slot].facts for slot in lost.slots.values()]


def _cannot_answer(error: Exception) -> str:
    return f"The leader's base cannot answer: {str(error) or 'its folder is slow to read'}"


def _vouched(settings: Settings, base: str, write: Write) -> tuple[Credential, str]:
    """Whom a follower's write is made as, and why it may not be. Nobody gets more than the leader would give."""
    if write.user:
        admin = bool(settings.oauth and settings.oauth.admins)
        # Such a principal keeps only the groups that the follower's rules name, so another rule here would be missed.
        known = bool(settings.oauth) and write.policy == rules_mark(settings.policy, base)
        known &= MACHINE_OWNER not in write.principal.split(" ")
        objection = "One who signed in can write only while the leader has `oauth` and this replica's rules."
    else:
        now = time.time()
        own = [one for one in settings.agents if f"agent:{one.name}" == write.principal and (one.expires or now) >= now]
        admin, known = any(one.role == "admin" for one in own), bool(own)
        objection = "The leader does not know this agent."
    credential = Credential(write.principal, "admin" if admin and write.admin else "agent", user=write.user)
    return credential, "" if known else objection


class GitAtLeader(GitServer):
    """A follower keeps no history, so it tells an admin's git where to go."""

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if (leader := self._running.node.settings.leader) is None:
            return await super().handle(request)
        self._admit(request)
        raise web.HTTPForbidden(text=f"{leader.directions}/_system/git/BASE\n")
