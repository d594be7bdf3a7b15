import pytest

from meshgate.hub.frontmatter import MAX_FRONTMATTER, split

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    "text",
    [
        "---\na: b\n---\ntext",
        "---  \na: b\n--- \ntext",
        "\n \n---\na: b\n---\ntext",
        "\ufeff---\na: b\n---\ntext",
        "---\na: b\n...\n\ntext",
        '---\n{"a": "b"}\n---\ntext',
    ],
)
def test_spellings_of_the_fences(text):
    fields, problem, _, rest = split(text)
    assert (fields, problem, rest.strip()) == ({"a": "b"}, "", "text")


def test_a_comment_may_come_first():
    found = split("<!-- licence -->\n---\na: b\n---\ntext")
    assert (found.fields, found.rest) == ({"a": "b"}, "<!-- licence -->\ntext")


def test_scalars_stay_as_typed():
    found = split("---\na: 1.10\nb: 2027-01-02\nc: no\nd: &x [010, !!int 7]\ne: *x\nf:\n---\n")
    assert found.fields == {"a": "1.10", "b": "2027-01-02", "c": "no", "d": ["010", "7"], "e": ["010", "7"], "f": ""}


@pytest.mark.parametrize(
    "text",
    [
        "text",
        "---\n\nA rule, then prose.",
        "\n---\nprose\n---\n",
        "— Он сказал: да",
        "--flag=1",
        "Note: a heading\n---\n",
    ],
)
def test_text_that_is_not_frontmatter(text):
    assert split(text) == ({}, "", "", text)


@pytest.mark.parametrize(
    ("header", "problem"),
    [
        ("---\na: secret\ntitle: a: b\n---", "line 3: mapping values are not allowed"),
        ("---\na: secret\ndate: {{date}}\n---", "line 3: a key is not text"),
        ("---\ntags: secret\nTags: open\n---", "line 3: the key 'Tags' is given twice"),
        ("---\ntags:secret\n---", "line 2: the frontmatter is not a mapping"),
        ("---\ntags:\n\t- secret\n---", "line 3: found character"),
        ("---\nя: secret\nb: \x07\n---", "line 3: a control character"),
        ("---\na: *secret\n---", "line 2: a value starts with *"),
        ("---\na: &a {tags: secret}\n<<: *a\n---", "line 3: merge keys"),
        ('---\na: b\n--- "secret"\n---', "line 3: a second YAML document"),
        ("---\na: " + "[" * 100_000 + "\n---", "nest"),
        ("---\na: " + "[" * 30 + "]" * 30 + "\n---", "line 2: values nest"),
        (f"---\n{BOMB}---", "expand too far"),
        ("---\na: " + "x" * MAX_FRONTMATTER + "\n---", "line 1: the frontmatter is over"),
        ("---\na: secret", "line 1: the frontmatter is never closed"),
        ("\n---\na: b\n\n# secret\nc: |\n  ---\n\n  secret", "line 2: the frontmatter is never closed"),
        ("---\n- tags: secret", "never closed"),
        ("---\nключ (1): secret", "never closed"),
        ("---\na: secret\n--", "never closed"),
        ("----\na: secret\n----", "must be YAML"),
        ("---a: secret\n---", "must be YAML"),
        ("+++\ntags = ['secret']\n+++", "must be YAML"),
        ("a: secret\nstatus: draft\n---", "no opening line"),
        ("ï»¿---\na: secret\n---", "line 1: ï»¿ stands before"),
        ("%YAML 1.2\n---\na: secret\n---", "line 1: %YAML stands before"),
        (f"---\n{'k' * 199}: {{{', '.join(f'k{n}: 1' for n in range(2000))}}}\n---", "named with its parents"),
    ],
    ids=lambda text: text[:30],
)
def test_broken_frontmatter_is_reported_and_withheld(header, problem):
    found = split(header + "\n\ntext")
    assert (found.fields, found.rest.strip()) == (None, "text")
    assert problem in found.problem
