"""`serve`: runs the node until it is told to stop."""

import errno
from functools import partial
from pathlib import Path

from meshgate.cli.agents import issue_token
from meshgate.cli.connect import mcp_url, parse_listen, show_token
from meshgate.cli.failures import Failed
from meshgate.cli.places import is_node, place_of
from meshgate.cli.progress import Indexing
from meshgate.cli.scaffold import OWNER, node_folder
from meshgate.cli.terminal import log_to_stderr, say
from meshgate.config.load import load
from meshgate.config.settings import Settings
from meshgate.config.shared import Missing
from meshgate.ports import try_port
from meshgate.server.door import knock
from meshgate.server.run import serve

_NO_ADDRESS = (errno.EADDRINUSE, errno.EADDRNOTAVAIL)


def serve_node(
    folder: Path | None,
    notes: list[Path] | None,
    listen: str | None,
    level: str,
    as_json: bool,
    workers: int,
    drain: float | None,
    missing: Missing | None,
) -> None:
    address = parse_listen(listen) if listen else None
    # The port is tried first, since the config and the token's lines, which are made only once, both name it.
    if notes and not is_node(place := place_of(folder, notes)):
        _try_port(place, address or (Settings.host, Settings.port))
    folder = node_folder(folder, notes, listen)
    if notes:
        say(f"The config, policies and index for these notes are in {folder}")
        settings = load(folder)
        if not settings.agents:
            _try_port(folder, address or (settings.host, settings.port))
            show_token(OWNER, issue_token(folder, OWNER), mcp_url(settings, address))
    set_up = partial(log_to_stderr, level.upper(), as_json=as_json)
    set_up()
    try:
        with Indexing() as progress:
            serve(
                folder,
                listen=address,
                progress=progress,
                on_ready=_announce,
                workers=workers,
                drain=drain,
                missing=missing,
                set_up=set_up,
            )
    except OSError as error:
        if error.errno not in _NO_ADDRESS:
            raise
        settings = load(folder)
        raise _cannot_listen(folder, address or (settings.host, settings.port), error) from None


def _try_port(folder: Path, address: tuple[str, int]) -> None:
    try:
        try_port(*address)
    except OSError as error:
        if error.errno in _NO_ADDRESS:
            raise _cannot_listen(folder, address, error) from None


def _cannot_listen(folder: Path, address: tuple[str, int], error: OSError) -> Failed:
    host, port = address
    if error.errno == errno.EADDRINUSE and knock(folder, "/flush"):
        return Failed(f"port {port} is taken, and this node is already running. It applies edits with no restart")
    cause = f"port {port} is taken" if error.errno == errno.EADDRINUSE else f"{host} is not this machine's address"
    in_config = f", or under `listen` in {folder / 'meshgate.yaml'}" * is_node(folder)
    return Failed(f"{cause}. Choose another with --listen HOST:PORT{in_config}")


def _announce(url: str) -> None:
    say(f"Serving MCP at {url}")
