"""Why a source gave no answer.

Only a cause's name crosses between nodes. Each node words it from this table, so no peer's or hub's own
error text, which may name hosts or hidden notes, reaches a caller.
"""

from typing import Literal

Status = Literal["ok", "timeout", "unreachable", "denied", "error", "skipped"]

CAUSES: dict[str, tuple[Status, str]] = {
    "timeout": ("timeout", "no answer in time"),
    "unreachable": ("unreachable", "the connection failed"),
    "dns": ("unreachable", "its host name does not resolve"),
    "tls": ("unreachable", "its TLS certificate was not accepted"),
    "no_address": ("unreachable", "it has no address and is not connected"),
    "not_tried": ("skipped", "it has not been reached yet"),
    "down": ("skipped", "unreachable on its last calls; it is being retried in the background"),
    "budget": ("skipped", "the search has used up its calls; name the base in kb_id"),
    "capped": ("skipped", "a catalogue on the way is full or out of date, so some notes may be missing"),
    "indexing": ("skipped", "it is still being indexed; try again shortly"),
    "suspended": ("skipped", "a node on the way has a broken config, and cannot read its key for the next"),
    "lax_replica": ("error", "this replica's leader has not confirmed its rules; if that lasts, copy the policies"),
    "withdrawn": ("error", "this replica's leader no longer has the base"),
    "refused": ("denied", "the peer did not accept the signed call"),
    "bad_key": ("denied", "that hub did not accept this node's credential"),
    "not_shared": ("denied", "it is not shared with you"),
    "rejected": ("error", "the peer turned the call down; this node's log says why"),
    "lapsed": ("denied", "the grant for this route has lapsed"),
    "busy": ("error", "it is over its rate limit; try again shortly"),
    "bad_reply": ("error", "its reply was not valid"),
    "too_large": ("error", "its reply was too large"),
    "forged_route": ("error", "it announced a route that it was not given"),
    "broken": ("error", "it failed; its owner's log says why"),
    "lost_notes": ("error", "some of its notes can no longer be read; its owner's log says why"),
    "cannot_filter": ("skipped", "that hub does not give notes' tags or status, so the filter cannot be applied"),
    "cannot_check": ("skipped", "that hub's hits cannot be cleared of private text, so only its own agents see them"),
    "unreadable": ("error", "that hub lists notes that it does not give; its owner's log says why"),
    "unsupported": ("error", "that hub has no such tool"),
    "not_configured": ("error", "that hub knows no such base, or does not share it"),
    "further_on": ("error", "that hub could not reach the base behind it"),
    "too_deep": ("error", "it lies more hops away than are allowed"),
    "no_note": ("error", "there is no such note"),
    "ambiguous_path": ("error", "several notes fit that path; give it whole, as search shows it"),
    "no_section": ("error", "the note has no such section"),
    "past_end": ("error", "the offset is past the end of the text"),
    "no_instructions": ("error", "its author wrote no instructions"),
}

# Causes that may mean that the source is away, and not that it turned this one call down.
OUTAGES = frozenset({"timeout", "unreachable", "dns", "tls", "refused", "bad_key", "bad_reply", "broken"})

SHORT = "that hub lists only its best matches, so it may hold more; rarer words reach further"  # of an `ok` source

HIDDEN = "policy hides it"  # the detail of a `no_note` that only this node's audit log tells from a real one


class Failure(Exception):
    def __init__(self, cause: str, detail: str = "") -> None:
        self.cause = cause if cause in CAUSES else "bad_reply"
        self.status, self.reason = CAUSES[self.cause]
        self.detail = detail  # for this node's log and its admin, never for a caller
        super().__init__(f"{self.reason}: {detail}" if detail else self.reason)
