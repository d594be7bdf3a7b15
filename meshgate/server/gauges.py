"""The metrics that are read off a running node at each scrape. They go when their peer or base does."""

import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from meshgate import __version__
from meshgate.bases.folder import FolderBase
from meshgate.config import keys
from meshgate.config.problems import ConfigError
from meshgate.server.running import Running

GAUGES = {
    "node_info": ("Always 1.", "node", "version"),
    "config_broken": ("1 while an edit of the config cannot be loaded.",),
    "state_up": ("0 while the `state` store cannot be used.",),
    "routes": ("Routes that this node knows.",),
    "peer_up": ("0 while a peer is being skipped, or has never answered.", "peer"),
    "peer_clock_skew_seconds": ("How far ahead the peer's clock was at its last call.", "peer"),
    "catalogue_age_seconds": ("Time since the peer's catalogue was last confirmed.", "peer"),
    "key_age_seconds": ("Time since the key was made.", "peer", "direction"),
    "base_up": ("0 while a base of this node cannot answer.", "base"),
    "index_notes": ("Notes in the index.", "base"),
    "index_lag_seconds": ("How long the index took to catch up with the latest change, or has taken so far.", "base"),
    "replica_lag_seconds": ("Time since the copy was last known to match the leader.", "base"),
    "replica_following": ("0 while the copy cannot be brought up to date.", "base"),
    "replica_rules_differ": ("1 while the rules may show more than the leader's, so some are not served.", "base"),
}

Reading = tuple[str, list[str], float]


class Gauges(Collector):
    def __init__(self, running: Running) -> None:
        self._running = running

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {
            name: GaugeMetricFamily(f"meshgate_{name}", about, labels=labels)
            for name, (about, *labels) in GAUGES.items()
        }
        for name, labels, value in (*self._node(), *self._peers(), *self._bases()):
            families[name].add_metric(labels, value)
        yield from families.values()

    def _node(self) -> Iterator[Reading]:
        yield "node_info", [self._running.node.settings.node, __version__], 1
        yield "config_broken", [], bool(self._running.config.problems)
        if shared := self._running.endpoint.shared:
            yield "state_up", [], not shared.fault
        yield "routes", [], len(self._running.node.router.table.routes)

    def _peers(self) -> Iterator[Reading]:
        node, authenticator = self._running.node, self._running.authenticator
        for name, peer in node.settings.peers.items():
            if neighbour := node.router.neighbours.get(name):
                yield "peer_up", [name], bool(neighbour.learnt) and not neighbour.health.down
                yield "catalogue_age_seconds", [name], time.monotonic() - neighbour.confirmed
            elif name in node.bases:
                yield "peer_up", [name], not node.bases[name].down
            if name in authenticator.skews:
                yield "peer_clock_skew_seconds", [name], authenticator.skews[name]
            with suppress(ConfigError):
                for direction, age in keys.ages(peer, authenticator.store.current(), time.time()).items():
                    yield "key_age_seconds", [name, direction], age

    def _bases(self) -> Iterator[Reading]:
        node = self._running.node
        if node.settings.leader:
            from meshgate.server.following import readings

            yield from readings(node)
        for name in node.settings.bases:
            yield "base_up", [name], not node.bases[name].down
            if isinstance(base := node.bases[name], FolderBase):
                yield "index_notes", [name], base.note_count
                yield "index_lag_seconds", [name], base.lag
