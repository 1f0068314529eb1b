"""Many agents at once: the wait that a steady stream of turns adds, and what open streams hold."""

import resource
from statistics import median

from bench import load, provider
from bench.gateways import SYNAPASS, set_up
from bench.suite import MEGABYTE, Options, Report, progress
from bench.workloads import WORKLOADS, Exchange

_TURNS_A_SECOND = 50
_STEADY_TURNS = 300  # in a round
_OPEN_STREAMS = 5000
_OPENED_A_SECOND = 200
_SLOW_TOKEN_GAP = 0.3  # 100 tokens then outlast the time that it takes to open every stream


async def run(options: Options, report: Report) -> None:
    if SYNAPASS not in options.gateways:
        return
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    exchange = WORKLOADS["agent"].variants["chat"]()
    starting = SYNAPASS.start(options.scratch / "crowd", options.gateway_core)
    async with provider.serving() as upstream, starting as server:
        await set_up(SYNAPASS)
        progress(f"{_TURNS_A_SECOND} agent turns a second")
        upstream.expect(exchange)
        added = []
        for _ in range(options.rounds):
            direct, through = [
                await _first_token_ms(exchange, port, _STEADY_TURNS, _TURNS_A_SECOND)
                for port in (provider.PORT, SYNAPASS.port)
            ]
            added.append(through - direct)
        progress(f"{_OPEN_STREAMS:,} open streams")
        upstream.expect(exchange, gap=_SLOW_TOKEN_GAP)
        server.reset_peak_memory()
        await _first_token_ms(exchange, SYNAPASS.port, _OPEN_STREAMS, _OPENED_A_SECOND)
        megabytes = server.peak_memory() / MEGABYTE
    report.target(
        f"Added to the first token at {_TURNS_A_SECOND} turns a second", median(added), 1, "ms"
    )
    report.target(f"Peak memory with {_OPEN_STREAMS:,} agent turns open", megabytes, 400, "MB")


async def _first_token_ms(exchange: Exchange, port: int, turns: int, rate: float) -> float:
    async with load.connect(exchange, port, turns) as client:
        replies = await client.one_each(stagger=1 / rate)
    load.verify(exchange, replies)
    return median(reply.latency for reply in replies) * 1e3
