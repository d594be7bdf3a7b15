"""What the replicas of a node have in common. Without `state`, nothing below this file is imported."""

import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from meshgate.config.document import read_document
from meshgate.config.files import list_files
from meshgate.config.problems import ConfigError
from meshgate.config.references import References
from meshgate.config.state import STATE
from meshgate.extras import MissingExtra, lacking

if TYPE_CHECKING:
    from meshgate.config.shared.store import Store

ADDRESS = f"{STATE}/state.url"  # as the node last served with it, for a shell that lacks the node's environment

Missing = Literal["restore", "remove"]  # the owner's word on shared files that went while the node was stopped


@cache
def open_store(folder: Path, node: str, url: str) -> "Store":
    if lack := lacking("redis", "`state`"):
        raise MissingExtra(lack)
    from meshgate.config.shared.store import Store

    return Store(folder, node, url)


def store_of(folder: Path) -> "Store | None":
    """Reads no more of the config than it must, so that a revocation spreads while the rest is broken."""
    folder = folder.resolve()
    for path in list_files(folder).main[:1]:
        with suppress(ConfigError, ValueError):
            document, fill = read_document(folder, path), References(folder).fill
            data = document.data
            if data.get("state"):
                node = unicodedata.normalize("NFC", fill(str(data.get("node"))))
                return open_store(folder, node, fill(str(data["state"])))
            if data and not document.problems:
                return None
    with suppress(FileNotFoundError):
        return open_store(folder, *(folder / ADDRESS).read_text().split("\n", 1))
    return None


@contextmanager
def turn(folder: Path, *, offline: bool = False, files: Collection[str] = ()) -> Iterator[None]:
    """Around a change of keys, tokens or invites: it starts from the latest, and holds for all replicas when it ends.

    `files` are the config files that it writes or removes. Raises OSError when the store is away: before the block,
    or, with `offline`, after it.
    """
    if (store := store_of(folder)) is None:
        yield
    else:
        with store.turn(offline=offline, files=files):
            yield
