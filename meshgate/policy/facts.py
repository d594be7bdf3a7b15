"""What a rule can know of a note: its path, and its frontmatter as comparable text."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from msgspec import Struct

# The fields that leave a node with a hit. Only these may be named by a filter that comes from another node:
# any other would let a peer read private frontmatter by guessing at it.
TRAVELLING = frozenset({"title", "description", "tags", "type", "status", "verified", "stale"})

_SAME_KEY = {"tag": "tags", "subgraphs": "subgraph"}
_SAME_VALUE = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_UNSET = frozenset({"", "~", "null"})
_COMMA_LISTS = frozenset({"tags", "type", "status", "subgraph"})
# What pasting and keyboards change unseen: the kind of a space or an apostrophe, and marks that have no width.
_LOOKALIKES = str.maketrans(
    dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
    | dict.fromkeys([0x2018, 0x2019], "'")
    | dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, 0xFE0E, 0xFE0F, 0xFEFF], "")
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")

Fields = dict[str, tuple[str, ...]]


class Facts(Struct, frozen=True, gc=False):
    path: str
    fields: Fields | None  # None when the frontmatter cannot be parsed
    aside: Fields = {}  # what may have been meant as fields, such as tags in comments; only the owner's denies count it

    @classmethod
    def of(
        cls, path: str, frontmatter: Mapping[str, object] | None, aside: Mapping[str, object] | None = None
    ) -> "Facts":
        """Facts from parsed frontmatter, to whose `tags` the caller has added the inline ones."""
        fields = None
        if frontmatter is not None:
            verified = any(is_verified(value) for key, value in frontmatter.items() if field_name(key) == "verified")
            fields = comparable(frontmatter) | {"verified": ("true",) if verified else ("false",)}
        return cls(unicodedata.normalize("NFC", path), fields, comparable(aside or {}))

    def travelling(self) -> "Facts":
        """As much as another node may learn."""
        if self.fields is None:
            return Facts(self.path, None)
        return Facts(self.path, {key: values for key, values in self.fields.items() if key in TRAVELLING})


def fold(text: str) -> str:
    """Text as it is compared: blind to case, to the Unicode form of accents, and to what only looks alike."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold().translate(_LOOKALIKES))


def field_name(key: object) -> str:
    name = fold(str(key).strip())
    return _SAME_KEY.get(name, name)


def same_value(text: str) -> str:
    return _SAME_VALUE.get(text, text)


def comparable(mapping: Mapping[str, object]) -> Fields:
    """A note's frontmatter or a rule's `where` as text. Nested keys get dotted names: `generated.by`."""
    fields: dict[str, list[str]] = {}
    for key, value in mapping.items():
        for name, text in _leaves(field_name(key), value):
            fields.setdefault(name, []).append(text)
    return {name: tuple(texts) for name, texts in fields.items()}


def _leaves(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _leaves(f"{name}.{field_name(key)}", member)
    elif isinstance(value, list | tuple):
        for member in value:
            yield from _leaves(name, member)
    else:
        for text in _values(name, value):
            yield name, text


def is_verified(value: object) -> bool:
    """Whether a person vouched for the note: a date, a yes, or an OKF record whose `by` is a human."""
    if isinstance(value, list | tuple):
        return any(map(is_verified, value))
    if isinstance(value, dict):
        return str(value.get("by", "")).startswith("human:")
    return any(text == "true" or _DATE.match(text) for text in _values("verified", value))


def _values(name: str, value: object) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for member in value:
            yield from _values(name, member)
    elif value is not None and not isinstance(value, dict):
        whole = fold(str(value))
        for part in whole.split(",") if name in _COMMA_LISTS else (whole,):
            text = part.strip().lstrip("#") if name == "tags" else part.strip()
            if text not in _UNSET:
                yield same_value(text)
