"""peers/*.yaml as settings."""

import re
from dataclasses import replace
from pathlib import Path

from meshgate.config.document import Document, Place
from meshgate.config.models import KeyEntry, PeerFile
from meshgate.config.problems import Problem
from meshgate.config.references import References
from meshgate.config.settings import NAME, NAME_RULE, Key, Peer
from meshgate.config.urls import endpoint, is_exposed


def build_peer(name: str, entry: PeerFile, file: Path) -> Peer:
    """With the keys that its file gives it."""
    shared = Key.shared(bytes.fromhex(entry.secret)) if entry.secret else None
    url = entry.url and endpoint(entry.url, "/_system/mcp" if entry.kind == "trip2g" else "/mcp")
    inbound, outbound = shared or _key(entry.inbound), shared or _key(entry.outbound)
    peer = Peer(name, url, inbound, outbound, entry.kind, entry.fanout, entry.required, entry.reshare)
    peer = replace(peer, rotate_days=entry.rotate_days, link=entry.link)
    if entry.ca:
        peer = replace(peer, ca=References(file.parent.parent).path(entry.ca))
    return replace(peer, written_inbound=inbound, written_outbound=outbound, pairing=entry.pairing or "", file=file)


def peer_problems(name: str, entry: PeerFile, document: Document, *, keyless: bool) -> list[Problem]:
    problems = []
    if not re.fullmatch(NAME, name):
        problems.append(Problem(document.file, 0, f"the file's name cannot name a peer; {NAME_RULE}"))
    if entry.secret and (entry.inbound or entry.outbound):
        problems.append(document.problem(["secret"], "`secret` stands for `inbound` and `outbound`; keep one form"))
    if keyless:
        message = (
            "has no key; add `secret` (64 hex digits that both sides hold), pair with `meshgate peer`, or delete it"
        )
        problems.append(document.problem(["secret"], message))
    if entry.url and is_exposed(entry.url) and not entry.insecure:
        message = "`url` would send notes and queries unencrypted; use https://, or set `insecure: true`"
        problems.append(document.problem(["url"], message))
    return problems


def ca_problems(ca: Path, document: Document, place: Place = ("ca",)) -> list[Problem]:
    import ssl

    from meshgate.config.authorities import trusting

    try:
        trusting(ca)
    except OSError as error:
        fault = "holds no certificate" if isinstance(error, ssl.SSLError) else f"cannot be read ({error.strerror})"
        return [document.problem(place, f"`ca` {fault}; name a PEM file, relative to the node's folder")]
    return []


def peer_warnings(peer: Peer, document: Document) -> list[Problem]:
    warnings = []
    if peer.reshare and peer.kind != "trip2g":
        message = "`reshare` has no effect on a meshgate peer, whose own policy decides; remove it"
        warnings.append(document.problem(["reshare"], message))
    if not (peer.inbound or peer.outbound):
        warnings.append(Problem(document.file, 0, "this peer has no key left; pair again, or delete the file"))
    elif peer.url and not peer.outbound:
        warnings.append(document.problem(["url"], "this peer is never called; add `outbound`, or remove `url`"))
    return warnings


def _key(entry: KeyEntry | None) -> Key | None:
    return Key(entry.kid, bytes.fromhex(entry.secret)) if entry else None
