"""The wait before a replica opens its port, and a leader's answer about a folder that hangs."""

import asyncio
import threading
from types import SimpleNamespace

from msgspec import msgpack

from meshgate.config.load import load
from meshgate.gateway.node import Node
from meshgate.hub.following.inventory import Inventory
from meshgate.hub.following.messages import State, Watch
from meshgate.server import feed, starting


async def test_a_start_is_waited_for_while_it_indexes_and_no_longer(monkeypatch, caplog):
    monkeypatch.setattr(starting, "STALL", 0)
    start, never = starting.Start(None), asyncio.create_task(asyncio.Event().wait())
    waiting = asyncio.create_task(start.wait(never, asyncio.Event()))
    for done in range(50):
        start.progress("kb", done, 100)
        await asyncio.sleep(0)
    assert not waiting.done()
    async with asyncio.timeout(20):
        await waiting
    assert "opens all the same" in caplog.text
    never.cancel()


async def test_a_leader_gives_its_rules_while_its_folder_hangs(mesh, monkeypatch):
    node, mended = Node(load(mesh.node("hub").folder)), threading.Event()
    await node.ready()
    monkeypatch.setattr(Inventory, "stock", lambda *_: mended.wait(20))
    monkeypatch.setattr(feed, "STOCKTAKING", 0)
    try:
        state = msgpack.decode(await feed.Feed(SimpleNamespace(node=node))._state("kb", Watch()), type=State)
    finally:
        mended.set()
        await node.close()
    assert state.sums is None and "slow to read" in state.fault
    assert "agent:owner" in dict(state.rules.reading.shares)
