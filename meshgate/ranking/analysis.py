"""Text to terms, and the passage of a text that fits a query best. A query is plain text, never syntax."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeVar

from snowballstemmer import stemmer  # type: ignore[import-untyped]

from meshgate.ranking.stop_words import STOP_WORDS

MAX_TERM_LENGTH = 64
PASSAGE_LENGTH = 200
WORDS_HELD = 50_000  # in a cache for notes' words, which thousands of notes share
WORDS_ASKED = 5_000  # in a cache that any caller's queries fill

# Stop words are terms too, for the query that has nothing else. The sign keeps `will` apart from the stem of `willing`.
_STOP = "~"
_CJK = "\u1100-\u11ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0dff\u0e31-\u0e4e"  # of Indic scripts and Thai; `\w` leaves them out
_LETTERS = rf"(?:[^\W_{_CJK}]|[{_VOWEL_SIGNS}])++"
_PART = rf"{_LETTERS}(?:'{_LETTERS})*+"
_TOKEN = re.compile(rf"([{_CJK}]+)|((?<![\w-])--?(?=[a-z]))?({_PART}(?:[-._]{_PART})*+)(\+\+|#(?!\w))?")
_JOINT = re.compile(r"([-._])")
_RUSSIAN = re.compile("[а-я]")
# Every accent but the one that makes й, which is a letter of its own; and signs that cannot be seen.
_ACCENTS = re.compile("(?<!и)\u0306|[\u0300-\u0305\u0307-\u036f\u00ad\u200c\u200d\u2060\ufeff]")
_INVISIBLE = re.compile("[\u0300-\u036f\u00ad\u200c\u200d\u2060\ufeff]")  # and accents that no letter takes up
_TYPOGRAPHY = str.maketrans("’ʼ‐‑", "''--")
# Whole sentences if they fill half a passage, else whole words, else whatever fits.
_PASSAGE = re.compile(
    rf"(?=\S)(?:.{{1,{PASSAGE_LENGTH}}}$|.{{{PASSAGE_LENGTH // 2},{PASSAGE_LENGTH}}}(?:(?<! \d)[.!?](?= )|[。！？])"
    rf"|.{{1,{PASSAGE_LENGTH}}}(?:(?= )|[，、。])|.{{1,{PASSAGE_LENGTH}}}\b|.{{{PASSAGE_LENGTH}}})"
)

T = TypeVar("T")


def query_terms(text: str) -> tuple[str, ...]:
    """The distinct terms of a query, in order. Stop words count only when there is nothing else."""
    terms = dict.fromkeys(chain.from_iterable(map(_asked, text.split())))
    telling = [term for term in terms if not is_stop(term)]
    return tuple(telling or terms)


def count_terms(text: str) -> Counter[str]:
    return Counter(chain.from_iterable(map(_held, text.split())))


def is_stop(term: str) -> bool:
    return term.startswith(_STOP)


def spellings(text: str) -> dict[str, str]:
    """For each term of the text, the first word that gives it."""
    found: dict[str, str] = {}
    for word in dict.fromkeys(text.split()):
        for token in _TOKEN.finditer(unicodedata.normalize("NFC", word).lower()):
            for spelling in (*_JOINT.split(token[0]), token[0]):
                for term in _held(spelling):
                    found.setdefault(term, term if token[1] else spelling[:MAX_TERM_LENGTH])
    return found


def plain_words(text: str) -> list[str]:
    """The words that give a query its terms, in lower case. Of those with the same terms, only the first."""
    found: dict[tuple[str, ...], str] = {}
    for run, _, name, _ in _TOKEN.findall(
        _INVISIBLE.sub("", unicodedata.normalize("NFC", text)).translate(_TYPOGRAPHY)
    ):
        word = (run or name).lower().removesuffix("'s")
        found.setdefault(_asked(word), word)
    telling = [word for terms, word in found.items() if not all(map(is_stop, terms))]
    return telling or list(found.values())


def passages(text: str) -> list[str]:
    """The text in pieces of about PASSAGE_LENGTH characters, each on one line. `…` marks a cut inside a sentence."""
    pieces: list[str] = _PASSAGE.findall(" ".join(text.split()))
    for before in range(len(pieces) - 1):
        if pieces[before][-1] not in ".!?。！？":
            pieces[before] += " …"
            pieces[before + 1] = "… " + pieces[before + 1]
    return pieces


def snippet(text: str, terms: Iterable[str]) -> str:
    """The first of the passages of a plain text that hold the most of these terms."""
    wanted = frozenset(terms)
    return max(passages(text), key=lambda passage: len(wanted.intersection(count_terms(passage))), default="")


def word_terms(word: str, asked: bool = False) -> tuple[str, ...]:
    """The terms of some text with no space in it. A compound gives its parts and itself, so the exact one wins."""
    return tuple(term[:MAX_TERM_LENGTH] for term in _terms(_fold(word), asked))


class _Memo(dict[str, T]):
    def __init__(self, analyse: Callable[[str], T], size: int) -> None:
        self._analyse, self._size = analyse, size

    def __missing__(self, word: str) -> T:
        result = self._analyse(word)
        if len(word) <= 32:  # longer ones seldom come twice
            if len(self) >= self._size:
                self.clear()
            self[word] = result
        return result


def remembering(analyse: Callable[[str], T], size: int) -> Callable[[str], T]:
    """A bounded cache for a function of one word. A hit is a bare dict lookup, which `lru_cache` cannot match."""
    return _Memo(analyse, size).__getitem__


_held = remembering(word_terms, WORDS_HELD)
_asked = remembering(lambda word: word_terms(word, asked=True), WORDS_ASKED)


def _fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    apart = unicodedata.normalize("NFKD", word.replace("™", " ")).casefold().translate(_TYPOGRAPHY)
    return unicodedata.normalize("NFC", _ACCENTS.sub("", apart))


def _terms(word: str, asked: bool) -> Iterator[str]:
    for run, dashes, name, signs in _TOKEN.findall(word):
        if run:
            # These scripts do not mark where words end, so each pair of neighbours stands for one.
            if not asked or len(run) == 1:
                yield from run
            yield from map(str.__add__, run, run[1:])
            continue
        pieces = [name] if name in STOP_WORDS else _JOINT.split(name)
        pieces[::2] = stems = [_stem(part) for part in pieces[::2]]
        yield from stems
        if len(stems) > 1:
            yield "".join(pieces).replace(_STOP, "")
        if dashes or signs:
            yield dashes + name + signs


def _stem(word: str) -> str:
    word = word.removesuffix("'s")
    if word in STOP_WORDS:
        return _STOP + word
    # A new stemmer each time, since threads cannot share one.
    stem: str = stemmer("russian" if _RUSSIAN.search(word) else "english").stemWord(word[:MAX_TERM_LENGTH])
    return stem
