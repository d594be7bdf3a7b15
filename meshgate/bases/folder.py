"""A folder of Markdown as a base."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

from meshgate.bases.failure import HIDDEN, Failure
from meshgate.hub.index.entries import Entry, is_stale
from meshgate.hub.index.files import cause_of, is_gone, read_file
from meshgate.hub.index.keeper import Keeper
from meshgate.hub.index.search import filter_of, search, telling_words
from meshgate.hub.index.snapshot import FEW_NOTES, Snapshot
from meshgate.hub.index.watcher import follow
from meshgate.hub.links import Links
from meshgate.hub.markup import plain
from meshgate.hub.notes import BadNote, parse
from meshgate.hub.pages import PAGE_LENGTH, Ask, Page
from meshgate.hub.reading import ReadError, read
from meshgate.policy.facts import Facts
from meshgate.policy.globs import MAX_ALTERNATIVES
from meshgate.policy.sameness import Asker
from meshgate.policy.view import View
from meshgate.ranking.findings import LOST, Findings, Query

log = logging.getLogger(__name__)

# Work past these sizes goes to a thread, so that it does not hold up other calls. Below them a thread costs more.
_FEW_CHECKS = 2000  # notes times the checks that a view makes of each
_LIGHT_VIEW = 50  # checks; globs have to be compiled, however few the notes
_SMALL_FILE = 16_000  # characters
_SHORT_NOTE = 50_000  # terms
_LIGHT_SEARCH = 3_000_000  # notes times terms

_TELLING_PART = 100_000  # characters of a note from which `similar` takes its words

_parse_long = lru_cache(2)(parse)  # or each page of a long note would parse all of it again


class FolderBase:
    def __init__(
        self, name: str, folder: Path, index_file: Path, progress: Callable[[str, int, int], None] | None = None
    ) -> None:
        self.name = name
        self._keeper = Keeper(name, folder.absolute(), index_file, lambda *told: progress and progress(name, *told))
        self._watcher = threading.Thread(target=follow, args=[self._keeper], name=f"watch {name}", daemon=True)

    async def start(self) -> None:
        try:
            await self.refresh()
            if not self._keeper.stop.is_set():
                self._watcher.start()
        except asyncio.CancelledError:
            self._keeper.stop.set()
            raise
        except Exception as error:
            log.exception("%s: cannot start", self.name)
            self._keeper.fault = f"cannot start: {cause_of(error)}"

    async def close(self) -> None:
        self._keeper.stop.set()
        if self._watcher.is_alive():
            await asyncio.to_thread(self._watcher.join)

    async def refresh(self, paths: Iterable[str] | None = None) -> None:
        """Once this returns, searches see these notes or folders, or all, as they are on disk."""
        await asyncio.to_thread(self._keeper.update, None if paths is None else set(paths))

    @property
    def problems(self) -> dict[str, str]:
        """What is wrong, by path. `.` is the folder itself."""
        return self._keeper.problems | ({".": self._keeper.fault} if self._keeper.fault else {})

    @property
    def folder(self) -> Path:
        return self._keeper.folder

    @property
    def down(self) -> str:
        try:
            self.trusted()
        except Failure as failure:
            return failure.cause
        return ""

    @property
    def lag(self) -> float:
        return self._keeper.lag

    @property
    def note_count(self) -> int:
        return len(self._latest.slots)

    def count_seen(self, view: View) -> int:
        """Blocks while a new view is judged."""
        return int(self._latest.sight(view).visible.sum())

    def facts(self) -> Iterable[Facts]:
        snapshot = self._latest
        return [snapshot.entries[slot].facts for _, slot in sorted(snapshot.slots.items())]

    def methods(self, view: View) -> dict[str, str]:
        return dict(entry.method for entry in self._latest.methods(view).values() if entry.method)

    async def search(self, query: Query, view: View) -> Findings:
        snapshot = self.trusted()
        if lost := self._lost(snapshot):
            found = await asyncio.to_thread(search, snapshot, query, view)
            found.short = LOST * await asyncio.to_thread(_shows_any, lost, view)
            return found
        if (
            _is_heavy(view, snapshot.unjudged(view))
            or snapshot.unjudged(filter_of(query)) > FEW_NOTES
            or snapshot.longest > _SHORT_NOTE
            or len(snapshot.entries) * len(query.terms) > _LIGHT_SEARCH
        ):
            return await asyncio.to_thread(search, snapshot, query, view)
        return search(snapshot, query, view)

    async def read(self, ask: Ask, view: View) -> Page:
        snapshot = self.trusted()
        # Even a small note can take tens of milliseconds to render, and a caller may ask for a hundred at once.
        if ask.want == "text" and ask.format == "markdown" and _is_quick(snapshot, self.unread(snapshot), ask, view):
            entry = self._find(snapshot, ask, view)
            if entry.size <= _SMALL_FILE:
                return self._read(snapshot, entry, ask, view)
        return await asyncio.to_thread(lambda: self._read(snapshot, self._find(snapshot, ask, view), ask, view))

    @property
    def _latest(self) -> Snapshot:
        return self._keeper.snapshot or Snapshot()

    def trusted(self) -> Snapshot:
        """The index. Raises Failure while it is being made, or cannot be kept up to date."""
        if self._keeper.fault:
            raise Failure("broken", self._keeper.fault)
        if self._keeper.snapshot is None:
            raise Failure("indexing")
        return self._keeper.snapshot

    def withheld(self, asker: Asker | None) -> str:
        """The cause, if the base may not be read for this caller just now. None stands for any caller."""
        return ""

    def trusted_for(self, asker: Asker | None) -> Snapshot:
        """The index, for a caller's eyes. Raises Failure."""
        snapshot = self.trusted()  # first, since a rule arrives ahead of the notes that it hides
        if cause := self.withheld(asker):
            raise Failure(cause)
        return snapshot

    def unread(self, snapshot: Snapshot) -> list[Snapshot]:
        """What is known of the notes that are there, and that the snapshot leaves out."""
        return [*self._lost(snapshot), *filter(None, [snapshot.unfit])]

    def lacks(self, snapshot: Snapshot, view: View) -> bool:
        """Whether the view has lost a note. Blocks while a new view is judged."""
        return _shows_any(self._lost(snapshot), view)

    def _lost(self, snapshot: Snapshot) -> list[Snapshot]:
        return [snapshot.lost] if snapshot.lost else []

    def _find(self, snapshot: Snapshot, ask: Ask, view: View) -> Entry:
        if ask.want != "method" and (entry := snapshot.entry(ask.path)) and view.admits(entry.facts):
            return entry
        # A note that cannot be read keeps its name, so that no other answers in its place.
        meant = {path: some for some in (*self.unread(snapshot), snapshot) for path in self._meant(some, ask, view)}
        paths = Links(meant).find(ask.path) if ask.path and ask.want != "method" else sorted(meant)[:1]
        if not paths:
            raise _absent(ask, HIDDEN if snapshot.entry(ask.path) else "")
        if len(paths) > 1:
            raise Failure("ambiguous_path")
        if meant[paths[0]] is not snapshot:
            raise Failure("broken", f"{paths[0]!r} cannot be read")
        return snapshot.entries[snapshot.slots[paths[0]]]

    def _meant(self, snapshot: Snapshot, ask: Ask, view: View) -> list[str]:
        if ask.want == "method":
            return [entry.path] if (entry := snapshot.methods(view).get(ask.method)) else []
        if ask.path:
            return snapshot.sight(view).linked().find(ask.path)
        return [path] if (path := snapshot.sight(view).path_of(self.name, ask.note_id)) else []

    def _read(self, snapshot: Snapshot, entry: Entry, ask: Ask, view: View) -> Page:
        try:
            raw, _, written = read_file(self._keeper.folder, entry.file)
            note = (_parse_long if len(raw) > PAGE_LENGTH else parse)(entry.path, raw)
        except (OSError, BadNote) as unread:
            if not is_gone(unread):
                log.warning("%s: %r: %s", self.name, entry.path, cause_of(unread))
                raise Failure("broken", f"{entry.path!r}: {cause_of(unread)}") from None
            try:
                self._keeper.check_present()
            except OSError as error:
                raise Failure("broken", f"{error.filename}: {cause_of(error)}") from None
            raise _absent(ask) from None
        # The file may have been hidden by an edit that the index has yet to see.
        stale = is_stale(note.stale_at(written), time.time())
        if not view.admits(note.facts(stale)) or (ask.want == "method" and note.method != ask.method):
            raise _absent(ask)
        if ask.want == "words":
            words = telling_words(
                snapshot, view, " ".join([note.title, note.description, plain(note.body[:_TELLING_PART])])
            )
            return Page(note.hit(stale), terms=tuple(words), words=" ".join(words.values()))

        def resolve(target: str) -> str | None:
            return snapshot.sight(view).linked().resolve(target, note.path)

        try:
            return read(note, ask, stale=stale, inside=view.inside, resolve=resolve)
        except ReadError as error:
            raise Failure(error.cause) from None


def _shows_any(snapshots: list[Snapshot], view: View) -> bool:
    return any(some.sight(view).notes for some in snapshots)


def _is_quick(snapshot: Snapshot, unread: list[Snapshot], ask: Ask, view: View) -> bool:
    if not _is_heavy(view, 1):
        known = snapshot.entry(ask.path)
        if known and view.admits(known.facts):
            return True
    # In a large base, the first look at a view's links, ids or terms is itself a large job.
    judged = 1 + snapshot.unjudged(view) + len(snapshot.method_slots)
    return not unread and len(snapshot.entries) <= FEW_NOTES and not _is_heavy(view, judged)


def _is_heavy(view: View, notes: int) -> bool:
    """Whether judging so many notes is a large job. Part of a view is a peer's to choose."""
    if notes <= 0:
        return False
    checks = 0
    for rules in (view.own, *view.relays):
        for selector in (*rules.share, *rules.deny):
            globs = sum(MAX_ALTERNATIVES if "{" in glob else 1 for glob in (*selector.paths, *selector.excepted))
            checks += 1 + globs + sum(len(values) or 1 for _, values in selector.where)
    return checks > _LIGHT_VIEW or notes * checks > _FEW_CHECKS


def _absent(ask: Ask, detail: str = "") -> Failure:
    return Failure("no_instructions" if ask.want == "method" else "no_note", detail)
