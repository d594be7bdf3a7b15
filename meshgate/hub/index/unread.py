"""Records that stand in for notes which cannot be indexed. They hold what is known, and nothing to search."""

import codecs
from array import array
from collections.abc import Iterable
from pathlib import Path

from msgspec import msgpack

from meshgate.hub.index.entries import Entry, Record, mention_key, name_key
from meshgate.hub.index.files import UNSETTLED, Stamp, is_shortage, read_file
from meshgate.hub.links import own_name
from meshgate.hub.media import file_marks
from meshgate.policy.facts import Facts


def signed(entry: Entry, keys: Iterable[int]) -> Record:
    signs = array("Q", keys)
    return Record(entry, signs.tobytes(), bytes(2 * len(signs)))


def stand_in(facts: Facts, stamp: Stamp = UNSETTLED, marks: Iterable[str] = ()) -> Record:
    entry = Entry(facts.path, facts.path, stamp, 0, 0, False, None, "", None, msgpack.encode(facts))
    return signed(entry, [name_key(own_name(facts.path)), *map(mention_key, marks)])


def salvaged(folder: Path, path: str, file: str) -> Record:
    """For a file that is no valid note: the attachments that it names, as far as its bytes tell."""
    try:
        raw, stamp, _ = read_file(folder, file)
    except OSError as error:
        if is_shortage(error):
            raise
        raw, stamp = b"", UNSETTLED
    text = raw.decode("utf-16" if raw[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8", "replace")
    return stand_in(Facts.of(path, None), stamp, file_marks(text.replace("\0", "")))


def salvaged_marks(name: str) -> set[str]:
    """Those that a file of this name may leave in such a note, where another encoding's letters are lost."""
    return file_marks(f"{name} {name.encode('ascii', 'replace').decode()}")
