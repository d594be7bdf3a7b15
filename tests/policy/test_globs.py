import pytest

from meshgate.policy import globs
from meshgate.policy.globs import path_matcher


@pytest.mark.parametrize(
    ("count", "rest"), [(25, "**"), (1, "{a,b,c,d,e}{.md,1,2,3,4}"), (5, "{a.md," + "x" * 450 + "}")]
)
def test_compiled_globs_are_bounded_by_their_size_and_not_by_their_lists(monkeypatch, count, rest):
    monkeypatch.setattr(globs, "MAX_COMPILED", 100)
    path_matcher.cache_clear()
    for turn in range(10):
        assert path_matcher(tuple(f"{turn}-{one}/{rest}" for one in range(count)), True)(f"{turn}-0/a.md")
        assert path_matcher.cache_info().currsize <= 4


@pytest.mark.parametrize("glob", ["hr/*.md", "hr/pay", "hr/pay.md"])
def test_the_spelling_of_a_notes_ending(glob):
    paths = ["hr/pay.md", "hr/pay.MD", "hr/pay.Markdown", "hr/pay.md.png"]
    assert list(filter(path_matcher((glob,), False), paths)) == paths[:2]
    assert list(filter(path_matcher((glob,), True), paths)) == paths[:3]
