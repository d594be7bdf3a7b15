"""The one way in for a submission, from a page or from GraphQL."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from urllib.parse import unquote

from meshgate.config.database import transaction
from meshgate.config.settings import Settings
from meshgate.gateway.caller import Caller
from meshgate.hub.history.versions import open_history
from meshgate.hub.notes import Note
from meshgate.hub.site import forms, submissions
from meshgate.hub.site.forms import BadForm, Form, Value
from meshgate.hub.site.reader import Reader
from meshgate.hub.site.submissions import Place, Submission, TooMany
from meshgate.server.site import turnstile

log = logging.getLogger(__name__)

DENIALS = {
    "admin_required": "Only an admin may send this form.",
    "paid_required": "This form is for paying members, and this site has none.",
    "not_implemented": "Nobody may send this form, since its `can_submit` is neither guest nor admin.",
}
_FOLLOWER = "This is a read-only copy of the site, which cannot take submissions. Use the main site."
_UNGUARDED = (
    "This form is closed to the public, since nothing guards it against spam. "
    "Its owner can add `turnstile` to meshgate.yaml, or `turnstile: false` to the form."
)


class Rejected(Exception):
    """Nothing was stored."""

    def __init__(self, code: str, message: str, status: int, faults: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.code, self.status, self.faults = code, status, faults or {}


def forms_at(reader: Reader, note: Note) -> dict[str, Form]:
    """With those that the note borrows, from a note that the visitor may see. Blocks, and raises BadForm."""
    own = forms.forms_of(note)
    if (target := forms.reference(note)) is None:
        return own
    spellings = target, f"/{target}", unquote(target).removeprefix(unquote(reader.root) + "/")
    path = next(filter(None, (reader.tree.links.resolve(one, note.path) for one in spellings)), None)
    if not (lender := reader.open(path)) or not (borrowed := forms.forms_of(lender.note)):
        raise BadForm("`form_ref` names no note that has a form and is shared with you.")
    return borrowed | own


def is_guarded(form: Form, caller: Caller) -> bool:
    return form.turnstile and not caller.inside


def closure(settings: Settings, caller: Caller, form: Form) -> Rejected | None:
    """Why this visitor cannot send the form, whatever they fill in."""
    if reason := form.denial(caller.credential.role == "admin"):
        return Rejected(reason, DENIALS[reason], 403)
    if not settings.is_leader:
        return Rejected("read_only_replica", _FOLLOWER, 503)
    if is_guarded(form, caller) and settings.turnstile is None:
        return Rejected("turnstile_not_configured", _UNGUARDED, 403)
    return None


async def submit(
    settings: Settings,
    caller: Caller,
    source: str,
    place: Place,
    form: Form,
    given: Mapping[str, Value | None],
    token: str,
) -> int:
    """The submission's number. Raises Rejected."""
    if rejected := closure(settings, caller, form):
        raise rejected
    answers, faults = forms.checked(form, given)
    new = Submission(0, time.time(), place, caller.credential.who, "" if caller.inside else source, answers)
    limits = settings.forms_per_visitor, settings.forms_per_form
    try:
        if settings.turnstile and is_guarded(form, caller):
            await asyncio.to_thread(
                submissions.using, settings.folder, lambda database: submissions.check_room(database, new, *limits)
            )
            if not await turnstile.passes(settings.turnstile, token, source):
                raise Rejected("turnstile_required", "Complete the check that you are human, and send it again.", 403)
        if faults:
            raise Rejected("invalid_fields", "Nothing was sent. Mend the marked fields.", 422, faults)
        return await asyncio.to_thread(_keep, settings, form, new)
    except TooMany as error:
        raise Rejected("rate_limited", str(error), 429) from None
    except turnstile.Unchecked:
        raise Rejected(
            "turnstile_unavailable", "The check against spam is not working. Try again later.", 503
        ) from None
    except (sqlite3.Error, OSError) as error:
        log.error("a submission to %s/%r was not stored: %s", place.base, place.path, error)
        raise Rejected("unavailable", "Your answers could not be stored. Try again later.", 503) from None


def _keep(settings: Settings, form: Form, new: Submission) -> int:
    limits, announce = (settings.forms_per_visitor, settings.forms_per_form), partial(_queue_mail, settings, form)
    return submissions.using(settings.folder, lambda database: submissions.add(database, new, *limits, announce))


def _queue_mail(settings: Settings, form: Form, new: Submission) -> None:
    if not settings.mail:
        return
    from meshgate.hub.automation.jobs import enqueue
    from meshgate.hub.site.mail import order

    with closing(open_history(settings.folder)) as database, transaction(database):
        enqueue(database, order(new, next((one.name for one in form.fields if one.type == "email"), "")))
