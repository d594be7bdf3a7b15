"""The route at which an invite is accepted. Anyone can reach it, so it does little until an invite is proved."""

import asyncio
import hmac
import logging
import time
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

import msgspec
from aiohttp import web
from filelock import Timeout

from meshgate.audit import key_event
from meshgate.audit.store import STRANGER
from meshgate.config import invites
from meshgate.config.files import Stamp, stamp
from meshgate.config.invites import Issued
from meshgate.config.joining import Newcomer, holder_of, keep_keys, pairing_lock
from meshgate.config.load import load
from meshgate.config.problems import ConfigError
from meshgate.config.shared import turn
from meshgate.mesh.invites import (
    MAX_MESSAGE_BYTES,
    Answer,
    Commit,
    Offer,
    Secrets,
    address_to_learn,
    answer,
    confirmation,
)
from meshgate.protocol.jsonrpc import MALFORMED
from meshgate.server.limits import RateLimiter
from meshgate.server.running import Running

log = logging.getLogger(__name__)

RATE = 10  # requests a second for each invite, and for all others together
PATIENCE = 5  # seconds, for a request's body and for the pairing lock
MAX_OFFERS = 100
OFFER_SECONDS = 120  # in the `state` store, for the replica that gets the commit

Offered = tuple[Secrets, str | None]

_decode = msgspec.json.Decoder(Offer | Commit).decode
_decode_offered: Callable[[bytes], Offered] = msgspec.json.Decoder(Offered).decode


class Refused(Exception):
    """Only the cause's name is sent; the acceptor words it."""


class Inviter:
    def __init__(self, running: Running) -> None:
        self._running, self._complaints = running, RateLimiter()
        self._issued: tuple[Stamp, dict[str, Issued]] = None, {}
        self._offers: dict[tuple[str, bytes], Offered] = {}  # by the commit that is awaited

    async def handle(self, request: web.Request) -> web.Response:
        message, issued = await _message(request), None
        try:
            issued = self._find(message.invite)
            if not await self._running.endpoint.admits(f"invite {message.invite}" if issued else "invite", RATE):
                raise web.HTTPTooManyRequests(headers={"Retry-After": "1"})
            if issued is None:
                raise Refused("unknown")
            if isinstance(message, Offer):
                reply = await self._offer(message, issued, request.remote or "")
            else:
                # Shielded: an acceptor that goes away must not leave half a pairing.
                reply = await asyncio.shield(self._commit(message, issued))
        except Refused as cause:
            reply = Answer(str(cause))
        except Timeout:
            reply = Answer("busy")
        except (OSError, ConfigError) as error:
            if issued or self._complaints.admits("log", 0.1, time.monotonic()):
                log.error("a pairing could not be stored: %s", error)
            reply = Answer("config")
        if reply.refused:
            self._running.node.audit.refused(f"peer:{issued.name}" if issued else STRANGER, "invite", reply.refused)
        return web.Response(body=msgspec.json.encode(reply), content_type="application/json")

    def _find(self, mark: str) -> Issued | None:
        if (now := stamp(self._running.folder / invites.FILE)) != self._issued[0]:
            self._issued = now, invites.read(self._running.folder)
        return self._issued[1].get(mark)

    async def _offer(self, offer: Offer, issued: Issued, remote: str) -> Answer:
        _check_open(issued)
        try:
            reply, secrets = answer(issued.secret, offer)
        except ValueError:
            raise Refused("unknown") from None
        if holder_of(self._running.node.settings, issued.name):
            raise Refused("taken")
        proof, offered = confirmation(secrets[0]), (secrets, address_to_learn(offer.url, issued.url, remote))
        if shared := self._running.endpoint.shared:
            await shared.leave(offer.invite + sha256(proof).hexdigest(), msgspec.json.encode(offered), OFFER_SECONDS)
            return reply
        self._offers[offer.invite, proof] = offered
        if len(self._offers) > MAX_OFFERS:
            del self._offers[next(iter(self._offers))]
        return reply

    async def _offered(self, commit: Commit) -> Offered | None:
        if shared := self._running.endpoint.shared:
            raw = await shared.collect(commit.invite + sha256(commit.proof).hexdigest())
            return _decode_offered(raw) if raw else None
        return self._offers.pop((commit.invite, commit.proof), None)

    async def _commit(self, commit: Commit, issued: Issued) -> Answer:
        if not (issued.commit and hmac.compare_digest(issued.commit, commit.proof)):
            _check_open(issued)
            if not (offered := await self._offered(commit)):
                raise Refused("no_offer")
            issued = await asyncio.to_thread(_pair, self._running.folder, commit, *offered)
        elif issued.name not in self._running.node.settings.peers:
            raise Refused("used")
        await self._running.reload(settled=True)
        return Answer(proof=issued.receipt, url=issued.learnt)


async def _message(request: web.Request) -> Offer | Commit:
    try:
        async with asyncio.timeout(PATIENCE):
            return _decode(await request.clone(client_max_size=MAX_MESSAGE_BYTES).read())
    except (TimeoutError, web.RequestPayloadError, *MALFORMED):
        raise web.HTTPBadRequest(text="This route is for `meshgate peer accept`.\n") from None


def _check_open(issued: Issued) -> None:
    if not issued.secret:
        raise Refused("used" if issued.commit else "withdrawn")
    if time.time() >= issued.expires:
        raise Refused("expired")


def _pair(folder: Path, commit: Commit, secrets: Secrets, url: str | None) -> Issued:
    with pairing_lock(folder, PATIENCE), turn(folder):
        # Judged again under the lock: another acceptor, or a command here, may have come first.
        _check_open(issued := invites.read(folder)[commit.invite])
        if holder_of(load(folder), issued.name):
            raise Refused("taken")
        used = msgspec.structs.replace(
            issued, secret=b"", commit=commit.proof, receipt=confirmation(secrets[1]), learnt=url or ""
        )
        keep_keys(folder, issued.name, commit.invite, secrets)
        with Newcomer(issued.name, commit.invite, url, issued.shares).written(folder) as files:
            invites.put(folder, {commit.invite: used})
    detail = f"{f'at {url}' if url else 'with no address'}; wrote {', '.join(files)}"
    log.info("paired with %s %s", issued.name, detail)
    key_event(folder, "paired", f"peer:{issued.name}", detail)
    return used
