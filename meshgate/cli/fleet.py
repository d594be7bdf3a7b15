"""`fleet check` and `fleet run`. Both work whether or not the node runs."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from msgspec import structs

from meshgate.cli.failures import BadCall, Failed
from meshgate.cli.history import opened, say_diff
from meshgate.cli.shelves import listed
from meshgate.cli.terminal import complain, counted, log_to_stderr, one_line, say, say_json, say_table
from meshgate.config.database import transaction
from meshgate.config.load import load
from meshgate.config.models import FleetEntry
from meshgate.config.settings import Folder, Settings
from meshgate.hub.automation import jobs
from meshgate.hub.automation.fleet.roles import FOLDER, Broken, Role, name_of, read_roles
from meshgate.hub.automation.fleet.roster import order_for
from meshgate.hub.history import review
from meshgate.hub.history.versions import versions_of
from meshgate.hub.index.files import path_of, read_file


def check_roles(folder: Path, as_json: bool) -> None:
    settings = load(folder)
    fleet, roles = _roles(settings)
    sound = [_about(role, fleet, settings) for role in roles if isinstance(role, Role)]
    broken = [role for role in roles if isinstance(role, Broken)]
    named = {name for rule in (*settings.policy.shares, *settings.policy.denies) for name in rule.to}
    unknown = sorted({name for name in named if name.startswith("role:")} - {f"role:{role.name}" for role in roles})
    warnings = [f"a policy names {name}, but no note in {FOLDER} is that role" for name in unknown]
    if as_json:
        say_json({"roles": sound, "broken": [role._asdict() for role in broken], "warnings": warnings})
    else:
        if sound:
            say_table(["ROLE", "RUNS", "READS", "WRITES", "AT MOST"], map(_row, sound))
        say(f"{counted(len(sound), 'sound role')} in {fleet.base}/{FOLDER}")
        for warning in warnings:
            complain("warning", warning)
        for role in broken:
            for problem in role.problems:
                complain("error", one_line(f"{role.path}: {problem}"))
    if broken:
        raise BadCall(f"{counted(len(broken), 'broken role')}; the others run")


def run_role(folder: Path, name: str, paths: list[str], dry: bool, as_json: bool) -> None:
    settings = load(folder)
    fleet, roles = _roles(settings)
    wanted = name_of(name) if name.lower().endswith(".md") else name.removeprefix("role:")
    if (role := next((one for one in roles if one.name == wanted), None)) is None:
        raise BadCall(f"there is no role `{name}`; choose from: {', '.join(one.name for one in roles) or 'none yet'}")
    if isinstance(role, Broken):
        raise BadCall(one_line(f"{role.path}: {'; '.join(role.problems)}"))
    if not paths and role.keys.for_each == "changed_files":
        raise BadCall(f"`{role.name}` works on a changed note; name one with --note PATH")
    if not (dry or role.keys.enabled):
        raise BadCall(f"{role.path} has `enabled: false`, so it runs only with --dry-run")
    order = order_for(role, fleet)
    with opened(settings, fleet.base) as ledger:
        ledger.observe()
        with ledger.locked() as database, transaction(database):
            changes = {}
            for path in map(path_of, paths):
                if (version := next(versions_of(database, fleet.base, path), None)) is None:
                    raise BadCall(f"there is no note {path} in {fleet.base}; give its whole path there, with .md")
                changes[path] = [version.event, version.id]
            payload = {"base": fleet.base, "depth": 0} | ({"changes": changes} if changes else {})
            job = None if dry else jobs.enqueue(database, structs.replace(order, payload=payload), _joined)
    if dry:
        _show_trial(asyncio.run(_try(settings, fleet, role, payload)), as_json)
    elif job is None:
        raise Failed(f"`{role.name}` has a run under way, and `concurrency: skip`")
    elif as_json:
        say_json({"job": job})
    else:
        say(f"Queued as job {job}, for the node to run. `meshgate jobs` shows how it ends.")


def _joined(waiting: jobs.Payload, new: jobs.Payload) -> jobs.Payload:
    """Under `queue_one`, the run that waits keeps its notes."""
    changes = {**waiting.get("changes", {}), **new.get("changes", {})}
    return {**new, **waiting} | ({"changes": changes} if changes else {})


def _roles(settings: Settings) -> tuple[FleetEntry, list[Role | Broken]]:
    """From the files, so that an edit shows at once."""
    if settings.leader:
        raise BadCall(settings.leader.directions)
    if not ((fleet := settings.fleet) and isinstance(base := settings.bases[fleet.base], Folder)):
        raise BadCall("meshgate.yaml has no `fleet` section; add one with `base`, `url` and `model` (docs/fleet.md)")
    listing, files = listed(settings.folder, base.folder, [FOLDER.rstrip("/")]), []
    for path, (file, _) in sorted(listing.notes.items()):
        with suppress(FileNotFoundError):
            files.append((path, read_file(base.folder, file)[0]))
    return fleet, read_roles(files)


def _about(role: Role, fleet: FleetEntry, settings: Settings) -> dict[str, Any]:
    about = {"name": role.name, "path": role.path, "mesh": settings.policy.shares_with([role.principal])}
    return about | role.under(fleet).model_dump() | {"read_patterns": role.reads, "tools": role.tools}


def _row(role: dict[str, Any]) -> list[str]:
    when = [f"on {'/'.join(role['trigger_on'])} of {', '.join(role['trigger_include'])}"] * bool(role["trigger_on"])
    when += [f"at {role['cron_schedule']} {role['timezone']}"] * bool(role["cron_schedule"])
    return [
        role["name"],
        "; ".join(when) if role["enabled"] else "never (disabled)",
        ", ".join(role["read_patterns"] + ["the mesh"] * role["mesh"]) or "nothing",
        ", ".join(role["write_patterns"]) or "nothing",
        f"{role['max_steps']} steps, {role['max_tokens']} tokens, depth {role['max_depth']}",
    ]


async def _try(settings: Settings, fleet: FleetEntry, role: Role, payload: jobs.Payload) -> dict[str, Any]:
    from meshgate.gateway.fleet.running import Run
    from meshgate.gateway.node import Node
    from meshgate.hub.automation.store import Store

    log_to_stderr(logging.ERROR)
    async with AsyncExitStack() as stack:
        node, store = Node(settings), Store(settings.folder)
        stack.push_async_callback(node.close)
        stack.push_async_callback(store.close)
        await node.ready()
        try:
            run = Run.of(node, store, fleet, role, payload, dry=True)
            report = await run.report()
        except jobs.Fail as fault:
            raise Failed(str(fault)) from None
    draft = run.desk.draft
    diffs = {path: review.diff(draft.before[path], new) for path, new in draft.changes.items()} if draft else {}
    return {key: value for key, value in report.items() if key != "written"} | {"diffs": diffs}


def _show_trial(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        say_json(report)
    elif "costs" in report:
        for path, lines in report["diffs"].items():
            say(one_line(path), bold=True)
            say_diff(lines)
        for call in report.get("denied", ()):
            say(f"Denied: {one_line(call)}")
        if "answer" in report:
            say(f"Answer: {one_line(report['answer'])}")
        spent = f"{counted(report['costs']['steps'], 'step')} and {counted(report['costs']['tokens'], 'token')}"
        say(f"{counted(len(report['diffs']), 'note')} would change, after {spent}. Nothing was written.")
    if report.get("status") != "completed":
        raise Failed(one_line(report.get("skipped") or report["error"]))
