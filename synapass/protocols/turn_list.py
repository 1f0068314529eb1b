"""Finding the conversation in a large body, so that it need be read only once.

The gateway wants a conversation both decoded, to check it, and as the client's own bytes, to send
it on. The decoder gives either, for one pass each. With its bounds known, the bytes are a slice.
"""

import re
import secrets
from typing import Any

import msgspec
from msgspec import Raw

from synapass.protocols.base import UNREADABLE

_WORTH_FINDING = 24_000  # bytes
_LONGEST_SEARCH = 128_000
_STAND_IN = secrets.token_hex(16)  # which no client can have written
_PAST_THE_VALUE = re.compile(r"trailing characters \(byte (\d+)\)")

_decode = msgspec.json.Decoder().decode
_skip = msgspec.json.Decoder(Raw).decode
_split = msgspec.json.Decoder(dict[str, Raw]).decode


class TurnList:
    """The top-level array `field`, whose items mostly have one of `item_keys`."""

    def __init__(self, field: str, *item_keys: str) -> None:
        self._field = field
        self._opening = re.compile(rb'"%b"\s*:\s*(?=\[)' % field.encode())
        self._item_keys = [b'"%b"' % key.encode() for key in item_keys]

    def read(self, body: bytes) -> tuple[dict[str, Raw], Any] | None:
        """A valid body's fields as they were written, and decoded. None unless that was quick.

        The bounds are a guess. It is right if what is inside them is one value, and what is
        outside is an object that has a stand-in for that value under `field`.
        """
        end = self._guess_end(body) if len(body) >= _WORTH_FINDING else None
        if not (end and (opening := self._opening.search(body, 0, end))):
            return None
        start = opening.end()
        items = Raw(memoryview(body)[start:end])
        rest = b'%b"%b"%b' % (body[:start], _STAND_IN.encode(), body[end:])
        try:
            fields, value = _split(rest), _decode(rest)
            if value.get(self._field) != _STAND_IN:
                return None
            fields[self._field], value[self._field] = items, _decode(items)
        except UNREADABLE:
            return None
        return fields, value

    def _guess_end(self, body: bytes) -> int | None:
        """Read on from within the last item, and let the decoder say where the array closes."""
        # Searching further back would cost about as much as the pass that it saves.
        earliest = len(body) - min(len(body) // 4, _LONGEST_SEARCH)
        for key in self._item_keys:
            if (inside := body.rfind(key, earliest)) >= 0:
                ending = b"[{" + body[inside:]
                try:
                    _skip(ending)
                except UNREADABLE as error:
                    if past := _PAST_THE_VALUE.search(str(error)):
                        return inside - len(b"[{") + ending.rindex(b"]", 0, int(past[1]) - 1) + 1
        return None
