"""Each tool's arguments, as models really send them: numbers and lists may come as text, and null means unset."""

import re
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from meshgate.gateway.results import ToolError
from meshgate.hub.pages import MAX_HEADINGS
from meshgate.protocol.jsonrpc import MALFORMED, RpcError, check_values
from meshgate.ranking.findings import MAX_HEADING_DEPTH, MAX_LIMIT, MAX_QUERY_LENGTH, MAX_TITLE

MATCH_ID = re.compile(r"p([0-9]{1,16}):c([0-9]{1,9})")


def unwrapped(text: str, kind: type) -> object:
    """JSON that came as a string, which hid its values from the request's own count."""
    try:
        check_values(raw := text.encode())
    except RpcError as error:
        raise ValueError(error.message) from None
    return msgspec.json.decode(raw, type=kind)


def listed(value: object) -> object:
    """A list from its JSON text, or from a lone member."""
    if not isinstance(value, str):
        return value
    try:
        return unwrapped(value, list)
    except MALFORMED:
        return [value]


Text = Annotated[str, Field(max_length=MAX_TITLE)]
KbId = Annotated[str, Field(max_length=1000)]
Texts = Annotated[list[Text], Field(max_length=32), BeforeValidator(listed)]
KbIds = Annotated[list[KbId], Field(max_length=200), BeforeValidator(listed)]
TocPath = Annotated[list[Text], Field(max_length=MAX_HEADING_DEPTH), BeforeValidator(listed)]
Number = Annotated[int, Field(ge=0, lt=2**53)]
Limit = Annotated[int, Field(ge=1, le=MAX_LIMIT, description="How many notes to return")]


class Arguments(BaseModel):
    # Unknown arguments are ignored, because trip2g hubs send some of their own.
    model_config = ConfigDict(defer_build=True)


class InBase(Arguments):
    kb_id: KbId = Field("", description="The base, as search results and federated_bases give it")


class Search(Arguments):
    query: str = Field(max_length=MAX_QUERY_LENGTH, description="Plain words or a question; there is no syntax")
    limit: Limit = 10
    kb_id: KbId = Field("", description="Search only this base, or this peer's own bases")
    kb_ids: KbIds = Field([], description="Search only these")
    tags: Texts = Field([], description="Only notes that have all of these tags")
    status: Texts = Field([], description="Only notes with one of these statuses; by default, all but deprecated")
    timeout_ms: Number = Field(0, description="Stop waiting for slow sources after this long")


class OfNote(InBase):
    path: str = Field("", max_length=4096, description="The note's path, as search results give it")
    note_id: Number = Field(0, description="In place of path")


class Read(OfNote):
    match_id: Text = Field("", description="In place of path: reads the section that matched a search")
    toc_path: TocPath = Field([], description="Read only this section: its headings, outermost first")
    format: Literal["html", "markdown"] = Field("html", description="markdown is shorter")
    offset: Number = Field(0, description="Where to go on in a long note: the last page's next_offset")


class Expand(OfNote):
    toc_path: TocPath = Field([], description="List the headings under this section, not the top ones")
    first: int = Field(0, ge=0, le=MAX_HEADINGS, description="Only the first so many headings")
    last: int = Field(0, ge=0, le=MAX_HEADINGS, description="Only the last so many headings")


class Similar(OfNote):
    limit: Limit = 10
    kb_ids: KbIds = Field([], description="Also look in these bases. They are sent the note's key words")


A = TypeVar("A", bound=Arguments)


def parse(model: type[A], given: dict[str, Any]) -> A:
    present = {name: value for name, value in given.items() if value is not None and (value != "" or name == "query")}
    if "pid" in present:
        present.setdefault("note_id", present["pid"])  # trip2g's other name for it
    try:
        return model.model_validate(present)
    except ValidationError as error:
        faults = (f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in error.errors()[:10])
        raise ToolError(f"Bad arguments. {'; '.join(faults)}.") from None


def schema(model: type[Arguments], required: tuple[str, ...] = ()) -> dict[str, Any]:
    """Flat, and without the bounds and titles that would only cost a model tokens."""
    full = model.model_json_schema()
    properties = {}
    for name, about in full["properties"].items():
        shown = {key: about[key] for key in ("type", "description", "enum", "default") if about.get(key)}
        if name == "limit":
            shown |= {"minimum": about["minimum"], "maximum": about["maximum"]}
        properties[name] = shown | ({"items": {"type": "string"}} if "items" in about else {})
    return {"type": "object", "properties": properties, "required": [*full.get("required", ()), *required]}
