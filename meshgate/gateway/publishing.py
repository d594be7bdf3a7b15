"""What only an admin may write in a published base: a file for those who lack it, an address or a post of others.

Names are judged, not the files that they mean today: a name may come to mean a file that is put there later.
"""

import time
from functools import cache

from msgspec.structs import replace

from meshgate.bases.folder import FolderBase
from meshgate.config.settings import Folder
from meshgate.gateway.caller import Caller
from meshgate.gateway.node import Node
from meshgate.gateway.results import quoted
from meshgate.gateway.shelf import Stored
from meshgate.gateway.widening import shown_to
from meshgate.hub.notes import parse
from meshgate.hub.site.addresses import leaves_site
from meshgate.hub.site.attachments import attached_at, is_served
from meshgate.hub.site.library import Library, address_of, slug_of
from meshgate.hub.site.reader import Opened, Reader
from meshgate.hub.site.uses import uses_of
from meshgate.policy.rules import PUBLIC
from meshgate.policy.view import Filter, View

_NOTHING = Opened(b"", parse("new.md", b""), False)


def objection(
    node: Node, writer: Caller, allowed: Filter, base: str, path: str, before: Stored | None, after: Stored
) -> str:
    """Why only an admin may make this write, if so. Blocks, and raises Failure.

    `path` is the note's in that base. `allowed` is what the writer may write in the base that it writes to.
    """
    policy, aged = node.settings.policy, (before.note, before.stale_at) if before else None
    audiences = shown_to(policy, base, path, aged, (after.note, after.stale_at), time.time())
    opened, entry = node.bases[base], node.settings.bases[base]
    assert isinstance(opened, FolderBase) and isinstance(entry, Folder)
    old, new = (Opened(one.raw, one.note, False) if one else _NOTHING for one in (before, after))
    if entry.site and leaves_site(new) not in ("", leaves_site(old)):
        return "Only an admin may set a `redirect` to another site."
    if entry.site and _takes_address(allowed, old, new):
        return "Only an admin may set a `slug` that starts with a slash, or one where you could not write a note."
    if base in node.settings.telegram and _takes_over(old, new):
        return "Only an admin may take over a Telegram post, since that replaces its text."
    if not entry.site:  # it posts to Telegram, which is for the public alone
        audiences = {one: further for one, further in audiences.items() if one == policy.filter(PUBLIC, base)}
    if not audiences or not (names := uses_of(new).all):
        return ""
    fresh = names - uses_of(old).all
    library, own = Library(entry.folder), policy.filter(writer.principal, base) or Filter(())
    reader = cache(lambda seen: Reader(library, opened.trusted_for(writer.asker), View(seen), ""))
    for name in sorted(names if any(audiences.values()) else fresh):
        # The writer must get the file too, or the answer would tell it of one that is hidden from it.
        views = {own, *(one for one, reaches_further in audiences.items() if reaches_further or name in fresh)}
        file = attached_at(library, name, path)
        if not (file and all(is_served(reader(one), file) for one in views)):
            return f"This would show the file {quoted(name)} to the note's readers, which only an admin may do."
        if name != f"/{file}":
            return f"Write {quoted('/' + file)} for {quoted(name)}, which could come to mean another file."
    return ""


def _takes_address(allowed: Filter, old: Opened, new: Opened) -> bool:
    if (slug := slug_of(new.facts)) in ("", slug_of(old.facts)):
        return False
    return slug[0] == "/" or not allowed.admits(replace(new.facts, path=f"{address_of(new.note.path, slug)}.md"))


def _takes_over(old: Opened, new: Opened) -> bool:
    from meshgate.hub.telegram.wishes import Wish

    was, now = Wish.of(old.note), Wish.of(new.note)
    return now.message_id is not None and (now.channel_id, now.message_id) != (was.channel_id, was.message_id)
