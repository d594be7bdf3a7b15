"""A note, boiled down to what a search needs."""

from array import array
from collections import Counter
from hashlib import blake2b
from itertools import chain
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from msgspec import Struct, msgpack

from meshgate.hub.index.files import Stamp
from meshgate.hub.links import own_name
from meshgate.hub.markup import plain
from meshgate.hub.media import file_marks
from meshgate.hub.notebooks.linking import names_in
from meshgate.hub.notebooks.secrets import secrets_in
from meshgate.hub.notes import Note
from meshgate.policy.facts import Facts
from meshgate.ranking.analysis import WORDS_ASKED, WORDS_HELD, passages, remembering, word_terms
from meshgate.ranking.findings import TITLE_WEIGHT, Hit

# What one occurrence counts for, where one in the body counts for 1. The file's name and aliases count as the title.
LABEL_WEIGHT = 2  # tags and description
MAX_COUNT = 2**16 - 1

_unpack_facts = msgpack.Decoder(Facts).decode


class Entry(Struct, array_like=True, gc=False):
    path: str
    file: str  # its name on disk
    stamp: Stamp
    written: float
    size: int  # characters
    stale: bool
    stale_at: float | None
    problem: str
    method: tuple[str, str] | None  # name and description; such a note is not searched
    # Packed, since as objects they would take several times the memory.
    packed_facts: bytes
    shown: bytes = b""  # a Shown
    marks: bytes = b""  # 32 bits each: for each passage a zero, then the low halves of its terms' keys
    length: int = 0
    # These two spare an audit of a whole notebook the reading of most notes.
    type: str = ""  # as it was typed
    no_secrets: bool = False
    spilled: Any = None  # a Spill and a place in it, if `shown` and `marks` have moved there

    def texts(self) -> tuple[bytes, bytes]:
        """`shown` and `marks`, wherever they are."""
        return self.spilled[0].read(*self.spilled[1:]) if self.spilled else (self.shown, self.marks)

    @property
    def facts(self) -> Facts:
        return _unpack_facts(self.packed_facts)

    def is_current(self, file: str, stamp: Stamp, now: float) -> bool:
        return self.stamp == stamp and self.file == file and self.stale == is_stale(self.stale_at, now)


class Shown(Struct, array_like=True, gc=False):
    hit: Hit
    toc_paths: list[tuple[str, ...]]  # by section
    sections: list[int]  # by passage
    passages: list[str]


class Record(Struct, array_like=True, gc=False):
    entry: Entry
    keys: bytes = b""  # 64 bits for each of its terms
    counts: bytes = b""  # 16 bits for each


def is_stale(stale_at: float | None, now: float) -> bool:
    return stale_at is not None and stale_at <= now


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest())


def _key_of(term: str) -> int:
    """A term's hash, which stands for it, so that there is no vocabulary to keep. Its low half is never zero."""
    return _hash(term) | 1


key_of = remembering(_key_of, WORDS_ASKED)


def name_key(name: str) -> int:
    """Held by the notes of this name. It is even, so no term has it."""
    return _hash(f"={name}") & ~1


def mention_key(name: str) -> int:
    """Held by the notes that may link to a note of this name, or use a file with this mark."""
    return _hash(f">{name}") & ~1


def entry_of(note: Note, file: str, stamp: Stamp, written: float, now: float) -> Entry:
    """With nothing to search or show yet."""
    stale_at = note.stale_at(written)
    stale = is_stale(stale_at, now)
    method = (note.method, note.method_description) if note.method else None
    facts = _pack(note.facts(stale))
    return Entry(note.path, file, stamp, written, len(note.source), stale, stale_at, note.problem, method, facts)


def record_of(note: Note, file: str, stamp: Stamp, written: float, now: float) -> Record:
    entry = entry_of(note, file, stamp, written, now)
    entry.type, entry.no_secrets = note.type, not any(secrets_in(note.source))
    # These stand among the terms, so that links need no table of their own. They add nothing to the length.
    mentions = {*names_in(note.source), *file_marks(note.source)}
    signs = dict.fromkeys([name_key(own_name(note.path)), *map(mention_key, sorted(mentions))], 0)
    if entry.method:
        return Record(entry, array("Q", signs).tobytes(), bytes(2 * len(signs)))

    shown = Shown(note.hit(entry.stale), [section.toc_path for section in note.sections], [], [])
    counts, marks = Counter[int](), array("I")
    held: list[int] = []
    for number, section in enumerate(note.sections):
        # A heading is shown beside the snippet, so its words only draw the search to the text under it.
        middle = section.text_start(note.body)
        heading, pieces = plain(note.body[section.start : middle]), passages(plain(note.body[middle : section.end]))
        if pieces or (number + 1 < len(note.sections) and note.sections[number + 1].level > section.level):
            held += _keys(heading)
        else:
            pieces = passages(heading)  # nothing stands under it
        for passage in pieces:
            held += _keys(passage)
            counts.update(held)
            marks.extend([0, *{key & 0xFFFFFFFF for key in held}])
            held = []
        shown.passages += pieces
        shown.sections += [number] * len(pieces)
    if not shown.passages:
        shown.passages, shown.sections, marks = passages(note.description)[:1] or [""], [0], array("I", [0])

    # A name that stands in several places, as title and as file name for one, counts once.
    names = set(_keys(" ".join([note.title, PurePosixPath(entry.path).stem, *note.aliases])))
    counts.update(dict.fromkeys(names, TITLE_WEIGHT))
    counts.update(_keys(" ".join([note.description, *note.tags])) * LABEL_WEIGHT)
    counts.update(signs)
    capped = np.fromiter(counts.values(), np.int64, len(counts)).clip(max=MAX_COUNT)
    entry.length, entry.shown, entry.marks = int(capped.sum()), _pack(shown), marks.tobytes()
    return Record(entry, array("Q", counts).tobytes(), capped.astype(np.uint16).tobytes())


def _pack(value: Struct) -> bytes:
    return bytes(memoryview(msgpack.encode(value)))  # the copy sheds the room that the encoder left to grow in


_word_keys = remembering(lambda word: tuple(map(_key_of, word_terms(word))), WORDS_HELD)


def _keys(text: str) -> list[int]:
    return list(chain.from_iterable(map(_word_keys, text.split())))
