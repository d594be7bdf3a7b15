"""A search's answer as a result. The text alone is enough for a model to act on."""

from collections import Counter
from typing import NamedTuple

from meshgate.bases.failure import SHORT, Failure
from meshgate.config.urls import page_url
from meshgate.gateway.results import Result, count, line, quoted, result
from meshgate.hub.pages import note_id
from meshgate.mesh.table import Reach
from meshgate.ranking.findings import Hit

FAILURES_NAMED = 25  # in the text; `sources` has them all


class Answer(NamedTuple):
    hits: list[tuple[Reach, Hit, float]]
    answered: list[tuple[str, int]]  # kb_id and milliseconds
    failed: list[tuple[str, Failure, int]]
    required: list[str]  # peers that had to answer and did not
    short: list[str]  # foreign bases that answered, and may hold more
    truncated: bool  # `limit` was reached, and more notes match or a foreign hub may hold more

    @property
    def is_error(self) -> bool:
        return bool(self.required or (self.failed and not (self.answered or self.hits)))


def listing(answer: Answer, subject: str, about: Result, reader: str) -> Result:
    hits = answer.hits
    shares = Counter(reach.kb_id for reach, _, _ in hits)
    sources: list[Result] = [
        {"kb_id": kb_id, "status": "ok", "hits": shares[kb_id], "ms": ms} for kb_id, ms in answer.answered
    ]
    for source in sources:
        if source["kb_id"] in answer.short:
            source["reason"] = SHORT
    sources += [
        {"kb_id": kb_id, "status": failure.status, "hits": shares[kb_id], "ms": ms, "reason": failure.reason}
        for kb_id, failure, ms in answer.failed
    ]
    sources.sort(key=lambda source: source["kb_id"])
    lines = [_headline(answer, subject), *_failures(answer)]
    if answer.short:
        lines.append(f"- {', '.join(sorted(answer.short)[:FAILURES_NAMED])}: {SHORT}")
    lines += [_hit_text(rank, reach, hit, reader) for rank, (reach, hit, _) in enumerate(hits, 1)]
    results = [hit_entry(*hit) for hit in hits]
    flags = {"partial": bool(answer.failed), "truncated": answer.truncated}
    structured = about | flags | {"results": results, "sources": sources}
    return result("\n".join(lines), structured, error=answer.is_error)


def hit_entry(reach: Reach, hit: Hit, score: float) -> Result:
    number = note_id(reach.base[1], hit.path)
    match = {"match_id": f"p{number}:c{hit.section}", "snippet": hit.snippet, "toc_path": hit.toc_path}
    entry = {
        "title": hit.title,
        "kb_id": reach.kb_id,
        "origin": reach.route.origin,
        "note_path": hit.path,
        "note_id": number,
        "href": "",
        "url": page_url(reach.route.site, hit.path),
        "kind": "note",
        "score": round(score, 4),
        "status": hit.status,
        "verified": hit.verified,
        "stale": hit.stale,
        "matches": [match] if hit.snippet else [],
    }
    if hit.tags:
        entry["tags"] = hit.tags
    if hit.description:
        entry["description"] = hit.description
    return entry


def marks(hit: Hit) -> str:
    """Where a note stands in its lifecycle."""
    if not (hit.status or hit.verified or hit.stale):
        return ""
    words = (line(hit.status[:40]), "verified" * hit.verified, "stale" * hit.stale)
    return f" [{', '.join(filter(None, words))}]"


def _headline(answer: Answer, subject: str) -> str:
    asked = len(answer.answered) + len(answer.failed)
    if answer.required:
        return f"The search failed, because a required peer did not answer: {', '.join(answer.required)}."
    if not asked:
        return (
            "Nothing was searched: no base is shared with you, or each is searched only when named in `kb_id`. "
            "federated_bases() says which. The node's owner shares bases in policies/."
        )
    if answer.is_error:
        return "No source answered, so nothing is known about what matches. Try again later."
    found = f"{count(len(answer.hits), 'note') if answer.hits else 'No notes'} {subject}"
    if answer.truncated:
        found += " (more may match)"
    if answer.failed:
        return f"{found}. PARTIAL: {len(answer.failed)} of {asked} sources did not answer, so there may be more."
    return f"{found} in {count(asked, 'base')}." + ("" if answer.hits else " Try other words, or fewer filters.")


def _failures(answer: Answer) -> list[str]:
    failed = sorted(answer.failed, key=lambda one: one[0])
    lines = [f"- {kb_id}: {failure.status} ({failure.reason})" for kb_id, failure, _ in failed[:FAILURES_NAMED]]
    if len(failed) > FAILURES_NAMED:
        lines.append(f"- and {len(failed) - FAILURES_NAMED} more; federated_bases() gives each one's status")
    return lines


def _hit_text(rank: int, reach: Reach, hit: Hit, reader: str) -> str:
    section = f"§ {hit.toc_path[-1]}: " if hit.toc_path and hit.toc_path[-1] != hit.title else ""
    passage = f"\n   > {line(section + hit.snippet)}" if hit.snippet else ""
    call = f'{reader}(kb_id="{reach.kb_id}", path={quoted(hit.path)})'
    return f"\n{rank}. {line(hit.title)}{marks(hit)}{passage}\n   {call}"
