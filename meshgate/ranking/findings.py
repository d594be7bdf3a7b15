"""What a search asks of one base, and what the base answers. The same structures travel between nodes."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from meshgate.policy.facts import Facts, comparable

MAX_QUERY_LENGTH = 4000
MAX_TERMS = 400
MAX_LIMIT = 100
MAX_LABELS = 64  # in each of `tags` and `status`
MAX_TITLE = 300
MAX_DESCRIPTION = 1000
MAX_SNIPPET = 600
MAX_HEADING_DEPTH = 6
MAX_TAGS = 256  # in a hit; the rest still count for the owner's denies

TOP_STANDING = 1000

TITLE_WEIGHT = 5  # what a word of the title counts for, where one in the body counts for 1

CUT = "cut"  # a foreign hub lists only its best matches
LOST = "lost_notes"  # a folder has notes that can no longer be read

COUNT = np.dtype("<u4")

Label = Annotated[str, Meta(max_length=MAX_TITLE)]
Labels = Annotated[tuple[Label, ...], Meta(max_length=MAX_LABELS)]
Path = Annotated[str, Meta(min_length=1, max_length=4096)]
Whole = Annotated[int, Meta(ge=0, lt=2**53)]


class Query(Struct, frozen=True, omit_defaults=True):
    text: Annotated[str, Meta(max_length=MAX_QUERY_LENGTH)]
    # The asking node analyses the text once, so that every base counts the same terms in the same order.
    terms: Annotated[tuple[Label, ...], Meta(max_length=MAX_TERMS)]
    candidates: Annotated[int, Meta(ge=1, le=2 * MAX_LIMIT + 2)]
    tags: Labels = ()  # all of them, in comparable form
    status: Labels = ()  # any of them; none means all but `deprecated`

    @classmethod
    def of(cls, text: str, terms: tuple[str, ...], limit: int, tags: list[str], status: list[str]) -> "Query":
        wanted = comparable({"tags": tags, "status": status}) if tags or status else {}
        # A base picks candidates by its own statistics. Twice the limit makes up for that.
        return cls(text, terms, 2 * limit, wanted.get("tags", ()), wanted.get("status", ()))

    @property
    def limit(self) -> int:
        return max(self.candidates // 2, 1)

    def admits(self, note: Facts) -> bool:
        """Whether the note passes the caller's own `tags` and `status`."""
        fields = note.fields or {}
        status, tags = fields.get("status", ()), fields.get("tags", ())
        fits = any(value in self.status for value in status) if self.status else "deprecated" not in status
        return fits and all(any(tag == want or tag.startswith(want + "/") for tag in tags) for want in self.tags)


class Hit(Struct, array_like=True, gc=False):
    """A note as it may leave its node, with the passage that matched."""

    path: Path
    title: Label
    snippet: Annotated[str, Meta(max_length=MAX_SNIPPET)] = ""  # plain text on one line
    section: Whole = 0  # which of the note's sections holds the snippet; 0 is the text before any heading
    toc_path: Annotated[tuple[Label, ...], Meta(max_length=MAX_HEADING_DEPTH)] = ()
    tags: Annotated[tuple[Label, ...], Meta(max_length=MAX_TAGS)] = ()
    description: Annotated[str, Meta(max_length=MAX_DESCRIPTION)] = ""
    status: Label = ""  # several values are joined by commas
    type: Label = ""
    verified: bool = False
    stale: bool = False
    unparsed: bool = False  # its frontmatter could not be parsed

    def facts(self) -> Facts:
        """Equal to `travelling()` of the note's facts at its base, so a relay can check a filter that it sent."""
        if self.unparsed:
            return Facts.of(self.path, None)
        names = ("title", "description", "tags", "type", "status", "verified", "stale")
        return Facts.of(self.path, {name: getattr(self, name) for name in names})


class Foreign(Struct, array_like=True, gc=False):
    """Marks findings from a hub that gives no statistics. Theirs describe only the hits that it returned."""

    terms: Annotated[tuple[Label, ...], Meta(max_length=MAX_TERMS)]  # the query's, to count in other bases' snippets
    # For each hit, the hub's score with its scale taken out. Whole numbers, so that none can be NaN or infinite.
    standings: list[Annotated[int, Meta(ge=0, le=TOP_STANDING)]]
    scored: bool  # False when the hub gave only an order
    whole: bool  # the counts are of whole notes, not of snippets


class Findings(Struct, array_like=True, gc=False):
    """One view's best candidates, with all that is needed to score them beside those of other bases."""

    notes: Whole  # in the view, whether or not they match
    length: Whole  # of those notes together
    frequencies: list[Whole]  # for each term, how many of those notes hold it
    hits: list[Hit]
    counts: bytes  # a row of COUNTs for each hit: its weighted count of each term, then its weighted length
    foreign: Foreign | None = None
    short: Label = ""  # why the base may hold more: CUT, LOST, or the cause with which a foreign hub failed midway

    def matrix(self) -> NDArray[np.uint32]:
        return np.ndarray((len(self.hits), len(self.frequencies) + 1), COUNT, self.counts)

    def only(self, rows: list[int]) -> "Findings":
        """The same statistics with fewer hits."""
        hits, foreign = [self.hits[row] for row in rows], self.foreign
        if foreign:
            foreign = replace(foreign, standings=[foreign.standings[row] for row in rows])
        counts = self.matrix()[rows].tobytes()
        return Findings(self.notes, self.length, self.frequencies, hits, counts, foreign, self.short)
