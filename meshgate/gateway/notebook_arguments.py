"""The notebook tools' arguments."""

from contextlib import suppress
from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue

from meshgate.gateway.arguments import Arguments, KbId, Limit, Text, Texts, listed, unwrapped
from meshgate.protocol.jsonrpc import MALFORMED
from meshgate.ranking.findings import MAX_QUERY_LENGTH


def mapped(value: object) -> object:
    """A mapping from its JSON text."""
    if isinstance(value, str):
        with suppress(*MALFORMED):
            return unwrapped(value, dict)
    return value


# The rules hold the real limits, so that all violations come at once.
Items = Annotated[list[str], Field(max_length=1000), BeforeValidator(listed)]
Fields = Annotated[dict[str, JsonValue], Field(max_length=200), BeforeValidator(mapped)]
Id = Annotated[str, Field(max_length=4096, description="The note's id, such as /decisions/use-sqlite, or its path")]
Name = Annotated[KbId, Field(description="The notebook, as notebooks_list gives it")]


class Strict(Arguments):
    # A misspelt argument that was ignored would lose what it held.
    model_config = ConfigDict(extra="forbid")


class Notebooks(Strict):
    include_own_proposed: bool = Field(False, description="Has no effect: notebooks are made by the node's owner")


class OfNotebook(Strict):
    notebook: Name


class Read(OfNotebook):
    id: Id


class Filtered(Strict):
    notebook: KbId = Field("", description="Only this notebook")
    types: Texts = Field([], description="Only notes of one of these types")
    tags: Texts = Field([], description="Only notes that have all of these tags")
    status: Texts = Field([], description="Only notes with one of these statuses; by default, all but deprecated")


class Search(Filtered):
    query: str = Field(max_length=MAX_QUERY_LENGTH, description="Plain words or a question; there is no syntax")
    limit: Limit = 10


class List(Filtered):
    limit: int = Field(50, ge=1, le=200, description="How many notes to return")
    cursor: str = Field("", max_length=8000, description="The last page's next_cursor")


class Draft(Strict):
    type: Text = Field("", description="One of the types that notebook_describe lists")
    title: str = Field("", description="Up to 200 characters; the id is made from it")
    description: str = Field("", description="A sentence that says what the note holds")
    body: str = Field("", description="Markdown of 20 characters or more, without frontmatter")
    tags: Items = Field([], description="Up to 10, in lower case, with hyphens between words")
    links: Items = Field([], description="Related notes, each as /folder/note.md")
    sources: Items = Field([], description="Where the facts come from")
    fields: Fields = Field({}, description="The type's own fields, and stale_after, such as 90d")


class Write(Draft, OfNotebook):
    pass


class Validate(Draft):
    notebook: KbId = Field("", description="Only this notebook; needed with id or with a draft")
    id: Id = ""


class Update(Read):
    base_etag: Text = Field("", description="The etag from notebook_read; needed with body or fields")
    body: str = Field("", description="Replaces the body")
    append: str = Field("", description="Adds to the end of the body")
    fields: Fields = Field(
        {}, description="Any of description, tags, links, sources, stale_after and custom, a mapping; null removes"
    )
