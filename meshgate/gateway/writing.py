"""The one gate that agents' writes pass: who may, what is sound, what a person vouched for, and who may see it."""

import os
import posixpath
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

from meshgate import __version__
from meshgate.bases.writable import WritableBase
from meshgate.config.settings import Folder
from meshgate.gateway.caller import Caller
from meshgate.gateway.node import Node
from meshgate.gateway.results import ToolError, quoted
from meshgate.gateway.shelf import Shelf, Stored
from meshgate.gateway.widening import widens
from meshgate.hub.history.disk import BadPath, etag_of, note_path
from meshgate.hub.history.ledger import Conflict, Edit
from meshgate.hub.index.files import path_of
from meshgate.hub.notebooks.lifecycle import by_agent
from meshgate.hub.notebooks.rules import Violation, audit
from meshgate.hub.notes import BadNote, Note, parse
from meshgate.policy.facts import fold
from meshgate.policy.view import ALL, Filter, Selector, View

PROTECTED_FOLDERS = ("roles",)  # at the top of a base; their notes decide what the node does

Code = Literal["forbidden", "not_found", "invalid", "conflict", "limit_exceeded", "unavailable"]


class Refused(ToolError):
    """No note has changed."""

    def __init__(
        self, code: Code, message: str, violations: Sequence[Violation] = (), current: Stored | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.violations, self.current = code, violations, current


class Change(NamedTuple):
    path: str
    # The whole file; None removes it. A function is given the file as it is, under the lock, and needs it to exist.
    content: bytes | Callable[[bytes], bytes] | None
    etag: str | None = None  # what the note must have now; empty for one that must not exist
    beside: bool = False  # if the path is taken, use a free one like it
    violations: Sequence[Violation] = ()  # that the caller has found, so that all come at once
    by_hand: bool = False  # a person made it, so it takes back nothing that was vouched for


class Written(NamedTuple):
    path: str
    stored: Stored | None  # None when it was removed
    warnings: list[Violation]


async def write(
    node: Node,
    caller: Caller,
    base: str,
    changes: Sequence[Change],
    *,
    paths: Sequence[str] | None = None,
) -> list[Written]:
    """Makes all of the changes or none. Raises Refused, and Failure while the base is not indexed.

    `paths` are globs that stand in for the caller's write shares. The policy's denies still hold.
    """
    gate, author = Gate(node, caller, base, paths), caller.credential
    try:
        written = await gate.shelf.base.edit(author.who, lambda edit: gate.run(edit, changes), author.write_depth)
    except Conflict as error:  # by hand, in the instant before the rename
        raise _conflict(error.path, gate.shelf.stored(error.path, error.current)) from None
    except BadPath as error:
        raise Refused("invalid", str(error), [Violation("path", "error", str(error))]) from None
    except TimeoutError:
        raise Refused("limit_exceeded", "Another writer holds the notebook.") from None
    except OSError as error:
        raise Refused("unavailable", f"The note was not written: {error.strerror or error}.") from error
    caller.trail.notes.append((base, [one.path for one in written]))
    return written


def writable(node: Node, caller: Caller, base: str, paths: Sequence[str] | None = None) -> Filter | None:
    """What the caller may write in a base, or None when it may write nothing."""
    policy = node.settings.policy
    if not (caller.inside and isinstance(node.bases.get(base), WritableBase)):
        return None
    if paths is None:
        return policy.filter(caller.principal, base, write=True)
    denies = tuple(rule.selector for rule in policy.rules_for(caller.principal, base)[1])
    return Filter((Selector.of(paths),), denies) if paths and ALL not in denies else None


class Gate:
    def __init__(self, node: Node, caller: Caller, base: str, paths: Sequence[str] | None = None) -> None:
        self._settings, self._caller, self._admin = node.settings, caller, caller.credential.role == "admin"
        self._node = node
        allowed, opened = writable(node, caller, base, paths), node.bases.get(base)
        if allowed is None or not isinstance(opened, WritableBase):
            raise self._forbidden(f"You may not write to {quoted(base)}.")
        self._allowed, seen = allowed, node.settings.policy.filter(caller.principal, base)
        if paths is not None or seen is None:
            seen = Filter((*allowed.share, *(seen.share if seen else ())), allowed.deny)
        self.shelf = Shelf(opened, View(seen, inside=True), caller.asker)

    def run(self, edit: Edit, changes: Sequence[Change]) -> list[Written]:
        """Blocks. The notes change only if the edit is then carried out."""
        if problem := self.shelf.notebook.problem:  # its types' rules cannot be known
            violation = Violation("notebook", "error", problem)
            raise Refused("invalid", "The notebook's definition is broken; its owner must mend it.", [violation])
        # Notes that are written together may link to each other.
        together = {note_path(one.path): one.content is not None for one in changes if not one.beside}
        written, violations = [], []
        for change in changes:
            written.append(one := self._change(edit, change, together))
            lead = f"{one.path}: " * (len(changes) > 1)
            violations += [replace(found, message=lead + found.message) for found in one.warnings]
        if any(found.level == "error" for found in violations):
            raise Refused("invalid", "The note breaks the notebook's rules.", violations)
        return written

    def _change(self, edit: Edit, change: Change, together: dict[str, bool]) -> Written:
        path = self._free(edit, change.path) if change.beside else note_path(change.path)
        present = edit.read(path)
        before = self.shelf.stored(path, present)
        content = change.content
        if before is None and callable(content):
            raise Refused("not_found", f"There is no note {quoted(path)}.")
        if before:
            self._permit(before)
        if change.etag is not None and change.etag != etag_of(before.raw if before else None):
            raise _conflict(path, before)
        if content is None:
            if before:
                edit.write(path, None)
            return Written(path, None, [])
        try:
            raw = content(before.raw if before else b"") if callable(content) else content
        except BadNote as error:
            return Written(path, None, [Violation("yaml", "error", str(error)), *change.violations])
        if before and raw == before.raw and not change.violations:
            return Written(path, before, [])
        after, found = self._judge(
            path, before, raw, lambda link: together.get(link, self.shelf.exists(link)), change.by_hand
        )
        found = [*change.violations, *found]
        if after is None or any(one.level == "error" for one in found):
            return Written(path, None, found)
        self._permit(after)
        if before is None and present is not None:
            raise self._outside(path)  # a hidden note is there
        if before and not self._admin and self._widens(before, after):
            raise self._forbidden("This edit would widen who can see the note, which only an admin may do.")
        if not self._admin:
            self._guard_publishing(before, after)
        edit.write(path, after.raw)
        return Written(path, after, found)

    def _judge(
        self, path: str, before: Stored | None, raw: bytes, exists: Callable[[str], bool], by_hand: bool
    ) -> tuple[Stored | None, list[Violation]]:
        """The note as it would be stored, and all that is wrong with it."""
        notebook, now = self.shelf.notebook, time.time()
        by = f"{self._caller.credential.who.removeprefix('agent:')}/meshgate-{__version__}"
        found: list[Violation] = []
        try:
            if not by_hand:
                raw, found = by_agent(before.note if before else None, parse(path, raw), raw, notebook, by, now)
            note = parse(path, raw)
        except BadNote as error:
            return None, audit(path, raw, notebook, exists) or [Violation("yaml", "error", str(error))]
        # What a person left amiss need not stop an agent's edit to something else.
        inherited = audit(path, before.raw, notebook, exists, writing=True) if before else []
        for one in audit(path, raw, notebook, exists, writing=True):
            tolerated = one in inherited and one.rule not in ("secret", "yaml", "size")
            found.append(replace(one, level="warning") if tolerated else one)
        if before is None and notebook.type_of(note.type) and (other := self.shelf.namesake(note)):
            found.append(Violation("duplicate-title", "warning", f"{quoted('/' + other)} has the same title"))
        return Stored(raw, note, note.stale_at(now)), found

    def _permit(self, stored: Stored) -> None:
        note = stored.note
        if not self._allowed.admits(stored.facts):
            raise self._outside(note.path)
        if not self._admin and (note.method or self._is_protected(note)):
            folders = ", ".join(f"{folder}/" for folder in PROTECTED_FOLDERS)
            raise self._forbidden(f"Only an admin may write an `mcp_method` note, or one in {folders}.")

    def _is_protected(self, note: Note) -> bool:
        return any(fold(path).partition("/")[0] in PROTECTED_FOLDERS for _, path in self._places(note.path))

    def _widens(self, before: Stored, after: Stored) -> bool:
        old, new, policy = (before.note, before.stale_at), (after.note, after.stale_at), self._settings.policy
        return any(widens(policy, *place, old, new, time.time()) for place in self._places(after.note.path))

    def _guard_publishing(self, before: Stored | None, after: Stored) -> None:
        for name, path in self._places(after.note.path):
            entry = self._settings.bases[name]
            if (isinstance(entry, Folder) and entry.site) or name in self._settings.telegram:
                from meshgate.gateway.publishing import objection

                if reason := objection(self._node, self._caller, self._allowed, name, path, before, after):
                    raise self._forbidden(reason)

    def _places(self, path: str) -> Iterator[tuple[str, str]]:
        """Each base that holds this file, with its path there. Folders may overlap."""
        file = Path(os.path.realpath(self.shelf.base.ledger.disk.folder), path)
        for name, base in self._settings.bases.items():
            if isinstance(base, Folder) and file.is_relative_to(folder := os.path.realpath(base.folder)):
                yield name, path_of(file.relative_to(folder).as_posix())

    def _free(self, edit: Edit, wanted: str) -> str:
        stem, suffix = posixpath.splitext(path := note_path(wanted))
        for number in count(2):
            # Where a hidden note could lie, counting up would tell whether one does.
            if not self.shelf.may_see_unread(path):
                path = f"{stem}-{secrets.token_hex(3)}{suffix}"
            if edit.read(path) is None and not self.shelf.notebook.is_reserved(path):
                break
            path = f"{stem}-{number}{suffix}"
        return path

    def _outside(self, path: str) -> Refused:
        return self._forbidden(f"You may not write this note at {quoted(path)}.")

    def _forbidden(self, message: str) -> Refused:
        self._caller.trail.denied = True
        return Refused("forbidden", message)


def _conflict(path: str, current: Stored | None) -> Refused:
    return Refused("conflict", f"{quoted(path)} has changed since it was read.", current=current)
