"""Adds a paired node to a folder: its keys, its file and the rules that share with it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from meshgate.config import keys
from meshgate.config.files import list_files, name_of
from meshgate.config.keystore import KeyStore
from meshgate.config.load import Loader
from meshgate.config.settings import Key, Settings
from meshgate.config.state import state_folder
from meshgate.config.urls import is_exposed
from meshgate.config.writing import literal, quoted, remove, save, write_share


def pairing_lock(folder: Path, seconds: float) -> FileLock:
    """Two pairings at once could take one name, or use one invite."""
    return FileLock(state_folder(folder) / "pairing.lock", seconds, mode=0o600)


def holder_of(settings: Settings, name: str) -> str | None:
    """What already has this name."""
    files = (path for path in list_files(settings.folder).peers if name_of(path).casefold() == name.casefold())
    return "a base" if name in settings.bases else next((f"peers/{path.name}" for path in files), None)


def keep_keys(folder: Path, name: str, pairing: str, secrets: Iterable[bytes]) -> None:
    """The inbound and the outbound secret. They open nothing until a peer's file has this `pairing`."""
    with KeyStore(folder).edit() as pairings:
        for other, held in list(pairings.items()):
            if any(slot.replaces == pairing for slot in held.slots.values()):
                del pairings[other]
        for side, secret in zip(keys.SIDES, secrets, strict=True):
            keys.put(pairings, name, side, keys.Slot(Key.shared(secret), time.time(), pairing))


def kept_keys(folder: Path, pairing: str) -> tuple[bytes, bytes] | None:
    for held in KeyStore(folder).read().values():
        slots = (held.slots.get(side) for side in keys.SIDES)
        if len(found := [slot.key.secret for slot in slots if slot and slot.key and slot.replaces == pairing]) == 2:
            return found[0], found[1]
    return None


@dataclass(frozen=True)
class Newcomer:
    name: str
    pairing: str
    url: str | None
    shares: tuple[str, ...]
    ca: Path | None = None

    @contextmanager
    def written(self, folder: Path) -> Iterator[list[str]]:
        """Gives the new files, the peer's first. They are removed if the config fails with them, or the block does."""
        files = [f"peers/{self.name}.yaml"]
        try:
            save(folder / files[0], self._text())
            for glob in self.shares:
                files.append(write_share(folder, f"peer:{self.name}", glob))
            Loader(folder, pairing=True).settings()
            yield files
        except BaseException:
            remove(folder, files[::-1])
            raise

    def _text(self) -> str:
        lines = ["# Paired by invite. Its keys are in the key store.", f"pairing: {quoted(self.pairing)}"]
        lines.append(f"url: {quoted(literal(self.url))}" if self.url else "# url: https://kb.example.org/mcp")
        if self.url and is_exposed(self.url):
            lines.append("insecure: true")
        if self.ca:
            lines.append(f"ca: {quoted(literal(self.ca))}")
        return "\n".join(lines) + "\n"
