"""A file's bytes as a note: what it is called, what policy may know of it, and which of its text may travel."""

import re
import unicodedata
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any

from msgspec import Struct

from meshgate.hub import frontmatter, markup
from meshgate.policy.facts import Facts, comparable, field_name, is_verified
from meshgate.ranking.findings import MAX_DESCRIPTION, MAX_TAGS, MAX_TITLE, Hit

MAX_NOTE_BYTES = 8 * 1024 * 1024
MAX_SECTIONS = 10_000  # later headings stay in the last section's text

_DURATION = re.compile(r"([0-9]{1,4}) ?([dwmy])", re.I)
_DAYS = {"d": 1, "w": 7, "m": 30, "y": 365}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NULL = frozenset({"", "~", "null", "Null", "NULL"})


class BadNote(Exception):
    """The file cannot be read as a note at all."""


_HEADING = re.compile(r"\s*+#.*|(?s:.*?)\n {0,3}[-=]++[ \t]*+$", re.M)


class Section(Struct, frozen=True, gc=False):
    """A heading and the text up to the next heading of any level, as offsets into the note's body."""

    level: int  # 0 for the text before any heading
    title: str
    toc_path: tuple[str, ...]
    start: int
    end: int

    def text_start(self, body: str) -> int:
        """Where the heading ends."""
        heading = _HEADING.match(body, self.start, self.end) if self.level else None
        return heading.end() if heading else self.start


class Note(Struct, frozen=True):
    path: str
    title: str
    description: str
    aliases: tuple[str, ...]
    tags: tuple[str, ...]  # in comparable form
    aside: dict[str, list[str]]  # in comments, or only perhaps meant as fields: they count for denies alone
    status: str  # in comparable form; several values are joined by commas
    type: str
    verified: bool
    stale_after: str  # as typed: a duration or an instant
    generated_at: str
    generated_by: str  # private, as the rest of the frontmatter is
    method: str
    method_description: str
    frontmatter: dict[str, Any] | None  # None when it cannot be parsed
    problem: str  # why not
    source: str  # the whole file, with LF line ends
    body: str  # with no frontmatter and no comments
    sections: list[Section]

    @property
    def is_vouched(self) -> bool:
        return self.verified or "stable" in self.status.split(",")

    def stale_at(self, mtime: float) -> float | None:
        """When the note turns stale. A duration counts from `generated.at`, or else from the file's last change."""
        if duration := _DURATION.fullmatch(self.stale_after):
            written = _instant(self.generated_at)
            return (mtime if written is None else written) + int(duration[1]) * _DAYS[duration[2].lower()] * 86_400
        return _instant(self.stale_after)

    def hit(self, stale: bool) -> Hit:
        return Hit(
            self.path,
            self.title,
            tags=self.tags,
            description=self.description,
            status=self.status,
            type=self.type,
            verified=self.verified,
            stale=stale,
            unparsed=self.frontmatter is None,
        )

    def facts(self, stale: bool) -> Facts:
        if self.frontmatter is None:
            return Facts.of(self.path, None, self.aside)
        effective = {name: getattr(self, name) for name in ("title", "description", "tags", "type", "status")}
        effective["stale"] = stale
        others = {key: value for key, value in self.frontmatter.items() if field_name(key) not in effective}
        return Facts.of(self.path, others | effective, self.aside)


def parse(path: str, raw: bytes) -> Note:
    """`path` is relative to the base, in NFC, with forward slashes."""
    source = text_of(raw)
    fields, problem, header, rest = frontmatter.split(source)
    body, comments = markup.split_comments(rest)
    masked = markup.mask_code(body)
    sections = _sections(body, masked)
    named: dict[str, list[object]] = {}
    for key, value in (fields or {}).items():
        named.setdefault(field_name(key), []).append(value)

    def values(name: str) -> list[str]:
        if name not in named:
            return []
        return [markup.split_comments(text)[0] for text in frontmatter.texts(named[name]) if text not in _NULL]

    def line(name: str, limit: int = MAX_TITLE) -> str:
        return one_line(", ".join(values(name)), limit) if name in named else ""

    tags, aside_tags = markup.inline_tags(masked)
    tags = list(dict.fromkeys(one_line(tag, MAX_TITLE) for tag in _comparable("tags", values("tags") + tags)))
    # To YAML, `tags: #a` is a comment. To its author it is a tag.
    if comments or "#" in header:
        aside_tags += chain(*markup.inline_tags(f"{header}\n{comments}"))
    if "%%" in header or "<!--" in header or "[[" in header:  # comments and links among the tags
        aside_tags += markup.tag_words(" ".join(frontmatter.texts(named.get("tags"))).replace("-->", " "))
    aside = frontmatter.stray_fields(masked)
    if aside_tags := aside_tags + tags[MAX_TAGS:]:
        aside.setdefault("tags", []).extend(dict.fromkeys(aside_tags))

    title = line("title") or _leading_title(body, sections) or _file_title(path)
    aliases = (one_line(alias, MAX_TITLE) for alias in values("aliases") + values("alias"))
    generated = next((value for value in named.get("generated", ()) if isinstance(value, dict)), {})
    return Note(
        path=path,
        title=title,
        description=line("description", MAX_DESCRIPTION),
        aliases=tuple(filter(None, aliases)),
        tags=tuple(tags[:MAX_TAGS]),
        aside=aside,
        status=one_line(",".join(_comparable("status", values("status"))), MAX_TITLE),
        type=line("type"),
        verified=any(map(is_verified, named.get("verified", ()))),
        stale_after=line("stale_after"),
        generated_at=str(generated.get("at", "")),
        generated_by=str(generated.get("by", "")),
        method=(method := line("mcp_method")),
        method_description=(line("mcp_description", MAX_DESCRIPTION) or title) if method else "",
        frontmatter=fields,
        problem=problem,
        source=source,
        body=body,
        sections=sections,
    )


def one_line(text: str, limit: int) -> str:
    """Text fit for a label: in NFC, with no line breaks or control characters, cut to `limit`."""
    if not text.isprintable():
        text = _CONTROL.sub(" ", text)
    return unicodedata.normalize("NFC", " ".join(text.split())[:limit])[:limit].rstrip()


def text_of(raw: bytes) -> str:
    if len(raw) > MAX_NOTE_BYTES:
        raise BadNote(f"it is over {MAX_NOTE_BYTES >> 20} MB; split it into smaller notes")
    if b"\0" in raw:
        raise BadNote("it has NUL bytes, as UTF-16 and binary files do; save it as UTF-8")
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadNote(f"line {line} is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _sections(body: str, masked: str) -> list[Section]:
    sections = []
    trail: dict[int, str] = {}  # the titles that lead to the current section, by level
    level, title, start = 0, "", 0
    for offset, next_level, markdown in islice(markup.headings(body, masked), MAX_SECTIONS - 1):
        words = markdown if markdown.replace(" ", "").isalnum() else markup.plain(markdown[: 10 * MAX_TITLE])
        if next_title := one_line(words, MAX_TITLE):
            sections.append(Section(level, title, tuple(trail.values()), start, offset))
            level, title, start = next_level, next_title, offset
            trail = {above: name for above, name in trail.items() if above < level} | {level: title}
    return [*sections, Section(level, title, tuple(trail.values()), start, len(body))]


def _leading_title(body: str, sections: list[Section]) -> str:
    leads = len(sections) > 1 and sections[1].level == 1 and not body[: sections[1].start].strip()
    return sections[1].title if leads else ""


def _file_title(path: str) -> str:
    name = path.rpartition("/")[2]
    return one_line(name.rpartition(".")[0] or name, MAX_TITLE)


def _comparable(name: str, values: list[str]) -> tuple[str, ...]:
    return comparable({name: values}).get(name, ()) if values else ()


def _instant(text: str) -> float | None:
    try:
        instant = datetime.fromisoformat(text)
    except ValueError:
        return None
    return instant.replace(tzinfo=instant.tzinfo or UTC).timestamp()
