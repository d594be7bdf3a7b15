"""docs/limits.md gives the figures that the code holds to."""

import re
from pathlib import Path

from meshgate.bases import transport
from meshgate.bases.mcp import transports
from meshgate.config import document, files
from meshgate.hub import frontmatter, notes
from meshgate.mesh import load, messages, offers
from meshgate.protocol import jsonrpc
from meshgate.ranking import findings
from meshgate.server import admission, connections, threads

UNITS = {"": 1, " KiB": 2**10, " MiB": 2**20}
FIGURES = {
    "A request's body, once decompressed": [jsonrpc.MAX_REQUEST_BYTES],
    "A request's headers": [connections.MAX_HEADERS, connections.MAX_HEADER_BYTES],
    "JSON nesting": [1000],  # Python's own; test_sizes.py tries both sides of it
    "JSON values in a request": [jsonrpc.MAX_VALUES, jsonrpc.MAX_PEER_VALUES],
    "A request's `id`": [jsonrpc.MAX_ID],
    "A query": [findings.MAX_QUERY_LENGTH, findings.MAX_TERMS],
    "A config file": [files.MAX_BYTES],
    "Nesting in a config file": [document.MAX_NESTING],
    "A config file with its aliases expanded": [document.MAX_VALUES],
    "A note": [notes.MAX_NOTE_BYTES],
    "Nesting in frontmatter": [frontmatter.MAX_NESTING],
    "Frontmatter with its aliases expanded": [frontmatter.MAX_FRONTMATTER],
    "A reply from a peer or a foreign base": [*{transport.MAX_REPLY_BYTES, transports.MAX_REPLY}],
    "A catalogue": [offers.ROUTES_PER_CATALOGUE],
    "The rules sent with one call to a peer": [
        messages.MAX_SELECTORS,
        messages.MAX_GLOBS,
        messages.MAX_SELECTOR_VALUES,
        messages.MAX_SELECTOR_TEXT,
    ],
    "Calls in flight for a principal": [admission.MAX_CALLS_EACH, load.EXTRA_CALLS],
    "Calls in flight for an anonymous address": [admission.MAX_CALLS_ANONYMOUS],
    "All anonymous callers together": [admission.PUBLIC_SHARES],
    "Calls in flight for a caller at a busy node": [admission.FEW, admission.BUSY],
    "Calls in flight in all": [admission.MAX_CALLS],
    "The part of a request that counts as one call in flight": [admission.CALL_BYTES],
    "Threads for a caller's rendering and large searches": [threads.THREADS_EACH, threads.THREADS_PUBLIC],
    "Connections": [connections.MAX_CONNECTIONS],
    "Bodies still arriving that are large, compressed or of unknown size": [
        connections.MAX_UPLOADS,
        connections.SMALL_BODY,
    ],
    "The wait for a connection's first headers, and for each body but git's": [connections.PATIENCE],
    "The wait for a client to read more of a reply": [connections.PATIENCE],
    "Large replies that are still leaving": [connections.MAX_LEAVING, connections.PIECE],
    "Requests at a time on a connection": [1],
}


def test_every_stated_figure_is_the_one_in_force():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text(encoding="utf-8")
    stated = {
        what: [int(n.replace(",", "")) * UNITS[unit] for n, unit in re.findall(r"(\d[\d,]*)( [KM]iB)?", figures)]
        for what, figures in re.findall(r"^\| (?!What )(.+?) \| (.+?) \|", page, re.M)
    }
    assert stated == FIGURES
