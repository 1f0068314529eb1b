"""Finding the conversation in a large body, so that it need be read only once.

The gateway wants a conversation both decoded, to check it, and as the client's own bytes, to send
it on. The decoder gives either, for one pass each. With its bounds known, the bytes are a slice.
"""

import re
import secrets

import msgspec
from msgspec import Raw

from synapass.protocols.base import UNREADABLE

_LONGEST_SEARCH = 128_000  # bytes
_STAND_IN = b'"%b"' % secrets.token_hex(16).encode()  # which no client can have written
_PAST_THE_VALUE = re.compile(r"trailing characters \(byte (\d+)\)")

_skip = msgspec.json.Decoder(Raw).decode
_split = msgspec.json.Decoder(dict[str, Raw]).decode


class TurnList:
    """The top-level array `field`, whose items mostly have one of `item_keys`."""

    def __init__(self, field: str, *item_keys: str) -> None:
        self.field = field
        self._opening = re.compile(rb'"%b"\s*:\s*(?=\[)' % field.encode())
        self._item_keys = [b'"%b":' % key.encode() for key in item_keys]
        # How many bytes followed the array last time, which an agent's next turn will repeat.
        self._usual_tail = 0

    def split(self, body: bytes) -> dict[str, Raw] | None:
        """A body's fields as they were written, unless that takes a pass over the conversation.

        The bounds are a guess. It is right if what is outside them is an object that has a
        stand-in under `field`, and what is inside is one value. Decoding that value tells.
        """
        end = self._guess_end(body)
        self._usual_tail = 0
        if not (end and (opening := self._opening.search(body, 0, end))):
            return None
        start = opening.end()
        try:
            fields = _split(b"".join((body[:start], _STAND_IN, body[end:])))
        except UNREADABLE:
            return None
        if fields.get(self.field) != Raw(_STAND_IN):
            return None
        fields[self.field] = Raw(memoryview(body)[start:end])
        self._usual_tail = len(body) - end
        return fields

    def _guess_end(self, body: bytes) -> int | None:
        """Read on from within a late item, and let the decoder say where the array closes."""
        # Searching further back would cost about as much as the pass that it saves.
        reach = min(len(body) // 4, _LONGEST_SEARCH)
        earliest = len(body) - reach
        latest = len(body) - (self._usual_tail if self._usual_tail < reach else 0)
        for key in self._item_keys:
            if (inside := body.rfind(key, earliest, latest)) >= 0:
                ending = b"[{" + body[inside:]
                try:
                    _skip(ending)
                except UNREADABLE as error:
                    if past := _PAST_THE_VALUE.search(str(error)):
                        return inside - len(b"[{") + ending.rindex(b"]", 0, int(past[1]) - 1) + 1
        return None
