"""Asking a foreign hub, and turning its hits into findings that can be merged with ours."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import isfinite, log

import numpy as np
from numpy.typing import NDArray

from meshgate.ranking.analysis import PASSAGE_LENGTH, count_terms, plain_words, snippet
from meshgate.ranking.findings import COUNT, TITLE_WEIGHT, TOP_STANDING, Findings, Foreign, Hit, Query

MAX_COUNTED_TEXT = 20_000  # characters of one note; its snippet stands for the rest
TITLE_WEIGHT_BY_SNIPPET = 3  # less than by a whole note, which has more matches to set against it


def search_words(query: Query) -> list[str]:
    """The query's telling words, in order and in lower case, each once, for hubs that need every word.

    A word is letters and digits, perhaps joined by `-`, `.`, `_` or `'`; quote it if the hub reads those as syntax.
    Stop words count only when there is nothing else. A query of punctuation alone gives none.
    """
    return plain_words(query.text)


def fused(lists: Iterable[Sequence[str]]) -> list[str]:
    """One order of the paths that a hub listed for several searches, such as one for each word of a query.

    As in BM25, a note gains by each word that it holds, and most by a rare one, which is one with a short list.
    """
    worth: dict[str, float] = defaultdict(float)
    for paths in lists:
        for rank, path in enumerate(dict.fromkeys(paths)):
            worth[path] += log(1 + 40 / len(paths)) / (1 + rank / 60)
    return sorted(worth, key=lambda path: -worth[path])


def findings_of(
    query: Query,
    hits: list[Hit],
    scores: list[float] | None,
    texts: Sequence[str] | None = None,
    *,
    short: str = "",
) -> Findings:
    """Findings from hits in the hub's own order, which policy has already filtered.

    A hit should carry its `path`, its `title` and, as `snippet`, plain text on one line from where the note matched,
    with no frontmatter or comments; `analysis.snippet` cuts one from a longer text. Its other fields only travel.

    `scores` has one for each hit, higher for better, on any scale. Give None if the hub has only an order, or scores
    such as 1 / rank. Scores that are not finite, are all equal or contradict the order are taken as None.

    `texts` has each note's whole body as plain text. It ranks more as our own bases do, so give it if it is at hand.
    """
    first: dict[str, int] = {}
    for row, hit in enumerate(hits):
        if len(first) < query.candidates:
            first.setdefault(hit.path, row)
    rows = list(first.values())
    kept = [hits[row] for row in rows]
    matrix = counted(query.terms, kept, [texts[row] for row in rows] if texts else None)
    standings = _standings([scores[row] for row in rows]) if scores and len(scores) == len(hits) else None
    order = np.linspace(TOP_STANDING, 0, len(kept), dtype=int).tolist()
    foreign = Foreign(query.terms, standings or order, bool(standings), bool(texts))
    frequencies = (matrix[:, :-1] > 0).sum(axis=0).tolist()
    return Findings(len(kept), int(matrix[:, -1].sum()), frequencies, kept, matrix.tobytes(), foreign, short)


def counted(terms: Sequence[str], hits: Sequence[Hit], texts: Sequence[str] | None = None) -> NDArray[np.uint32]:
    """Rows as in `Findings.counts`, from each hit's title and its whole text or, without those, its snippet."""
    rows = []
    for hit, body in zip(hits, texts or [_passage(hit.snippet, terms) for hit in hits], strict=True):
        held = count_terms(body if 0 < len(body) <= MAX_COUNTED_TEXT else f"{body[:MAX_COUNTED_TEXT]} {hit.snippet}")
        held.update(dict.fromkeys(count_terms(hit.title), TITLE_WEIGHT if texts else TITLE_WEIGHT_BY_SNIPPET))
        counts = [held.get(term, 0) for term in terms]
        rows.append([*counts, max(held.total(), sum(counts))])
    return np.array(rows, COUNT).reshape(len(hits), len(terms) + 1)


def _passage(text: str, terms: Sequence[str]) -> str:
    """A hub gains nothing by giving longer snippets than the others."""
    return snippet(text, terms) if len(text) > 1.5 * PASSAGE_LENGTH else text


def _standings(scores: list[float]) -> list[int] | None:
    try:
        spread = float(scores[0]) - float(scores[-1])
    except OverflowError:  # JSON has integers that no float can hold
        return None
    # Any comparison with NaN is false.
    if not (isfinite(spread) and spread > 0 and all(better >= worse for better, worse in pairwise(scores))):
        return None
    return [round((float(score) - float(scores[-1])) / spread * TOP_STANDING) for score in scores]
