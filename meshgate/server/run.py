"""`serve`: opens the listeners and runs a node until it is told to stop."""

import asyncio
import logging
import secrets
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

from aiohttp import web

from meshgate.config.files import MAIN
from meshgate.config.live import LiveConfig
from meshgate.config.needs import require_extras
from meshgate.config.problems import ConfigError, Problem
from meshgate.config.settings import Settings
from meshgate.config.shared import Missing, store_of
from meshgate.gateway.opening import Progress
from meshgate.ports import free_port, try_port
from meshgate.server.app import public_app
from meshgate.server.automation import Automation
from meshgate.server.connections import MAX_HEADER_BYTES, MAX_HEADERS, Connections
from meshgate.server.door import Door, announced
from meshgate.server.door_app import door_app
from meshgate.server.listener import Address, Listener
from meshgate.server.memory import settle_memory
from meshgate.server.running import Running
from meshgate.server.schedule import keep_rotating
from meshgate.server.starting import Start
from meshgate.server.threads import FairThreads

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run

log = logging.getLogger(__name__)

CERTIFICATE_CHECK = 1  # seconds
NOTICE = 1.0  # seconds that a load balancer gets by default to see that a replica is stopping
LAST_REQUESTS = 0.2  # seconds for a request to arrive on a connection that was only just accepted
PATIENCE = 10  # seconds for calls in flight, where `timeout` is shorter


def serve(
    folder: Path,
    *,
    listen: tuple[str, int] | None = None,
    progress: Progress | None = None,
    on_ready: Callable[[str], None] | None = None,
    workers: int = 1,
    drain: float | None = None,
    missing: Missing | None = None,
    set_up: Callable[[], None] | None = None,
) -> None:
    """Each worker calls `set_up` first. With workers, that and `on_ready` must be functions that can be pickled."""
    if store := store_of(folder):
        from meshgate.server.scale.joining import join

        join(store, folder, missing)
    config = LiveConfig(folder)
    settings = config.settings
    if remark := require_extras(settings):
        log.info("%s", remark)
    if store:
        from meshgate.server.scale.writer import claim_at_start

        claim_at_start(store, settings)
    for warning in settings.warnings:
        log.warning("%s", warning)
    drain = (NOTICE if _is_replica(settings) else 0) if drain is None else drain
    host, port = listen or (settings.host, settings.port)
    if _is_replica(settings):
        try_port(host, port)  # it opens late, and workers would as gladly share it with another node
    if workers == 1:
        _run(_serve(config, listen, progress, on_ready, drain, 0))
    elif not settings.state:
        mend = "add `state: redis://127.0.0.1:6379` (see docs/scaling.md), or leave out --workers"
        raise ConfigError([Problem(MAIN, 0, f"workers need a store to share their replay record and limits; {mend}")])
    else:
        from meshgate.server.scale.workers import supervise

        if not port:
            listen = host, free_port(host)
        work = partial(_work, folder, listen, on_ready, drain, set_up)
        supervise(folder, workers, work, drain + 3 * _patience(settings))


def _work(
    folder: Path,
    listen: tuple[str, int] | None,
    on_ready: Callable[[str], None] | None,
    drain: float,
    set_up: Callable[[], None] | None,
    worker: int,
    on_open: Callable[[], None],
) -> None:
    if set_up:
        set_up()
    _run(_serve(LiveConfig(folder), listen, None, on_ready if worker == 1 else None, drain, worker, on_open))


def _is_replica(settings: Settings) -> bool:
    """Whether other processes may stand in for this one while it starts or stops."""
    return bool(settings.state or settings.leader)


def _patience(settings: Settings) -> float:
    return max(PATIENCE, settings.timeout + 1)


def _run(serving: Coroutine[None, None, None]) -> None:
    settle_memory()
    with suppress(KeyboardInterrupt):
        run(serving)


async def _serve(
    config: LiveConfig,
    listen: tuple[str, int] | None,
    progress: Progress | None,
    on_ready: Callable[[str], None] | None,
    drain: float,
    worker: int,
    on_open: Callable[[], None] = lambda: None,
) -> None:
    def address(settings: Settings) -> Address:
        return Address(*(listen or (settings.host, settings.port)), settings.tls)

    asyncio.get_running_loop().set_default_executor(FairThreads())
    stop = asyncio.Event()
    with suppress(NotImplementedError):  # Windows has only Ctrl-C
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        start = Start(progress)
        running = Running(config, start.progress, worker)
        stack.push_async_callback(running.close)
        if config.settings.state:
            from meshgate.server.scale.joining import sharing

            await stack.enter_async_context(sharing(running, stop))
        automation = Automation(running)
        stack.push_async_callback(automation.close)
        public = await _runner(stack, public_app(running), _patience(config.settings))
        Connections(public.server, running.endpoint.reporter)
        token = secrets.token_urlsafe()
        listener = Listener(public, address(config.settings), shared=bool(worker))
        local = await _runner(stack, door_app(running, token), PATIENCE)
        await Listener(local, Address("127.0.0.1", 0, None)).open()
        door = announced(running.folder, Door(local.addresses[0][1], token), worker)
        if worker:
            stack.enter_context(door)  # its siblings must tell it of their writes from the first
        if _is_replica(config.settings):
            await start.wait(running.ready, stop)
            if stop.is_set():
                return
        running.node.calls.links.answer = running.endpoint.handle  # a link brings calls as the port does
        await listener.open()
        if not worker:
            stack.enter_context(door)  # only with the port, or it might replace that of a node that is running
        for neighbour in running.node.router.neighbours.values():
            if neighbour.tried.is_set():
                neighbour.wake.set()  # or its link would be dialled only at the next refresh
        on_open()
        following = asyncio.create_task(_follow(running, listener, address, automation))
        stack.callback(following.cancel)
        stack.callback(asyncio.create_task(keep_rotating(running)).cancel)
        stack.callback(asyncio.create_task(_post_to_telegram(running, automation)).cancel)
        if on_ready:
            url = address(config.settings)._replace(port=public.addresses[0][1]).url
            running.ready.add_done_callback(lambda ready: ready.cancelled() or on_ready(url))
        await stop.wait()
        following.cancel()
        await asyncio.gather(automation.close(), _drain(running, public, drain))


async def _post_to_telegram(running: Running, automation: Automation) -> None:
    while not (running.node.settings.telegram and running.node.settings.is_leader):
        await asyncio.sleep(1)
    from meshgate.server.telegram import keep_planning

    await keep_planning(running.node, automation.is_ours)


async def _drain(running: Running, public: web.AppRunner, notice: float) -> None:
    """Links go first: a runner that is shutting down reads from no connection, so their replies would be lost."""
    running.draining = True
    await asyncio.sleep(notice)
    for site in public.sites:
        await site.stop()
    if notice:
        await asyncio.sleep(LAST_REQUESTS)
    await running.node.calls.links.drain(_patience(running.node.settings))


async def _runner(stack: AsyncExitStack, app: web.Application, patience: float) -> web.AppRunner:
    # A caller that goes away cancels its call, and with it the calls to peers.
    runner = web.AppRunner(
        app,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=patience,
        max_headers=MAX_HEADERS,
        max_field_size=MAX_HEADER_BYTES,
    )
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    return runner


async def _follow(
    running: Running, listener: Listener, address: Callable[[Settings], Address], automation: Automation
) -> None:
    """Moves the listener when `listen` or `tls` is edited, and picks up a renewed certificate."""
    while True:
        try:
            async with asyncio.timeout(CERTIFICATE_CHECK):
                await running.reloaded.wait()
        except TimeoutError:
            listener.renew()
            continue
        running.reloaded.clear()
        automation.apply()
        if (wanted := address(running.node.settings)) != listener.address:
            listener = await listener.moved(wanted)
