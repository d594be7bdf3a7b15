"""The commands and their options. The work is in the modules that each one imports."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from meshgate import __version__
from meshgate.cli.fleet_commands import fleet
from meshgate.cli.job_commands import automation
from meshgate.cli.note_commands import notebooks
from meshgate.cli.options import As, AsJson, Dir, Keep, Listen, Notes, Served
from meshgate.cli.peer_commands import peer
from meshgate.cli.places import existing_node
from meshgate.cli.policy_commands import policy
from meshgate.cli.token_commands import token

# Plain help: drawing it with rich would triple the time that it takes.
app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
app.add_typer(notebooks)
app.add_typer(automation)
app.add_typer(fleet, name="fleet")
app.add_typer(token, name="token")
app.add_typer(peer, name="peer")
app.add_typer(policy, name="policy")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"meshgate {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["--help", "-h"]})
def meshgate(
    _version: Annotated[bool, Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """One MCP search across Markdown knowledge hubs, under each owner's policy.

    Start with `meshgate demo`, or with `meshgate serve --notes FOLDER` for your own notes.
    """


@app.command()
def demo(
    once: Annotated[bool, Option("--once", help="Exit after the searches.")] = False,
    folder: Keep = None,
) -> None:
    """Run three nodes with sample notes, and search across them."""
    from meshgate.cli.demo import run_demo

    run_demo(folder, once)


@app.command()
def lab(
    name: Annotated[
        Literal["star", "chain", "mesh", "bridge"], Argument(metavar="NAME", help="star, chain, mesh or bridge.")
    ],
    nodes: Annotated[int | None, Option(metavar="N", help="How many nodes, in place of the usual number.")] = None,
    once: Annotated[bool, Option("--once", help="Exit after the first search.")] = False,
    folder: Keep = None,
) -> None:
    """Run a topology as local processes, to search and to break."""
    from meshgate.cli.lab import run_lab

    run_lab(name, nodes, folder, once)


@app.command()
def init(
    folder: Dir = None,
    notes: Annotated[
        list[Path] | None,
        Option("--notes", metavar="FOLDER", help="The Markdown to serve. Repeatable.  [default: a new notes/]"),
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The node's name.  [default: its folder's]")
    ] = None,
    listen: Listen = None,
    public_url: Annotated[str | None, Option(metavar="URL", help="The address at which others reach it.")] = None,
) -> None:
    """Set up a node: its config, a policy and a first agent."""
    from meshgate.cli.scaffold import init_node

    init_node(folder or Path(), notes, name, listen, public_url)


@app.command()
def serve(
    folder: Dir = None,
    notes: Notes = None,
    listen: Listen = None,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        Option(envvar="MESHGATE_LOG_LEVEL", help="debug adds a line for each call."),
    ] = "info",
    log_format: Annotated[
        Literal["text", "json"], Option(envvar="MESHGATE_LOG_FORMAT", help="json gives one object a line.")
    ] = "text",
    workers: Annotated[int, Option(min=1, max=64, metavar="N", help="Serve with N processes. Needs `state`.")] = 1,
    drain: Annotated[
        float | None,
        Option(min=0, max=600, metavar="SECONDS", help="Go on serving this long after SIGTERM, while /readyz is 503."),
    ] = None,
    missing: Annotated[
        Literal["restore", "remove"] | None,
        Option(help="With `state`: what to do about shared files that went while this replica was stopped."),
    ] = None,
) -> None:
    """Run the node, with its MCP endpoint."""
    from meshgate.cli.serving import serve_node

    serve_node(folder, notes, listen, log_level, log_format == "json", workers, drain, missing)


@app.command()
def stdio(folder: Dir = None, notes: Notes = None, principal: As = None) -> None:
    """Serve one local MCP client on stdin and stdout."""
    from meshgate.cli.scaffold import node_folder
    from meshgate.cli.stdio import serve_stdio

    serve_stdio(node_folder(folder, notes), principal)


@app.command()
def check(
    live: Annotated[bool, Option("--live", help="Also search each base, and read its first hit.")] = False,
    query: Annotated[str | None, Option("--query", metavar="WORDS", help="What to search for. Implies --live.")] = None,
    folder: Dir = None,
    notes: Served = None,
    as_json: AsJson = False,
) -> None:
    """Check the config, and run the policies' tests."""
    from meshgate.cli.checking import check_node

    check_node(existing_node(folder, notes), as_json, live, query)


@app.command()
def search(
    query: Annotated[list[str], Argument(metavar="QUERY", help="Plain words; any of them may match.")],
    kb_ids: Annotated[list[str] | None, Option("--kb", metavar="KB_ID", help="Only this base. Repeatable.")] = None,
    tags: Annotated[list[str] | None, Option("--tag", metavar="TAG", help="Only with this tag. Repeatable.")] = None,
    status: Annotated[str | None, Option("--status", metavar="STATUS", help="Only with this status.")] = None,
    limit: Annotated[int, Option(min=1, max=100, metavar="N", help="The most results.")] = 10,
    timeout_ms: Annotated[int | None, Option(min=1, metavar="MS", help="Shorten the node's deadline.")] = None,
    folder: Dir = None,
    notes: Notes = None,
    principal: As = None,
    as_json: AsJson = False,
) -> None:
    """Search this node and the mesh behind it."""
    from meshgate.cli.asking import Asker
    from meshgate.cli.scaffold import node_folder

    words = " ".join(query)
    if not words.strip():
        raise typer.BadParameter("give some words to search for", param_hint="QUERY")
    Asker(node_folder(folder, notes), principal, as_json).search(
        {"query": words, "kb_ids": kb_ids, "tags": tags, "status": status, "limit": limit, "timeout_ms": timeout_ms}
    )


@app.command()
def read(
    kb_id: Annotated[str, Argument(metavar="KB_ID", help="The base, as search shows it: bob/eng.")],
    path: Annotated[str, Argument(metavar="PATH", help="The note's path in that base.")],
    section: Annotated[
        list[str] | None, Option(metavar="HEADING", help="Only this section. Repeat it for a subsection.")
    ] = None,
    html: Annotated[bool, Option("--html", help="Print HTML in place of Markdown.")] = False,
    folder: Dir = None,
    notes: Notes = None,
    principal: As = None,
    as_json: AsJson = False,
) -> None:
    """Print a note, or one section of it."""
    from meshgate.cli.asking import Asker
    from meshgate.cli.scaffold import node_folder

    Asker(node_folder(folder, notes), principal, as_json).read(
        {"kb_id": kb_id, "path": path, "toc_path": section or [], "format": "html" if html else "markdown"}
    )


@app.command()
def bases(folder: Dir = None, notes: Notes = None, principal: As = None, as_json: AsJson = False) -> None:
    """List the bases that can be reached, and whether they are up."""
    from meshgate.cli.asking import Asker
    from meshgate.cli.scaffold import node_folder

    Asker(node_folder(folder, notes), principal, as_json).bases()


@app.command()
def schema(
    kind: Annotated[Literal["node", "peer", "policy"], Argument(metavar="KIND", help="node, peer or policy.")] = "node",
    write: Annotated[bool, Option("--write", help="Write all three into the node's folder, for editors.")] = False,
    folder: Dir = None,
    notes: Served = None,
) -> None:
    """Print the JSON Schema of a kind of config file."""
    from meshgate.cli.schemas import show_schema

    show_schema(kind, write, existing_node(folder, notes))


@app.command()
def diagrams() -> None:
    """Install the scripts that draw a site's diagrams and charts."""
    from meshgate.cli.diagrams import install_scripts

    install_scripts()


@app.command()
def console(
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="The node's address, if `serve --listen` gave it one.")
    ] = None,
    end_sessions: Annotated[bool, Option("--end-sessions", help="First sign every browser out.")] = False,
    folder: Dir = None,
    notes: Notes = None,
    as_json: AsJson = False,
) -> None:
    """Print a link that signs in to the running node's web console."""
    from meshgate.cli.console import print_link
    from meshgate.cli.scaffold import node_folder

    print_link(node_folder(folder, notes), listen, end_sessions, as_json)


@app.command()
def audit(
    folder: Dir = None,
    notes: Served = None,
    who: Annotated[str, Option(metavar="PRINCIPAL", help="Only this principal, such as peer:bob.")] = "",
    note: Annotated[str, Option(metavar="PATH", help="Only calls that disclosed this note. * is a wildcard.")] = "",
    kind: Annotated[Literal["call", "refusal", "key"] | None, Option(help="Only this kind of event.")] = None,
    trace: Annotated[str, Option(metavar="ID", help="Only the calls of one query.")] = "",
    since: Annotated[str, Option(metavar="TIME", help="From this time on: 2h, 7d or 2027-01-31.")] = "",
    until: Annotated[str, Option(metavar="TIME", help="Up to this time.")] = "",
    limit: Annotated[int, Option(min=1, max=10**9, metavar="N", help="The newest so many events.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Show who read what, and every refusal and key event."""
    from meshgate.audit.store import Selection
    from meshgate.cli.auditing import moment, show_audit

    times = moment(since) if since else 0, moment(until) if until else float("inf")
    show_audit(existing_node(folder, notes), Selection(who, note, kind or "", trace, *times, limit), as_json)
