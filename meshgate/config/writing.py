"""The YAML that commands and pairing write. It never holds a secret, and a rule goes in a file of its own."""

import itertools
import json
import re
from collections.abc import Collection
from pathlib import Path

from meshgate.config.files import list_files, name_of
from meshgate.config.shared import turn
from meshgate.config.state import write_private


def quoted(text: object) -> str:
    """As YAML text, whatever it looks like: a folder may be called `2024` or `no`."""
    return json.dumps(str(text), ensure_ascii=False)


def literal(text: object) -> str:
    """Text that is not to be filled in: a peer's address must not be able to name one of our secrets."""
    return str(text).replace("${", "$${")


def save(path: Path, text: str) -> None:
    """Whole or not at all, as readable as before, and through a symbolic link. The node's other replicas get it too."""
    path.parent.mkdir(exist_ok=True)
    folder = path.parent.parent
    with turn(folder, offline=True, files=[path.relative_to(folder).as_posix()]):
        _save(path.resolve(), text)


def remove(folder: Path, files: Collection[str]) -> None:
    """From the node's other replicas too."""
    with turn(folder, offline=True, files=files):
        for file in files:
            (folder / file).unlink(missing_ok=True)


def _save(path: Path, text: str) -> None:
    if not path.exists():
        path.write_bytes(text.encode())
    elif path.read_bytes().decode("utf-8-sig") != text:
        mode = path.stat().st_mode
        write_private(path, text.encode())
        path.chmod(mode)


def write_share(folder: Path, principal: str, glob: str, more: str = "") -> str:
    """Returns the new file's name. `more` is a further line of the rule."""
    taken = {name_of(file).casefold() for file in list_files(folder).policies}
    stem = re.sub(r"[^\w-]", "-", principal)
    stems = (f"{stem}-{number}" if number > 1 else stem for number in itertools.count(1))
    file = f"policies/{next(stem for stem in stems if stem.casefold() not in taken)}.yaml"
    save(folder / file, f"base: {quoted(glob)}\nshare:\n  - to: [{quoted(principal)}]\n" + (more and f"    {more}\n"))
    return file
