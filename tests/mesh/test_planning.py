"""The real tables, offers and planner against the reference that follows every permitted loop-free path."""

import random
import weakref
from collections import Counter
from itertools import combinations, permutations

import pytest

from meshgate.mesh import offers, omissions
from meshgate.mesh.planning import SPARE_ROUNDS
from tests.mesh.worlds import Line, Reference, open_world, random_world, settled


def callers(world):
    return [(name, principal) for name in world for principal in ("agent:x", "public")]


def test_a_search_reaches_what_every_path_reaches_and_asks_each_view_once():
    seen = Counter()
    for seed in range(2000):
        world = random_world(seed)
        model, reference = settled(world), Reference(world)
        for caller in [("p", "agent:x"), ("q", "agent:x"), ("r", "public")]:
            search = model.search(*caller)
            assert search.notes == reference.notes(*caller), (seed, caller)
            assert not search.partial and not search.failed, (seed, caller)
            assert search.searched == Counter(reach.base for reach in search.asked), (seed, caller)
            for one, other in permutations(search.asked, 2):
                assert one.base != other.base or not one.view <= other.view, (seed, caller)
            seen["several views"] += max(search.searched.values(), default=0) > 1
            seen["three hops"] += any(reach.route.hops > 2 for reach in search.asked)
            seen["public, from afar"] += caller[1] == "public" and search.calls > 0
    assert min(seen.values()) > 100, seen


@pytest.mark.parametrize("size", [2, 3, 5, 8, 16])
def test_a_full_mesh_costs_one_call_for_each_other_node(size):
    names = "abcdefghijklmnop"[:size]
    search = settled(open_world(["".join(link) for link in combinations(names, 2)])).search("a", "agent:x")
    assert (search.calls, search.partial) == (size - 1, False)
    assert list(search.searched.values()) == [1] * size


def test_failover_finds_the_other_paths_and_an_outage_is_always_partial():
    rescued = 0
    for seed in range(2000, 2400):
        world, rng = random_world(seed), random.Random(seed)
        model, reference = settled(world), Reference(world)
        away = rng.sample(sorted(world), rng.randint(1, 2))
        for name in away:
            rng.choice([model.dead, model.hung]).add(name)
        living = [caller for caller in callers(world) if caller[0] not in away]
        expected = {caller: (reference.notes(*caller, away), reference.notes(*caller)) for caller in living}
        for noticed in (False, True):
            for caller, (reachable, everything) in expected.items():
                search = model.search(*caller)
                assert search.notes <= reachable, (seed, caller)
                assert search.partial or search.notes == everything, (seed, caller)
                failures = Counter((reach.route.origin, reach.base[1]) for reach in search.failed)
                assert not (noticed and failures), (seed, caller)
                # A spare that hangs is waited for until the deadline, so only refusals use up every round.
                for origin, base, _ in reachable - search.notes:
                    assert failures[origin, base] > (1 if model.hung else SPARE_ROUNDS), (seed, caller)
                rescued += any(note[:2] in failures for note in search.notes)
            model.notice_failures()
    assert rescued > 50


def test_one_dead_origin_does_not_set_off_a_flood():
    model = settled(open_world(["".join(link) for link in combinations("abcdefgh", 2)]))
    model.dead.add("h")
    search = model.search("a", "agent:x")
    assert search.partial and search.calls == 7 + 2 * SPARE_ROUNDS


def test_the_budget_holds_and_a_loss_to_it_is_partial():
    losses = 0
    for seed in range(3000, 3300):
        world, budget = random_world(seed), seed % 5
        model, reference = settled(world), Reference(world)
        model.dead.update("r" * (seed % 2))
        search, everything = model.search("p", "agent:x", budget), reference.notes("p", "agent:x")
        assert search.calls <= budget and search.notes <= everything, seed
        assert search.partial or search.notes == everything, seed
        losses += search.notes != everything
    assert losses > 50


@pytest.mark.parametrize(("per_base", "per_catalogue"), [(1, 99), (2, 99), (32, 3), (32, 5)])
def test_capped_catalogues_settle_and_every_loss_is_partial(monkeypatch, per_base, per_catalogue):
    monkeypatch.setattr(offers, "ROUTES_PER_BASE", per_base)
    monkeypatch.setattr(offers, "ROUTES_PER_CATALOGUE", per_catalogue)
    seen = Counter()
    for seed in range(120):
        world = random_world(seed, crowded=seed % 2)
        model, reference = settled(world), Reference(world)
        for caller in callers(world):
            search, everything = model.search(*caller), reference.notes(*caller)
            assert search.notes <= everything or not seed % 2, (seed, caller)  # `peer/**` binds only what is offered
            assert search.partial or search.notes >= everything, (seed, caller)
            seen[search.partial, search.notes >= everything] += 1
    assert seen[False, True] > 100 and (seen[True, False] or per_base == 2), seen


def test_a_long_route_does_not_stand_in_for_one_that_a_shallow_taker_needs(monkeypatch):
    monkeypatch.setattr(offers, "ROUTES_PER_BASE", 2)
    world = open_world(["ab", "bc", "ce", "bd", "df", "fe"], max_depth=5)
    world["a"], world["c"] = world["a"]._replace(max_depth=3), world["c"]._replace(max_depth=3)
    search = settled(world).search("a", "agent:x")
    assert search.notes == Reference(world).notes("a", "agent:x") and not search.partial


def test_a_route_does_not_stand_in_for_another_where_it_would_be_a_loop(monkeypatch):
    monkeypatch.setattr(offers, "ROUTES_PER_BASE", 2)
    world = open_world(["ox", "oy", "xg", "yg", "gt", "tx"], max_depth=4)
    world["x"] = world["x"]._replace(shares=[Line("t/**", "agent:x"), Line("**", "peer:g", reshare=True)])
    assert ("o", "kb", "a/1") in settled(world).search("x", "agent:x").notes


def cut_chain(monkeypatch, **rules):
    """c has the bases x, y and z, of which z does not fit in its catalogue for b."""
    monkeypatch.setattr(offers, "ROUTES_PER_CATALOGUE", 2)
    world = open_world(["ab", "bc"])
    for name, bases in {"a": [], "b": [], "c": ["x", "y", "z"]}.items():
        world[name] = world[name]._replace(bases=bases, **rules.get(name, {}))
    return settled(world)


def only(base, **rest):
    return {"shares": [Line(base, "public", reshare=True)], **rest}


@pytest.mark.parametrize(
    ("rules", "partial"),
    [
        ({}, True),
        ({"b": only("c/z")}, True),
        ({"b": only("c/z"), "a": only("b/c/z")}, True),
        ({"b": only("c/x")}, False),
        ({"b": only("c/{x,y}")}, False),
        ({"b": only("**/x")}, False),
        ({"b": only("**", denies=[Line("c/z", "public")])}, False),
        ({"b": {"shares": [Line("**", "public", "private", True)]}}, False),
        ({"c": {"shares": [Line("{x,y}", "public", reshare=True), Line("z", "peer:b")]}}, False),
    ],
)
def test_a_base_that_did_not_fit_is_missed_by_all_who_could_have_seen_it_and_by_no_others(monkeypatch, rules, partial):
    model = cut_chain(monkeypatch, **rules)
    for caller in [("b", "public"), ("a", "agent:x"), ("a", "public")]:
        assert model.search(*caller).partial == partial, caller
    assert not any(one.base for one in model.nodes["a"].catalogues["b"][1])
    assert not model.search("c", "agent:x").partial


def test_a_kb_id_that_ends_at_a_node_is_told_of_its_bases_that_did_not_fit(monkeypatch):
    outlook = cut_chain(monkeypatch).nodes["a"].table.outlook("agent:x")
    asked = ["b/c", "b/c/z", "b/c/x", "b", "b/c/d/e/kb"]
    assert [outlook.lacking(kb_id) for kb_id in asked] == ["capped", "capped", "", "", ""]


def test_past_their_own_limit_omissions_name_no_base(monkeypatch):
    monkeypatch.setattr(omissions, "MAX_OMISSIONS", 3)
    left_out = [omissions.Omission(1, reach, True, False, ("o", f"kb{reach}")) for reach in range(4)]
    assert omissions.merged(left_out[:3]) == left_out[:3]
    assert omissions.merged(left_out) == [omissions.Omission(1, 3, True, False)]


@pytest.mark.parametrize(
    ("glob", "partial"),
    [("b/y/**", True), ("b/y/o/kb", True), ("b/x/o/kb", False), ("b/y", False), ("b/**", False), ("**/kb", False)],
)
def test_a_dropped_spare_is_missed_only_under_a_rule_that_names_its_way(monkeypatch, glob, partial):
    monkeypatch.setattr(offers, "ROUTES_PER_BASE", 2)
    world = open_world(["ab", "bx", "by", "xo", "yo"])
    world["a"] = world["a"]._replace(shares=[Line(glob, "public")])
    search = settled(world).search("a", "public")
    assert search.partial == partial == (search.notes != Reference(world).notes("a", "public"))


def test_an_omission_does_not_circle_once_its_cause_is_gone(monkeypatch):
    monkeypatch.setattr(offers, "ROUTES_PER_CATALOGUE", 6)
    world = open_world(["ab", "bc", "ca", "cd"], max_depth=8)
    world["d"] = world["d"]._replace(bases=list("tuvwxyz"))
    model = settled(world)
    assert model.search("a", "public").partial
    model.nodes["d"].bases = ["t"]
    model.settle(["d"])
    assert not any(model.search(name, "public").partial for name in world)


def test_an_outdated_table_is_freed_without_the_garbage_collector():
    model = settled(open_world(["ab", "bc"]))
    assert model.search("a", "agent:x").calls == 2
    node = model.nodes["b"]
    held = weakref.ref(node.table), weakref.ref(node.table.outlook("peer:a"))
    node.table = None
    assert [one() for one in held] == [None, None]
