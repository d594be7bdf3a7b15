"""From a base's settings to the base. A kind that a node does not use is never imported."""

import os
from collections.abc import Callable
from hashlib import blake2b
from pathlib import Path

from meshgate.bases.base import Base
from meshgate.bases.folder import FolderBase
from meshgate.bases.watched import Probed
from meshgate.config.settings import Folder, Foreign, Settings, Trip2gHub
from meshgate.config.state import INDEX

Progress = Callable[[str, int, int], None]


def open_folder(name: str, base: Folder, current: Callable[[], Settings], progress: Progress | None) -> Base:
    settings = current()
    if base.leader:
        from meshgate.bases.follower import FollowerBase, FollowerNotebook
        from meshgate.hub.history.ledger import Ledger

        index = _index_file(name, base, settings)
        if base.forwards:
            return FollowerNotebook(base.leader, current, Ledger(settings.folder, name, base.folder), index, progress)
        return FollowerBase(base.leader, current, name, base.folder, index, progress)
    if base.writable:
        from meshgate.bases.writable import WritableBase, ledger_of

        return WritableBase(ledger_of(settings, name), _index_file(name, base, settings), progress)
    return FolderBase(name, base.folder, _index_file(name, base, settings), progress)


def open_foreign(name: str, base: Foreign) -> Probed:
    if isinstance(base, Trip2gHub):
        from meshgate.bases.trip2g.base import OwnHub

        return OwnHub(name, base)
    from meshgate.bases.mcp.base import McpBase

    return McpBase(name, base)


def _index_file(name: str, base: Folder, settings: Settings) -> Path:
    # Named for the folder as well, so that a base which is pointed elsewhere starts from nothing.
    place = os.fsencode(f"{name}/{os.path.relpath(base.folder, settings.folder)}")
    return settings.folder / INDEX / f"{blake2b(place, digest_size=8).hexdigest()}.sqlite"
