"""The index at one moment, and the part of it that a view admits.

A snapshot never changes, so searches need no lock. The next one puts each new or edited note in a new slot at the
end, so what a view said of the earlier slots still holds and only the new ones need judging.
"""

import re
import threading
import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from hashlib import sha256
from itertools import compress
from typing import Generic, TypeVar

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from meshgate.hub.index.entries import Entry, Record, mention_key, name_key
from meshgate.hub.index.postings import Mask, Segment, appended, gather
from meshgate.hub.links import Links
from meshgate.hub.pages import note_id
from meshgate.policy.view import OPEN, View
from meshgate.ranking.findings import Query

FEW_NOTES = 1000  # so many can be judged on the event loop

_STINT = 100  # notes that are judged before other threads get a turn
_METHOD_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """A cache that drops its oldest member. Any thread may use it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: dict[K, V] = {}
        self._lock = threading.Lock()
        self.get = self._values.get

    def put(self, key: K, value: V) -> V:
        with self._lock:
            self._values[key] = value
            if len(self._values) > self._size:
                del self._values[next(iter(self._values))]
        return value


@dataclass(frozen=True)
class Snapshot:
    entries: Sequence[Entry] = ()  # by slot, with those since edited or removed
    slots: dict[str, int] = field(default_factory=dict)  # by path, without them
    alive: Mask = field(default_factory=lambda: np.empty(0, bool))
    lengths: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    segments: Sequence[Segment] = ()
    method_slots: Sequence[int] = ()
    _verdicts: Recent[Hashable, Mask] = field(default_factory=lambda: Recent(256))  # handed on to the next
    _sights: Recent[Hashable, "Sight"] = field(default_factory=lambda: Recent(64))
    _turns: Recent[Hashable, threading.Lock] = field(default_factory=lambda: Recent(64))
    lost: "Snapshot | None" = None  # notes as they were last known, whose files the system no longer gives
    unfit: "Snapshot | None" = None  # stand-ins for the other notes that are left out, whose frontmatter is not known

    def entry(self, path: str) -> Entry | None:
        slot = self.slots.get(path)
        return None if slot is None else self.entries[slot]

    @property
    def unread(self) -> "list[Snapshot]":
        return [some for some in (self.lost, self.unfit) if some]

    def signs(self, paths: Iterable[str]) -> dict[str, list[int]]:
        """The keys of these notes' names and mentions. It walks all of the postings."""
        found: dict[str, list[int]] = {path: [] for path in paths}
        wanted = np.zeros(len(self.entries), bool)
        wanted[[self.slots[path] for path in found]] = True
        for segment in self.segments if found else ():
            keys, slots = segment.held_by(wanted)
            for key, slot in zip(keys[keys % 2 == 0].tolist(), slots[keys % 2 == 0].tolist(), strict=True):
                found[self.entries[slot].path].append(key)
        return found

    def naming(self, name: str) -> list[str]:
        """The notes, hidden ones too, that may link to a note of this name or use a file with this mark."""
        return _holders(self.entries, self.segments, self.alive, mention_key(name))

    def follows(self, earlier: "Snapshot") -> bool:
        """Whether every slot of the earlier one means the same here."""
        return self._verdicts is earlier._verdicts and len(self.entries) >= len(earlier.entries)

    def changed(self, records: Sequence[Record], removed: Iterable[str] = ()) -> "Snapshot":
        added, first = [record.entry for record in records], len(self.entries)
        paths = [entry.path for entry in added]
        slots, alive = self.slots.copy(), np.concatenate([self.alive, np.ones(len(added), bool)])
        alive[[slots.pop(path) for path in (*removed, *paths) if path in slots]] = False
        slots.update(zip(paths, range(first, len(alive)), strict=True))
        following = Snapshot(
            [*self.entries, *added],
            slots,
            alive,
            np.concatenate([self.lengths, np.array([entry.length for entry in added], np.int64)]),
            appended(self.segments, Segment.of(records, first)),
            [*self.method_slots, *(slot for slot, entry in enumerate(added, first) if entry.method)],
            self._verdicts,
        )
        wasteful = len(alive) > 2 * len(slots) or following.lengths.sum() > 2 * following.lengths[alive].sum()
        return following._without_gaps() if wasteful else following

    def _without_gaps(self) -> "Snapshot":
        entries = list(compress(self.entries, self.alive))
        return Snapshot(
            entries,
            {entry.path: slot for slot, entry in enumerate(entries)},
            np.ones(len(entries), bool),
            self.lengths[self.alive],
            reduce(appended, (segment.without_gaps(self.alive) for segment in self.segments), list[Segment]()),
            [slot for slot, entry in enumerate(entries) if entry.method],
        )

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max(initial=0))

    def unjudged(self, judge: View | Query) -> int:
        """How many notes `verdicts` would have to look at."""
        known = self._verdicts.get(_key(judge))
        return len(self.entries) - (0 if known is None else len(known))

    def verdicts(self, judge: View | Query) -> Mask:
        """For each slot, whether the judge admits the note."""
        if self.unjudged(judge) <= FEW_NOTES:
            return self._judged(judge)
        # After a change of policy every search in flight asks at once. One does the work, and the rest wait for it.
        with self._turns.get(key := _key(judge)) or self._turns.put(key, threading.Lock()):
            return self._judged(judge)

    def _judged(self, judge: View | Query) -> Mask:
        known = self._verdicts.get(key := _key(judge))
        if known is None:
            known = np.empty(0, bool)
        if len(known) < len(self.entries):
            more = _judge(judge, self.entries[len(known) :])
            known = self._verdicts.put(key, np.concatenate([known, more]))
        return known[: len(self.entries)]

    def sight(self, view: View) -> "Sight":
        if sight := self._sights.get(key := _key(view)):
            return sight
        visible = self.verdicts(view) & self.alive
        searched = visible.copy()
        searched[list(self.method_slots)] = False
        totals = int(searched.sum()), int(self.lengths[searched].sum())
        sight = Sight(self.entries, visible, searched, *totals, _Links(self, visible))
        return self._sights.put(key, sight)

    def methods(self, view: View) -> dict[str, Entry]:
        """By name. Of several with one name, the first by path that the view admits."""
        entries = [self.entries[slot] for slot in self.method_slots if self.alive[slot]]
        found: dict[str, Entry] = {}
        for entry in sorted(entries, key=lambda entry: entry.path):
            if entry.method and _METHOD_NAME.fullmatch(entry.method[0]) and view.admits(entry.facts):
                found.setdefault(entry.method[0], entry)
        return found


@dataclass
class Sight:
    """What one view sees of one snapshot."""

    entries: Sequence[Entry]
    visible: Mask
    searched: Mask  # visible, less the `mcp_method` notes
    notes: int  # of those searched
    length: int
    links: Links
    paths_by_id: dict[int, str] | None = None

    def linked(self) -> Links:
        return self.links

    def path_of(self, base: str, wanted: int) -> str | None:
        if self.paths_by_id is None:
            self.paths_by_id = {note_id(base, path): path for path in self._paths()}
        return self.paths_by_id.get(wanted)

    def _paths(self) -> list[str]:
        return sorted(entry.path for entry in compress(self.entries, self.visible.tolist()))


class _Links(Links):
    """Asks the postings, so that the first link after an edit does not walk every path."""

    def __init__(self, snapshot: Snapshot, visible: Mask) -> None:
        super().__init__(())
        self._index = snapshot.entries, snapshot.segments, visible  # not the snapshot, which holds this

    def named(self, name: str) -> list[str]:
        return _holders(*self._index, name_key(name))


def _key(judge: View | Query) -> Hashable:
    """A peer chooses the relays' filters, and hundreds of large ones must not stay in memory."""
    if isinstance(judge, View) and judge.relays:
        return judge.own, sha256(msgpack.encode(judge.relays)).digest()
    return judge


def _holders(entries: Sequence[Entry], segments: Sequence[Segment], among: Mask, key: int) -> list[str]:
    slots = gather(segments, np.array([key], np.uint64))[1]
    return sorted(entries[slot].path for slot in slots[among[slots]].tolist())


def _judge(judge: View | Query, entries: Sequence[Entry]) -> list[bool]:
    if isinstance(judge, View) and judge.own == OPEN and not judge.relays:
        return [True] * len(entries)
    if isinstance(judge, Query) and not (judge.tags or judge.status):
        # Every first search waits for this, and few notes need unpacking to tell.
        return [b"deprecated" not in entry.packed_facts or judge.admits(entry.facts) for entry in entries]
    verdicts: list[bool] = []
    for first in range(0, len(entries), _STINT):
        if first > FEW_NOTES:
            time.sleep(0)  # or the event loop would wait 5 ms for Python's lock after each of its system calls
        verdicts += [judge.admits(entry.facts) for entry in entries[first : first + _STINT]]
    return verdicts
