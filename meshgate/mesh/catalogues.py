"""Writing a catalogue for a peer, and checking one from a peer. Pure, but slow enough for a thread.

A catalogue repeats almost all the signatures of the one `before` it, so only the new ones are made or checked.
"""

from collections.abc import Sequence
from hashlib import blake2b

from msgspec.json import encode

from meshgate.bases.failure import Failure
from meshgate.config.settings import Key
from meshgate.mesh import grants
from meshgate.mesh.identity import Identity, is_signed_by
from meshgate.mesh.memory import Learnt
from meshgate.mesh.messages import Catalogue
from meshgate.mesh.offers import offers
from meshgate.mesh.routes import Route
from meshgate.mesh.table import Table


def write_catalogue(
    table: Table, identity: Identity, peer: str, taker: str, until: int, before: Sequence[Route] = ()
) -> Catalogue:
    unsigned, omitted = offers(table, f"peer:{peer}", taker)
    routes = list(grants.all_signed(unsigned, identity.sign, taker, until, before))
    etag = blake2b(encode([identity.id, taker, routes, omitted], order="deterministic"), digest_size=12).hexdigest()
    return Catalogue(etag, identity.id, routes=routes, omitted=omitted)


def check_catalogue(catalogue: Catalogue, key: Key, taker: str, before: Sequence[Route] = ()) -> Learnt:
    """Keeps the routes that the peer was given. One forged route is reported, and harms no other."""
    proven = is_signed_by(catalogue.node, catalogue.proof, grants.proof_of_identity(key, taker))
    if not proven or catalogue.routes is None:
        raise Failure("bad_reply", "its catalogue does not prove its identity, or has no routes")
    sound = {grants.seal(route, hop, taker) for route in before for hop in range(len(route.grants))}
    given = {route.kb_id: route for route in catalogue.routes if grants.is_given(route, catalogue.node, taker, sound)}
    fault = "forged_route" if len(given) < len(catalogue.routes) else ""
    return Learnt(catalogue.node, catalogue.etag, list(given.values()), fault, catalogue.omitted)
