"""One JSON-RPC message in, one out."""

from typing import Self

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType, field

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022
REFUSED = -32001  # a peer's token; trip2g retries with its previous key on this code alone
UNAUTHORISED = 401  # our own codes lie outside the reserved range, and repeat the HTTP status
TOO_MANY_CALLS = 429

MAX_REQUEST_BYTES = 2**20
# Decoded, `{},` takes 24 times its size.
MAX_VALUES = 10_000
MAX_PEER_VALUES = 100_000  # a call may name every route of a catalogue, each with its filters
MAX_ID = 1000  # characters; the reply repeats it

HOP_KEY = "dev.meshgate/hop"
DEPTH_HEADER = "X-MCP-Federation-Depth"

RequestId = str | int


class RpcError(Exception):
    def __init__(self, code: int, message: str, *, status: int = 200, data: object = None) -> None:
        super().__init__(message)
        self.code, self.message, self.status, self.data = code, message, status, data
        self.refusal = "token" if status == 401 else ""
        self.principal = ""

    def refusing(self, principal: str, reason: str) -> Self:
        """Marks it for the audit log and the metrics. `reason` is from a fixed list."""
        self.principal, self.refusal = principal, reason
        return self


class UnknownTool(RpcError):
    def __init__(self, name: str) -> None:
        super().__init__(INVALID_PARAMS, f"Unknown tool: {name[:100]}")


class RequestMeta(Struct):
    version: object = field(default=None, name="io.modelcontextprotocol/protocolVersion")
    capabilities: object = field(default=None, name="io.modelcontextprotocol/clientCapabilities")
    hop: Raw = field(default=Raw(), name=HOP_KEY)
    traceparent: object = None
    tracestate: object = None


class Params(Struct):
    name: object = None
    arguments: Raw = Raw()  # decoded once the tool, and so their type, is known
    version: object = field(default=None, name="protocolVersion")
    meta: RequestMeta | None = field(default=None, name="_meta")


class Message(Struct):
    jsonrpc: str
    id: RequestId | UnsetType = UNSET
    method: str | UnsetType = UNSET
    params: Params | None = None
    result: Raw = Raw()
    error: Raw = Raw()


_decode = msgspec.json.Decoder(Message).decode
encode = msgspec.json.Encoder().encode

# What msgspec raises for bytes that are not the JSON that was asked for.
MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)


def check_values(text: bytes, most: int = MAX_VALUES) -> None:
    """Refuses JSON without decoding it, by the commas and opening brackets that lie outside its strings."""
    if len(text) > most:
        unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        outside = b"".join(unescaped.split(b'"', 4 * most)[::2])  # a value and its key have at most four quotes
        if sum(map(outside.count, b",[{")) >= most:
            message = f"A request may hold at most {MAX_VALUES} JSON values, and a peer's {MAX_PEER_VALUES}"
            raise RpcError(INVALID_REQUEST, message, status=413)


def parse(body: bytes) -> Message:
    check_values(body, MAX_PEER_VALUES)
    try:
        message = _decode(body)
    except msgspec.ValidationError as error:
        raise RpcError(INVALID_REQUEST, f"Send one JSON-RPC message, not a batch: {error}", status=400) from None
    except MALFORMED:
        raise RpcError(PARSE_ERROR, "The body is not JSON in UTF-8, or is nested too deeply", status=400) from None
    if message.jsonrpc != "2.0" or (message.method is UNSET and not (message.result or message.error)):
        raise RpcError(INVALID_REQUEST, 'A request needs `jsonrpc: "2.0"` and a `method`', status=400)
    if isinstance(message.id, str) and len(message.id) > MAX_ID:
        raise RpcError(INVALID_REQUEST, f"An `id` may have at most {MAX_ID} characters", status=400)
    return message


def success(request_id: RequestId, result: object) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "result": result})


def failure(request_id: RequestId | None, error: RpcError) -> bytes:
    detail: dict[str, object] = {"code": error.code, "message": error.message}
    if error.data is not None:
        detail["data"] = error.data
    return encode({"jsonrpc": "2.0", "id": request_id, "error": detail})
