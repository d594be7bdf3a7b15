"""How a job's HTTP call failed, in words that never hold the address, whose path is often a secret."""

import os

import aiohttp

from meshgate.outgoing import ProxyFailed


def network_fault(error: aiohttp.ClientError | OSError) -> str:
    if isinstance(error, ProxyFailed):
        return str(error)
    if isinstance(error, aiohttp.ClientSSLError):
        return "its certificate is not trusted, or it does not speak TLS"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name was not found"
    return os.strerror(number) if (number := getattr(error, "errno", None)) else type(error).__name__


def retry_after(reply: aiohttp.ClientResponse) -> int | None:
    """In seconds. A date counts as no answer."""
    wait = reply.headers.get("Retry-After", "")
    return max(1, int(wait[:9])) if wait.isascii() and wait.isdigit() else None
