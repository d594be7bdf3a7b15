"""Tells a keeper when to look at its folder again."""

import logging
import os
import sys
import time
from pathlib import Path

from meshgate.hub.index.files import identity
from meshgate.hub.index.keeper import Keeper

log = logging.getLogger(__name__)

TICK = 0.2  # seconds between checks that the folder is still there
RESCAN = 30.0  # for changes that raise no event: on a network share, or a note going stale
POLL = 2.0  # when the system will not watch the folder


def follow(keeper: Keeper) -> None:
    """Blocks until the keeper is stopped."""
    warned = False
    while not keeper.stop.is_set():
        if keeper.fault:
            if not keeper.stop.wait(TICK):
                keeper.update()
            continue
        subfolders = keeper.subfolders
        try:
            _watch(keeper, subfolders)
        except Exception as error:  # whatever it is, the index must not stand still
            keeper.update()
            if not keeper.fault and keeper.subfolders == subfolders:  # or else a folder had just gone
                if not warned:
                    log.warning("cannot watch %s (%s); looking for changes every %g s", keeper.folder, error, POLL)
                warned = True
                keeper.stop.wait(POLL)


def _watch(keeper: Keeper, subfolders: frozenset[str]) -> None:
    """Returns when the watch has to be set up anew."""
    import watchfiles  # only now, so that it does not delay the first answer

    logging.getLogger("watchfiles").setLevel(logging.WARNING)  # it announces every change
    folder = keeper.folder.resolve()
    watched, rescan_at = _disks(keeper), 0.0  # the first rescan covers the time before the watch began
    # On Linux a recursive watch walks the tree itself: into .git and through links, whose names it then reports.
    one_by_one = sys.platform == "linux"
    for changes in watchfiles.watch(
        folder,
        *(folder / below for below in subfolders if one_by_one),
        recursive=not one_by_one,
        watch_filter=None,
        debounce=200,
        step=25,
        stop_event=keeper.stop,
        rust_timeout=int(TICK * 1000),
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        places = {Path(os.path.relpath(changed, folder)).as_posix() for _, changed in changes}
        replaced = "." in places or _disks(keeper) != watched or not places.isdisjoint(subfolders)
        if places := {place for place in places if "/." not in "/" + place}:
            keeper.update(places)
        began = time.monotonic()
        if replaced or began >= rescan_at:
            keeper.update()
            # Rescans take at most a hundredth of the time, however large the folder.
            rescan_at = time.monotonic() + max(RESCAN, 100 * (time.monotonic() - began))
        if replaced or keeper.fault or keeper.subfolders != subfolders:
            return


def _disks(keeper: Keeper) -> tuple[object, ...]:
    """Changes when the folder is replaced, or a disk is unmounted. Neither raises an event."""
    return identity(keeper.folder), {below: os.path.ismount(keeper.folder / below) for below in keeper.mounts}
