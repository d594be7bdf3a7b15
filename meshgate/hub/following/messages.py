"""What a follower and its leader send each other. MessagePack, but JSON for a write, whose arguments came as JSON."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from meshgate.hub.following.comparing import BUCKETS
from meshgate.policy.facts import Facts
from meshgate.policy.sameness import Reading

FEED = "/_system/replica"  # then the base, and `state`, `pull` or `write`
WAIT = 1.0  # seconds that a leader holds a question while nothing changes
MAX_LOST = 1000  # notes; past that, the leader's base counts as down

Key = Annotated[int, Meta(ge=0)]


class Watch(Struct):
    seen: list[int] = []  # the answer waits while the leader's sums are these


class Rules(Struct):
    reading: Reading | None  # None when the leader has no such base


class State(Struct):
    leader: str  # its identity
    policy: str  # a fingerprint of its rules for the base
    rules: Rules
    sums: Annotated[list[int], Meta(min_length=BUCKETS, max_length=BUCKETS)] | None
    fault: str = ""  # why there are no sums
    lost: list[Facts] = []  # of notes that the leader can no longer read, and so leaves out


class Pull(Struct):
    leader: str  # whom the follower means, so that no other node answers at the same address
    buckets: list[Annotated[int, Meta(ge=0, lt=BUCKETS)]]
    held: dict[Key, int]
    start: Key = 0
    policy: str = ""  # as in the last State, so that no note arrives ahead of the rule that hides it


class File(Struct, array_like=True):
    path: str
    content: bytes
    written: float


class Parcel(Struct):
    gone: list[int]
    files: list[File]
    next: int | None  # the `start` of the next pull


class Write(Struct):
    leader: str
    policy: str
    principal: str
    admin: bool
    user: str  # set for one who signed in with OAuth
    tool: str
    arguments: dict[str, Any]


class Written(Struct):
    result: dict[str, Any]
    outcome: str  # the rest is for the follower's audit log
    denied: bool
    detail: str
    notes: list[tuple[str, list[str]]]
