import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshgate.bases.failure import Failure
from meshgate.gateway.relay import search_reply
from meshgate.mesh import messages
from meshgate.mesh.messages import Filters, Hop, SearchReply, check_findings
from meshgate.policy.view import ALL, Filter, Selector
from meshgate.protocol.jsonrpc import MAX_REQUEST_BYTES
from meshgate.ranking.findings import COUNT, MAX_TAGS, Findings, Hit, Query
from meshgate.ranking.merge import Source

QUERY = Query("a b", ("a", "b"), 200)
MANY_TAGS = ("x" * 300,) * MAX_TAGS


def findings(rows=((2, 0, 10), (1, 1, 20)), notes=5, length=100, frequencies=(3, 1), tags=()):
    hits = [Hit(f"{number}.md", "", tags=tags) for number in range(len(rows))]
    return Findings(notes, length, list(frequencies), hits, np.array(rows, COUNT).tobytes())


def cause(found):
    try:
        check_findings(found, QUERY, ())
    except Failure as failure:
        return failure.cause
    return None


@pytest.mark.parametrize(
    "lie",
    [
        {"frequencies": (3, 0)},
        {"frequencies": (1, 1)},
        {"frequencies": (6, 1)},
        {"length": 30},
        {"notes": 2, "frequencies": (2, 1)},
        {"rows": [(9, 9, 17)]},
        {"rows": [(0, 0, 10)]},
        {"rows": [(2**31, 2**31 + 1, 10)]},
        {"rows": [(1, 1, 2 * 10**7)], "length": 3 * 10**7},
    ],
)
def test_findings_that_no_view_could_give_are_refused(lie):
    assert (cause(findings()), cause(findings(**lie))) == (None, "bad_reply")


def test_a_note_listed_twice_is_refused():
    assert cause(findings(frequencies=(3, 2)).only([1, 1])) == "bad_reply"


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.sampled_from([0, 7, 10**6])), max_size=6),
    st.sampled_from([0, 1, 10**7]),
    st.integers(0, 6),
)
def test_real_findings_pass_at_every_hop(notes, empty_notes, kept):
    rows = [(a, b, a + b + others) for a, b, others in notes]
    frequencies = [sum(row[term] > 0 for row in rows) for term in range(2)]
    matching = [row for row in rows if any(row[:2])]
    found = findings(matching, len(rows) + empty_notes, sum(row[2] for row in rows), frequencies)
    assert cause(found) is cause(found) is cause(found.only(list(range(len(matching)))[:kept])) is None
    assert found.notes <= messages.COUNTED_NOTES


def test_one_hit_is_bounded():
    with pytest.raises(msgspec.ValidationError):
        msgspec.json.decode(msgspec.json.encode(Hit("a.md", "", tags=(*MANY_TAGS, "y"))), type=Hit)


@pytest.mark.parametrize(
    ("room", "expected"),
    [(10**6, [2, 1, 1]), (100_000, ["too_large", 1, 1]), (10_000, ["too_large", "too_large", 2])],
)
def test_a_relay_fails_only_the_largest_until_its_reply_fits(room, expected):
    tags = {"a": MANY_TAGS, "b": MANY_TAGS[:100], "c": ()}
    rows = {"a": [(9, 9, 20)] * 2, "b": [(2, 1, 20), (1, 0, 20)], "c": [(2, 1, 20), (1, 0, 20)]}
    sources = {name: Source(name, (name, name, "kb", 1), findings(rows[name], tags=tags[name])) for name in tags}
    raw, _ = search_reply(dict.fromkeys("abcd", "timeout"), sources, 2, room)
    found = [outcome.found for outcome in msgspec.json.decode(raw, type=SearchReply).outcomes]
    assert len(raw) <= room
    assert [one if isinstance(one, str) else len(one.hits) for one in found] == [*expected, "timeout"]


def way(*selectors):
    return (Filter((ALL,), selectors),)


def tagged(*values):
    return Selector(where=(("tags", tuple(map(str, values))),))


@pytest.mark.parametrize(
    "filters",
    [
        {"kb": way(*[ALL] * messages.MAX_SELECTORS)},
        {str(number): way(tagged(number)) for number in range(messages.MAX_SELECTORS)},
        {"kb": way(tagged(*range(messages.MAX_SELECTOR_VALUES + 1)))},
        {"kb": way(Selector(paths=("a",) * (messages.MAX_SELECTOR_VALUES + 1)))},
        {"kb": way(Selector(paths=tuple(f"{number}/{{1..64}}" for number in range(messages.MAX_GLOBS // 64 + 1))))},
        {"kb": way(Selector(paths=("{1..64}",) * (messages.MAX_SELECTOR_VALUES // 64 + 1)))},
        {"kb": way(Selector(paths=tuple(f"{number}{'x' * 400}{{1..64}}" for number in range(10))))},
        {"kb": way(tagged("x" * (messages.MAX_SELECTOR_TEXT + 1)))},
    ],
)
def test_filters_past_the_limits_are_refused(filters):
    with pytest.raises(ValueError, match="at most"):
        Filters.of(filters)


@pytest.mark.parametrize(
    ("shares", "way", "reason"), [([0] * 200, [0] * 8, "at most"), ([1], [0], "not hold"), ([0], [1], "not hold")]
)
def test_places_cannot_multiply_rules_or_point_past_them(shares, way, reason):
    filters = {"rules": [{}], "filters": [[shares, []]], "ways": {"kb": way}}
    with pytest.raises(msgspec.ValidationError, match=reason):
        msgspec.convert({"filters": filters}, Hop)


def test_one_large_policy_may_cover_many_routes():
    denies = [Selector.of([f"clients/number-{number}/contracts/**"]) for number in range(500)]
    ways = {f"kb{number}": way(tagged(number), *denies) for number in range(200)}
    ways |= {f"more{number}": way(*denies) for number in range(4800)}
    raw = msgspec.json.encode(Hop(filters=Filters.of(ways)))
    arrived = msgspec.json.decode(raw, type=Hop).filters
    assert len(raw) < MAX_REQUEST_BYTES / 2 and arrived.on("other") == ()
    assert all(arrived.on(kb_id) == ways[kb_id] for kb_id in list(ways)[:300])
