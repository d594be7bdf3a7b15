"""`submitForm`, for the forms on the site's pages."""

import asyncio
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from aiohttp import web
from graphql import GraphQLError, GraphQLResolveInfo

from meshgate.bases.failure import Failure
from meshgate.bases.folder import FolderBase
from meshgate.server.admission import request_source
from meshgate.server.graphql import Visit

if TYPE_CHECKING:
    from meshgate.hub.site.forms import Form
    from meshgate.hub.site.library import Library
    from meshgate.hub.site.submissions import Place
    from meshgate.server.site.sites import Sites

SCHEMA = """
input FormFieldValueInput { name: String!  stringValue: String  intValue: Int64  boolValue: Boolean }
input SubmitFormInput { noteVersionId: Int64!  formId: String  turnstileToken: String  fields: [FormFieldValueInput!]! }
type SubmitFormPayload { submitId: Int64! }
type FormSubmitDeniedPayload { reason: String! }
type TurnstileRequiredPayload { siteKey: String! }
union SubmitFormOrErrorPayload = SubmitFormPayload | FormSubmitDeniedPayload | TurnstileRequiredPayload | ErrorPayload
extend type Mutation { submitForm(input: SubmitFormInput!): SubmitFormOrErrorPayload! }
"""

Json = dict[str, Any]

_SUBMITTED = web.RequestKey("submitted", bool)
_libraries: "WeakKeyDictionary[FolderBase, Library]" = WeakKeyDictionary()


async def submit_form(info: GraphQLResolveInfo[Visit], input: Json) -> Json:
    from meshgate.hub.site.forms import BadForm
    from meshgate.server.site.sites import sites_for
    from meshgate.server.site.submitting import DENIALS, Rejected, submit

    visit: Visit = info.context
    request, settings, wanted = visit.request, visit.node.settings, str(input["noteVersionId"])
    if request.get(_SUBMITTED):  # or aliases would multiply a caller's rate
        raise GraphQLError("One request may submit one form")
    request[_SUBMITTED] = True
    number = int(wanted) if wanted.isdecimal() and len(wanted) < 20 else 0
    try:
        found = await asyncio.to_thread(
            _find, visit, sites_for(visit.node, visit.caller), number, input.get("formId") or ""
        )
    except BadForm as error:
        return _error(f"form_invalid: {error}")
    except Failure:
        raise GraphQLError("A base is not indexed yet. Try again shortly.") from None
    if found is None:
        return _error("form_not_found")
    given = {one["name"]: _value(one) for one in input["fields"]}
    source = request_source(request)
    try:
        number = await submit(settings, visit.caller, source, *found, given, input.get("turnstileToken") or "")
    except Rejected as rejected:
        visit.caller.trail.outcome, visit.caller.trail.detail = "error", rejected.code
        if rejected.code in DENIALS:
            return {"__typename": "FormSubmitDeniedPayload", "reason": rejected.code}
        if rejected.code == "turnstile_required" and settings.turnstile:
            return {"__typename": "TurnstileRequiredPayload", "siteKey": settings.turnstile.site_key}
        return _error(rejected.code, [{"name": name, "value": fault} for name, fault in rejected.faults.items()])
    return {"__typename": "SubmitFormPayload", "submitId": number}


FIELDS = {"submitForm": submit_form}


def _find(visit: Visit, sites: "Sites", number: int, name: str) -> "tuple[Place, Form] | None":
    from meshgate.hub.site.library import Library
    from meshgate.hub.site.reader import Reader
    from meshgate.hub.site.submissions import Place
    from meshgate.server.site.submitting import forms_at

    # Those that answer come first, so that one base's outage does not close the others' forms.
    asker = visit.caller.asker
    for base, folder, view in sorted(sites.values(), key=lambda site: bool(site[0].down or site[0].withheld(asker))):
        library = _libraries.setdefault(base, Library(folder.folder))
        reader = Reader(library, base.trusted_for(asker), view, f"/{base.name}")
        if opened := reader.open(reader.snapshot.sight(view).path_of(base.name, number)):
            visit.caller.trail.notes.append((base.name, [opened.note.path]))
            form = forms_at(reader, opened.note).get(name)
            return (Place(base.name, opened.note.path, name), form) if form else None
    return None


def _value(field: Json) -> Any:
    return next((field[key] for key in ("stringValue", "intValue", "boolValue") if field.get(key) is not None), None)


def _error(message: str, faults: list[Json] | None = None) -> Json:
    return {"__typename": "ErrorPayload", "message": message, "byFields": faults or []}
