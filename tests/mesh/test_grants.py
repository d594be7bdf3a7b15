import pytest
from msgspec.structs import replace

from meshgate.bases.failure import Failure
from meshgate.config.settings import Key
from meshgate.mesh import grants
from meshgate.mesh.catalogues import check_catalogue, write_catalogue
from meshgate.mesh.identity import Identity, is_signed_by
from meshgate.mesh.messages import Catalogue
from meshgate.mesh.routes import own_route
from meshgate.mesh.table import build_table
from meshgate.policy.rules import Policy, Rule

ALICE, BOB, CAROL, DAVE = (Identity(bytes([number]) * 32) for number in range(4))
KEY = Key("kid", b"k" * 32)


def through_bob(to=BOB, onward=frozenset(), view=frozenset()):
    """Carol's base as Bob offers it to Alice."""
    given = grants.signed(replace(own_route("eng", "carol", CAROL.id, 3), onward=onward), CAROL.sign, to.id, 100)
    passed = replace(given, kb_id="carol/eng", nodes=(CAROL.id, BOB.id), view=view, onward=view)
    return grants.signed(passed, BOB.sign, ALICE.id, 200)


def test_a_route_that_was_given_holds_until_its_first_grant_lapses():
    assert grants.is_given(through_bob(), BOB.id, ALICE.id, set())
    assert grants.is_given(through_bob(onward=frozenset("f"), view=frozenset("fg")), BOB.id, ALICE.id, set())
    assert [grants.lapsed(through_bob(), now) for now in (100, 101)] == [False, True]


@pytest.mark.parametrize(
    "route",
    [
        through_bob(to=DAVE),
        through_bob(onward=None),
        replace(through_bob(), kb_id="carol/hr"),
        replace(through_bob(), kb_id="eng"),
        replace(through_bob(), origin="dave"),
        replace(through_bob(), grants=through_bob().grants[1:]),
        replace(through_bob(), nodes=(DAVE.id, BOB.id)),
        replace(through_bob(), nodes=("not a key", BOB.id)),
        through_bob(onward=frozenset("f")),
        through_bob(view=frozenset("fg")),
    ],
    ids=[
        "to another",
        "no reshare",
        "base",
        "shortened",
        "label",
        "unsigned",
        "origin",
        "garbage",
        "widened",
        "padded",
    ],
)
@pytest.mark.parametrize("before", [[], [through_bob()]], ids=["first", "after a sound one"])
def test_a_route_that_was_not_given_is_dropped_and_reported(route, before):
    own = grants.signed(own_route("own", "bob", BOB.id, 3), BOB.sign, ALICE.id, 200)
    proof = BOB.sign(grants.proof_of_identity(KEY, ALICE.id))
    learnt = check_catalogue(Catalogue("etag", BOB.id, proof, [route, route, own]), KEY, ALICE.id, before)
    assert (learnt.offers, learnt.fault) == ([own], "forged_route")


def test_only_new_grants_are_signed_and_checked(monkeypatch):
    bob, signed, checked = Identity(b"b" * 32), [], []
    proof, sign = bob.sign(grants.proof_of_identity(KEY, ALICE.id)), bob.sign
    bob.sign = lambda claim: signed.append(claim) or sign(claim)
    monkeypatch.setattr(grants, "is_signed_by", lambda *seal: checked.append(seal) or is_signed_by(*seal))
    policy, before, work = Policy((Rule("**", frozenset({"peer:alice"})),)), [], []
    for bases, until in [("ab", 100), ("abc", 100), ("bc", 100), ("bc", 200)]:
        routes = [own_route(base, "bob", bob.id, 3) for base in bases]
        table = build_table(bob.id, bob.salt, policy, routes, {}, {}, {}, {})[0]
        written = replace(write_catalogue(table, bob, "alice", ALICE.id, until, before), proof=proof)
        before = check_catalogue(written, KEY, ALICE.id, before).offers
        assert [(route.kb_id, route.grants[0].until) for route in before] == [(base, until) for base in bases]
        work.append((len(signed), len(checked)))
    assert work == [(2, 2), (3, 3), (3, 3), (5, 5)]


def test_a_copied_catalogue_does_not_pass_for_its_author():
    proof = BOB.sign(grants.proof_of_identity(Key("kid", b"o" * 32), ALICE.id))
    with pytest.raises(Failure, match="identity"):
        check_catalogue(Catalogue("etag", BOB.id, proof, [through_bob()]), KEY, ALICE.id)


def test_an_identity_is_made_once_and_kept_private(tmp_path):
    assert Identity.load(tmp_path).id == Identity.load(tmp_path).id
    assert [(file.name, file.stat().st_mode & 0o777) for file in tmp_path.iterdir()] == [("identity.key", 0o600)]
