"""Finding and reading the notes of a folder.

No symbolic link is followed. One that leads out must not be, and one that stays inside leads to a note that is
found under its own path anyway, which is the path that the policy's rules were written for.
"""

import errno
import os
import stat
import time
import unicodedata
from collections.abc import Collection, Container, Iterable
from itertools import accumulate
from pathlib import Path

from meshgate.hub.notes import MAX_NOTE_BYTES

Stamp = int  # changes whenever the file does
UNSETTLED: Stamp = -1  # no hash has this value

_SUFFIXES = (".md", ".markdown")
_DISK_LOST = (errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.EHOSTDOWN, errno.ETIMEDOUT, errno.ENODEV)
_CAREFULLY = os.O_RDONLY | sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


class Listing:
    """The notes at or under some places in a folder, or in all of it. Raises OSError if the folder cannot be read."""

    def __init__(self, folder: Path, places: Iterable[str] | None = None) -> None:
        self.notes: dict[str, tuple[str, Stamp]] = {}  # by path: the name on disk, and its stamp
        self.problems: dict[str, str] = {}
        self.subfolders: set[str] = set()
        self.mounts: set[str] = set()  # subfolders with notes, on another device than their parent
        self.links: set[str] = set()
        self._folder = folder
        self._unvisited: list[str] = []
        self._device, _ = identity(folder)
        if places is None:
            self._list("")
        else:
            for place in places:
                if all(name and name[0] != "." for name in place.split("/")) and _is_direct(folder, place):
                    self._visit(place)
        while self._unvisited:
            below = self._unvisited.pop()
            try:
                self._list(below + "/")
                self.subfolders.add(below)
            except OSError as error:
                self._report(below, error, is_folder=True)
        self.mounts = {one for one in self.mounts if within([one], self.notes)}

    def _list(self, prefix: str) -> None:
        for name in os.listdir(self._folder / prefix):  # noqa: PTH208 - a Path for each file would double a restart
            if not name.startswith("."):
                self._visit(prefix + name)

    def _visit(self, file: str) -> None:
        try:
            status = os.lstat(f"{self._folder}/{file}")
        except OSError as error:
            self._report(file, error, is_folder=not is_note(file))
            return
        if (shown := file.encode(errors="replace").decode()) != file:
            if stat.S_ISDIR(status.st_mode) or is_note(file):
                self.problems[path_of(shown)] = "its name is not UTF-8"
        elif stat.S_ISDIR(status.st_mode):
            self._unvisited.append(file)
            if status.st_dev != self._device and os.path.ismount(f"{self._folder}/{file}"):
                self.mounts.add(file)
        elif stat.S_ISLNK(status.st_mode):
            self.links.add(file)
        elif stat.S_ISREG(status.st_mode) and is_note(file):
            path = path_of(file)
            if path in self.notes and self.notes[path][0] != file:
                self.problems[path] = "two files have this name, in different Unicode forms; only one is served"
                if file != path:
                    return
            self.notes[path] = (file, _stamp(status))

    def _report(self, file: str, error: OSError, *, is_folder: bool) -> None:
        if is_shortage(error) or (is_folder and error.errno in _DISK_LOST):
            raise error
        if not is_gone(error):
            self.problems[path_of(file)] = cause_of(error)


def is_note(file: str) -> bool:
    return file.lower().endswith(_SUFFIXES)


def path_of(file: str) -> str:
    return unicodedata.normalize("NFC", file)


def within(places: Collection[str] | None, paths: Collection[str]) -> Collection[str]:
    """The paths that are at or under one of the places."""
    if places is None:
        return paths
    wanted = set(map(path_of, places))
    folders = tuple(place + "/" for place in wanted if place not in paths)
    found = [place for place in wanted if place in paths]
    return found + [path for path in paths if path.startswith(folders)] if folders else found


def is_under(path: str, places: Container[str]) -> bool:
    """Whether the path is one of the places, or lies in one."""
    return any(place in places for place in accumulate(path.split("/"), "{}/{}".format))


def identity(folder: Path) -> tuple[int, int]:
    """Changes when another folder takes this one's place. Raises OSError unless it can be listed and entered."""
    with os.scandir(f"{folder}/."):
        status = folder.stat()
    return status.st_dev, status.st_ino


def read_file(folder: Path, file: str) -> tuple[bytes, Stamp, float]:
    """A note's bytes, its stamp and when it was last written. Past the size limit, only enough to show that."""
    if not _is_direct(folder, file):
        raise FileNotFoundError(errno.ENOENT, "it is behind a link")
    with open(f"{folder}/{file}", "rb", opener=lambda name, _: os.open(name, _CAREFULLY)) as stream:
        status = os.fstat(stream.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise FileNotFoundError(errno.ENOENT, "it is not a regular file")
        # A file's clock moves in ticks, so a second write within the same tick would leave the same stamp.
        tick = 0.02 if status.st_mtime_ns % 10**9 else 2.0
        settled = all(abs(time.time() - moment) > tick for moment in (status.st_mtime, status.st_ctime))
        raw = stream.read(min(status.st_size, MAX_NOTE_BYTES + 1))
    return raw, _stamp(status) if settled else UNSETTLED, status.st_mtime


def is_gone(error: Exception) -> bool:
    """Whether no note is there any longer: nothing is, or a folder or a link has taken its place."""
    return isinstance(error, OSError) and error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP)


def is_shortage(error: Exception) -> bool:
    """Whether the process lacked files or memory. That says nothing of a note, and must not drop it from answers."""
    return isinstance(error, MemoryError) or getattr(error, "errno", 0) in (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def cause_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _stamp(status: os.stat_result) -> Stamp:
    # The change time catches a tool that puts the modification time back.
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))  # alike in every process


def _is_direct(folder: Path, file: str) -> bool:
    """Whether none of the folders on the way to the file is a link."""
    way = str(folder)
    for name in file.split("/")[:-1]:
        way += "/" + name
        if os.path.islink(way):  # noqa: PTH114
            return False
    return True
