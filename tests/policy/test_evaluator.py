import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshgate.policy.facts import Facts
from meshgate.policy.globs import base_matcher, check_glob, path_matcher
from meshgate.policy.rules import MACHINE_OWNER, PUBLIC, Policy, Rule
from meshgate.policy.view import ALL, Filter, Selector, View

seeded = settings(derandomize=True, max_examples=80, deadline=None)
globs = st.lists(st.sampled_from(["hr/**", "HR", "**/draft-*", "*.md", "{eng,hr}/**"]), max_size=2)
fields = st.dictionaries(st.sampled_from(["tags", "status", "team"]), st.sampled_from(["a", "B", ["a", "b"]]))
selectors = st.builds(Selector.of, globs, globs, fields)
several = st.lists(selectors, max_size=3).map(tuple)
filters = st.builds(Filter, several, several)
paths = st.sampled_from(["a.md", "hr/pay.md", "HR/pay.md", "eng/draft-1.md", "eng/x/y.md"])
notes = st.builds(Facts.of, paths, st.none() | fields)


def rule(base="**", to=PUBLIC, selector=ALL, **flags):
    return Rule(base, frozenset({to}), selector, **flags)


@seeded
@given(filters, st.lists(filters, max_size=2).map(tuple), filters, notes)
def test_a_view_only_narrows(own, relays, further, note):
    assert View(own, (*relays, further)).admits(note) <= View(own, relays).admits(note) <= own.admits(note)


@seeded
@given(several, selectors, notes)
def test_a_deny_beats_every_share(shares, denied, note):
    policy = Policy(tuple(rule(selector=selector) for selector in (ALL, *shares)), (rule(selector=denied),))
    for who in (PUBLIC, "peer:bob", MACHINE_OWNER):
        found = policy.filter(who, "eng")
        assert bool(found and found.admits(note)) != denied.denies(note)


@seeded
@given(filters, paths, fields)
def test_a_relays_filter_learns_nothing_of_private_fields(relay, path, frontmatter):
    view = View(relays=(relay,))
    assert len({view.admits(Facts.of(path, frontmatter | {"team": team})) for team in ("a", "b", "z")}) == 1


@seeded
@given(several, several, paths, fields, st.sampled_from(["bob/eng", "wiki"]))
def test_a_remote_base_never_shows_more_than_the_rules_allow(shares, denies, path, frontmatter, kb_id):
    policy = Policy(*(tuple(rule(selector=s) for s in side) for side in ((ALL, *shares), denies)), frozenset({"wiki"}))
    note, remote = Facts.of(path, frontmatter), policy.filter(PUBLIC, kb_id)
    assert bool(remote and remote.admits(note.travelling())) <= (not any(deny.denies(note) for deny in denies))


@pytest.mark.parametrize(
    ("where", "frontmatter"),
    [
        *(({"free": "yes"}, {"Free": value}) for value in (True, "true", "TRUE", "on", ["true"])),
        *(({"tags": "#HR"}, {key: value}) for key in ("tags", "tag") for value in ("hr", "a, hr", ["a", "#hr"])),
        ({"subgraph": "paid"}, {"subgraphs": ["paid"]}),
        ({"level": "3"}, {"level": 3}),
        ({"team": "Café"}, {"team": unicodedata.normalize("NFD", "CAFÉ")}),
        ({"source": {"by": "hr"}}, {"source": [{"by": "eng"}, {"by": "hr"}]}),
        ({"verified": "true"}, {"verified": [{"by": "human:alice"}]}),
    ],
)
def test_a_value_matches_however_it_is_typed(where, frontmatter):
    selector, note, other = Selector.of(where=where), Facts.of("a.md", frontmatter), Facts.of("a.md", {})
    assert selector.shares(note) and selector.denies(note)
    assert not selector.shares(other) and not selector.denies(other)


@pytest.mark.parametrize(
    "note",
    [
        Facts.of("hr/a.md", None),
        Facts.of("HR/a.md", {"tags": "pay"}),
        Facts.of("hr/a.md", {"tags": "pay/2024"}),
        Facts.of("hr/a.md", {}, {"tags": ["pay"]}),
    ],
)
def test_doubt_counts_against_the_note(note):
    selector = Selector.of(["hr/**"], where={"tags": "pay"})
    assert selector.denies(note) and not selector.shares(note)


def test_who_a_rule_reaches():
    policy = Policy((rule("eng", "peer:bob", write=True), rule("eng", "agent:a", write=True)), (rule("bob/HR"),))
    assert policy.filter("peer:bob", "eng") and policy.filter("agent:a", "eng", write=True)
    assert policy.filter("peer:bob", "eng", relayed=True) is None
    assert policy.filter("peer:bob", "eng", write=True) is None
    assert policy.filter(PUBLIC, "eng") is None
    assert policy.filter(MACHINE_OWNER, "bob/hr") is None and policy.filter(MACHINE_OWNER, "carol/bob/hr")
    assert policy.filter(MACHINE_OWNER, "carol/bob/hr", bound={"bob/HR"}) is None


@pytest.mark.parametrize("glob", ["hr", "hr/", "/hr/**", "./hr/**", "{hr,x}/**", "**/pay", "hr/*.md"])
def test_ways_to_write_a_path(glob):
    check_glob(glob)
    fits = path_matcher((glob,), False)
    assert fits("hr/pay.md") and not fits("hrm/pays.md")


@pytest.mark.parametrize(
    "glob", ["", "/", ".", "./", "../hr", "hr//a", "hr**", "{a, b}/**", "hr\\a", "!hr", "*a*b*c*", "{1..99}", "a" * 501]
)
def test_a_glob_that_would_mislead_or_cost_too_much_is_refused(glob):
    with pytest.raises(ValueError, match=r"\w"):
        check_glob(glob)


def test_globs_over_bases():
    kb_ids = ["eng", "bob/eng", "bob/carol/eng"]
    fits = {glob: list(filter(base_matcher(glob), kb_ids)) for glob in ("*", "bob", "bob/**", "**")}
    assert fits == {"*": ["eng"], "bob": ["bob/eng"], "bob/**": kb_ids[1:], "**": kb_ids}


@pytest.mark.parametrize(
    ("shared", "denied", "reaches"),
    [
        *(("**", glob, False) for glob in ("**", "bob/**", "bob/", "Bob/**", "{bob,eve}/**")),
        ("bob", "bob/*", False),
        ("bob/eng", "bob/eng", False),
        *(("**", glob, True) for glob in ("bob", "bob/eng", "eve/**", "*/*")),
    ],
)
def test_a_peer_that_is_wholly_denied_does_not_exist_even_while_its_bases_are_unknown(shared, denied, reaches):
    assert Policy((rule(shared),), (rule(denied),)).may_reach_through("agent:a", "bob") == reaches


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("private", "“true”", "true"),
        ("private", "«Yes»", "true"),
        ("private", "Y", "true"),
        ("public", "0", "false"),
        ("team", "“hr, legal”", "hr"),
        ("team", "“Smith, Jo”", "smith, jo"),
        ("tags", ["“secret”"], "secret"),
        ("tags", ["a，secret"], "secret"),
        ("tags", "-a -secret/plans", "secret"),
    ],
)
def test_a_deny_sees_through_typing_slips_and_a_share_does_not(key, typed, meant):
    selector, note = Selector.of(where={key: meant}), Facts.of("a.md", {key: typed})
    assert selector.denies(note) and not selector.shares(note)
    assert not Selector.of(where={key: "other"}).denies(note)
