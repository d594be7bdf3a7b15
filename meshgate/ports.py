"""Picks or tries a port now for a node that will listen later."""

import errno
import os
import random
import socket
from collections.abc import Iterable

# Systems hand out ports from 32768 up to any socket that asks, so such a port may be gone when the node starts.
PORTS = range(20_000, 32_000)


def free_port(host: str, among: Iterable[int] | None = None) -> int:
    """The first port that is free. No other process is given it by this function for about a minute."""
    family = _family(host)
    for port in random.SystemRandom().sample(PORTS, len(PORTS)) if among is None else among:
        with socket.socket(family) as probe:
            try:
                probe.bind((host, port))
            except OSError as error:
                if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                    raise
                continue
            # The side that closes first stays in TIME_WAIT, which stops the bind above but not a server's.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.listen()
            with socket.create_connection(probe.getsockname()[:2]):
                probe.accept()[0].close()
            return port
    raise OSError(errno.EADDRINUSE, f"no port is free at {host}")


def try_port(host: str, port: int) -> None:
    """Raises OSError if a server could not have it to itself."""
    # It does not listen, or a load balancer could hand it a call to drop.
    with socket.socket(_family(host)) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        if probe.family == socket.AF_INET6:
            probe.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        probe.bind((host, port))


def _family(host: str) -> socket.AddressFamily:
    return socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0][0]
