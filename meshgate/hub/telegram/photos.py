"""The images that a note embeds and a post may carry: those that the site would show the public. It blocks."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from meshgate.hub.index.entries import mention_key
from meshgate.hub.index.snapshot import Snapshot
from meshgate.hub.media import file_marks
from meshgate.hub.notes import MAX_NOTE_BYTES, Note
from meshgate.hub.site.attachments import granted, is_allowed
from meshgate.hub.site.library import Library, media_type
from meshgate.hub.site.reader import Opened, Reader
from meshgate.hub.site.uses import uses_of
from meshgate.hub.telegram.messages import MAX_PHOTOS, Photo
from meshgate.policy.facts import Facts
from meshgate.policy.view import View

_KINDS = ("image/jpeg", "image/png", "image/webp")


def embedded(note: Note) -> list[str]:
    targets = dict.fromkeys(uses_of(Opened(b"", note, False)).embedded)
    return [target for target in targets if media_type(target) in _KINDS]


class Gallery:
    def __init__(self, folder: Path, snapshot: Snapshot, view: View) -> None:
        self._reader = Reader(Library(folder), snapshot, view, "")

    def photos(self, note: Note, stale: bool, targets: list[str]) -> tuple[Photo, ...]:
        paths = (granted(self._reader, Opened(b"", note, stale), target) for target in targets)
        return tuple(self._readable(filter(None, paths)))[:MAX_PHOTOS]

    def left_to(self, lost: Snapshot, note: Facts) -> Iterator[Photo]:
        """The images that a lost note may have named, and that its post may still carry."""
        named = (path for key in lost.signs([note.path])[note.path] for path in self._by_mention.get(key, ()))
        return self._readable(path for path in named if is_allowed(self._reader, note, path))

    @cached_property
    def _by_mention(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for path in self._reader.library.files().on_disk:
            for mark in file_marks(path):
                found.setdefault(mention_key(mark), []).append(path)
        return found

    def _readable(self, paths: Iterable[str]) -> Iterator[Photo]:
        library = self._reader.library
        for path in dict.fromkeys(paths):
            with suppress(OSError, KeyError):  # removed just now
                status = (library.folder / (file := library.files().on_disk[path])).stat()
                # One that cannot be read would hold back every edit of the text.
                if 0 < status.st_size <= MAX_NOTE_BYTES and os.access(library.folder / file, os.R_OK):
                    yield Photo(file, f"{status.st_size} {status.st_mtime_ns}")
