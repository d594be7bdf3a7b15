"""A base at one moment, as the public sees it. Every word of a post comes through here. Its methods block."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from meshgate.config.models import TelegramEntry
from meshgate.hub.index.entries import Entry, is_stale
from meshgate.hub.index.files import cause_of, identity, is_gone, read_file
from meshgate.hub.index.snapshot import Snapshot
from meshgate.hub.notes import BadNote, Note, parse
from meshgate.hub.telegram.markup import Blank, Unfit, compose
from meshgate.hub.telegram.messages import BLANK, Message, Photo, fitted, is_caption, is_overdue
from meshgate.hub.telegram.posts import Post
from meshgate.hub.telegram.wishes import PREFIX, Wish
from meshgate.policy.facts import field_name
from meshgate.policy.view import View

if TYPE_CHECKING:
    from meshgate.hub.telegram.photos import Gallery


def withdrawal(config: TelegramEntry, post: Post) -> Message:
    html, places = compose(config.withdrawn, lambda _: None), len(post.album)
    return Message(html if not places or is_caption(html) else "", False, (BLANK,) * places)


@dataclass(frozen=True)
class Draft:
    note: Note
    wish: Wish
    stale_at: float | None

    @cached_property
    def images(self) -> list[str]:
        """As the note names them."""
        if "![" not in self.note.body:
            return []
        from meshgate.hub.telegram.photos import embedded

        return embedded(self.note)


@dataclass
class Memory:
    """Spares a look at a base the work that the last one did."""

    asking: dict[str, tuple[Entry, bool]] = field(default_factory=dict)
    drafts: dict[str, tuple[Entry, Draft]] = field(default_factory=dict)
    composed: dict[int, tuple[Draft, dict[str, str | None], str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Shelf:
    base: str
    folder: Path
    config: TelegramEntry
    snapshot: Snapshot
    view: View | None  # None when the public has no part in the base
    page_url: Callable[[str], str | None]
    memory: Memory = field(default_factory=Memory)
    galleries: dict[View, "Gallery"] = field(default_factory=dict)  # empty until a post has an image

    def asking(self) -> list[str]:
        """The paths of the notes that have Telegram tags, public or not."""
        before, now, key = self.memory.asking, {}, field_name(f"{PREFIX}tags")
        for path, slot in self.snapshot.slots.items():
            entry, known = self.snapshot.entries[slot], before.get(path)
            now[path] = known if known and known[0] is entry else (entry, key in (entry.facts.fields or ()))
        self.memory.asking = now
        for path in self.memory.drafts.keys() - now.keys():
            del self.memory.drafts[path]
        return sorted(path for path, (_, asks) in now.items() if asks)

    def draft(self, path: str) -> Draft | None:
        """The note as it is on disk, or None if it is gone or unreadable. Raises OSError if the folder is gone."""
        if (entry := self.snapshot.entry(path)) is None:
            return None
        if (known := self.memory.drafts.get(path)) and known[0] is entry:
            return known[1]
        try:
            raw, _, written = read_file(self.folder, entry.file)
            note = parse(path, raw)
        except (OSError, BadNote) as error:
            if isinstance(error, OSError) and not is_gone(error):
                raise OSError(f"{path}: {cause_of(error)}") from None
            identity(self.folder)
            return None
        self.memory.drafts[path] = entry, (draft := Draft(note, Wish.of(note), note.stale_at(written)))
        return draft

    def is_public(self, draft: Draft) -> bool:
        return bool(self.view and self.view.admits(draft.note.facts(is_stale(draft.stale_at, time.time()))))

    def message(self, post: Post, channel: Mapping[str, Post]) -> Message:
        """What the post should show now. `channel` holds its fellows by path. Raises Unfit."""
        draft, view, is_posted = self.draft(post.path), self.view, post.state == "posted"
        if not (draft and view and self.is_public(draft)):
            if self._may_stay(post):
                raise Unfit("its note can no longer be read; the node's log says why")
            if is_posted:
                return withdrawal(self.config, post)
            raise Unfit("`public` may not read it; share it with `public` in a policy, or remove its Telegram tags")
        photos = self._photos(draft, view)
        try:
            html = self._html(post, channel, draft, view, bool(photos))
            return fitted(Message(html, draft.wish.preview, photos), len(post.album) if is_posted else None)
        except Unfit as fault:
            # Its text was deleted, or else it would keep its last form, with a photo that it may no longer show.
            if is_posted and (isinstance(fault, Blank) or is_overdue(post.album.values(), photos)):
                return withdrawal(self.config, post)
            raise

    def _may_stay(self, post: Post) -> bool:
        """Whether its note is lost, and the public may still have that and its photos, as they were last known."""
        lost, view = self.snapshot.lost, self.view
        if not (lost and view and (entry := lost.entry(post.path)) and view.admits(entry.facts)):
            return False
        return not (post.album and is_overdue(post.album.values(), self._gallery(view).left_to(lost, entry.facts)))

    def _html(self, post: Post, channel: Mapping[str, Post], draft: Draft, view: View, has_photos: bool) -> str:
        def link(target: str) -> str | None:
            path = self.snapshot.sight(view).linked().resolve(target, post.path)
            if path is None or path == post.path:
                return path and ""
            other = channel.get(path)
            return other.url if other and other.state == "posted" else self.page_url(path) or ""

        known = self.memory.composed.get(post.id)
        if not (known and known[0] is draft and all(link(target) == was for target, was in known[1].items())):
            links: dict[str, str | None] = {}
            try:
                html = compose(draft.note.body, lambda target: links.setdefault(target, link(target)))
            except Blank:
                if has_photos:
                    return ""
                raise
            known = self.memory.composed[post.id] = draft, links, html
        return known[2]

    def _photos(self, draft: Draft, view: View) -> tuple[Photo, ...]:
        if not draft.images:
            return ()
        return self._gallery(view).photos(draft.note, is_stale(draft.stale_at, time.time()), draft.images)

    def _gallery(self, view: View) -> "Gallery":
        if view not in self.galleries:
            from meshgate.hub.telegram.photos import Gallery

            self.galleries[view] = Gallery(self.folder, self.snapshot, view)
        return self.galleries[view]
