"""Reading a client's JSON body within the limits on input."""

import gc
import re
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw

from synapass.core.codec import convert
from synapass.core.errors import Code, GatewayError, invalid
from synapass.protocols.turn_list import TurnList

T = TypeVar("T")

MAX_NESTING = 200
# Two bytes of JSON can make an object of sixty, so the body's size alone does not bound memory.
MAX_VALUES = 1_000_000
_WINDOW = 32 << 10

# Instructions to the gateway, which no provider sees.
_GATEWAY_FIELDS = ("synapass", "tool_execution")

ModelName = Annotated[str, Meta(min_length=1, max_length=256)]
TokenCount = Annotated[int, Meta(ge=0, lt=2**31)]

_decode = msgspec.json.Decoder().decode
_split = msgspec.json.Decoder(dict[str, Raw]).decode
_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
# Every part is possessive, so matching takes no memory.
_TOO_MANY = re.compile(rb'(?:(?:[^",\[{]++|%b)*+[,\[{]){%d}+' % (_STRING, MAX_VALUES + 1), re.S)
_LONE_SURROGATE = re.compile(rb"\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..", re.I)


def read_body(
    body: bytes, shape: type[T], turns: TurnList | None = None
) -> tuple[dict[str, Raw], T]:
    """A body's top-level fields as the client's own bytes, and the checked view of them.

    `shape` names the fields that the caller wants checked. It ignores all others.
    """
    _limit_values(body)
    fields, value = (turns and turns.read(body)) or (None, _decode_or_refuse(body))
    _limit_nesting(value)
    checked = convert(value, shape)
    fields = fields or _split(body)
    for name in _GATEWAY_FIELDS:
        fields.pop(name, None)
    return fields, checked


def text_size(characters: int, json_bytes: int) -> int:
    """A prompt's `text_bytes`, from its decoded text and from its JSON less any media.

    Counting characters undersells scripts whose characters are a token each. Counting JSON
    oversells whatever the client escaped as `\\uXXXX`.
    """
    return max(characters, json_bytes // 2)


def decode_json(body: bytes) -> Any:
    _limit_values(body)
    value = _decode_or_refuse(body)
    _limit_nesting(value)
    return value


def _decode_or_refuse(body: bytes) -> Any:
    try:
        return _decode(body)
    except UnicodeDecodeError as error:
        raise invalid(f"the request body is not valid UTF-8 ({error.reason})") from None
    except msgspec.DecodeError as error:
        raise invalid(f"the request body is not valid JSON: {_diagnosis(body, error)}") from None
    except RecursionError:
        raise _too_deep(None) from None


def _limit_nesting(value: object) -> None:
    if _nests_deeper(value, MAX_NESTING):
        fields = value.items() if isinstance(value, dict) else ()
        raise _too_deep(next((k for k, v in fields if _nests_deeper(v, MAX_NESTING - 1)), None))


def _nests_deeper(value: object, limit: int) -> bool:
    # The collector lists a whole level's children in one call, ten times as fast as a loop.
    level = [value]
    for _ in range(limit):
        level = gc.get_referents(*level)
        if not level:
            return False
    return any(isinstance(item, dict | list) for item in level)


def _limit_values(body: bytes) -> None:
    if len(body) > 2 * MAX_VALUES and _marks(body) > MAX_VALUES and _TOO_MANY.match(body):
        message = f"the request body holds more than {MAX_VALUES} JSON values"
        raise GatewayError(Code.REQUEST_TOO_LARGE, message)


def _marks(body: bytes) -> int:
    """How many bytes may start a value. Base64 has none, which `find` sees sooner than `count`."""
    return sum(
        body.count(mark, start, start + _WINDOW)
        for start in range(0, len(body), _WINDOW)
        for mark in b",[{"
        if body.find(mark, start, start + _WINDOW) >= 0
    )


def _diagnosis(body: bytes, error: msgspec.DecodeError) -> str:
    if not body.strip():
        return "it is empty"
    # The decoder reports this one as a truncation, or as a bad escape.
    if re.search(rb"\\u[dD][89a-fA-F]", body) and (half := _LONE_SURROGATE.search(body)):
        return f"half of a UTF-16 surrogate pair at byte {half.start()}"
    return str(error).removeprefix("JSON is malformed: ")


def _too_deep(field: str | None) -> GatewayError:
    field = field and field[:200]
    return invalid(f"{field or 'the request body'}: nested more than {MAX_NESTING} deep", field)
