"""The load generator. It only collects bytes while the clock runs, and checks them afterwards."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import cycle
from time import perf_counter
from typing import cast

import msgspec

from bench.provider import CONTENT_LENGTH
from bench.wires.base import WrongAnswer
from bench.workloads import TOKENS, Exchange

API_KEY = "sk-bench-4f9d2c7e81b6a3505e1c9d7f2a8b6c43"
MOST_BYTES = 200 << 20  # of answers in one batch, which are kept until they are checked
# Tells glibc to keep freed memory, for `claim_memory`. The gateways do not inherit it.
ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(8 * MOST_BYTES)}

_PATIENCE = 180  # seconds for a batch of requests
_FIRST_TOKEN = TOKENS[0].encode()
# Turns start 3 ms apart, which spreads their events evenly over the 20 ms between tokens. Events
# that arrived together would share wake-ups and look cheaper than they are.
_STAGGER = 0.003


@dataclass(slots=True)
class Reply:
    head: bytes
    reads: list[bytes]
    latency: float  # seconds to the last byte, or to a stream's first token


class _Connection(asyncio.Protocol):
    _reply: asyncio.Future[Reply] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def send(self, request: bytes) -> asyncio.Future[Reply]:
        if self.transport.is_closing():
            raise WrongAnswer("it closed the connection")
        self._reply = asyncio.get_running_loop().create_future()
        self._head = self._tail = b""  # the tail is for markers that span two reads
        self._reads: list[bytes] = []
        self._awaited: int | None = None  # None for a chunked answer
        self._first_token_at = 0.0
        self._sent_at = perf_counter()
        self.transport.write(request)
        return self._reply

    def data_received(self, data: bytes) -> None:
        if not self._head:
            head, found, data = (self._tail + data).partition(b"\r\n\r\n")
            if not found:
                self._tail = head
                return
            self._head, self._tail = head, b""
            length = CONTENT_LENGTH.search(head)
            self._awaited = int(length[1]) if length else None
        self._reads.append(data)
        if self._awaited is not None:
            self._awaited -= len(data)
            if self._awaited <= 0:
                self._finish()
            return
        recent = self._tail + data
        self._tail = recent[-len(_FIRST_TOKEN) :]
        if not self._first_token_at and _FIRST_TOKEN in recent:
            self._first_token_at = perf_counter()
        if recent.endswith(b"\r\n0\r\n\r\n"):
            self._finish()

    def connection_lost(self, error: Exception | None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(WrongAnswer("it closed the connection before the end"))

    def _finish(self) -> None:
        if self._reply and not self._reply.done():
            streamed = self._first_token_at and b"text/event-stream" in self._head
            latency = (self._first_token_at if streamed else perf_counter()) - self._sent_at
            self._reply.set_result(Reply(self._head, self._reads, latency))


class Client:
    """Sends one exchange's request over connections that are already open."""

    def __init__(self, exchange: Exchange, port: int, connections: list[_Connection]) -> None:
        heads = (
            f"POST {exchange.path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n"
            f"Authorization: Bearer {key}\r\nAnthropic-Version: 2023-06-01\r\n"
            "Accept: application/json\r\nUser-Agent: bench\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(exchange.body)}\r\n\r\n"
            for key in exchange.keys or [API_KEY]
        )
        self._requests = cycle([head.encode() + exchange.body for head in heads])
        self._connections = connections

    async def keep_busy(self, seconds: float, most: int, connections: int) -> list[Reply]:
        """Sends each request as soon as the one before it on that connection is answered."""
        replies: list[Reply] = []
        tickets, deadline = iter(range(most)), perf_counter() + seconds

        async def work(connection: _Connection) -> None:
            for _ in tickets:
                replies.append(await connection.send(next(self._requests)))
                if perf_counter() > deadline:
                    break

        async with asyncio.timeout(_PATIENCE):
            await asyncio.gather(*map(work, self._connections[:connections]))
        return replies

    async def one_each(self, stagger: float = _STAGGER) -> list[Reply]:
        async def work(position: int, connection: _Connection) -> Reply:
            await asyncio.sleep(position * stagger)
            return await connection.send(next(self._requests))

        async with asyncio.timeout(_PATIENCE):
            return await asyncio.gather(*(work(*pair) for pair in enumerate(self._connections)))


@asynccontextmanager
async def connect(exchange: Exchange, port: int, count: int) -> AsyncIterator[Client]:
    loop = asyncio.get_running_loop()
    connections: list[_Connection] = []
    try:
        for _ in range(count):
            _, connection = await loop.create_connection(_Connection, "127.0.0.1", port)
            connections.append(connection)
        yield Client(exchange, port, connections)
    finally:
        for connection in connections:
            connection.transport.abort()


def claim_memory() -> None:
    """Touches memory for answers in advance, since page faults would pass for latency."""
    _ = b"x" * (3 * MOST_BYTES)


def verify(exchange: Exchange, replies: list[Reply]) -> None:
    for reply in replies:
        body = b"".join(reply.reads)
        if not CONTENT_LENGTH.search(reply.head):
            body = _unchunk(body)
        status = reply.head.partition(b"\r\n")[0].decode()
        if status.split()[1] != "200":
            raise WrongAnswer(f"{status}: {body[:400]!r}")
        try:
            content = exchange.read(body)
        except (msgspec.DecodeError, LookupError, TypeError, ValueError) as error:
            raise WrongAnswer(f"{error!r} in an answer that ends {body[-400:]!r}") from error
        if content != exchange.expected:
            raise WrongAnswer(f"the answer was changed to {content!r:.400}")


def _unchunk(body: bytes) -> bytes:
    parts, position = [], 0
    while position < len(body):
        start = body.index(b"\r\n", position) + 2
        end = start + int(body[position : start - 2], 16)
        parts.append(body[start:end])
        position = end + 2
    return b"".join(parts)
