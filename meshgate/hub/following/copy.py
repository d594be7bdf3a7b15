"""The folder that holds a follower's copy. It lies in the node's state, so it never holds anybody's own notes."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from meshgate.config.state import write_private
from meshgate.hub.following.messages import File, Rules
from meshgate.hub.index.files import cause_of, is_note
from meshgate.hub.notebooks.types import DEFINITION


class Copy:
    """Its methods block."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Names the leader. It is first written once the copy is whole, and its time is when it last was.
        self.seal = folder / ".leader"
        self._rules = folder / ".rules"

    def open(self) -> tuple[str, float] | None:
        """The leader's identity, and when the copy last matched it. None until the first copy is done."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            return self.seal.read_text(encoding="utf-8").strip(), self.seal.stat().st_mtime
        except FileNotFoundError:
            return None

    def rules(self) -> Rules | None:
        """The leader's, as last heard."""
        try:
            return msgspec.json.decode(self._rules.read_bytes(), type=Rules)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def keep_rules(self, rules: Rules) -> None:
        if rules != self.rules():
            write_private(self._rules, msgspec.json.encode(rules))

    def confirm(self, leader: str, when: float, *, first: bool) -> None:
        if first:
            write_private(self.seal, leader.encode())
        os.utime(self.seal, (when, when))

    def change(self, removed: Iterable[str], files: Iterable[File]) -> list[str]:
        """Returns why files could not be stored. One such file does not hold back the others."""
        faults = []
        for name in removed:
            (self.folder / name).unlink(missing_ok=True)
            with suppress(OSError):  # at the first folder that is not empty
                for folder in Path(name).parents[:-1]:
                    (self.folder / folder).rmdir()
        for file in files:
            try:
                self._store(file)
            except (OSError, ValueError, OverflowError) as error:
                faults.append(f"{file.path!r} cannot be stored: {cause_of(error)}")
        return faults

    def _store(self, file: File) -> None:
        plain = all(name and name[0] != "." for name in file.path.split("/")) and is_note(file.path)
        if not (plain or file.path == DEFINITION) or (os.name == "nt" and {"\\", ":"} & set(file.path)):
            raise ValueError("it is no note's path")
        target = self.folder / file.path
        target.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=self.folder, prefix=".", suffix=".tmp")
        try:
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(file.content)
                stream.flush()
                os.fsync(descriptor)
            os.utime(draft, (file.written, file.written))  # before it can be read, as staleness may count from it
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)
