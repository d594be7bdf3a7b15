"""One base as one visitor sees it, for the length of a request. Its methods block, and none names a hidden note."""

import heapq
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

from msgspec import Struct, msgpack

from meshgate.config.urls import page_url
from meshgate.hub.index.entries import Entry, is_stale
from meshgate.hub.index.files import is_gone, is_shortage, read_file
from meshgate.hub.index.snapshot import Snapshot
from meshgate.hub.markup import mask_code, split_comments
from meshgate.hub.notebooks.linking import name_of, typed_targets
from meshgate.hub.notes import BadNote, Note, parse
from meshgate.hub.site.library import Library
from meshgate.hub.site.tree import Tree, is_listed
from meshgate.hub.site.uses import Uses, uses_of
from meshgate.policy.facts import Facts, field_name
from meshgate.policy.view import View
from meshgate.ranking.findings import Hit

MAX_BACKLINKS = 50


class _Head(Struct, array_like=True):
    hit: Hit


_decode_head = msgpack.Decoder(_Head).decode


class Opened(NamedTuple):
    raw: bytes
    note: Note
    stale: bool

    @property
    def facts(self) -> Facts:
        return self.note.facts(self.stale)

    def value(self, key: str) -> Any:
        """From the frontmatter, which is private: it may steer a page, but not show on it."""
        return next((value for name, value in (self.note.frontmatter or {}).items() if field_name(name) == key), None)

    def text(self, key: str) -> str:
        """Free of comments."""
        value = self.value(key)
        return split_comments(value)[0].strip() if isinstance(value, str) and value not in ("~", "null") else ""

    def says(self, key: str, word: str = "true") -> bool:
        return word in (self.facts.fields or {}).get(key, ())


class Reader:
    def __init__(self, library: Library, snapshot: Snapshot, view: View, root: str) -> None:
        """`root` is the path of the base's pages, with no slash at its end."""
        self.library, self.snapshot, self.view, self.root = library, snapshot, view, root
        self.disclosed: list[str] = []  # the notes and files whose content was shown, for the audit log
        self.failed: set[str] = set()  # indexed notes, hidden ones too, whose files could not be read
        self._opened: dict[str, Opened | None] = {}
        self._uses: dict[str, Uses] = {}

    @cached_property
    def tree(self) -> Tree:
        return self.library.tree(self.snapshot, self.view)

    def among(self, snapshots: Iterable[Snapshot]) -> "Iterator[Reader]":
        """The same visitor, among notes that the index leaves out. None of those is to be opened."""
        library = self.library
        for snapshot in snapshots:
            yield Reader(library := library.spare, snapshot, self.view, self.root)

    def url(self, path: str) -> str:
        return page_url(self.root, path)

    def open(self, path: str | None) -> Opened | None:
        """Judged again from the file, which may have been hidden by an edit that the index has yet to see."""
        opened = self.unjudged(path) if path and path in self.tree.paths else None
        return opened if opened and self.view.admits(opened.facts) else None

    def unjudged(self, path: str) -> Opened | None:
        if path not in self._opened and (entry := self.snapshot.entry(path)):
            try:
                raw, _, written = read_file(self.library.folder, entry.file)
                note = parse(path, raw)
                self._opened[path] = Opened(raw, note, is_stale(note.stale_at(written), time.time()))
            except (OSError, BadNote) as error:
                if is_shortage(error):
                    raise
                if not is_gone(error):
                    self.failed.add(path)
                self._opened[path] = None
        return self._opened.get(path)

    def uses(self, opened: Opened) -> Uses:
        if (path := opened.note.path) not in self._uses:
            self._uses[path] = uses_of(opened)
        return self._uses[path]

    def hit(self, path: str) -> Hit:
        """Of one of the tree's notes."""
        return _decode_head(self.snapshot.entries[self.snapshot.slots[path]].texts()[0]).hit

    def backlinks(self, path: str) -> Iterator[Note]:
        likely = self.snapshot.naming(name_of(path))
        likely = [other for other in likely if other != path and other in self.tree.paths and is_listed(other)]
        for opened in filter(None, map(self.open, heapq.nsmallest(10 * MAX_BACKLINKS, likely))):
            targets = (one for one in typed_targets(mask_code(opened.note.body)) if name_of(one) == name_of(path))
            if any(self.tree.links.resolve(target, opened.note.path) == path for target in targets):
                yield opened.note

    def published(self) -> dict[str, float]:
        """The notes for sitemaps and feeds, and when each was last changed."""
        entries = compress(self.snapshot.entries, self.snapshot.sight(self.view).searched.tolist())
        return {entry.path: entry.written for entry in entries if self._is_published(entry)}

    def _is_published(self, entry: Entry) -> bool:
        if b"noindex" in entry.packed_facts and "true" in (entry.facts.fields or {}).get("noindex", ()):
            return False
        if b"redirect" in entry.packed_facts and "redirect" in (entry.facts.fields or {}):
            return False
        return is_listed(entry.path)
