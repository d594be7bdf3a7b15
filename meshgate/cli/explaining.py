"""`policy explain` and `policy preview`."""

import posixpath
from contextlib import suppress
from pathlib import Path
from typing import Any

from meshgate.cli.failures import BadCall
from meshgate.cli.shelves import Shelves, listed, read_facts
from meshgate.cli.terminal import complain, counted, one_line, say, say_json
from meshgate.config.keys import with_keys
from meshgate.config.keystore import KeyStore
from meshgate.config.outline import Outline
from meshgate.config.problems import ConfigError, nearest
from meshgate.config.settings import Folder, Settings
from meshgate.config.state import STATE
from meshgate.gateway.access import ACTIONS, Access
from meshgate.hub.index.files import Listing, cause_of, path_of
from meshgate.hub.notes import BadNote
from meshgate.mesh.identity import Identity
from meshgate.mesh.memory import FILE, recall
from meshgate.policy.explain import Verdict, place
from meshgate.policy.facts import Facts
from meshgate.policy.rules import PUBLIC, Rule, members_of

Json = dict[str, Any]

_COLOURS = {"yes": "green", "no": "red", "depends": "yellow"}
_UNLISTED = {
    "folder": "its folder cannot be listed",
    "foreign": "its notes are on another server",
    "remote": "its notes are on another node, whose policy applies too",
}


def principals(outline: Outline, settings: Settings) -> set[str]:
    """Rules count too, since an agent's token may be in state that is absent here."""
    named = {who for rule in (*settings.policy.shares, *settings.policy.denies) for who in rule.to}
    agents = {f"agent:{name}" for name in outline.names.agents}
    return {PUBLIC, *agents, *(f"peer:{name}" for name in settings.peers), *named}


def settings_of(outline: Outline) -> Settings:
    settings = outline.settings()
    for failure in outline.failed_tests:
        complain("warning", f"{failure}. A node does not load this config")
    return settings


def explain(folder: Path, who: str, kb_id: str, path: str, as_json: bool) -> None:
    access, members = _open(folder, who)
    kb_id = path_of(kb_id.strip().strip("/"))
    path = posixpath.normpath(path_of(path).replace("\\", "/")).lstrip("/")
    head, _, rest = kb_id.partition("/")
    if not access.route(kb_id) and not (rest and head in access.settings.peers):
        known = ", ".join(route.kb_id for route in access.table.routes[:20]) or "none"
        raise BadCall(f"`{kb_id}` is not a base; write one of this node's, or PEER/BASE. Known: {known}")
    note, state, remark = _note(access, kb_id, path)
    answers = []
    for member in members:
        verdicts = {action: access.explain(member, kb_id, action, note) for action in ACTIONS}
        answers.append({"who": member} | {action: _verdict(one, action, state) for action, one in verdicts.items()})
    fields = note.fields if isinstance(note, Facts) else None
    if as_json:
        say_json({"kb_id": kb_id, "path": path, "note": state, "remark": remark, "fields": fields, "answers": answers})
        return
    if remark:
        say(one_line(remark), colour="yellow")
    for answer in answers:
        _show_answer(answer, f"{path} in {kb_id}", access.is_trip2g(str(answer["who"])))


def preview(folder: Path, who: str, as_json: bool) -> None:
    access, members = _open(folder, who)
    shelves = Shelves(folder)
    previews = [_preview(access, member, shelves) for member in members]
    for problem in dict.fromkeys(shelves.problems):
        complain("warning", one_line(problem))
    if as_json:
        say_json({"previews": previews})
    else:
        for one in previews:
            _show_preview(one)


def _open(folder: Path, who: str) -> tuple[Access, list[str]]:
    outline, state = Outline(folder), folder / STATE
    settings = settings_of(outline)
    known = principals(outline, settings) | {f"group:{name}" for name in outline.names.groups}
    who = path_of(who.strip())
    meant = (
        [who]
        if who in known
        else sorted(one for one in known if one.partition(":")[2] == who and one != members_of(who))
    )
    if len(meant) != 1:
        hint = " or ".join(meant) or nearest(who, known)
        mend = f"did you mean {hint}?" if hint else "write agent:NAME, peer:NAME, group:NAME or public"
        raise BadCall(f"`{who}` {'is ambiguous' if meant else 'is not known here'}; {mend}")
    members = sorted(outline.names.expand(meant))
    if not members:
        raise BadCall(f"{meant[0]} has no members")
    peers = settings.peers
    with suppress(ConfigError):  # without the master key, nothing is known of revocations
        peers = {name: peer for name, peer in with_keys(peers, KeyStore(folder).read()).items() if peer.inbound}
    for member in members:
        kind, _, name = member.partition(":")
        if name not in {"agent": outline.names.agents, "peer": set(peers)}.get(kind, [name]):
            complain("warning", f"{member} has no credential here; this is what the rules would give it")
    identity = Identity.load(state).id if (state / "identity.key").exists() else ""
    return Access.at_rest(settings, recall(settings.folder / FILE), identity), members


def _note(access: Access, kb_id: str, path: str) -> tuple[Facts | str, str, str]:
    """The note's facts, or else its path; what was found; and a remark on that."""
    base = access.settings.bases.get(kb_id)
    if not isinstance(base, Folder):
        return (
            path,
            "elsewhere",
            f"{kb_id}: {_UNLISTED[access.kind(kb_id)]}. This is what the rules here say of the path.",
        )
    try:
        listing = listed(access.settings.folder, base.folder, [path])
        if path not in listing.notes:
            listing = Listing(base.folder)  # the disk may spell it otherwise
        if path not in listing.notes:
            meant = [one for one in listing.notes if one.casefold() in (path.casefold(), f"{path.casefold()}.md")]
            return path, "missing", f"{kb_id} has no note {path}" + (f"; did you mean {meant[0]}?" if meant else ".")
        facts, problem = read_facts(base.folder, path, listing.notes[path][0])
    except (OSError, BadNote) as error:
        return path, "unreadable", f"{base.folder / path} cannot be read: {cause_of(error)}."
    if facts.fields is None:
        return facts, "unparsable", f"The frontmatter of {path} cannot be parsed: {problem}"
    return facts, "found", ""


def _verdict(verdict: Verdict, action: str, state: str) -> Json:
    def located(rule: Rule) -> Json:
        return {"file": rule.file, "line": rule.line}

    # A note that is not there may still be created.
    if state in ("missing", "unreadable") and action != "write" and verdict.answer != "no":
        verdict = Verdict("no", f"the note is {state}. A note at this path would be {verdict.reason}")
    return {
        "answer": verdict.answer,
        "reason": verdict.reason,
        "rule": verdict.rule and located(verdict.rule),
        "nearest": [located(miss.rule) | {"failed": miss.failed} for miss in verdict.nearest],
    }


def _show_answer(answer: Json, note: str, is_trip2g: bool) -> None:
    say(one_line(f"{answer['who']}, {note}"), bold=True)
    if is_trip2g:
        say("  A trip2g hub cannot say who is behind its calls, so only `reshare` rules reach it.")
    for action in ACTIONS:
        verdict = answer[action]
        say(f"  {action:8} {verdict['answer']}: {one_line(verdict['reason'])}", colour=_COLOURS[verdict["answer"]])
        for miss in verdict["nearest"] if action == "read" or answer["read"]["answer"] != "no" else ():
            say(" " * 13 + one_line(f"{miss['file']}:{miss['line']}: {'; '.join(miss['failed'])}"))


def _preview(access: Access, who: str, shelves: Shelves) -> Json:
    bases = []
    outlook = access.outlook(who)
    for kb_id, reach in sorted(outlook.reaches.items()):
        base = access.settings.bases.get(kb_id)
        views = {action: access.filter(who, kb_id, action) for action in ACTIONS}
        paths_only = not any(rule.where for view in views.values() if view for rule in (*view.share, *view.deny))
        shelf = shelves.at(base.folder, paths_only=paths_only) if isinstance(base, Folder) else None
        shares, denies = access.rules(who, kb_id)
        entry: Json = {"kb_id": kb_id, "kind": access.kind(kb_id), "origin": reach.route.origin}
        entry |= {"shares": list(map(place, shares)), "denies": list(map(place, denies))}
        entry |= {"may": [action for action in ACTIONS if views[action]], "total": len(shelf.notes) if shelf else None}
        bases.append(
            entry | {action: sorted(shelf.admitted(view)) if shelf else None for action, view in views.items()}
        )
    terms = access.terms(who, "read")
    return {
        "who": who,
        "bases": bases,
        "unknown": [peer for peer in access.table.unknown if terms[f"{peer}/**"].shares],
    }


def _show_preview(one: Json) -> None:
    say(one["who"] if one["bases"] or one["unknown"] else f"{one['who']} sees nothing.", bold=True)
    for base in one["bases"]:
        rules = f"shared by {', '.join(base['shares'])}" + "".join(f", less {deny}" for deny in base["denies"])
        if base["read"] is None:
            say(
                "  " + one_line(f"{base['kb_id']}: may {' and '.join(base['may'])}; {rules}; {_UNLISTED[base['kind']]}")
            )
            continue
        say("  " + one_line(f"{base['kb_id']}: {len(base['read'])} of {counted(base['total'], 'note')}; {rules}"))
        also = {action: set(base[action]) for action in ACTIONS[1:]}
        marks = ("".join(f"  ({action})" for action in also if path in also[action]) for path in base["read"])
        if lines := [f"    {one_line(path)}{mark}" for path, mark in zip(base["read"], marks, strict=True)]:
            say("\n".join(lines))
    for peer in one["unknown"]:
        say(f"  {peer}/**: rules reach through {peer}, but the node has yet to learn its bases")
