"""What a site keeps in memory about one folder, for all visitors. `Reader` decides what each may learn of it."""

import os
import threading
import time
from collections.abc import Iterator
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import NamedTuple
from weakref import ref

from meshgate.hub.index.files import is_shortage, path_of
from meshgate.hub.index.snapshot import Recent, Sight, Snapshot
from meshgate.hub.links import Links
from meshgate.hub.media import MEDIA
from meshgate.hub.site.tree import Tree, folders_of
from meshgate.policy.facts import Facts, fold
from meshgate.policy.view import View

_LISTING_SECONDS = 1.0

Slugs = dict[str, list[str]]  # paths, by folded address


def media_type(path: str) -> str:
    return MEDIA.get(os.path.splitext(path)[1][1:].lower(), "")  # noqa: PTH122 - this runs for every file


def slug_of(note: Facts) -> str:
    return next(iter((note.fields or {}).get("slug", ())), "")


def address_of(path: str, slug: str) -> str:
    """What the slug of the note at this path stands for, with no slash at either end."""
    return (slug if slug.startswith("/") else folders_of(path)[-1] + slug).strip("/")


class Files(NamedTuple):
    on_disk: dict[str, str]  # by path
    links: Links
    good_until: float


class Library:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._trees: Recent[View, tuple[Sight, Tree]] = Recent(16)
        self._users: Recent[tuple[View, str], tuple[ref[Snapshot], list[str], list[str]]] = Recent(1024)
        self._slugs: Recent[View, tuple[Sight, Slugs]] = Recent(16)
        self._files = Files({}, Links(()), 0)
        self._files_lock = threading.Lock()

    @cached_property
    def spare(self) -> "Library":
        """For a second snapshot of the same moment, which would otherwise push out what is kept of the first."""
        return Library(self.folder)

    def tree(self, snapshot: Snapshot, view: View) -> Tree:
        sight, known = snapshot.sight(view), self._trees.get(view)
        if known and known[0] is sight:
            return known[1]
        paths = frozenset(entry.path for entry in compress(sight.entries, sight.searched.tolist()))
        # Most edits leave the set of paths as it was.
        return self._trees.put(view, (sight, known[1] if known and known[1].paths == paths else Tree(paths)))[1]

    def slugs(self, snapshot: Snapshot, view: View) -> Slugs:
        sight, known = snapshot.sight(view), self._slugs.get(view)
        if known and known[0] is sight:
            return known[1]
        slugs: Slugs = {}
        for entry in compress(sight.entries, sight.searched.tolist()):
            if b"slug" in entry.packed_facts and (slug := slug_of(entry.facts)):
                address = fold(address_of(entry.path, slug))
                # One from the top is an admin's, and may also be the page of a folder of that name.
                for one in (address, f"{address}/index".lstrip("/")) if slug[0] == "/" else (address,):
                    slugs.setdefault(one, []).append(entry.path)
        return self._slugs.put(view, (sight, slugs))[1]

    def users(self, snapshot: Snapshot, view: View, mark: str) -> tuple[list[str], list[str]]:
        """The visible and the hidden notes that may use a file. Kept, since every note may use one logo."""
        known = self._users.get((view, mark))
        if not known or known[0]() is not snapshot:
            paths, users = self.tree(snapshot, view).paths, snapshot.naming(mark)
            visible, hidden = [one for one in users if one in paths], [one for one in users if one not in paths]
            known = self._users.put((view, mark), (ref(snapshot), visible, hidden))
        return known[1], known[2]

    def files(self) -> Files:
        with self._files_lock:
            if (began := time.monotonic()) > self._files.good_until:
                found = {path_of(file): file for file in self._attachments()}
                links = self._files.links if found == self._files.on_disk else Links(found)
                # A large folder is listed less often.
                self._files = Files(found, links, began + max(_LISTING_SECONDS, 50 * (time.monotonic() - began)))
            return self._files

    def _attachments(self) -> Iterator[str]:
        unvisited = [""]
        while unvisited:
            prefix = unvisited.pop()
            try:
                with os.scandir(self.folder / prefix) as found:
                    visible = [one for one in found if not one.name.startswith(".")]
                for one in visible:
                    if one.is_dir(follow_symlinks=False):
                        unvisited.append(f"{prefix}{one.name}/")
                    elif media_type(one.name) and one.is_file(follow_symlinks=False):
                        yield prefix + one.name
            except OSError as error:
                if is_shortage(error):  # or a post would go out without its images, for good
                    raise
