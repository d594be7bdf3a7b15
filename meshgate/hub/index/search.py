"""Ranking within a view. Postings of hidden notes are dropped before anything is counted."""

import heapq
from collections.abc import Sequence

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from meshgate.hub.index.entries import Entry, Shown, key_of
from meshgate.hub.index.postings import Counts, Keys, gather
from meshgate.hub.index.snapshot import Sight, Snapshot
from meshgate.policy.view import View
from meshgate.ranking.analysis import count_terms, is_stop, spellings
from meshgate.ranking.bm25 import Scores, damping, rarity, saturation
from meshgate.ranking.findings import COUNT, Findings, Hit, Query

TELLING_TERMS = 20
_TERMS_WEIGHED = 400  # of a note's most frequent

_unpack = msgpack.Decoder(Shown).decode


def filter_of(query: Query) -> Query:
    """Equal for all queries that admit the same notes."""
    return Query("", (), 1, query.tags, query.status)


def search(snapshot: Snapshot, query: Query, view: View) -> Findings:
    sight = snapshot.sight(view)
    keys = _keys(query.terms)
    terms, slots, counts = _visible_postings(snapshot, sight, keys)
    frequencies = np.bincount(terms, minlength=len(keys))
    if not len(slots):
        return Findings(sight.notes, sight.length, frequencies.tolist(), [], b"")

    weights = rarity(sight.notes, frequencies)
    shares = saturation(counts, damping(snapshot.lengths[slots], sight.length / sight.notes))
    scores: Scores = np.bincount(slots, weights[terms] * shares, len(snapshot.entries)).astype(float, copy=False)
    matching = ((scores > 0) & snapshot.verdicts(filter_of(query))).nonzero()[0]
    best = _best(snapshot.entries, matching, scores[matching], query.candidates)

    rows = np.zeros(len(scores), np.uint8)  # counted from 1; there are at most 202 candidates
    rows[best] = np.arange(1, len(best) + 1)
    chosen = rows[slots].nonzero()[0]
    matrix = np.zeros((len(best), len(keys) + 1), COUNT)
    matrix[rows[slots[chosen]] - 1, terms[chosen]] = counts[chosen]
    matrix[:, -1] = snapshot.lengths[best]
    hits = _hits([snapshot.entries[slot] for slot in best], keys, weights) if best else []
    return Findings(sight.notes, sight.length, frequencies.tolist(), hits, matrix.tobytes())


def telling_words(snapshot: Snapshot, view: View, text: str) -> dict[str, str]:
    """The terms that best tell a text from the rest of the view, best first, each with its spelling."""
    held = count_terms(text)
    terms = heapq.nlargest(_TERMS_WEIGHED, (term for term in held if _is_word(term)), key=held.__getitem__)
    sight = snapshot.sight(view)
    frequencies = np.bincount(_visible_postings(snapshot, sight, _keys(terms))[0], minlength=len(terms))
    # A term that no other note holds finds nothing here, so it counts as if one did.
    weights = rarity(max(sight.notes, 2), frequencies.clip(min=2)) * np.sqrt([held[term] for term in terms])
    weights[frequencies < 2] /= 2
    spelt = spellings(text)
    best = [terms[number] for number in np.argsort(-weights, kind="stable")[:TELLING_TERMS]]
    return {term: spelt.get(term, term) for term in best}


def _is_word(term: str) -> bool:
    return not is_stop(term) and any(map(str.isalpha, term))


def _keys(terms: Sequence[str]) -> Keys:
    return np.fromiter(map(key_of, terms), np.uint64, len(terms))


def _visible_postings(
    snapshot: Snapshot, sight: Sight, keys: Keys
) -> tuple[NDArray[np.intp], NDArray[np.intp], Counts]:
    terms, slots, counts = gather(snapshot.segments, keys)
    if sight.notes == len(snapshot.entries):
        return terms, slots, counts
    visible = sight.searched[slots].nonzero()[0]
    return terms[visible], slots[visible], counts[visible]


def _best(entries: Sequence[Entry], slots: NDArray[np.intp], scores: Scores, limit: int) -> list[int]:
    """Ties break by path, never by slot, which depends on the order of edits and on hidden notes."""
    if len(slots) > limit:
        kept = (scores >= np.partition(scores, -limit)[-limit]).nonzero()[0]
        slots, scores = slots[kept], scores[kept]
    numbers = slots.tolist()
    ranked = sorted(zip((-scores).tolist(), [entries[slot].path for slot in numbers], numbers, strict=True))
    return [slot for _, _, slot in ranked[:limit]]


def _hits(entries: Sequence[Entry], keys: Keys, weights: Scores) -> list[Hit]:
    """Each note with its first passage that holds the rarest of the query. All passages are weighed in one go."""
    packed, marked = zip(*[entry.texts() for entry in entries], strict=True)
    marks = np.frombuffer(b"".join(marked), np.uint32)
    wanted = keys.astype(np.uint32)
    # A sieve on the low bits spares most marks the comparison with every term.
    sieve = np.zeros(1 << 12, bool)
    sieve[wanted & 0xFFF] = True
    likely = sieve.take(marks & 0xFFF).nonzero()[0]
    found, terms = (marks[likely, None] == wanted).nonzero()
    starts = (marks == 0).nonzero()[0]
    worth = np.bincount(starts.searchsorted(likely[found]) - 1, weights[terms], len(starts)).tolist()

    hits, first = [], 0
    for shown in map(_unpack, packed):
        own = worth[first : (first := first + len(shown.passages))]
        passage, hit = own.index(max(own)), shown.hit
        hit.snippet = shown.passages[passage]
        hit.section = shown.sections[passage]
        hit.toc_path = shown.toc_paths[hit.section]
        hits.append(hit)
    return hits
