"""Tells a folder whose disk is not mounted from one whose notes were deleted. Both are empty."""

import errno
import os
from collections.abc import Collection
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

_UNMOUNTED = "it is empty, and its notes were on another disk. Mount that again; if they are gone, put any file in it"


def check_mounted(folder: Path, marks: Path, found: Collection[str] = (), *, remember: bool = True) -> frozenset[str]:
    """Raises OSError for a bare mount point, at the folder or in it. Returns the subfolders that are mounted.

    Files in `marks` name the device that last held anything in the folder, and the subfolders that were ever `found`
    on a disk of their own.
    """
    stem = marks / blake2b(os.fsencode(os.path.normpath(folder.absolute())), digest_size=8).hexdigest()
    holds_any, device, last = _holds_any(folder), str(folder.stat().st_dev), _recall(stem.with_suffix(".device"))
    if not holds_any and last not in ("", device):
        raise OSError(errno.ENODEV, _UNMOUNTED, str(folder))
    known = frozenset(filter(None, _recall(stem.with_suffix(".mounts")).split("\0")))
    mounted = frozenset(below for below in sorted(known.union(found)) if _is_mounted(folder / below))
    # Devices may be numbered anew at a boot, which must not make an outage of a folder that was emptied.
    if remember and last != (device := device if holds_any else ""):
        _note(stem.with_suffix(".device"), device)
    if remember and known != mounted:
        _note(stem.with_suffix(".mounts"), "\0".join(mounted))
    return mounted


def _is_mounted(place: Path) -> bool:
    """Of a subfolder that once was."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if os.path.ismount(place):
            return True
        if not _holds_any(place):
            raise OSError(errno.ENODEV, _UNMOUNTED, str(place))
    return False


def _holds_any(folder: Path) -> bool:
    with os.scandir(folder) as names:
        return any(names)


def _recall(mark: Path) -> str:
    with suppress(FileNotFoundError):
        return os.fsdecode(mark.read_bytes())
    return ""


def _note(mark: Path, text: str) -> None:
    with suppress(OSError):  # a full disk must not stop searches
        mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        mark.write_bytes(os.fsencode(text))
