"""Routing in meshes of 200 nodes, with the real planner: `python -m bench.simulate [SHAPE ...]`."""

import random
import sys
import time
from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import combinations
from statistics import median

from msgspec.json import encode
from msgspec.structs import replace

from bench.model import Model, Node, identity
from meshgate.mesh.catalogues import write_catalogue
from meshgate.mesh.identity import Identity
from meshgate.mesh.messages import Catalogue
from meshgate.mesh.routes import Grant, Route
from meshgate.policy.facts import Facts
from meshgate.policy.rules import Policy, Rule
from meshgate.policy.view import ALL, Selector

SIZE, DEPTH, AGENT = 200, 3, "agent:asker"

Links = Iterable[tuple[int, int]]


def star(rng: random.Random) -> Links:
    return [(0, leaf) for leaf in range(1, SIZE)]


def teams(rng: random.Random) -> Links:
    """Ten hubs that all know each other. Every other node knows two of them."""
    return [*combinations(range(10), 2), *((hub, leaf) for leaf in range(10, SIZE) for hub in rng.sample(range(10), 2))]


def friends(rng: random.Random) -> Links:
    """A ring in which each node knows the next two, and one more anywhere."""
    return [(one, other % SIZE) for one in range(SIZE) for other in (one + 1, one + 2, rng.randrange(SIZE))]


def popular(rng: random.Random) -> Links:
    """Each newcomer joins two nodes, the more likely the more peers they have."""
    links = [(0, 1)]
    for new in range(2, SIZE):
        links += [(rng.choice(rng.choice(links)), new) for _ in range(2)]
    return links


def full(rng: random.Random) -> Links:
    """Only 30 nodes: at 200, each would hold over 600,000 routes."""
    return combinations(range(30), 2)


SHAPES: dict[str, Callable[[random.Random], Links]] = {
    one.__name__: one for one in (star, teams, friends, popular, full)
}


def build(links: Links, rng: random.Random) -> Model:
    """Each node reshares all that it reaches. Half of them share only a folder of their own base."""
    peers: dict[str, set[str]] = {}
    for one, other in links:
        if one != other:
            peers.setdefault(f"node{one}", set()).add(f"node{other}")
            peers.setdefault(f"node{other}", set()).add(f"node{one}")
    nodes = []
    for name, near in peers.items():
        to, own = frozenset(f"peer:{peer}" for peer in near), rng.choice([ALL, Selector.of(["shared/**"])])
        shares = Rule("**", frozenset({AGENT})), Rule("kb", to, own, True), Rule("*/*/**", to, ALL, True)
        nodes.append(Node(name, sorted(near), ["kb"], Policy(shares), DEPTH))
    return Model(nodes, [Facts.of("shared/note.md", {})])


def flood(model: Model, path: tuple[str, ...]) -> int:
    """Calls when each node asks all its peers but those that the query came through."""
    peers = [peer for peer in model.nodes[path[-1]].peers if peer not in path]
    return len(peers) + (sum(flood(model, (*path, peer)) for peer in peers) if len(path) < DEPTH else 0)


def signed_size(routes: list[Route]) -> int:
    """Bytes of the catalogue with keys, signatures and a description of 60 characters in place."""
    key = Identity(sha256(b"any").digest())
    signature = key.sign(b"")

    def dressed(route: Route) -> Route:
        grants = (Grant(route.onward, int(time.time()), signature),) * len(route.nodes)
        return replace(route, nodes=(key.id,) * len(route.nodes), description="x" * 60, grants=grants)

    return len(encode(Catalogue("0" * 24, key.id, signature, list(map(dressed, routes)))))


def rebuild_ms(node: Node) -> list[float]:
    """CPU for a new table and a signed catalogue for every peer: at the start, and with the signatures remembered."""
    key, times = Identity(sha256(node.name.encode()).digest()), []
    written = dict.fromkeys(node.peers, ())
    for _ in range(3):
        began = time.process_time()
        node.rebuild()
        for peer in node.peers:
            written[peer] = write_catalogue(node.table, key, peer, identity(peer), 0, written[peer]).routes
        times.append((time.process_time() - began) * 1000)
    return [times[0], min(times)]


def measure(shape: str) -> dict[str, str]:
    rng = random.Random(1)
    model = build(SHAPES[shape](rng), rng)
    cold, nodes = model.settle(), sorted(model.nodes.values(), key=lambda node: len(node.peers))
    searches = [model.search(node.name, AGENT) for node in nodes]
    catalogues = sorted((routes for node in nodes for routes, _ in node.catalogues.values()), key=len)
    catalogues, usual, busiest = [catalogues[len(catalogues) // 2], catalogues[-1]], nodes[len(nodes) // 2], nodes[-1]
    row = {
        "Shape": shape,
        "Bases reached": spread(len(search.searched) for search in searches),
        "Calls": spread(search.calls for search in searches),
        "Flooding": spread(flood(model, (node.name,)) for node in nodes),
        "Partial": str(sum(search.partial for search in searches)),
        "Catalogue, entries": " / ".join(f"{len(routes):,}" for routes in catalogues),
        "Catalogue, kB": " / ".join(f"{signed_size(routes) / 1000:,.0f}" for routes in catalogues),
    }
    costs = zip(rebuild_ms(usual), rebuild_ms(busiest), strict=True)
    for column, pair in zip(("First build, ms", "Rebuild, ms"), costs, strict=True):
        row[column] = " / ".join(f"{ms:,.0f}" for ms in pair)
    usual.bases = ["kb", "new"]
    usual.policy = Policy((*usual.policy.shares, Rule("new", frozenset({"public"}), ALL, True)))
    row["Rounds"] = f"{cold} / {model.settle([usual.name])}"
    assert any((identity(usual.name), "new") == route.base for route in model.nodes[usual.peers[0]].table.routes)
    return row


def spread(values: Iterable[int]) -> str:
    ordered = sorted(values)
    return f"{median(ordered):,.0f} / {ordered[-1]:,}"


def main() -> None:
    for number, shape in enumerate(sys.argv[1:] or SHAPES):
        row = measure(shape)
        if not number:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    main()
