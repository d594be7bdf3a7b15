"""Notes that are there, and that the index leaves out."""

import errno

import pytest

from meshgate.hub.index import workers
from meshgate.hub.index.keeper import Keeper
from meshgate.hub.notes import MAX_NOTE_BYTES
from meshgate.hub.site.attachments import is_served
from meshgate.hub.site.library import Library
from meshgate.hub.site.reader import Reader
from meshgate.policy.view import Filter, Selector, View
from tests.nodes import eventually, hits, text

PUBLIC = View(Filter((Selector.of(excepted=["**/secret.md"]),)))
FILES = ("chart.png", "café.png", "hr/pay.png", "logo.png")
SECRET = "Café ![[chart.png]] ![[café.png]]"
SAVED = {
    "latin": SECRET.encode("cp1252"),
    "utf16": SECRET.encode("utf-16"),
    "huge": SECRET.encode() + b" " * MAX_NOTE_BYTES,
    "refused": SECRET.encode() + b".",
}


@pytest.mark.parametrize("places", [None, ["secret.md", "hr", "other.md"]])
@pytest.mark.parametrize("fault", SAVED)
def test_a_hidden_note_keeps_its_files_while_it_cannot_be_read(tmp_path, monkeypatch, fault, places):
    (folder := tmp_path / "kb").joinpath("hr").mkdir(parents=True)
    notes = {"open.md": " ".join(f"![[{file}]]" for file in FILES), "other.md": "![[logo.png]]"}
    for path, content in (dict.fromkeys(FILES, "") | notes | {"secret.md": SECRET, "hr/secret.md": "Pay"}).items():
        (folder / path).write_text(content)

    def started():
        keeper = Keeper("kb", folder, tmp_path / "index/kb.sqlite", lambda *_: None)
        keeper.update()
        return keeper

    def served(keeper):
        assert not keeper.fault
        return [file for file in FILES if is_served(Reader(Library(folder), keeper.snapshot, PUBLIC, ""), file)]

    def refusing(folder, file, real=workers.read_file):
        if file != "open.md":
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(folder, file)

    keeper = started()
    assert served(keeper) == ["logo.png"]
    (folder / "secret.md").write_bytes(SAVED[fault])
    (folder / "hr/secret.md").write_bytes(b"Pay \xff")
    (folder / "other.md").write_bytes(b"![[logo.png]] \xff")  # a public one closes nothing
    if fault == "refused":
        monkeypatch.setattr(workers, "read_file", refusing)
    keeper.update(places)
    assert list(keeper.snapshot.slots) == ["open.md"]
    assert served(keeper) == served(started()) == ["logo.png"]
    monkeypatch.setattr(workers, "read_file", refusing)
    keeper.update(places)
    assert served(keeper) == ["logo.png"]
    (folder / "secret.md").unlink()
    (folder / "hr/secret.md").unlink()
    keeper.update(places)
    assert served(keeper) == list(FILES)


@pytest.mark.usefixtures("bound_by_permissions")
def test_a_lost_note_is_an_outage_to_those_who_saw_it_and_absent_to_the_rest(mesh):
    node = mesh.node("hub", bases={"kb": {"folder": "kb", "writable": True, "site": True}})
    node.policy("public", "kb", {"to": ["public"], "paths": ["**/README.md"]})
    for path in ("README.md", "open/w.md", "team/x.md", "never/y.md"):
        node.note(path, f"---\nslug: tusk-{path[0]}\n---\nA walrus.")
    node.note("hr/slip.md", "---\ntitle: a: b: [\n---\n")
    node.note("hr/latin.md", b"caf\xe9")
    shut = [node.folder / "kb" / path for path in ("never", "open/w.md", "team")]
    shut[0].chmod(0)
    mesh.start()
    try:
        for path in shut:
            path.chmod(0)

        def check():
            assert hits(node.search("walrus")) == ["kb:README.md"]
            assert all("may well exist" in text(node.call("note_html", path=one)) for one in ("open/w", "x"))

        eventually(check)
        for token, is_missed in ((node.token, True), (None, False)):
            asked = {"notebook_search": {"query": "walrus"}, "notebook_describe": {"notebook": "kb"}}
            for tool, given in (asked | {"notebook_list": {}, "notebooks_list": {}}).items():
                answer = node.call(tool, token, **given)
                assert answer["structuredContent"]["partial"] == ("is partial" in text(answer)) == is_missed
            for page in ("open/w", "open/tusk-o", "team/x", "team/", "team", "hr/latin"):
                headers = {"Authorization": f"Bearer {token}"} if token else {}
                assert node.request("GET", f"/kb/{page}", headers=headers)[0] == (503 if is_missed else 404)
            for note in ("/open/w", "/team/x", "/hr/latin"):
                answer = node.call("notebook_read", token, notebook="kb", id=note)
                assert text(answer).startswith("unavailable" if is_missed else "not_found")
        for folder in ("hr/slip.md", "hr/latin.md", "hr/nothing.md", "team", "never"):
            assert text(node.call("note_html", None, path=f"{folder}/README.md")).startswith("No note")
            assert "not_found" in text(node.call("notebook_read", None, notebook="kb", id=f"{folder}/README"))
    finally:
        for path in shut:
            path.chmod(0o700)
