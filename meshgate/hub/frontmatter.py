"""Finding and reading a note's frontmatter.

Policy rests on it, so whatever looks like an attempt at frontmatter is either read or reported, and never taken
for the note's text.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from meshgate.policy.facts import TRAVELLING, field_name, fold

MAX_FRONTMATTER = 256_000  # characters, with YAML aliases expanded; and of its keys' dotted names
MAX_NESTING = 20
NEAR_THE_TOP = 2000  # characters
MAX_STRAY = 100  # fields of each kind

_RULE = r"(?:[-–—]{2,}+|—|\+{3,}+)"
_OPENING = re.compile(rf"((?>(?:[\s\ufeff\u200b]++|%%.*?%%|<!--.*?-->)*))({_RULE})([^\n]*+)", re.S)
_CLOSING = re.compile(r"\n(?:---[^\S\n]*+$|\.\.\.[ \t]*+(?=\n\n|\n?\Z))", re.M)
_ODD_CLOSING = re.compile(rf"\n{_RULE}[^\S\n]*+$", re.M)
_KEY = re.compile(r"^[ \t{-]*+[\"']?(\w[\w ./()-]{0,60}+)[\"']?[ \t]*+(?::(?!//)|=)", re.M)
_FIRST_PARAGRAPH = re.compile(r"\s*+(?>(?:.++\n?)*)")
# The rest of a paragraph, and those after it that may go on with a YAML value.
_YAML_TAIL = re.compile(r"(?>(?:.++\n?)*)(?>(?:\n++(?=[ \t]|- )(?>(?:.++\n?)+))*)")
_UNOPENED = re.compile(r"\s*+(?>(?:(?:\w[\w-]*+:|[ \t]|- ).*+\n)+)---[ \t]*+$", re.M)
# A directive, or a byte order mark that was encoded twice.
_GARBLED = re.compile(r"(%YAML|ï»¿|п»ї).*?\n?(?=---[ \t]*+\n)")
_LAST_RULE = re.compile(r".*\n---", re.S)
_FIELD = r"^[ \t-]*+(\w[\w-]{0,60}+)%s[ \t]*+(.{0,300}+(?:\n[ \t]*+- .{0,300}+){0,20})"
_YAML_FIELD, _INLINE_FIELD = re.compile(_FIELD % ":(?!:)", re.M), re.compile(_FIELD % "::", re.M)


class Split(NamedTuple):
    fields: dict[str, Any] | None  # every scalar is the text that was typed; None when there is a problem
    problem: str
    header: str  # the frontmatter as text
    rest: str


class _Problem(Exception):
    def __init__(self, event: Any, reason: str) -> None:
        self.line: int = event.start_mark.line
        self.reason = reason


def split(text: str) -> Split:
    """Part a note, with LF line ends, into its frontmatter and the rest."""
    if garbled := _GARBLED.match(text):
        problem = f"line 1: {garbled[1]} stands before the frontmatter; remove it"
        return Split(None, problem, "", _after_keys(text, garbled.end() + 3))
    opening = _OPENING.match(text)
    # Dashes with words after them also start dialogue and command options.
    if not opening or (opening[3].strip() and opening[2] != "---"):
        found = _UNOPENED.match(text)
        if found and any(field_name(key) in TRAVELLING for key in _KEY.findall(found[0])):
            return Split(None, "line 1: the frontmatter has no opening line; add --- above it", "", text[found.end() :])
        return Split({}, "", "", text)

    before, start = opening[1], opening.end(2)
    line = before.count("\n") + 1
    regular = opening[2] == "---" and not opening[3].strip()
    closing = _CLOSING.search(text, start) if regular else None
    if closing:
        header = text[start : closing.start()]
        if not before or _KEY.search(header) or not header.strip():
            rest = before.lstrip("\ufeff\u200b \t\n") + text[closing.end() + 1 :]
            return Split(*_load(header, line), header, rest)
    elif (first := _FIRST_PARAGRAPH.match(text, start)) and _KEY.search(first[0]):
        reason = "is never closed; end it with" if regular else "must be YAML that starts and ends with"
        return Split(None, f"line {line}: the frontmatter {reason} a line of just ---", "", _after_keys(text, start))
    return Split({}, "", "", text)


def stray_fields(masked: str) -> dict[str, list[str]]:
    """What the author may have meant as frontmatter, in the note's text with its code masked.

    That is `key: value` above a `---` near the top, as in a block under the title, and Dataview's `key:: value`.
    """
    top = _LAST_RULE.match(masked, 0, NEAR_THE_TOP)
    fields: dict[str, list[str]] = {}
    for pattern, text in (_YAML_FIELD, top[0] if top else ""), (_INLINE_FIELD, masked if "::" in masked else ""):
        at = 0
        for _ in range(MAX_STRAY):
            if not (found := pattern.search(text, at)):
                break
            fields.setdefault(found[1], []).extend(found[2].split("\n"))
            at = found.end(1)  # the items under it may be fields themselves
    return fields


def texts(value: object) -> Iterator[str]:
    """Every scalar in a value, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for member in value.items() if isinstance(value, dict) else value:
            yield from texts(member)


def _after_keys(text: str, start: int) -> str:
    """What is surely the note's text, when no proper fence says where the frontmatter ends."""
    if closing := _ODD_CLOSING.search(text, start):
        return text[closing.end() + 1 :]
    last = max((key.start() for key in _KEY.finditer(text, start)), default=start)
    tail = _YAML_TAIL.match(text, last)
    return text[tail.end() :] if tail else ""


def _load(header: str, first_line: int) -> tuple[dict[str, Any] | None, str]:
    if len(header) > MAX_FRONTMATTER:
        return None, f"line {first_line}: the frontmatter is over {MAX_FRONTMATTER:,} characters; shorten it"
    try:
        return _Builder(header + "\n").document(), ""
    except _Problem as problem:
        line, reason = problem.line, problem.reason
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        line = mark.line if mark else 0
        reason = f"{error.problem}; indent with spaces, and put quotes round a value that holds : # [ or {{"
    except yaml.reader.ReaderError as error:
        line, reason = header.encode()[: error.position].count(b"\n"), "a control character; remove it"
    return None, f"line {first_line + line}: {reason}"


def _length_of_names(value: object, prefix: int = 0) -> int:
    """A nested key's name repeats those of all its parents."""
    if isinstance(value, dict):
        return sum(prefix + len(key) + _length_of_names(one, prefix + len(key) + 1) for key, one in value.items())
    return sum(_length_of_names(member, prefix) for member in value) if isinstance(value, list) else 0


class _Builder:
    """Values from the parser's events. PyYAML's own composer recurses in C, puts no bound on aliases, and
    lets the last of two equal keys win in silence."""

    def __init__(self, header: str) -> None:
        self._next: Any = yaml.CBaseLoader(header).get_event
        self._anchors: dict[str, object] = {}
        self._room = MAX_FRONTMATTER - len(header)

    def document(self) -> dict[str, Any]:
        self._next()
        if isinstance(self._next(), yaml.StreamEndEvent):
            return {}
        event = self._next()
        if not isinstance(event, yaml.MappingStartEvent):
            raise _Problem(event, "the frontmatter is not a mapping; write `key: value`, with a space after the colon")
        fields = self._mapping(1)
        if _length_of_names(fields) > MAX_FRONTMATTER:
            raise _Problem(event, "the keys are too long once each is named with its parents; flatten them")
        self._next()
        if not isinstance(event := self._next(), yaml.StreamEndEvent):
            raise _Problem(event, "a second YAML document starts here; end the frontmatter with a line of just ---")
        return fields

    def _value(self, event: Any, depth: int) -> object:
        value: object
        if isinstance(event, yaml.ScalarEvent):
            value = event.value
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _Problem(event, "a value starts with * but names no anchor; put quotes round it")
            value = self._anchors[event.anchor]
            self._charge(event, value, depth)
            return value
        elif depth >= MAX_NESTING:
            raise _Problem(event, f"values nest more than {MAX_NESTING} deep; flatten them")
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(depth + 1)
        else:
            value = self._sequence(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _sequence(self, depth: int) -> list[object]:
        members = []
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            members.append(self._value(event, depth))
        return members

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping, seen = {}, set()
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key = self._value(event, depth)
            if not isinstance(key, str):
                raise _Problem(event, "a key is not text; put quotes round a value such as {{date}}")
            if key == "<<":
                raise _Problem(event, "merge keys (<<) are not read; write the keys out")
            if len(key) > 200:
                raise _Problem(event, "a key is over 200 characters; shorten it")
            if (name := fold(key)) in seen:
                raise _Problem(event, f"the key {key!r} is given twice; keep one")
            seen.add(name)
            mapping[key] = self._value(self._next(), depth)
        return mapping

    def _charge(self, event: Any, value: object, depth: int) -> None:
        """Count what an alias stands for as if it were written out."""
        self._room -= 1 + len(value) if isinstance(value, str) else 1
        if self._room < 0 or depth > MAX_NESTING:
            raise _Problem(event, "aliases (*name) expand too far; write the values out")
        if isinstance(value, dict | list):
            for member in (*value, *value.values()) if isinstance(value, dict) else value:
                self._charge(event, member, depth + 1)
