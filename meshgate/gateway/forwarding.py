"""A follower's side of a write: the leader makes it, and the answer waits until the copy has it."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial

import msgspec

from meshgate.bases.failure import Failure
from meshgate.bases.follower import FollowerBase, FollowerNotebook
from meshgate.bases.transport import HttpFailure, PortClosed
from meshgate.gateway.caller import Caller
from meshgate.gateway.node import Node
from meshgate.gateway.notebook_arguments import OfNotebook
from meshgate.gateway.notebook_reading import shared_shelves
from meshgate.gateway.results import Result
from meshgate.gateway.tool import Tool
from meshgate.gateway.writing import Refused
from meshgate.hub.following.messages import Write, Written
from meshgate.policy.rules import MACHINE_OWNER
from meshgate.policy.sameness import rules_mark

log = logging.getLogger(__name__)

NOT_YET_HERE = "the leader has the write, but this replica has yet to copy it; do not write it again"


def at_leader(tool: Tool) -> Tool:
    return replace(tool, run=partial(_forward, tool.name))


async def _forward(tool: str, node: Node, caller: Caller, given: OfNotebook, federated: bool) -> Result:
    base, credential = shared_shelves(node, caller, given.notebook)[0].base, caller.credential
    assert isinstance(base, FollowerNotebook)
    if caller.principal == MACHINE_OWNER:
        raise Refused("forbidden", f"{base.leader.directions}, or act `--as` an agent.")
    if not base.followed:
        raise Failure("indexing")
    write = Write(
        leader=base.followed,
        policy=rules_mark(node.settings.policy, base.name),
        principal=caller.principal,
        admin=credential.role == "admin",
        user=credential.user,
        tool=tool,
        arguments=given.model_dump(exclude_unset=True) | {"notebook": base.name},
    )
    written, trail = await _send(base, write, caller.remaining), caller.trail
    trail.outcome, trail.denied, trail.detail = written.outcome, written.denied, written.detail
    trail.notes += written.notes
    copied, answer = False, written.result
    with suppress(TimeoutError):  # after a conflict too, so that the next read gives the leader's etag
        async with asyncio.timeout(node.settings.timeout):
            caught_up = await base.catch_up()
            if caught_up and base.written:  # the next read may reach another worker
                await asyncio.to_thread(base.written, [path for _, paths in written.notes for path in paths])
            copied = caught_up
    if not (copied or answer["isError"]):
        answer["content"][0]["text"] += f"\nWarning, {NOT_YET_HERE}"
        answer["structuredContent"]["warnings"].append(NOT_YET_HERE)
    return answer


async def _send(base: FollowerBase, write: Write, seconds: float) -> Written:
    """Never sent twice, since a write that got no answer may have been made."""
    try:
        async with asyncio.timeout(seconds):
            return msgspec.json.decode(await base.post("write", msgspec.json.encode(write)), type=Written)
    except (Failure, TimeoutError, msgspec.DecodeError) as error:
        log.warning("%s: a write failed at %s: %s", base.name, base.leader.url, str(error) or "no answer in time")
        if isinstance(error, HttpFailure) and error.code < 500:
            message = "The leader turned this replica's call down; this node's log says why. Nothing was written."
        elif isinstance(error, PortClosed) or (isinstance(error, Failure) and error.cause in ("dns", "tls")):
            message = "The leader, which takes all writes, cannot be reached. Nothing was written."
        else:
            message = (
                "The leader, which takes all writes, did not answer. Check whether the note changed before a retry."
            )
        raise Refused("unavailable", message) from None
