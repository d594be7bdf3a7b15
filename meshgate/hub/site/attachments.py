"""Which files a visitor may have. A note can name any file, so being named is not enough."""

from collections.abc import Iterator
from urllib.parse import unquote

from msgspec.structs import replace

from meshgate.hub.index.unread import salvaged_marks
from meshgate.hub.media import file_marks
from meshgate.hub.notebooks.linking import name_of, typed_targets
from meshgate.hub.site.library import Library, media_type
from meshgate.hub.site.reader import Opened, Reader
from meshgate.hub.site.tree import folders_of
from meshgate.policy.facts import Facts, fold
from meshgate.policy.view import View

_EVERYTHING = View()


def attached(reader: Reader, user: Opened, target: str) -> str | None:
    """The path of the file that a link in a visible note means, if the visitor may have it."""
    # A part of a note, rendered by itself, may seem to use a file that the whole does not.
    return granted(reader, user, target) if media_type(target) and target in reader.uses(user).all else None


def granted(reader: Reader, user: Opened, target: str) -> str | None:
    """As `attached`, for a target that is known to be among the note's `Uses`."""
    path = attached_at(reader.library, target, user.note.path)
    return path if path and is_allowed(reader, user.facts, path) else None


def is_allowed(reader: Reader, user: Facts, path: str) -> bool:
    """Whether the visitor may have a file, given that this note uses it."""
    return _is_shared(reader, user, path) and not _is_withheld(reader, path)


def attached_at(library: Library, target: str, note: str) -> str | None:
    """The file that a link in this note means, whoever asks."""
    return library.files().links.resolve(target, note)


def is_served(reader: Reader, path: str) -> bool:
    """Whether the text of a visible note uses this file, and the visitor may have it."""
    if path not in reader.library.files().on_disk or _is_withheld(reader, path):
        return False
    users = filter(None, map(reader.open, _likely_users(reader, path)))
    return any(_is_shared(reader, user.facts, path) and _shows(reader, user, path) for user in users)


def _shows(reader: Reader, user: Opened, path: str) -> bool:
    return any(attached_at(reader.library, target, user.note.path) == path for target in reader.uses(user).linked)


def _is_shared(reader: Reader, user: Facts, path: str) -> bool:
    """The rules judge the file as they would the note that uses it, if that stood at the file's path."""
    return reader.view.admits(replace(user, path=path))


def _is_withheld(reader: Reader, path: str) -> bool:
    """Whether it belongs to hidden notes. A rule that spells out its whole path settles that it does not."""
    if any(path in rule.paths for rule in reader.view.own.share):
        return False
    unread = list(reader.among(reader.snapshot.unread))  # a note keeps its files while it cannot be read
    everything = [one.library.tree(one.snapshot, _EVERYTHING) for one in (reader, *unread)]
    home = next((folder for folder in reversed(folders_of(path)) if any(one.holds(folder) for one in everything)), "")
    if not any(one.tree.holds(home) for one in (reader, *unread)):
        return True
    if any(
        one.library.users(one.snapshot, one.view, mark)[1] for one in unread for mark in salvaged_marks(name_of(path))
    ):
        return True
    return any(_may_use(reader, other, path) for other in _likely_users(reader, path, hidden=True))


def _may_use(reader: Reader, hidden: str, path: str) -> bool:
    """Any mention counts, unless each is a link that leads to another file of that name."""
    if (opened := reader.unjudged(hidden)) is None:
        return True
    name, source = name_of(path), opened.note.source
    targets = [target for target in typed_targets(source) if name in fold(target)]
    elsewhere = sum(attached_at(reader.library, target, hidden) != path for target in targets)
    return max(fold(unquote(source)).count(name), len(targets)) > elsewhere


def _likely_users(reader: Reader, path: str, *, hidden: bool = False) -> Iterator[str]:
    for mark in file_marks(name_of(path)):
        yield from reader.library.users(reader.snapshot, reader.view, mark)[hidden]
