"""A folder's own copy of the shared record: the same files that a node without `state` keeps."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from meshgate.config import invites, keystore
from meshgate.config.files import Stamp, stamp
from meshgate.config.sealing import Master
from meshgate.config.shared.record import IDENTITY, INVITES, KEYS, LEAD, Record, is_config
from meshgate.config.state import STATE, write_private

log = logging.getLogger(__name__)

_TABLES = {KEYS: keystore.FILE, INVITES: invites.FILE}  # sealed files, of which each member is an entry
_FILES = (IDENTITY, f"{STATE}/sessions.salt")
_FOLDERS = (f"{STATE}/tokens", f"{STATE}/tickets")
_NO_FILE = (*_TABLES, LEAD)


def stamps(folder: Path, record: Record) -> list[Stamp]:
    return [stamp(folder / name) for name in (*_TABLES.values(), *_FILES, *_FOLDERS, *filter(is_config, record))]


def read(folder: Path, master: Master, known: Iterable[str]) -> dict[str, bytes]:
    """What is gone of `known` is given as empty. A table that is gone as a whole was lost, and is left out."""
    found, known = dict[str, bytes](), set(known)
    for prefix, file in _TABLES.items():
        with suppress(FileNotFoundError):
            table = msgspec.json.decode(master.unseal((folder / file).read_bytes()), type=dict[str, msgspec.Raw])
            found |= {name: b"" for name in known if name.startswith(prefix)}
            found |= {prefix + name: bytes(value) for name, value in table.items()}
    listed = (f"{part}/{path.name}" for part in _FOLDERS for path in (folder / part).glob("[!.]*"))
    for name in {*_FILES, *listed, *(name for name in known if not name.startswith(_NO_FILE))}:
        try:
            found[name] = (folder / name).read_bytes()
        except FileNotFoundError:
            found[name] = b""
    return found


def write(folder: Path, master: Master, found: Mapping[str, bytes], record: Record) -> Record:
    """Returns the part of the record that is on disk now."""
    due = {name for name, entry in record.items() if entry.value != found.get(name, b"")}
    for prefix, file in _TABLES.items():
        if any(name.startswith(prefix) for name in due):
            mine = {name: entry.value for name, entry in record.items() if name.startswith(prefix) and entry.value}
            table = {name.removeprefix(prefix): msgspec.Raw(value) for name, value in mine.items()}
            write_private(folder / file, master.seal(msgspec.json.encode(table)))
    written = dict(record)
    for name in sorted(name for name in due if not name.startswith(_NO_FILE)):
        try:
            if record[name].value:
                (folder / name).parent.mkdir(mode=0o700, exist_ok=True)
                write_private(folder / name, record[name].value)
            else:
                (folder / name).unlink(missing_ok=True)
                if is_config(name):
                    log.warning("%s was removed on another replica, and so is removed here", name)
        except OSError as error:
            if not is_config(name):
                raise
            # A config folder that is read-only must not hold up a revocation.
            log.error("%s was changed on another replica, and cannot be written here (%s)", name, error.strerror)
            del written[name]
    return written
