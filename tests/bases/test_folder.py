import asyncio
import errno
import os
import shutil
import sqlite3
import threading
import time
import unicodedata
from contextlib import closing

import pytest
import watchfiles

from meshgate.bases import folder
from meshgate.bases.failure import Failure
from meshgate.bases.folder import FolderBase
from meshgate.hub.index import keeper, store, watcher, workers
from meshgate.hub.pages import Ask, note_id
from meshgate.policy.view import Filter, Selector, View
from meshgate.ranking.analysis import query_terms
from meshgate.ranking.findings import Query
from tests.disks import other_disk

OWNER = View(inside=True)
GUEST = View(Filter((Selector.of(excepted=["hr/**"]),), (Selector.of(where={"tags": "secret"}),)))


class Vault:
    def __init__(self, root):
        self.folder, self.index_file, self.bases = root / "notes", root / "state" / "kb.sqlite", []
        self.folder.mkdir()

    def write(self, notes):
        for path, text in notes.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_bytes(text if isinstance(text, bytes) else text.encode())

    async def open(self, notes=None, watch=False, progress=None):
        self.write(notes or {})
        await asyncio.sleep(0.03)  # a file written within a clock tick of being read is read again
        base = FolderBase("kb", self.folder, self.index_file, progress)
        self.bases.append(base)
        await (base.start() if watch else base.refresh())
        return base


@pytest.fixture
async def vault(tmp_path):
    vault = Vault(tmp_path)
    yield vault
    for base in vault.bases:
        await base.close()


@pytest.fixture
def parsed(monkeypatch):
    paths, parse = [], workers.parse
    monkeypatch.setattr(workers, "parse", lambda path, raw: paths.append(path) or parse(path, raw))
    return paths


async def found(base, text="walrus", view=OWNER):
    try:
        return sorted(hit.path for hit in (await base.search(Query(text, query_terms(text), 20), view)).hits)
    except Failure as failure:
        return failure.cause


async def read(base, view=GUEST, **ask):
    try:
        return (await base.read(Ask(**ask), view)).text
    except Failure as failure:
        return failure.cause


async def soon(base, expected, text="walrus"):
    deadline = time.monotonic() + 10
    while await found(base, text) != expected and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    assert await found(base, text) == expected


async def test_nothing_is_answered_before_the_first_scan(vault):
    base = FolderBase("kb", vault.folder, vault.index_file)
    assert await found(base) == await read(base, path="a.md") == "indexing"
    assert await found(await vault.open()) == []


async def test_which_files_are_notes(vault, tmp_path, caplog):
    notes = ["a.md", "b.MD", "c.markdown", "folder.md/d.md", "hr/pay.md", "é/й.md"]
    skipped = [".hidden.md", ".trash/e.md", "f.txt"]
    vault.write({unicodedata.normalize("NFD", path): "walrus" for path in notes + skipped})
    (tmp_path / "outside.md").write_text("walrus")
    links = {"out.md": "../outside.md", "up": "..", "loop": "loop", "bin": ".trash", "x.md": "hr/pay.md", "open": "hr"}
    for link, target in links.items():
        (vault.folder / link).symlink_to(target)
    os.mkfifo(vault.folder / "pipe.md")
    base = await vault.open()
    await base.refresh(["", "/a.md", "open/pay.md", "../outside.md", ".trash/e.md", "x.md", "é/й.md"])
    assert await found(base) == [facts.path for facts in base.facts()] == notes
    assert (base.note_count, base.problems) == (len(notes), {})
    assert caplog.text.count("symbolic links are not followed: 'bin' and 5 more") == len(caplog.records) == 1
    assert await read(base, path="é/й.md", format="markdown") == "walrus"


async def test_bad_notes_are_reported_once_and_the_rest_indexed(vault, caplog):
    base = await vault.open({"ok.md": "walrus", "bytes.md": b"walrus \xff", "yaml.md": "---\na: [\n---\nwalrus"})
    await base.refresh()
    assert await found(base) == ["ok.md", "yaml.md"]
    assert base.problems.keys() == {"bytes.md", "yaml.md"} == (await vault.open()).problems.keys()
    assert caplog.text.count("bytes.md") == 2  # once by each of the two
    vault.write({"ok.md": b"\xff", "bytes.md": "walrus"})
    await base.refresh(["ok.md", "bytes.md"])
    assert await found(base) == ["bytes.md", "yaml.md"]
    assert base.problems.keys() == {"ok.md", "yaml.md"}


async def test_a_restart_reads_only_what_changed(vault, parsed):
    told = []
    await vault.open(dict.fromkeys(["a.md", "b.md", "c.md"], "walrus"), progress=lambda *now: told.append(now))
    assert told[-1] == ("kb", 3, 3)
    before = (vault.folder / "b.md").stat()
    vault.write({"b.md": "iceage"})
    os.utime(vault.folder / "b.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    (vault.folder / "c.md").unlink()
    parsed.clear()
    assert await found(await vault.open()) == ["a.md"]
    assert parsed == ["b.md"]
    assert vault.index_file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("harm", ["deleted", "garbage", "cut", "altered", "older"])
async def test_a_lost_index_is_made_again(vault, parsed, monkeypatch, harm):
    await vault.open({"a.md": "walrus"})
    sound = vault.index_file.read_bytes()
    if harm == "deleted":
        shutil.rmtree(vault.index_file.parent)
    elif harm == "older":
        monkeypatch.setattr(store, "version", lambda: "next")
    else:
        harmed = {"garbage": b"x" * 9000, "cut": sound[:5000], "altered": sound.replace(b"walrus", b"walnut")}
        vault.index_file.write_bytes(harmed[harm])
    for _ in range(2):
        assert await found(await vault.open()) == ["a.md"]
    assert parsed == ["a.md", "a.md"]
    with closing(sqlite3.connect(vault.index_file)) as database:
        assert database.execute("select count(*) from sqlite_master where type = 'table'").fetchone() == (1,)


async def test_two_bases_can_share_an_index_file(vault):
    vault.write({f"{n}.md": "ice" for n in range(50)} | {"a.md": "walrus"})
    bases = await asyncio.gather(vault.open(watch=True), vault.open(watch=True))
    (vault.folder / "a.md").rename(vault.folder / "b.md")
    for base in (*bases, await vault.open()):
        await soon(base, ["b.md"])


async def test_the_watcher_follows_edits_renames_and_deletes(vault):
    base = await vault.open({"zoo/a.md": "ice"}, watch=True)
    vault.write({"zoo/a.md": "walrus"})
    await soon(base, ["zoo/a.md"])
    (vault.folder / "zoo").rename(vault.folder / "sea")
    await soon(base, ["sea/a.md"])
    vault.write({"sea/deep/er/b.md": "walrus"})
    await soon(base, ["sea/a.md", "sea/deep/er/b.md"])
    (vault.folder / "sea/deep").rename(vault.folder / ".trash")
    await soon(base, ["sea/a.md"])
    shutil.rmtree(vault.folder / "sea")
    await soon(base, [])


async def test_links_and_remade_folders_do_not_blind_the_watcher(vault):
    vault.write({"hr/a.md": "ice"})
    for link in ("a", "z"):
        (vault.folder / link).symlink_to("hr")
    base = await vault.open(watch=True)
    for _ in range(2):
        await asyncio.sleep(2 * watcher.TICK)  # past the rescan that follows each new watch
        vault.write({"hr/a.md": "walrus"})
        await soon(base, ["hr/a.md"])
        shutil.rmtree(vault.folder / "hr")
        (vault.folder / "hr").mkdir()
        await soon(base, [])


async def test_a_folder_that_cannot_be_watched_is_polled(vault, monkeypatch):
    def refuse(*_, **__):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr(watchfiles, "watch", refuse)
    monkeypatch.setattr(watcher, "POLL", 0.05)
    base = await vault.open(watch=True)
    for paths in (["a.md"], ["a.md", "b.md"]):
        vault.write({paths[-1]: "walrus"})
        await soon(base, paths)


async def test_a_missing_folder_is_an_outage_until_it_returns(vault, tmp_path):
    vault.write({"a.md": "walrus"})
    away = vault.folder.rename(tmp_path / "away")
    base = await vault.open(watch=True)
    for _ in range(2):
        await soon(base, "broken")
        assert "." in base.problems
        away.rename(vault.folder)
        await soon(base, ["a.md"])
        vault.folder.rename(away)
        assert await read(base, path="a.md") == "broken"


async def test_a_bare_mount_point_is_an_outage_also_after_a_restart(vault):
    with other_disk(vault.folder) as mount:
        base = await vault.open({"a.md": "walrus"})
        mount(False)
        await base.refresh()
        assert await found(base) == await found(await vault.open()) == "broken"
        assert "Mount that again" in base.problems["."]
        mount(True)
        await base.refresh()
        assert await found(base) == ["a.md"]


async def test_an_emptied_folder_is_no_outage_on_whichever_device(vault):
    with other_disk(vault.folder) as mount:
        base = await vault.open({"a.md": "walrus"})
        (vault.folder / "a.md").unlink()
        await base.refresh()
        assert await found(base) == []
        mount(False)
        assert await found(await vault.open()) == []


@pytest.mark.parametrize(
    ("module", "call", "code", "answer"),
    [
        (workers, "read_file", errno.EMFILE, "broken"),
        (workers, "read_file", errno.EIO, ["a.md"]),
        (os, "listdir", errno.EMFILE, "broken"),
        (os, "listdir", errno.ESTALE, "broken"),
        (os, "lstat", errno.ENOTCONN, "broken"),
        (os, "listdir", errno.EACCES, ["a.md"]),
    ],
)
async def test_a_shortage_or_a_lost_disk_is_an_outage_and_one_bad_place_is_not(
    vault, monkeypatch, module, call, code, answer
):
    def failing(*given, real=getattr(module, call), **named):  # noqa: B008
        if str(given[-1]).endswith(("/shared", "shared/b.md")):
            raise OSError(code, os.strerror(code))
        return real(*given, **named)

    with monkeypatch.context() as patched:
        patched.setattr(module, call, failing)
        base = await vault.open({"a.md": "walrus", "shared/b.md": "walrus"})
        assert await found(base) == answer
    await base.refresh()
    assert await found(base) == ["a.md", "shared/b.md"]


@pytest.mark.parametrize(("module", "call"), [(os, "listdir"), (os, "lstat"), (workers, "read_file")])
@pytest.mark.parametrize("places", [None, ["hr"]])
async def test_notes_that_lose_their_permissions_are_missed_by_those_who_saw_them(
    vault, monkeypatch, module, call, places
):
    def refusing(*given, real=getattr(module, call), **named):  # noqa: B008
        if str(given[-1]).endswith(("/hr", "hr/b.md")):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(*given, **named)

    async def short(base):
        return [(await base.search(Query("walrus", ("walrus",), 20), view)).short for view in (OWNER, GUEST)]

    base = await vault.open({"a.md": "walrus", "hr/b.md": "walrus"})
    for mended in (True, False):
        with monkeypatch.context() as patched:
            patched.setattr(module, call, refusing)
            (vault.folder / "hr/b.md").touch()
            await base.refresh(places)
            vault.write({"a.md": f"walrus {mended}"})
            await base.refresh(["a.md"])
            for one in (base, await vault.open()):
                assert (await found(one), await short(one)) == (["a.md"], ["lost_notes", ""])
                assert [await read(one, view, path="hr/b.md") for view in (OWNER, GUEST)] == ["broken", "no_note"]
        if not mended:
            shutil.rmtree(vault.folder / "hr")
        await base.refresh(places)
        assert (await found(base), await short(base)) == (["a.md", "hr/b.md"][: 1 + mended], ["", ""])


@pytest.mark.parametrize("odd", ["notes/r\udce9unions/minutes", "r\udce9unions"])
async def test_a_folder_whose_name_is_not_utf8_does_not_stop_the_watch(vault, monkeypatch, odd):
    monkeypatch.setattr(watcher, "POLL", 3600 if odd.startswith("notes") else 0.05)
    monkeypatch.setattr(watcher.log, "disabled", True)  # xdist cannot pass on a log that holds the name
    (vault.folder.parent / odd).mkdir(parents=True)
    vault.folder = vault.folder.parent / odd.partition("/")[0]
    base = await vault.open(watch=True)
    for count in range(1, 4):
        vault.write({f"{count}.md": "walrus"})
        await soon(base, ["1.md", "2.md", "3.md"][:count])
    assert base.problems == ({"r?unions": "its name is not UTF-8"} if odd.startswith("notes") else {})


async def test_a_note_turns_stale_with_no_edit(vault, monkeypatch):
    base = await vault.open({"a.md": "---\nstale_after: 2d\n---\nwalrus"})
    fresh = View(Filter((Selector.of(where={"stale": False}),)))
    assert await found(base, view=fresh) == ["a.md"]
    later = time.time() + 3 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    await base.refresh()
    assert await found(base, view=fresh) == []


async def test_reads_know_only_visible_notes(vault):
    base = await vault.open({"hr/pay.md": "salary", "open/pay.md": "terms", "hr/x.md": "x", "a.md": "[[x]] [[pay]]"})
    assert "terms" in await read(base, path="Pay")
    assert "terms" in await read(base, note_id=note_id("kb", "open/pay.md"))
    assert await read(base, OWNER, path="pay") == "ambiguous_path"
    assert await read(base, path="a.md", toc_path=("None",)) == "no_section"
    for ask in ({"path": "hr/pay.md"}, {"path": "../notes/a.md"}, {"note_id": note_id("kb", "hr/pay.md")}, {}):
        assert await read(base, **ask) == "no_note"
    html = await read(base, path="a.md")
    assert "open/pay" in html and "hr/" not in html


async def test_a_read_judges_the_file_as_it_is_now(vault, tmp_path):
    base = await vault.open({"a.md": "open", "b.md": "open", "sub/c.md": "open", "hr/c.md": "salary"})
    vault.write({"a.md": "#secret now"})
    (vault.folder / "b.md").unlink()
    (vault.folder / "b.md").symlink_to("hr/c.md")
    shutil.rmtree(vault.folder / "sub")
    (vault.folder / "sub").symlink_to("hr")
    assert [await read(base, path=path) for path in ("a.md", "b.md", "sub/c.md")] == ["no_note"] * 3


async def test_a_large_note_is_searched_and_read(vault):
    base = await vault.open({"big.md": "Ice and snow. " * 20_000 + "A walrus."})
    assert "A walrus." in (await base.search(Query("", ("walrus",), 2), GUEST)).hits[0].snippet
    assert (await base.read(Ask(path="big.md"), GUEST)).next_offset


async def test_methods(vault):
    names = {"hr/a.md": "guide", "m.md": "guide", "z.md": "guide", "bad.md": "no good"}
    base = await vault.open(
        {path: f"---\nmcp_method: {name}\nmcp_description: In {path}\n---\nText {path}" for path, name in names.items()}
    )
    assert (base.methods(OWNER), base.methods(GUEST)) == ({"guide": "In hr/a.md"}, {"guide": "In m.md"})
    assert await read(base, want="method", method="guide") == "Text m.md"
    assert await read(base, want="method", method="other") == "no_instructions"


async def test_words_are_the_telling_ones(vault):
    base = await vault.open(
        {f"{n}.md": "ice" for n in range(6)} | {"a.md": "The ice. Tusks! %%aside%%", "b.md": "tusk"}
    )
    page = await base.read(Ask(want="words", path="a.md"), GUEST)
    assert (page.terms, page.words) == (("tusk", "ice"), "tusks ice")


@pytest.mark.parametrize("code", [errno.EACCES, errno.EIO])
async def test_an_unreadable_note_is_a_failure_unless_it_is_hidden(vault, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    notes = {"a.md": "open", "hr/pay.md": "salary", "b.md": "#secret"}
    base = await vault.open(notes)
    for module in (folder, workers):
        monkeypatch.setattr(module, "read_file", refuse)
    assert [await read(base, path=path) for path in notes] == ["broken", "no_note", "no_note"]
    vault.write(dict.fromkeys(notes, "edited"))
    await base.refresh()
    assert [await read(base, path=path) for path in notes] == ["broken", "no_note", "no_note"]
    # With the frontmatter never known, only a view that does not depend on it may learn of the note.
    vault.index_file.unlink()
    base = await vault.open()
    by_path = View(Filter(GUEST.own.share))
    assert [await read(base, by_path, path=path) for path in notes] == ["broken", "no_note", "broken"]
    assert [await read(base, path=path) for path in notes] == ["no_note"] * 3


async def test_a_base_is_broken_until_its_index_folder_can_be_made(vault):
    vault.index_file.parent.write_text("in the way")
    base = await vault.open({"a.md": "walrus"}, watch=True)
    assert await found(base) == "broken"
    assert str(vault.index_file.parent) in base.problems["."]
    vault.index_file.parent.unlink()
    await soon(base, ["a.md"])


async def test_any_failure_to_start_is_logged_and_leaves_the_base_broken(vault, monkeypatch, caplog):
    monkeypatch.setattr(keeper.Keeper, "update", lambda *_: 1 / 0)
    assert await found(await vault.open(watch=True)) == "broken"
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize(("notes", "rules", "on_loop"), [(2, 1, True), (2, 500, False), (150, 10, False)])
@pytest.mark.parametrize("job", ["search", "read"])
async def test_a_heavy_filter_is_judged_off_the_event_loop(vault, monkeypatch, job, notes, rules, on_loop):
    base = await vault.open({f"{n}.md": "walrus" for n in range(notes)})
    view = View(relays=(Filter((Selector(),), tuple(Selector.of(where={"tags": n}) for n in range(rules))),))
    threads, admits = set(), View.admits
    monkeypatch.setattr(View, "admits", lambda *given: threads.add(threading.current_thread()) or admits(*given))
    if job == "search":
        assert "0.md" in await found(base, view=view)
    else:
        assert "walrus" in (await base.read(Ask(path="0", format="markdown"), view)).text
    assert {thread is threading.current_thread() for thread in threads} == {on_loop}


async def test_the_verdict_on_one_lost_note_is_not_taken_for_the_next(vault, monkeypatch):
    base = await vault.open({"a.md": "walrus", "hr/pay.md": "walrus"})
    for path, answer in (("a.md", "broken"), ("hr/pay.md", "no_note")):
        with monkeypatch.context() as patched:
            patched.setattr(workers, "outcome_of", lambda *_: errno.EACCES)
            vault.write({path: "edited"})
            await base.refresh([path])
            short = (await base.search(Query("walrus", ("walrus",), 20), GUEST)).short
            assert (await read(base, path=path), bool(short)) == (answer, answer == "broken")
        await base.refresh()
