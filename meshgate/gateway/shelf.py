"""One notebook as one view sees it. Its methods block, and none of them counts or names a hidden note."""

import heapq
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import msgpack

from meshgate.bases.failure import Failure
from meshgate.bases.writable import WritableBase
from meshgate.hub.history.disk import BadPath, note_path
from meshgate.hub.index.entries import Entry, Shown, is_stale
from meshgate.hub.index.files import UNSETTLED, Listing, path_of, read_file
from meshgate.hub.index.postings import Mask
from meshgate.hub.index.snapshot import Sight, Snapshot
from meshgate.hub.links import own_name
from meshgate.hub.notebooks.linking import name_of, targets
from meshgate.hub.notebooks.rules import is_sound
from meshgate.hub.notebooks.types import LISTINGS, Notebook, open_notebook
from meshgate.hub.notes import BadNote, Note, parse
from meshgate.policy.facts import Facts, fold
from meshgate.policy.sameness import Asker
from meshgate.policy.view import View
from meshgate.ranking.findings import Hit, Query

MAX_LINKS = 200  # in each direction
_TALLIES_KEPT = 8


class Stored(NamedTuple):
    raw: bytes
    note: Note
    stale_at: float | None

    @property
    def facts(self) -> Facts:
        return self.note.facts(is_stale(self.stale_at, time.time()))


class Tally(NamedTuple):
    notes: int
    types: Counter[str]  # in comparable form, as the tags are
    tags: Counter[str]
    last_modified: float


class _Counted(NamedTuple):
    snapshot: Snapshot
    mask: Mask
    tally: Tally


_tallies: WeakKeyDictionary[WritableBase, dict[View, _Counted]] = WeakKeyDictionary()


class Shelf:
    def __init__(self, base: WritableBase, view: View, asker: Asker | None = None) -> None:
        self.base, self.name, self.view, self._disk = base, base.name, view, base.ledger.disk
        self._asker = asker

    @cached_property
    def notebook(self) -> Notebook:
        return open_notebook(self._disk.folder)

    @cached_property
    def snapshot(self) -> Snapshot:
        """Raises Failure while the index cannot be trusted."""
        return self.base.trusted_for(self._asker)

    def stored(self, path: str, raw: bytes | None) -> Stored | None:
        """None when `raw` is absent, hidden or no note."""
        try:
            note = None if raw is None else parse(path, raw)
        except BadNote:
            return None
        if raw is None or note is None:
            return None
        entry = self.snapshot.entry(path)
        stored = Stored(raw, note, note.stale_at(self._written(entry.file if entry else path)))
        return stored if self.view.admits(stored.facts) else None

    def read(self, path: str) -> Stored | None:
        """From the file, so that it shows an edit made a moment ago."""
        try:
            return self.stored(note_path(path), self._disk.read(path))
        except BadPath:
            return None
        except OSError as error:
            # A refusal may be of a folder, which must not be told from a missing one by those who see nothing in it.
            if self._sees(path, self.snapshot) or (
                self.may_see_unread(path) and not isinstance(error, PermissionError)
            ):
                raise
            return None

    def doubtful(self) -> Iterator[tuple[str, bytes]]:
        """Each note that may break a rule, by path. A file is judged again only if it changed since indexing."""
        files = Listing(self._disk.folder).notes
        doubtful = [
            entry
            for entry in self.entries()
            if files.get(entry.path) != (entry.file, entry.stamp) or not is_sound(entry, self.notebook)
        ]
        for entry in sorted(doubtful, key=lambda entry: entry.path):
            try:
                raw, stamp, _ = read_file(self._disk.folder, entry.file)
            except OSError:
                raw, stamp = b"", UNSETTLED
            if stamp != UNSETTLED and entry.is_current(entry.file, stamp, time.time()):
                yield entry.path, raw
            elif stored := self.read(entry.path):
                yield entry.path, stored.raw

    def may_see_unread(self, path: str) -> bool:
        """Whether a note at this path is visible whatever it says."""
        return self.view.admits(Facts.of(path, None))

    def find(self, given: str) -> Stored | None:
        """By id, or by path. Raises Failure for a note that the view would admit, and that cannot be read."""
        name = path_of(given.strip().lstrip("/"))
        for path in (f"{name}.md", name):
            if stored := self.read(path):
                return stored
            if any(self._sees(path, some) for some in self.base.unread(self.snapshot)):
                raise Failure("broken", f"{path!r} cannot be read")
        return None

    def lacks(self, view: View) -> bool:
        return self.base.lacks(self.snapshot, view)

    def exists(self, path: str) -> bool:
        slot = self.snapshot.slots.get(path)
        return self.read(path) is not None if slot is None else bool(self._sight.visible[slot])

    def entries(self, *judges: View | Query) -> Iterator[Entry]:
        """Those that a search could find, and that the judges admit."""
        return compress(self.snapshot.entries, self._mask(*judges).tolist())

    def page(self, after: str, limit: int, *judges: View | Query) -> list[Hit]:
        later = (entry for entry in self.entries(*judges) if entry.path > after)
        first = heapq.nsmallest(limit, later, key=lambda entry: entry.path)
        return [msgpack.decode(entry.texts()[0], type=Shown).hit for entry in first]

    def tally(self) -> Tally:
        """Carries on from the last one, so that a write costs only the counting of what it changed."""
        snapshot, mask, known = self.snapshot, self._mask(), _tallies.get(self.base, {})
        before, tally = np.zeros_like(mask), Tally(0, Counter(), Counter(), 0)
        if (last := known.get(self.view)) and snapshot.follows(last.snapshot):
            before[: len(last.mask)], tally = last.mask, last.tally
        if np.array_equal(before, mask):
            return tally
        come, gone = (_tally(snapshot.entries, some) for some in (mask & ~before, before & ~mask))
        newest = max(tally.last_modified, come.last_modified)
        if come.last_modified < gone.last_modified == newest:
            newest = max((entry.written for entry in self.entries()), default=0)
        types, tags = tally.types + come.types - gone.types, tally.tags + come.tags - gone.tags
        tally = Tally(int(mask.sum()), types, tags, newest)
        # Each holds on to its snapshot, so only a few are kept.
        others = [one for one in known.items() if one[0] != self.view and snapshot.follows(one[1].snapshot)]
        _tallies[self.base] = dict([*others[-_TALLIES_KEPT:], (self.view, _Counted(snapshot, mask, tally))])
        return tally

    def namesake(self, note: Note) -> str | None:
        """The path of another note with this title."""
        title = note.facts(False).fields or {}
        wanted = title.get("title", ())
        packed = "".join(wanted).encode()
        likely = (entry for entry in self.entries() if packed in entry.packed_facts and entry.path != note.path)
        return min((one.path for one in likely if (one.facts.fields or {}).get("title") == wanted), default=None)

    def outgoing(self, note: Note) -> list[str]:
        links = self._sight.linked()
        found = {links.resolve(target, note.path) for target in targets(note, inside=self.view.inside)}
        return sorted(path for path in found if path and path != note.path)

    def incoming(self, path: str) -> list[str]:
        mask = self._mask()
        likely = (other for other in self.snapshot.naming(name_of(path)) if mask[self.snapshot.slots[other]])
        sure = (other for other in likely if (stored := self.read(other)) and path in self.outgoing(stored.note))
        return list(islice(sure, MAX_LINKS))

    def _sees(self, path: str, snapshot: Snapshot) -> bool:
        return bool((entry := snapshot.entry(path)) and self.view.admits(entry.facts))

    @cached_property
    def _sight(self) -> Sight:
        return self.snapshot.sight(self.view)

    def _mask(self, *judges: View | Query) -> Mask:
        mask = self._sight.searched.copy()
        for judge in judges:
            mask &= self.snapshot.verdicts(judge)
        for name in LISTINGS if self.notebook.about else ():
            reserved = filter(self.notebook.is_reserved, self._sight.links.named(own_name(name)))
            mask[[self.snapshot.slots[path] for path in reserved]] = False
        return mask

    def _written(self, file: str) -> float:
        try:
            return (self._disk.folder / file).stat().st_mtime
        except OSError:
            return time.time()


def _tally(entries: Sequence[Entry], mask: Mask) -> Tally:
    counted, types, tags = [entries[slot] for slot in mask.nonzero()[0].tolist()], list[str](), list[str]()
    for entry in counted:
        fields = entry.facts.fields or {}
        types.append(fold(", ".join(fields.get("type", ()))))
        tags += fields.get("tags", ())
    return Tally(len(counted), Counter(types), Counter(tags), max((entry.written for entry in counted), default=0))
