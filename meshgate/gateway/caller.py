"""Who is asking, and what is left of the call's allowance."""

import time
from dataclasses import dataclass, field

from meshgate.config.settings import Key, Peer, Role
from meshgate.mesh.messages import Hop
from meshgate.mesh.planning import MAX_CALLS
from meshgate.policy.rules import PUBLIC, is_inside
from meshgate.policy.sameness import Asker

# Each hop passes on this share of its time, so that its own hits still get home when a further hop hangs.
ONWARD_SHARE = 0.85

NO_HOP = Hop()


@dataclass(frozen=True, slots=True)
class Credential:
    principal: str
    role: Role = "agent"
    peer: Peer | None = None  # this, `key` and `issuer` are set for a signed call
    key: Key | None = None
    issuer: str = ""
    user: str = ""  # set by OAuth sign-in, where all users whom the rules treat alike share one `principal`
    write_depth: int = 0  # how many automatic writes lead to one of its own, that one included

    @property
    def who(self) -> str:
        """The caller's own name, for authorship, records and the rate limit. Policy needs `principal`."""
        return self.user or self.principal


@dataclass(slots=True)
class Trail:
    """What a call leaves behind, for the audit log."""

    outcome: str = "ok"  # or partial, error, abandoned
    denied: bool = False  # it asked for something that exists, but that policy hides from it
    detail: str = ""
    query: str = ""
    notes: list[tuple[str, list[str]]] = field(default_factory=list)  # each kb_id with the paths disclosed


@dataclass(slots=True)
class Caller:
    credential: Credential
    deadline: float  # on the monotonic clock
    depth: int = 0
    hop: Hop = NO_HOP
    trail: Trail = field(default_factory=Trail)
    source: str = ""  # an anonymous caller's address

    @classmethod
    def arriving(cls, credential: Credential, timeout: float, depth: int = 0, hop: Hop = NO_HOP) -> "Caller":
        caller = cls(credential, time.monotonic() + timeout, depth, hop)
        if hop.ms is not None:
            caller.shorten(hop.ms)
        return caller

    @property
    def principal(self) -> str:
        return self.credential.principal

    @property
    def is_trip2g(self) -> bool:
        """A hub that holds no key for us calls unsigned, and only its depth header tells it from an agent."""
        peer = self.credential.peer
        return peer.kind == "trip2g" if peer else self.depth > 0 and self.principal == PUBLIC

    @property
    def load(self) -> int | None:
        """Only a meshgate peer says how hard the caller behind it is pressing."""
        peer = self.credential.peer
        return self.hop.load if peer and peer.kind == "meshgate" else None

    @property
    def relayed(self) -> bool:
        """Whether the answer goes on to somebody else. A trip2g hub cannot say, so it always may."""
        return self.depth > 1 or self.hop.relayed or (self.is_trip2g and self.principal != PUBLIC)

    @property
    def inside(self) -> bool:
        return is_inside(self.principal) and not self.relayed

    @property
    def asker(self) -> Asker:
        return Asker(self.principal, self.relayed, self.credential.user)

    @property
    def budget(self) -> int:
        return MAX_CALLS if self.hop.budget is None else min(self.hop.budget, MAX_CALLS)

    @property
    def remaining(self) -> float:
        return self.deadline - time.monotonic()

    def shorten(self, ms: int) -> None:
        self.deadline = min(self.deadline, time.monotonic() + ms / 1000)


ANONYMOUS = Credential(PUBLIC)
