"""The way that most of a relayed stream takes: from one socket to the other, as the same bytes.

A stream costs by the event, so a frame that only adds to the answer skips the flow, the stream and
the sink. It is only measured, for the estimate that stands if the final counts never come.
"""

from asyncio import WriteTransport
from time import monotonic

from msgspec import Struct

from synapass.protocols.base import Gauge
from synapass.protocols.sse import sole_frame


class Bypass(Struct, gc=False):
    client: WriteTransport  # which is being sent HTTP chunks
    gauge: Gauge | None = None  # the stream's own, kept up to date by its flow
    # What has gone by, for the flow to collect.
    output_bytes: int = 0
    latest: bytes = b""
    used_at: float = 0  # on the monotonic clock

    def takes(self, chunk: bytes, content: bytes) -> bool:
        """Send on an HTTP chunk, unless its content or the client's state needs the usual way."""
        gauge, client = self.gauge, self.client
        if not (gauge and (frame := sole_frame(content)) and (size := gauge(*frame))):
            return False
        if client.is_closing() or client.get_write_buffer_size():
            return False
        client.write(chunk)
        self.output_bytes += size
        self.latest = frame[1]
        self.used_at = monotonic()
        return True
