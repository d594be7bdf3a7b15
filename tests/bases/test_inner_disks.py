"""A disk that is really mounted inside a base, under a running node."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

from meshgate.hub.history.versions import open_history
from tests.disks import run_with_disk
from tests.nodes import Mesh, eventually, hits, statuses, text


def come_and_go(disk, folder):
    def finds(*paths):
        def check():
            result = node.search()
            assert (statuses(result), sorted(hits(result))) == ({"kb": "ok"}, [f"kb:{path}" for path in paths])

        eventually(check)

    def is_down():
        assert statuses(node.search()) == {"kb": "error"}

    def mount():
        subprocess.run(["mount", "--bind", disk, inner], check=True)

    def unmount():
        subprocess.run(["umount", "--lazy", inner], check=True)

    (disk / "far.md").write_text("walrus")
    with Mesh(folder) as mesh:
        node = mesh.node("a", bases={"kb": {"folder": "kb", "writable": True}})
        node.policy("owner", "kb", {"to": ["agent:owner"], "access": "write"})
        node.note("near.md", "walrus")
        (inner := node.folder / "kb/deep/disk").mkdir(parents=True)
        mount()
        (media := node.folder / "kb/media").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", media], check=True)
        (media / "photo.png").touch()
        mesh.start()
        subprocess.run(["umount", "--lazy", media], check=True)  # it held no note, so it is never missed
        finds("deep/disk/far.md", "near.md")

        unmount()
        assert "log says why" in text(node.call("note_html", path="deep/disk/far.md"))
        eventually(is_down)
        node.kill()
        node.start()
        eventually(is_down)
        mount()
        finds("deep/disk/far.md", "near.md")
        with closing(open_history(node.folder)) as history:
            assert history.execute("SELECT event FROM note_versions").fetchall() == [("create",)] * 2

        unmount()
        eventually(is_down)
        inner.rmdir()
        finds("near.md")
        inner.mkdir()
        node.note("new.md", "walrus")
        finds("near.md", "new.md")


def test_an_unmounted_subfolder_is_an_outage_until_it_is_mounted_or_removed(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    run_with_disk(disk, __name__, disk, tmp_path)


if __name__ == "__main__":
    come_and_go(*map(Path, sys.argv[1:]))
