"""Which notes hold which terms, in a few segments that never change. A note is known by its slot, a small number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meshgate.hub.index.entries import Record

Keys = NDArray[np.uint64]
Slots = NDArray[np.int32]
Counts = NDArray[np.uint16]
Mask = NDArray[np.bool_]

# Bounds the time and the memory that one merge takes.
MAX_SEGMENT = 1_000_000


class Segment(NamedTuple):
    keys: Keys  # distinct, in order
    starts: NDArray[np.int64]  # of each key's run in `slots` and `counts`, and the end of the last
    slots: Slots
    counts: Counts

    @classmethod
    def of(cls, records: Sequence[Record], first_slot: int) -> "Segment":
        slots = np.arange(first_slot, first_slot + len(records), dtype=np.int32)
        return cls._sorted(
            np.frombuffer(b"".join([record.keys for record in records]), np.uint64),
            slots.repeat([len(record.keys) // 8 for record in records]),
            np.frombuffer(b"".join([record.counts for record in records]), np.uint16),
        )

    def joined(self, other: "Segment") -> "Segment":
        keys = np.concatenate([self._each_key(), other._each_key()])
        return self._sorted(
            keys, np.concatenate([self.slots, other.slots]), np.concatenate([self.counts, other.counts])
        )

    def without_gaps(self, alive: Mask) -> "Segment":
        """Only the notes that are alive, with their slots closed up."""
        kept, renumbered = alive[self.slots], alive.cumsum(dtype=np.int32) - 1
        return self._sorted(self._each_key()[kept], renumbered[self.slots[kept]], self.counts[kept])

    def held_by(self, wanted: Mask) -> tuple[Keys, Slots]:
        kept = wanted[self.slots]
        return self._each_key()[kept], self.slots[kept]

    def _each_key(self) -> Keys:
        return self.keys.repeat(np.diff(self.starts))

    @classmethod
    def _sorted(cls, keys: Keys, slots: Slots, counts: Counts) -> "Segment":
        order = keys.argsort()
        keys = keys[order]
        edges = np.ones(len(keys) + 1, bool)
        edges[1:-1] = keys[1:] != keys[:-1]
        starts = np.flatnonzero(edges)
        return cls(keys[starts[:-1]], starts, slots[order], counts[order])


def appended(segments: Sequence[Segment], last: Segment) -> list[Segment]:
    """Joins segments of like size, so that there are few of them and an edit seldom touches a large one."""
    older = list(segments)
    while older and len(older[-1].slots) <= min(4 * len(last.slots), MAX_SEGMENT - len(last.slots)):
        last = older.pop().joined(last)
    return [*older, last] if len(last.slots) else older


def gather(segments: Sequence[Segment], keys: Keys) -> tuple[NDArray[np.intp], NDArray[np.intp], Counts]:
    """The postings of these keys: for each the key's number, the slot and the count. A note's come in key order."""
    slots, counts, sizes = [np.empty(0, np.int32)], [np.empty(0, np.uint16)], []
    for segment in segments:
        firsts = segment.starts[segment.keys.searchsorted(keys)].tolist()
        lasts = segment.starts[segment.keys.searchsorted(keys, "right")].tolist()
        for first, last in zip(firsts, lasts, strict=True):
            slots.append(segment.slots[first:last])
            counts.append(segment.counts[first:last])
            sizes.append(last - first)
    numbers = np.array([*range(len(keys))] * len(segments), np.intp).repeat(sizes)
    return numbers, np.concatenate(slots, dtype=np.intp), np.concatenate(counts)
