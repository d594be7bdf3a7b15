"""One look at a channel: which posts become due, which are held back, and which need a job."""

import math
import sqlite3
from collections.abc import Callable

from meshgate.config.database import transaction
from meshgate.config.models import ChannelEntry
from meshgate.hub.automation.jobs import Order
from meshgate.hub.telegram import posts
from meshgate.hub.telegram.markup import Unfit
from meshgate.hub.telegram.messages import digest
from meshgate.hub.telegram.posts import Post
from meshgate.hub.telegram.shelf import Draft, Shelf
from meshgate.hub.telegram.wishes import PREFIX

KIND = "telegram"
BURST, BURST_SECONDS = 10, 600  # more unscheduled posts than this are likelier an import than news
OVERDUE = 86_400  # seconds; a note that first turns up this long after its time is an old one
SETTLE = 0.5  # seconds for a save to end, and for every worker to see it
PHOTOS_SECONDS = 60  # between looks at images, which are not in the index
ATTEMPTS = 1000  # at most a minute apart

HELD = (
    "Not posted, because {}. To post one, add `" + PREFIX + "retry: 1` to it, or raise that number. "
    "To post them all, give the channel `backlog: true`"
)


class Look:
    def __init__(self, database: sqlite3.Connection, shelf: Shelf, channel: ChannelEntry, now: float) -> None:
        self._database, self._shelf, self._channel, self._now = database, shelf, channel, now
        self._posts: dict[str, Post] = {}
        self._held: dict[str, list[str]] = {}
        self.next_time = math.inf  # when the next look is needed, if nothing changes

    def run(self, enqueue: Callable[[list[Order]], None], is_ours: Callable[[str], bool]) -> None:
        """`is_ours` gives a name to one replica only."""
        shelf, channel = self._shelf, self._channel
        read = ((path, shelf.draft(path)) for path in shelf.asking())
        drafts = {path: draft for path, draft in read if draft and draft.wish.is_for(channel)}
        with transaction(self._database):
            self._posts = posts.posts_in(self._database, shelf.base, channel.chat)
            self._match(drafts)
            for post in self._ripe(drafts):
                ours = is_ours(f"{KIND}:{digest(post.label, drafts[post.path].wish.retry)}")
                self._change(post, state="due" if ours else "theirs", retry=drafts[post.path].wish.retry, planned="")
        needs = [(post, need) for post in self._posts.values() if (need := self._need(post, post.path in drafts))]
        needs = sorted(((post, need) for post, need in needs if need != post.planned), key=lambda one: one[0].since)
        if shelf.galleries:
            self.next_time = min(self.next_time, self._now + PHOTOS_SECONDS)
        # Jobs first: after a kill in between, one is made twice, and the second finds nothing to do.
        enqueue([*self._notices(), *(self._order(post) for post, _ in needs)])
        with transaction(self._database):
            for post, need in needs:
                self._change(post, planned=need)

    def _match(self, drafts: dict[str, Draft]) -> None:
        """Gives each note its post: the one from before it was moved, or a new one."""
        there = [self._shelf.snapshot, *self._shelf.snapshot.unread]
        orphans = {
            post.source: post for path, post in self._posts.items() if not any(some.entry(path) for some in there)
        }
        for path, draft in drafts.items():
            source = digest(draft.note.body)
            if path not in self._posts:
                if post := orphans.pop(source, None):
                    self._change(self._posts.pop(post.path), path=path)
                self._posts[path] = post or posts.add(self._database, self._shelf.base, self._channel.chat, path)
            if (post := self._posts[path]).source != source:
                self._change(post, source=source)
            named = draft.wish.message_in(post.chat)
            adopts = named and post.state != "posted" and self._shelf.is_public(draft)
            if adopts and all(other.message_id != named for other in self._posts.values()):
                self._change(post, state="posted", message_id=named, sent="", photos="[]")

    def _ripe(self, drafts: dict[str, Draft]) -> list[Post]:
        """The posts that become due now."""
        channel = self._channel
        is_new = posts.is_new_channel(
            self._database, self._shelf.base, channel.chat, digest(sorted(channel.tags), sorted(channel.instant_tags))
        )
        expected, sudden = list[Post](), list[Post]()
        for path, draft in drafts.items():
            post = self._posts[path]
            if post.state in ("posted", "theirs"):
                continue
            asked = draft.wish.retry not in ("", post.retry) and post.state in ("held", "sending")
            if post.state == "sending" and not asked:
                continue
            try:
                at = draft.wish.time_for(channel, self._shelf.config.timezone)
            except Unfit:
                continue
            if at and at > self._now:
                self.next_time = min(self.next_time, at)
                if post.state != "scheduled":
                    self._change(post, state="scheduled")
            elif post.state == "due" or (post.state == "held" and not (asked or channel.backlog)):
                continue
            elif post.state == "waiting" and not channel.backlog and is_new:
                self._hold(post, draft, "these notes were there before the channel or its tags")
            elif post.state == "waiting" and not channel.backlog and at and at < self._now - OVERDUE:
                self._hold(post, draft, "their time was over a day ago")
            elif not self._shelf.is_public(draft):
                if post.state == "scheduled":  # it has missed its time, so it is no longer expected
                    self._change(post, state="waiting")
            else:
                self._change(post, since=at or self._now)
                (sudden if post.state == "waiting" and not channel.backlog else expected).append(post)
        recent = (post for post in self._posts.values() if post.since > self._now - BURST_SECONDS)
        if len(sudden) + sum(post.state in ("due", "sending", "posted") for post in recent) <= BURST:
            return expected + sudden
        for post in sudden:
            self._hold(post, drafts[post.path], f"over {BURST} notes came within {BURST_SECONDS // 60} minutes")
        return expected

    def _need(self, post: Post, is_tagged: bool) -> str:
        """A digest of the work that a post needs, or of why it cannot be done. Empty when all is well."""
        if post.state != "posted" and not (is_tagged and post.state in ("waiting", "scheduled", "due")):
            return self._settled(post)
        config = self._shelf.config
        try:
            if post.state != "posted" and (draft := self._shelf.draft(post.path)):
                draft.wish.time_for(self._channel, config.timezone)
            wanted = digest(self._shelf.message(post, self._posts))
        except Unfit as fault:
            return digest(post.state, str(fault))
        if post.state in ("waiting", "scheduled") or (post.state == "posted" and wanted == post.sent):
            return self._settled(post)
        return digest(wanted, config.token, config.api_url)

    def _settled(self, post: Post) -> str:
        if post.planned and post.state != "sending":  # a post that is refused goes back to `due`, with its job
            self._change(post, planned="")
        return ""

    def _hold(self, post: Post, draft: Draft, reason: str) -> None:
        self._change(post, state="held", retry=draft.wish.retry)
        self._held.setdefault(reason, []).append(post.path)

    def _notices(self) -> list[Order]:
        key = f"{self._shelf.base} to {self._channel.chat}"
        return [Order(KIND, {"changes": paths, "held": HELD.format(why)}, key=key) for why, paths in self._held.items()]

    def _order(self, post: Post) -> Order:
        return Order(
            KIND,
            {"post": post.id, "base": post.base},
            queue=f"{KIND} {post.chat}",
            key=post.label,
            priority=post.state == "posted",  # a withdrawal must not wait behind a backlog
            run_at=self._now + SETTLE,
            attempts=ATTEMPTS,
            mode="queue_one",
            concurrency=1,
        )

    def _change(self, post: Post, **values: object) -> None:
        posts.change(self._database, post, **values)
