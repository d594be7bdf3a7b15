"""What a node knows of the mesh, kept across restarts.

Without it, a restart during an outage would make the missing bases look as if they had never been there, and
would loosen a deny from the base that it was bound to.
"""

import logging
from pathlib import Path

import msgspec
from msgspec import Struct

from meshgate.config.state import STATE, newer_format, write_private
from meshgate.mesh.bindings import Bindings
from meshgate.mesh.omissions import Omission
from meshgate.mesh.routes import Route
from meshgate.protocol.jsonrpc import MALFORMED

log = logging.getLogger(__name__)

FILE = f"{STATE}/routes.json"
FORMAT = 1


class Learnt(Struct, frozen=True):
    """The part of a peer's catalogue that passed the checks."""

    identity: str
    etag: str
    offers: list[Route]
    fault: str = ""  # why there may be more bases than these
    omitted: list[Omission] = []
    at: float = 0  # when it was fetched, which tells replicas whose is the latest


class _Versioned(Struct):
    format: int = FORMAT


class Memory(_Versioned):
    peers: dict[str, Learnt] = {}
    bindings: Bindings = {}


def recall(file: Path) -> Memory:
    try:
        raw = file.read_bytes()
        if msgspec.json.decode(raw, type=_Versioned).format > FORMAT:
            raise newer_format(file)
        return msgspec.json.decode(raw, type=Memory)
    except FileNotFoundError:
        return Memory()
    except MALFORMED as error:
        log.warning("%s is damaged (%s); routes will be learnt afresh", file, error)
        return Memory()


def remember(file: Path, memory: Memory) -> None:
    try:
        write_private(file, msgspec.json.encode(memory))
    except OSError as error:
        log.warning("routes could not be saved: %s", error)
