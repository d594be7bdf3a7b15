"""Records that stand in for notes which cannot be indexed. They hold what is known, and nothing to search."""

import codecs
from array import array
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import msgpack

from meshgate.hub.index.entries import Entry, Record, mention_key, name_key
from meshgate.hub.index.files import UNSETTLED, Listing, Stamp, is_note, is_shortage, is_under, read_file, within
from meshgate.hub.index.snapshot import Snapshot
from meshgate.hub.links import own_name
from meshgate.hub.media import file_marks
from meshgate.policy.facts import Facts


def lost_notes(
    before: Snapshot, after: Snapshot, places: Collection[str] | None, refused: set[str]
) -> tuple[Snapshot | None, set[str]]:
    """The lost and the gone. A note that has left is lost if the system refused it or its folder."""
    earlier = before.lost or Snapshot()
    left = {path for some in (earlier, before) for path in within(places, some.slots) if path not in after.slots}
    lost = {path for path in left if is_under(path, refused)}
    signs = before.signs(path for path in lost if path not in earlier.slots)
    added = [_signed(before.entries[before.slots[path]], keys) for path, keys in signs.items()]
    return _amended(earlier, added, set(within(places, earlier.slots)) - lost), left - lost


def unfit_notes(
    folder: Path,
    earlier: Snapshot,
    others: list[Snapshot],
    places: Collection[str] | None,
    listing: Listing,
    refused: set[str],
) -> Snapshot | None:
    """The notes that are there, and that the others do not hold. Of a refused one, what was known is kept."""
    looked_at = set(within(places, earlier.slots))
    kept = {path for path in looked_at if is_under(path, refused)}
    there = (*filter(is_note, listing.problems), *kept)
    unfit = {path for path in there if not any(path in some.slots for some in others)}
    added = []
    for path in unfit - kept:
        file, stamp = listing.notes.get(path, (path, None))
        if (known := earlier.entry(path)) is None or known.stamp != stamp:
            added.append(_salvaged(folder, path, file))
    return _amended(earlier, added, looked_at - unfit)


def _amended(snapshot: Snapshot, added: list[Record], removed: Collection[str]) -> Snapshot | None:
    now = snapshot.changed(added, removed) if added or removed else snapshot
    return now if now.slots else None


def _signed(entry: Entry, keys: Iterable[int]) -> Record:
    signs = array("Q", keys)
    return Record(entry, signs.tobytes(), bytes(2 * len(signs)))


def stand_in(facts: Facts, stamp: Stamp = UNSETTLED, marks: Iterable[str] = ()) -> Record:
    entry = Entry(facts.path, facts.path, stamp, 0, 0, False, None, "", None, msgpack.encode(facts))
    return _signed(entry, [name_key(own_name(facts.path)), *map(mention_key, marks)])


def _salvaged(folder: Path, path: str, file: str) -> Record:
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
