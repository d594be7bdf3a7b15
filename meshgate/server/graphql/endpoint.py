"""Checks the caller and the query, and runs it."""

import json
import logging
from importlib import import_module
from inspect import isawaitable
from math import ceil
from typing import Any

from aiohttp import web
from graphql import GraphQLError, build_schema, execute, parse, validate

from meshgate import tracing
from meshgate.gateway.caller import ANONYMOUS, Caller
from meshgate.protocol.jsonrpc import TOO_MANY_CALLS, UNAUTHORISED, RpcError, check_values
from meshgate.server.admission import account, request_source
from meshgate.server.graphql import Visit
from meshgate.server.running import Running

log = logging.getLogger(__name__)

PARTS = ("notes", "forms")
MAX_QUERY, MAX_TOKENS = 100_000, 500  # checking a query takes time that grows with the square of its fields

_COMMON = """
type Query
type Mutation
scalar JSON
scalar Int64
type FieldMessage { name: String!  value: String! }
type ErrorPayload { message: String!  byFields: [FieldMessage!]! }
"""


class GraphQL:
    def __init__(self, running: Running) -> None:
        self._running = running
        parts = [import_module(f"{__package__}.{name}") for name in PARTS]
        self._schema = build_schema(_COMMON + "".join(part.SCHEMA for part in parts))
        self._root = {name: resolve for part in parts for name, resolve in part.FIELDS.items()}

    async def handle(self, request: web.Request) -> web.Response:
        endpoint = self._running.endpoint
        source = request_source(request)
        try:
            visit = await self._admit(request, source)
            check_values(body := await request.read())
            with endpoint.in_flight.call(account(visit.caller.credential.who, source), len(body)):
                return await self._run(request, body, visit)
        except RpcError as error:
            endpoint.reporter.refusal(error)
            refusal = _errors(error.status, error.message)
            if error.status in (429, 503):
                refusal.headers["Retry-After"] = str(ceil(1 / self._running.node.settings.rate))
            return refusal

    async def _run(self, request: web.Request, body: bytes, visit: Visit) -> web.Response:
        reporter = self._running.endpoint.reporter
        try:
            given = json.loads(body.decode("utf-8-sig"))  # UTF-16 could hide values from their count
            query, variables, name = given["query"], given.get("variables") or {}, given.get("operationName") or None
            if not (isinstance(query, str) and isinstance(variables, dict) and isinstance(name, str | None)):
                raise TypeError
        except (ValueError, TypeError, KeyError, RecursionError):
            return _errors(400, 'Send JSON of the form {"query": "...", "variables": {...}}')
        if len(query) > MAX_QUERY:
            return _errors(400, f"A query may have at most {MAX_QUERY} characters; send long text as variables")
        try:
            document = parse(query, max_tokens=MAX_TOKENS)
            if faults := validate(self._schema, document, max_errors=5):
                return _errors(400, *(fault.message for fault in faults))
        except GraphQLError as error:
            return _errors(400, error.message)
        except RecursionError:
            return _errors(400, "The query is nested too deeply")
        with reporter.call(visit.caller, "graphql", tracing.begin(request.headers.get("traceparent"), None)):
            pending: Any = execute(self._schema, document, self._root, visit, variables, name)
            result = await pending if isawaitable(pending) else pending
            for failed in result.errors or ():
                visit.caller.trail.outcome = "error"
                if not isinstance(failed.original_error, GraphQLError | None):
                    log.error("a GraphQL field failed", exc_info=failed.original_error)
                    failed.message = "Internal error; the node's log says more"
        return web.json_response(result.formatted)

    async def _admit(self, request: web.Request, source: str) -> Visit:
        node, authenticator, headers = self._running.node, self._running.authenticator, request.headers
        key = headers.get("X-Api-Key")
        authorization = headers.get("Authorization", key and f"Bearer {key}")
        delegate = authenticator.delegate(authorization)
        credential = await authenticator.signed_in(authorization) or authenticator.agent(authorization)
        if credential is None and authorization is not None:
            raise RpcError(UNAUTHORISED, "The token is not known here", status=401)
        credential = credential or ANONYMOUS
        if not await self._running.endpoint.within_rate(credential.who, source):
            raise RpcError(TOO_MANY_CALLS, "Over `limits.rate`", status=429).refusing(credential.who, "rate")
        base = delegate.base if delegate else request.query.get("base", "")
        return Visit(node, Caller.arriving(credential, node.settings.timeout), request, base)


def _errors(status: int, *messages: str) -> web.Response:
    return web.json_response({"errors": [{"message": message[:500]} for message in messages]}, status=status)
