"""Who sees which base, down to each note and the rule that decides it."""

import asyncio
from functools import cache
from typing import Annotated

from msgspec import Meta, Struct

from meshgate.bases.folder import FolderBase
from meshgate.gateway.node import Node
from meshgate.policy.explain import place
from meshgate.policy.facts import Facts
from meshgate.policy.rules import Rule
from meshgate.policy.view import OPEN, Filter, View
from meshgate.server.console.pages import Json, Refused, Visit, call

ROUTES_SHOWN = 50
NOTES_SHOWN = 200

Text = Annotated[str, Meta(max_length=1000)]


class Narrowing(Struct):
    base: Text = ""


class Cell(Struct):
    principal: Text
    kb_id: Text
    path: Text = ""


@call
async def show(visit: Visit, given: Narrowing) -> Json:
    access, principals = visit.access, visit.principals
    routes = sorted(access.table.routes, key=lambda route: (route.hops, route.kb_id))
    kb_ids = [route.kb_id for route in routes if given.base.strip().casefold() in route.kb_id.casefold()]
    folders = {kb_id: _folder(visit.node, kb_id) for kb_id in kb_ids[:ROUTES_SHOWN]}

    @cache
    def cell(kb_id: str, ours: Filter | None) -> Json:
        extent, folder = "none" if ours is None else "all" if ours == OPEN else "some", folders[kb_id]
        if ours is None or folder is None:
            return {"extent": extent}
        return {"extent": extent, "seen": folder.count_seen(View(ours)), "of": folder.note_count}

    def rows() -> list[Json]:
        outlooks = [access.outlook(who) for who in principals]
        found = {kb_id: [outlook.find(kb_id) for outlook in outlooks] for kb_id in folders}
        return [
            {"kb_id": kb_id, "cells": [cell(kb_id, reach.filters[0] if reach else None) for reach in reaches]}
            for kb_id, reaches in found.items()
        ]

    return {"principals": principals, "rows": await asyncio.to_thread(rows), "total": len(kb_ids)}


@call
async def explain(visit: Visit, given: Cell) -> Json:
    access, who, kb_id, path = visit.access, given.principal, given.kb_id, given.path.strip()
    if who not in visit.principals or not access.route(kb_id):
        raise Refused("That principal or base is no longer here.", 404)
    notes: list[Facts | str] = [path] if path else []
    if folder := _folder(visit.node, kb_id):
        facts = await asyncio.to_thread(folder.facts)
        notes = [note for note in facts if path.casefold() in note.path.casefold()]

    def verdict(note: Facts | str) -> Json:
        found = access.explain(who, kb_id, "read", note)
        misses = [f"{place(miss.rule)}: {'; '.join(miss.failed)}" for miss in found.nearest if miss.failed]
        name = note if isinstance(note, str) else note.path
        return {"path": name, "answer": found.answer, "reason": found.reason, "misses": misses}

    shares, denies = access.rules(who, kb_id)
    return {
        "kind": access.kind(kb_id),
        "rules": [*(_rule("share", rule) for rule in shares), *(_rule("deny", rule) for rule in denies)],
        "notes": await asyncio.to_thread(lambda: list(map(verdict, notes[:NOTES_SHOWN]))),
        "total": len(notes),
    }


def _folder(node: Node, kb_id: str) -> FolderBase | None:
    """Only a folder of this node can be listed."""
    base = node.bases.get(kb_id)
    return base if isinstance(base, FolderBase) and not (base.down or base.withheld(None)) else None


def _rule(kind: str, rule: Rule) -> Json:
    selector = rule.selector
    terms = {"paths": selector.paths, "except": selector.excepted} | {f"where {k}": v for k, v in selector.where}
    said = [f"{name}: {', '.join(values)}" for name, values in terms.items() if values] or ["every note"]
    return {"kind": kind, "place": place(rule), "terms": said + ["reshare"] * rule.reshare + ["write"] * rule.write}
