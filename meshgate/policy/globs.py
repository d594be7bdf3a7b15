"""Globs over note paths and over `kb_id`s."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

import bracex
from wcmatch import glob

from meshgate.policy.facts import fold

# Globs also arrive from relays, and matching costs a power of the number of stars.
MAX_LENGTH = 500
MAX_STARS = 6
MAX_STARS_IN_A_NAME = 3
MAX_ALTERNATIVES = 64
MAX_COMPILED = 200_000  # readings of globs that stay compiled; one list may hold thousands

# Stands in a kb_id for a name that is not known. No base or peer is called so, and only stars fit it.
UNKNOWN = "\0"

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX
_STARS = re.compile(r"\*+")
_MD_ENDING, _ANY_ENDING = re.compile(r"\.md\Z", re.I), re.compile(r"\.(md|markdown)\Z", re.I)
_compiled = 0


def check_glob(pattern: str) -> None:
    """Raises ValueError, with the mend, for a glob that cannot mean what its author meant or costs too much."""
    if not pattern.strip():
        raise ValueError('a glob cannot be empty; write "**" for everything')
    if len(pattern) > MAX_LENGTH:
        raise ValueError(f"a glob has at most {MAX_LENGTH} characters")
    if "\\" in pattern:
        raise ValueError("separate folders with /, not \\")
    if pattern.startswith("!"):
        raise ValueError("a glob cannot be negated with !; list it under `except`")
    try:
        alternatives = expanded(pattern)
    except bracex.ExpansionLimitException:
        raise ValueError(f"a glob has at most {MAX_ALTERNATIVES} alternatives in braces") from None
    for alternative in alternatives:
        _check_names(alternative)
        stars = [len(_STARS.findall(name)) for name in alternative.split("/")]
        if sum(stars) > MAX_STARS or max(stars) > MAX_STARS_IN_A_NAME:
            raise ValueError(f"a glob has at most {MAX_STARS} stars, and {MAX_STARS_IN_A_NAME} between two slashes")


def _check_names(pattern: str) -> None:
    """Each of these would fit no note, or fewer than it seems to, and so make a deny hide nothing."""
    names = pattern.removeprefix("./").strip("/").split("/")
    if not {"", ".", ".."}.isdisjoint(names):
        raise ValueError('a glob starts at the top of the base and has no empty, . or .. part; "**" is everything')
    if any(name.startswith(" ") for name in names):
        raise ValueError("a name in a glob cannot start with a space; write {a,b} without one")
    if any("**" in name and name != "**" for name in names):
        raise ValueError('** must stand alone between slashes, as in "hr/**/*.md"')


@lru_cache(maxsize=4096)  # the rules of one call may hold 2,000 lists
def path_matcher(patterns: tuple[str, ...], hiding: bool) -> Callable[[str], bool]:
    """Whether a note's path, in NFC, fits one of the globs. A plain name also stands for that folder, or that note.

    Globs that hide ignore case, and reach as far as in a .gitignore: all that is in a folder which they fit, and at
    any depth if they have no slash before their end.
    """
    global _compiled
    readings: list[str] = []
    for pattern in patterns:
        for reading in _readings(pattern, any_depth=hiding):
            whole = not reading.endswith("**") if hiding else _ends_plainly(reading)
            readings += [reading, f"{reading}/**", f"{reading}.md"] if whole else [reading]
    weight = sum(1 + len(reading) // 100 for reading in readings)
    _compiled += weight
    if _compiled > MAX_COMPILED:
        _compiled = weight
        path_matcher.cache_clear()
        re.purge()  # it holds the last 512 expressions, whatever their size
    fits, ending = (_compile_loosely(readings), _ANY_ENDING) if hiding else (_compile(readings), _MD_ENDING)
    return lambda path: fits(path) or (not path.endswith(".md") and fits(ending.sub(".md", path)))


@lru_cache(maxsize=1024)
def base_matcher(pattern: str) -> Callable[[str], bool]:
    """Whether a `kb_id` fits the glob. One that ends at a peer means that peer's own bases, as it does in a search."""
    return _compile(_base_readings(pattern))


@lru_cache(maxsize=1024)
def deny_matcher(pattern: str) -> Callable[[str], bool]:
    """`base_matcher`, but blind to case, as every part of a deny is."""
    return _compile_loosely(_base_readings(pattern))


def may_reach_through(pattern: str, peer: str) -> bool:
    """Whether the glob could fit some base behind `peer`, whatever that peer turns out to offer."""
    for reading in _base_readings(pattern):
        head, _, rest = reading.partition("/")
        if head == "**" or (rest and _name_matcher(head)(peer)):
            return True
    return False


def may_fit(pattern: str, way: Sequence[str]) -> bool:
    """Whether the glob could fit the kb_id of these names, whatever the UNKNOWN ones turn out to be."""
    return any(_may_fit(reading.split("/"), way) for reading in _base_readings(pattern))


@lru_cache(maxsize=1024)
def fits_by_any_way(pattern: str, peer: str, base: str) -> bool:
    """Whether the glob fits a base of this name behind `peer`, whichever nodes lie between."""
    fits = base_matcher(pattern)
    return all(fits("/".join([peer, *[UNKNOWN] * between, base])) for between in range(MAX_STARS + 2))


def hides_all(denied: str, shared: str, peer: str) -> bool:
    """Whether a deny's glob plainly fits all that a share's could fit behind `peer`."""
    if denied == shared or fits_by_any_way(fold(denied), fold(peer), UNKNOWN):
        return True
    return shared == peer and deny_matcher(denied)(f"{peer}/{UNKNOWN}")


@lru_cache(maxsize=1024)
def expanded(pattern: str) -> tuple[str, ...]:
    """One glob for each alternative in braces."""
    return tuple(bracex.expand(unicodedata.normalize("NFC", pattern.strip()), limit=MAX_ALTERNATIVES))


def is_anchored(pattern: str) -> bool:
    return "/" in pattern.rstrip("/")


def from_top(pattern: str) -> str:
    return pattern.removeprefix("./").lstrip("/")


def top_names(patterns: Iterable[str]) -> set[str] | None:
    """The names, folded, that paths must start with to fit these globs. None when there is no telling."""
    tops = {fold(from_top(one).partition("/")[0]) for pattern in patterns for one in expanded(pattern)}
    return tops if tops and not any(map(is_glob, tops)) else None


def is_glob(text: str) -> bool:
    return any(sign in text for sign in "*?[{")


def _readings(pattern: str, any_depth: bool = False) -> Iterator[str]:
    for written in {unicodedata.normalize("NFC", pattern.strip()), *expanded(pattern)}:
        reading = "**/" * (any_depth and not is_anchored(written)) + from_top(written) + "**" * written.endswith("/")
        yield reading
        # A folder can be called "[private]". Read only as a set of letters, the glob would not hide it.
        if "[" in reading:
            yield reading.replace("[", "\\[").replace("]", "\\]")


@lru_cache(maxsize=1024)
def _base_readings(pattern: str) -> tuple[str, ...]:
    readings: list[str] = []
    for reading in _readings(pattern):
        readings += [reading, f"{reading}/*" if _ends_plainly(reading) else reading.removesuffix("/**")]
    return tuple(readings)


def _may_fit(parts: Sequence[str], way: Sequence[str]) -> bool:
    if parts and parts[0] == "**":
        return any(_may_fit(parts[1:], way[start:]) for start in range(len(way) + 1))
    if not (parts and way):
        return not (parts or way)
    return (way[0] == UNKNOWN or _name_matcher(parts[0])(way[0])) and _may_fit(parts[1:], way[1:])


@lru_cache(maxsize=1024)
def _name_matcher(part: str) -> Callable[[str], bool]:
    return _compile([part])


def _ends_plainly(pattern: str) -> bool:
    return not any(sign in pattern.rpartition("/")[2] for sign in "*?")


def _compile_loosely(patterns: Sequence[str]) -> Callable[[str], bool]:
    # Folding can change a name's length, as with ß, so what fits letter by letter is also tried as it stands.
    folded, exact = _compile(list(map(fold, patterns))), _compile([one for one in patterns if "?" in one or "[" in one])
    return lambda text: folded(fold(text)) or exact(text)


def _compile(patterns: Sequence[str]) -> Callable[[str], bool]:
    expressions, _ = glob.translate(patterns, flags=_FLAGS, limit=0)
    match = re.compile("|".join(expressions) or "(?!)").match
    return lambda text: match(text) is not None
