from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshgate.hub.notes import MAX_NOTE_BYTES, MAX_SECTIONS, MAX_TAGS, BadNote, parse
from meshgate.policy.view import Selector
from meshgate.ranking.findings import MAX_TITLE, Hit

CONFIDENTIAL = Selector.of(where={"tags": "confidential"})
DAY = 86_400


def note(text, path="dir/File name.md"):
    return parse(path, text.encode())


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("---\ntitle: From frontmatter\n---\n# Heading", "From frontmatter"),
        ("---\ntitle: 1.10\n---\n", "1.10"),
        ("---\ntitle: null\n---\n\n# The *first* [[a|heading]] #\n", "The first heading"),
        ("Setext\n===\ntext", "Setext"),
        ("text\n# Later", "File name"),
        ("## Second level", "File name"),
        ('---\ntitle: "two\\nlines\\e"\n---\n', "two lines"),
        ("# " + "x" * 999, "x" * MAX_TITLE),
        ("", "File name"),
    ],
)
def test_title(text, title):
    assert note(text).title == title


def test_fields():
    read = note(
        "---\ndescription: Keys\nalias: KR\naliases: [Rotation, '']\nTags: Ops, Keys\nstatus: Stable\ntype: Playbook\n"
        "verified: {by: 'human:alice'}\nmcp_method: rotate\n---\n# Rotate\n#ops #Дежурство/ночь `#code` #12 a#b\n"
    )
    assert (read.description, read.aliases) == ("Keys", ("Rotation", "KR"))
    assert read.tags == ("ops", "keys", "дежурство/ночь")
    assert (read.status, read.type, read.verified) == ("stable", "Playbook", True)
    assert (read.method, read.method_description) == ("rotate", "Rotate")


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        ("text".encode("utf-16"), "NUL bytes"),
        (b"one\ncaf\xe9", "line 2 is not UTF-8"),
        (b"x" * (MAX_NOTE_BYTES + 1), "over 8 MB"),
    ],
    ids=["utf-16", "latin-1", "huge"],
)
def test_unreadable_files_name_the_cause(raw, cause):
    with pytest.raises(BadNote, match=cause):
        parse("a.md", raw)


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_line_ends_and_bom_change_nothing(start, newline):
    clean = "---\ntags: confidential\n---\n# Pay\n\ntext %%aside%%\n"
    assert note(start + clean.replace("\n", newline)) == note(clean)


@pytest.mark.parametrize(
    "text",
    [
        "---\ntags: confidential\n---",
        "--- \nTags: Confidential\n---\t\n",
        "---\ntags: #confidential\n---\n",
        "---\ntags:\n  - #confidential\n---\n",
        "---\ntags: open confidential\n---\n",
        "---\ntags: open %%confidential%%\n---\n",
        "---\ntags: '[[confidential]]'\n---\n",
        "---\ntags: {confidential: true}\n---\n",
        "---\ntag: confidential\ntags: open\n---\n",
        "---\ntitle: One\n---\n---\ntags: [confidential]\n---\n",
        "#confidential",
        "**#confidential**",
        "_#confidential_",
        "(#confidential)",
        "%%#confidential%%",
        "<!--#confidential-->",
        "%%tags: confidential%%",
        "tags:: confidential",
        " ".join(f"#t{number}" for number in range(MAX_TAGS)) + " #confidential",
    ],
    ids=lambda text: text[:40],
)
def test_a_deny_sees_a_tag_however_it_was_typed(text):
    read = note(text)
    assert not read.problem
    assert CONFIDENTIAL.denies(read.facts(False))


@pytest.mark.parametrize(
    "text", ["confidential", "`#confidential`", "```\n#confidential\n```", "[[#confidential]] [a](#confidential)"]
)
def test_words_code_and_anchors_are_not_tags(text):
    assert not CONFIDENTIAL.denies(note(text).facts(False))


def test_comments_reach_nothing_that_travels():
    read = note(
        "---\ndescription: a %%secret%%\ntags: [b <!--secret-->]\nstatus: c %%secret\n---\n"
        "# Title %%secret%%\n%%\n## secret\n#secret\n%%\ntext <!-- secret -->\n%% secret"
    )
    assert "secret" not in repr((read.hit(False), read.body, read.sections, read.facts(False).fields["tags"]))
    assert (read.title, read.body) == ("Title", "# Title \ntext \n")


def test_unparsed_frontmatter_stays_out_of_the_hit():
    read = note("---\ntitle: secret: b\n---\ntext")
    assert (read.title, read.body, read.frontmatter) == ("File name", "text", None)
    assert read.facts(False).fields is None
    assert read.hit(False).unparsed


def test_sections():
    read = note("lead\n# A\none\n### B\n```\n# code\n```\nC\nD\n---\n- item\n---\n> # quoted\n# E\n")
    assert [(s.level, s.toc_path, read.body[s.start : s.end]) for s in read.sections] == [
        (0, (), "lead\n"),
        (1, ("A",), "# A\none\n"),
        (3, ("A", "B"), "### B\n```\n# code\n```\n"),
        (2, ("A", "C D"), "C\nD\n---\n- item\n---\n> # quoted\n"),
        (1, ("E",), "# E\n"),
    ]


def test_sections_are_capped_and_lose_no_text():
    read = note("# a\n" * (MAX_SECTIONS + 5))
    assert (len(read.sections), read.sections[-1].end) == (MAX_SECTIONS, len(read.body))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("stale_after: 2W", 100 + 14 * DAY),
        ("stale_after: 1d\ngenerated: {at: 1970-01-02T00:00:00Z}", 2 * DAY),
        ("stale_after: 2027-03-01", datetime(2027, 3, 1, tzinfo=UTC).timestamp()),
        ("stale_after: 1970-01-02T01:00:00+01:00", DAY),
        ("stale_after: soon", None),
        ("title: a", None),
    ],
)
def test_stale_at(fields, expected):
    assert note(f"---\n{fields}\n---\n").stale_at(100) == expected


keys = st.sampled_from(["title", "Title", "description", "tags", "tag", "status", "type", "verified", "stale", "x"])
scalars = st.text(max_size=8) | st.sampled_from(["yes", "null", "a, #B", "ß" * 400, "2027-01-01", "%%", "e\u0301"])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=4)
pieces = st.sampled_from(["# ", "#", "a", "Я" * 400, "\n", "\n\n", "---", "===", "```", "`", "%%", " ", "- ", "> "])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.dictionaries(keys, values, max_size=4), st.lists(pieces).map("".join), st.booleans())
def test_a_hit_is_valid_and_holds_the_facts_that_travel(fields, body, stale):
    read = note(f"---\n{msgspec.json.encode(fields).decode()}\n---\n{body}")
    hit = msgspec.msgpack.decode(msgspec.msgpack.encode(read.hit(stale)), type=Hit)
    assert hit.facts() == read.facts(stale).travelling()
    assert "".join(read.body[section.start : section.end] for section in read.sections) == read.body


@pytest.mark.parametrize("first", ["", "---\npublish: true\n---\n"])
@pytest.mark.parametrize(
    ("text", "denied"),
    [
        ("team: hr\nowner: ann\n---\n", True),
        ("## Pay\n\n---\n# a comment\n\nTeam: [legal, hr]\n---\n", True),
        ("<%*\nlet a = 1\n-%>\n---\nteam:\n  - legal\n  - hr\n---\n", True),
        ("- Room: 4\n- Team: HR\n---\n", True),
        ("Long. " * 1000 + "\n\n- up:: [[Home]]\n- team:: [[hr]]\n", True),
        ("team: hr\n\nwith no rule below", False),
        ("```\n---\nteam: hr\n---\n```\n", False),
        ("team: hrm\n---\n", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_fields_out_of_place_count_for_a_deny_and_change_nothing_else(first, text, denied):
    read, selector = note(first + text), Selector.of(where={"team": "hr"})
    assert (read.problem, read.frontmatter) == ("", {"publish": "true"} if first else {})
    assert read.body.strip() == text.strip()
    assert (selector.denies(read.facts(False)), selector.shares(read.facts(False))) == (denied, False)
