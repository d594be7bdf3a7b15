"""The table of notebook tools, who is offered each, and the shape of their errors."""

from dataclasses import asdict
from typing import Any

from meshgate.bases.failure import Failure
from meshgate.gateway import notebook_arguments as arguments
from meshgate.gateway import notebook_editing as editing
from meshgate.gateway import notebook_reading as reading
from meshgate.gateway.arguments import parse
from meshgate.gateway.caller import Caller
from meshgate.gateway.node import Node
from meshgate.gateway.results import Result, ToolError, line, result
from meshgate.gateway.tool import Tool
from meshgate.gateway.writing import Refused, writable

_HINTS = {
    "forbidden": "Nothing was written. The node's owner decides who may write what.",
    "not_found": "notebooks_list, notebook_list and notebook_search give valid names and ids.",
    "invalid": "Mend all of it and call again.",
    "conflict": "Nothing was written. Make your change to the current note, and send its etag as base_etag.",
    "limit_exceeded": "Nothing was written.",
    "unavailable": "Try again later.",
}

TOOLS = (
    Tool(
        "notebooks_list",
        "List this hub's notebooks, with their types and how many notes each holds.",
        arguments.Notebooks,
        reading.notebooks,
    ),
    Tool(
        "notebook_describe",
        "Give a notebook's scope, its types with their required fields, and its top tags. Call it before writing.",
        arguments.OfNotebook,
        reading.describe,
    ),
    Tool("notebook_search", "Search this hub's notebooks, by type, tags and status.", arguments.Search, reading.search),
    Tool("notebook_list", "List the notes in this hub's notebooks, in pages.", arguments.List, reading.list_notes),
    Tool("notebook_read", "Read a note with its etag, frontmatter and links in and out.", arguments.Read, reading.read),
    Tool(
        "notebook_validate",
        "Check a draft as notebook_write would, without writing it. Without a draft, check stored notes.",
        arguments.Validate,
        editing.validate,
    ),
    Tool(
        "notebook_write",
        "Create a note. It starts as a draft, which a person may verify. Search first, so as not to repeat a note.",
        arguments.Write,
        editing.create,
        required=("type", "title", "description", "body"),
        writes=True,
    ),
    Tool(
        "notebook_update",
        "Change a note with exactly one of body, append and fields. A verified or stable note becomes a draft again.",
        arguments.Update,
        editing.update,
        writes=True,
    ),
)


def offered(node: Node, caller: Caller) -> list[Tool]:
    shelves = reading.shared_shelves(node, caller)
    writes = any(writable(node, caller, shelf.name) for shelf in shelves)
    # An audit speaks of comments and private fields.
    usable = (tool for tool in TOOLS if caller.inside or tool.run is not editing.validate)
    return [tool for tool in usable if writes or not tool.writes] if shelves else []


async def call(node: Node, caller: Caller, tool: Tool, given: dict[str, Any]) -> Result:
    try:
        return await tool.run(node, caller, parse(tool.model, given), False)
    except Refused as error:
        refusal = error
    except ToolError as error:
        refusal = Refused("invalid", str(error))
    except Failure as failure:
        refusal = Refused("unavailable", f"A notebook cannot be read: {failure.reason}.")
    except OSError as error:
        refusal = Refused("unavailable", f"A notebook cannot be read: {error.strerror}.")
    caller.trail.outcome, caller.trail.detail = "error", str(refusal)
    hint, violations = _HINTS[refusal.code], refusal.violations
    about = {"code": refusal.code, "message": str(refusal), "violations": list(map(asdict, violations)), "hint": hint}
    lines = [f"{refusal.code}: {refusal}", *(line(f"- {one.level}, {one}") for one in violations), hint]
    if refusal.current and len(refusal.current.raw) <= reading.MAX_BODY:
        current = reading.presented(refusal.current, caller.inside)
        caller.trail.notes.append((str(given["notebook"]).strip(), [refusal.current.note.path]))
        return result("\n".join([*lines, reading.presented_text(current)]), about | {"current": current}, error=True)
    return result("\n".join(lines), about, error=True)
