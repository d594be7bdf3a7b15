"""The record that replicas share, and how two copies of it merge. Pure.

Every replica keeps a whole copy, and copies merge to the same result in any order. So the store can lose its data,
or come back with old data, and the replicas mend it.
"""

from collections.abc import Mapping

import msgspec

from meshgate.config.keys import Pairing
from meshgate.config.state import STATE

IDENTITY = f"{STATE}/identity.key"
KEYS, INVITES, LEAD = "keys:", "invites:", "lead:"  # how names begin; any other name is a file's path


class Entry(msgspec.Struct, frozen=True, order=True, array_like=True):
    weight: int  # how often it was revoked, so that no change made in ignorance of a revocation can undo it
    time: float
    value: bytes  # empty once it is removed


Record = dict[str, Entry]


def is_config(name: str) -> bool:
    """A file in `peers/` or `policies/`."""
    return not name.startswith((KEYS, INVITES, LEAD, STATE))


def merged(one: Record, other: Record) -> Record:
    return one | {name: max(entry, one.get(name, entry)) for name, entry in other.items()}


def noted(record: Record, found: Mapping[str, bytes], theirs: Record, now: float) -> Record:
    """The record with what a folder's files say now."""
    changed = {}
    for name, value in found.items():
        old, other = record.get(name), theirs.get(name)
        if value == (old.value if old else b""):
            continue
        if other and (other.value == value or not old):
            # What a joining replica brings along yields to the others' entry, unless it is a revocation.
            changed[name] = max(other, Entry(_ends(name, value), other.time - 1, value))
        elif name == IDENTITY:
            changed[name] = old or Entry(0, -now, value)  # the first one stays
        elif old:
            changed[name] = Entry(old.weight + _ends(name, value), max(now, old.time + 0.001), value)
        else:
            changed[name] = Entry(_ends(name, value), now, value)
    return record | changed


def _ends(name: str, value: bytes) -> int:
    if value and name.startswith(KEYS):
        return int(any(slot.key is None for slot in msgspec.json.decode(value, type=Pairing).slots.values()))
    if value and name.startswith(INVITES):
        return int(not msgspec.json.decode(value)["secret"])
    return int(not value)
