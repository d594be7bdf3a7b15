"""The one evaluator: whether a view admits a note.

A selector is one rule's condition. A filter is all that one node's rules say about one caller and one base.
A view is every filter along a route, so it can only narrow.
"""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from meshgate.policy.facts import TRAVELLING, Facts, comparable, same_value
from meshgate.policy.globs import path_matcher

_LINK = re.compile(r"\[\[([^][|#]+)")
_BETWEEN = re.compile(r"[,;，；、]|(?<!\w)#")
_AROUND = " \t\n\"'“”„«»[]-"
_SHORT_FOR = {"y": "true", "1": "true", "n": "false", "0": "false"}


class Selector(Struct, frozen=True, order=True, cache_hash=True, omit_defaults=True, forbid_unknown_fields=True):
    paths: tuple[str, ...] = ()  # none means all
    excepted: tuple[str, ...] = ()
    where: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @classmethod
    def of(
        cls, paths: Sequence[str] = (), excepted: Sequence[str] = (), where: Mapping[str, object] | None = None
    ) -> "Selector":
        """One spelling for each meaning, so that equal rules give equal fingerprints."""
        conditions = sorted((key, tuple(sorted(set(values)))) for key, values in comparable(where or {}).items())
        return cls(() if "**" in paths else tuple(sorted(set(paths))), tuple(sorted(set(excepted))), tuple(conditions))

    @property
    def travels(self) -> bool:
        return all(key in TRAVELLING for key, _ in self.where)

    def shares(self, note: Facts) -> bool:
        if self.paths and not path_matcher(self.paths, False)(note.path):
            return False
        if self.excepted and path_matcher(self.excepted, True)(note.path):
            return False
        fields = note.fields or {}
        return all(any(value in wanted for value in fields.get(key, ())) for key, wanted in self.where)

    def denies(self, note: Facts) -> bool:
        """Like `shares`, but every doubt counts against the note."""
        if self.paths and not path_matcher(self.paths, True)(note.path):
            return False
        if self.excepted and path_matcher(self.excepted, False)(note.path):
            return False
        if note.fields is None:
            return True
        for key, wanted in self.where:
            values = note.fields.get(key, ()) + note.aside.get(key, ())
            readings = _loosely(_members(values)) if key == "tags" else _members(values)
            if readings.isdisjoint(wanted):
                return False
        return True


ALL = Selector()


class Filter(Struct, frozen=True, cache_hash=True, forbid_unknown_fields=True):
    share: tuple[Selector, ...]
    deny: tuple[Selector, ...] = ()

    def admits(self, note: Facts) -> bool:
        return any(rule.shares(note) for rule in self.share) and not any(rule.denies(note) for rule in self.deny)


OPEN = Filter((ALL,))


class View(Struct, frozen=True, cache_hash=True):
    """The part of one base that a caller may see along one route."""

    own: Filter = OPEN  # from the policy of the node that holds the base
    relays: tuple[Filter, ...] = ()  # from the nodes on the way
    inside: bool = False  # the caller is this node's own: it may read comments and all of the frontmatter

    def admits(self, note: Facts) -> bool:
        if not self.own.admits(note):
            return False
        if not self.relays:
            return True
        travelling = note.travelling()
        return all(relay.admits(travelling) for relay in self.relays)


def _members(values: tuple[str, ...]) -> set[str]:
    """Values as an author may have meant them: `a, b` is a list, and `#a`, `“a”`, `-a` and `[[b/a|A]]` are `a`."""
    readings = set(values)
    for value in values:
        readings.add(_SHORT_FOR.get(value, value))
        if not value.isalnum():
            for part in (value, *_BETWEEN.split(value)):
                readings.update((part.strip(), same_value(part.strip(_AROUND))))
        if "[[" in value:
            for target in _LINK.findall(value):
                for name in (target.strip(), target.rpartition("/")[2].strip()):
                    readings.update((name, f"[[{name}]]"))
    return readings


def _loosely(tags: set[str]) -> set[str]:
    """Tags as an author may have meant them: `hr/pay` is also `hr`, and `a #b` is two."""
    readings = set(tags)
    for tag in tags:
        for word in re.split(r"[\s#;]+", tag):
            names = word.strip(_AROUND).split("/")
            readings.add(word)
            readings.update("/".join(names[:end]) for end in range(1, len(names) + 1))
    return readings
