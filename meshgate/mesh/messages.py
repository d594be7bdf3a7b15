"""The three calls that nodes make of each other, and the checks on what comes back."""

from collections.abc import Mapping
from math import ceil
from typing import Annotated, Self

from msgspec import Meta, Struct

from meshgate.bases.failure import Failure
from meshgate.config.settings import MAX_DEPTH
from meshgate.hub.pages import Ask, Page
from meshgate.mesh.offers import ROUTES_PER_CATALOGUE
from meshgate.mesh.omissions import MAX_OMISSIONS, Omission
from meshgate.mesh.routes import KbId, Route, Short
from meshgate.policy.globs import check_glob, expanded
from meshgate.policy.view import OPEN, Filter, Selector, View
from meshgate.ranking.findings import COUNT, Findings, Hit, Path, Query, Whole

SEARCH = "mesh_search"
READ = "mesh_read"
CATALOGUE = "mesh_catalogue"

_ONLY_OPEN = (OPEN,)

# A glob counts once for each of its alternatives in braces.
MAX_GLOBS = 2000  # different ones, in all the filters of one call
MAX_SELECTOR_TEXT = 250_000  # characters of the different selectors of one call
# These hold for the different selectors of one call, and for those of one route with their repeats.
MAX_SELECTORS = 1000
MAX_SELECTOR_VALUES = 10_000  # `where` values and globs

# Past these, statistics are absurd.
MAX_NOTES = 100_000_000
MAX_LENGTH = 10_000_000  # of one note
# Past these, they are scaled down, so that a peer cannot drown the others' statistics by claiming to be huge.
COUNTED_NOTES = 200_000
COUNTED_MEAN_LENGTH = 20_000


Places = tuple[Whole, ...]


class Filters(Struct, frozen=True):
    """The relays' filters for each kb_id. Each rule and each filter stands once, however many bases it covers."""

    rules: tuple[Selector, ...]
    filters: tuple[tuple[Places, Places], ...]  # the shares and the denies, as places in `rules`
    ways: dict[str, Annotated[Places, Meta(max_length=MAX_DEPTH)]]  # by kb_id, as places in `filters`

    @classmethod
    def of(cls, ways: Mapping[str, tuple[Filter, ...]]) -> Self | None:
        if not ways:
            return None
        filters = {one: place for place, one in enumerate(dict.fromkeys(one for way in ways.values() for one in way))}
        used = dict.fromkeys(rule for one in filters for rule in (*one.share, *one.deny))
        place = {rule: number for number, rule in enumerate(used)}.__getitem__
        return cls(
            tuple(used),
            tuple((tuple(map(place, one.share)), tuple(map(place, one.deny))) for one in filters),
            {kb_id: tuple(filters[one] for one in way) for kb_id, way in ways.items()},
        )

    def on(self, kb_id: str) -> tuple[Filter, ...]:
        rule, filters = self.rules.__getitem__, (self.filters[place] for place in self.ways.get(kb_id, ()))
        return tuple(Filter(tuple(map(rule, share)), tuple(map(rule, deny))) for share, deny in filters)

    def __post_init__(self) -> None:
        _check_globs({glob for rule in self.rules for glob in (*rule.paths, *rule.excepted)})
        sizes, length = [], 0
        for rule in self.rules:
            sizes.append(len(texts := _texts(rule)))
            if (length := length + sum(map(len, texts))) > MAX_SELECTOR_TEXT:
                raise ValueError(f"the filters of one call may hold at most {MAX_SELECTOR_TEXT} characters")
        _check_size(len(sizes), sum(sizes))
        try:
            totals = [sum(sizes[place] for place in (*share, *deny)) for share, deny in self.filters]
            for way in self.ways.values():
                rules = sum(len(part) for place in way for part in self.filters[place])
                _check_size(rules, sum(totals[place] for place in way))
        except IndexError:
            raise ValueError("a filter or a rule is named that the call does not hold") from None
        if not all(rule.travels for rule in self.rules):
            raise ValueError("a relay's filter may name only the fields that travel")


class Hop(Struct, frozen=True, omit_defaults=True):
    """What rides in `params._meta`, under the signature."""

    ms: Whole | None = None  # left for this call
    visited: Annotated[tuple[Short, ...], Meta(max_length=MAX_DEPTH)] = ()
    budget: Whole | None = None  # calls that it may cause further on
    relayed: bool = False
    load: Whole = 0  # how hard its caller is pressing
    filters: Filters | None = None


def _check_globs(globs: set[str]) -> None:
    count = 0
    for glob in globs:
        check_glob(glob)
        if (count := count + len(expanded(glob))) > MAX_GLOBS:
            raise ValueError(f"the filters of one call may hold at most {MAX_GLOBS} globs")


def _texts(rule: Selector) -> list[str]:
    _check_size(1, len(rule.paths) + len(rule.excepted))  # before they are multiplied
    globs = [one for glob in (*rule.paths, *rule.excepted) for one in expanded(glob)]
    return globs + [value for _, values in rule.where for value in values or ("",)]


def _check_size(rules: int, values: int) -> None:
    if rules > MAX_SELECTORS:
        raise ValueError(f"the filters of one call may hold at most {MAX_SELECTORS} rules")
    if values > MAX_SELECTOR_VALUES:
        raise ValueError(f"the filters of one call may hold at most {MAX_SELECTOR_VALUES} `where` values and globs")


class SearchCall(Struct, omit_defaults=True):
    query: Query
    kb_ids: Annotated[list[str], Meta(max_length=ROUTES_PER_CATALOGUE)]
    like: Annotated[dict[str, Path], Meta(max_length=1)] = {}  # for `similar`: the note's base, and its path


class Outcome(Struct, array_like=True, gc=False):
    kb_id: str
    found: Findings | Short  # or the cause of the failure


class SearchReply(Struct):
    outcomes: list[Outcome]


class ReadCall(Struct):
    kb_id: KbId
    ask: Ask


class ReadReply(Struct):
    found: Page | Short


class CatalogueCall(Struct):
    have: Short = ""  # the etag of the catalogue that the caller holds
    offering: Short = ""  # the etag of the one that it would give in return, so a change is fetched at once


class Catalogue(Struct, omit_defaults=True):
    etag: Short
    node: Short = ""
    proof: Annotated[bytes, Meta(max_length=64)] = b""
    routes: Annotated[list[Route], Meta(max_length=ROUTES_PER_CATALOGUE)] | None = None  # None when unchanged
    omitted: Annotated[list[Omission], Meta(max_length=MAX_OMISSIONS)] = []


def narrowing(filters: tuple[Filter, ...]) -> tuple[Filter, ...]:
    return () if filters == _ONLY_OPEN else tuple(one for one in filters if one != OPEN)


def check_findings(findings: Findings, query: Query, filters: tuple[Filter, ...]) -> None:
    """Raises Failure unless a real view could have given these findings, and scales down what is merely huge."""
    notes, hits, frequencies = findings.notes, findings.hits, findings.frequencies
    if (
        len(frequencies) != len(query.terms)
        or len(findings.counts) != len(hits) * (len(frequencies) + 1) * COUNT.itemsize
    ):
        raise Failure("bad_reply", "its counts do not fit the query")
    if (foreign := findings.foreign) and (
        foreign.terms != query.terms or len(foreign.standings) != len(hits) or notes > query.candidates
    ):
        raise Failure("bad_reply", "its foreign hits do not fit the query")
    if len(hits) > min(query.candidates, notes) or max(frequencies, default=0) > notes:
        raise Failure("bad_reply", "it has more matches than notes, or than were asked for")
    if notes > MAX_NOTES or findings.length > notes * MAX_LENGTH:
        raise Failure("bad_reply", "its statistics are absurd")
    holding, rest = _shown_by_hits(findings)
    if (
        any(map(int.__lt__, frequencies, holding))
        or findings.length < rest + sum(frequencies)
        or (len(hits) == notes and (frequencies != holding or findings.length != rest + sum(holding)))
    ):
        raise Failure("bad_reply", "its statistics do not fit its own hits")
    if filters:
        for hit in hits:
            check_note(hit, filters)
    # Never below what the hits show, or the next node would refuse what this one passes on.
    if notes > COUNTED_NOTES:
        scale = COUNTED_NOTES / notes
        findings.notes, findings.length = COUNTED_NOTES, ceil(findings.length * scale)
        scaled = (min(ceil(frequency * scale), COUNTED_NOTES) for frequency in frequencies)
        findings.frequencies = list(map(max, scaled, holding))
    least = rest + sum(findings.frequencies)
    findings.length = max(min(findings.length, findings.notes * COUNTED_MEAN_LENGTH), least)


def _shown_by_hits(findings: Findings) -> tuple[list[int], int]:
    """How many hits hold each term, and their length beyond one occurrence of each term that they hold."""
    if not findings.hits:
        return [0] * len(findings.frequencies), 0
    # As lists, since at this size each call into numpy costs more than the sums.
    *columns, lengths = findings.matrix().T.tolist()
    matched = list(map(sum, zip(*columns, strict=True))) or [0] * len(lengths)
    # A foreign hub may match by meaning, or on words that lie outside its snippet.
    unmatched = not (findings.foreign or min(matched))
    if unmatched or any(map(int.__gt__, matched, lengths)) or max(lengths) > MAX_LENGTH:
        raise Failure("bad_reply", "a hit holds none of the terms, or its length is impossible")
    if len({hit.path for hit in findings.hits}) < len(lengths):
        raise Failure("bad_reply", "it lists a note twice")
    holding = [len(lengths) - column.count(0) for column in columns]
    return holding, sum(lengths) - sum(holding)


def check_note(note: Hit, filters: tuple[Filter, ...]) -> None:
    """The owner was asked to apply our filters, but our policy does not rest on its doing so."""
    if not View(relays=filters).admits(note.facts()):
        raise Failure("bad_reply", "it returned a note that the filter sent with the call leaves out")
