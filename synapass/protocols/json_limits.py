"""The limits on a client's JSON: how many values it may hold, and how deep they may nest."""

import gc
import re

from synapass.core.errors import Code, GatewayError, invalid

MAX_NESTING = 200
# Two bytes of JSON can make an object of sixty, so the body's size alone does not bound memory.
MAX_VALUES = 1_000_000
_WINDOW = 32 << 10

_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
# Every part is possessive, so matching takes no memory.
_TOO_MANY = re.compile(rb'(?:(?:[^",\[{]++|%b)*+[,\[{]){%d}+' % (_STRING, MAX_VALUES + 1), re.S)


def limit_values(body: bytes) -> None:
    if len(body) > 2 * MAX_VALUES and count_marks(body) > MAX_VALUES and _TOO_MANY.match(body):
        message = f"the request body holds more than {MAX_VALUES} JSON values"
        raise GatewayError(Code.REQUEST_TOO_LARGE, message)


def count_marks(body: bytes) -> int:
    """How many bytes may start a value. Base64 has none, which `find` sees sooner than `count`."""
    return sum(
        body.count(mark, start, start + _WINDOW)
        for start in range(0, len(body), _WINDOW)
        for mark in b",[{"
        if body.find(mark, start, start + _WINDOW) >= 0
    )


def limit_nesting(body: object) -> None:
    if _nests_deeper(body, MAX_NESTING):
        fields = body.items() if isinstance(body, dict) else ()
        raise too_deep(next((k for k, v in fields if _nests_deeper(v, MAX_NESTING - 1)), None))


def too_deep(field: str | None) -> GatewayError:
    field = field and field[:200]
    return invalid(f"{field or 'the request body'}: nested more than {MAX_NESTING} deep", field)


def _nests_deeper(value: object, limit: int) -> bool:
    # The collector lists a whole level's children in one call, ten times as fast as a loop.
    level = [value]
    for _ in range(limit):
        level = gc.get_referents(*level)
        if not level:
            return False
    return any(isinstance(item, dict | list) for item in level)
