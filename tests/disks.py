"""Mounting without root: a link that leads to one of two real file systems, or a namespace of one's own."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def other_disk(folder):
    """Mounts a disk over the empty `folder`, and gives a function that mounts or unmounts it."""
    if not os.access("/dev/shm", os.W_OK) or Path("/dev/shm").stat().st_dev == folder.stat().st_dev:
        pytest.skip("needs /dev/shm as a second file system")
    bare = folder.rename(folder.with_name("mount-point"))
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disk:

        def mount(mounted):
            folder.unlink(missing_ok=True)
            folder.symlink_to(disk if mounted else bare)

        mount(True)
        yield mount


def run_with_disk(folder, module, *arguments):
    """Runs a test module in a process that may mount, and has a disk of 4 MB on `folder`."""
    private = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@"', folder]
    if sys.platform != "linux" or subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a tmpfs of its own")
    words = [*private, sys.executable, "-m", module, *arguments]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60, cwd=Path(__file__).parents[1])
    assert done.returncode == 0, done.stderr
