"""Frames that go from socket to socket leave the client and the ledger as any other would."""

import re

import pytest

from synapass.bypass import Bypass
from tests.gateway.support import CHAT, STREAM, hung_up, standstill
from tests.support.chat import chunk, streamed
from tests.support.gateway import Answer
from tests.support.provider import STALL, stream
from tests.support.wire_answers import Script, render

WORDS = [f"word{number} " for number in range(40)]
REQUESTS = {
    "chat": (CHAT, STREAM),
    "messages": ("/v1/messages", STREAM | {"max_tokens": 900}),
    "responses": (
        "/v1/responses",
        {"model": "model", "input": "hi", "stream": True, "store": False},
    ),
}


@pytest.fixture
def taken(monkeypatch):
    """The chunks that took the bypass."""
    chunks, takes = [], Bypass.takes
    monkeypatch.setattr(Bypass, "takes", lambda *args: takes(*args) and not chunks.append(args[1]))
    return chunks


def frames_of(protocol, script):
    return re.findall(rb".+?\n\n", render(protocol, script, stream=True)[1], re.DOTALL)


def without_ids(body):
    return re.sub(rb'req_\w+|"latency_ms":\d+|"trace_id":"\w+"|"created_at":\d+', b"", body)


@pytest.mark.parametrize("is_cut_short", [False, True])
@pytest.mark.parametrize("protocol", REQUESTS)
async def test_one_frame_to_a_read_equals_all_in_one(
    serve, provider, taken, protocol, is_cut_short
):
    gateway = await serve(provider.config(protocols=[protocol]))
    script = Script([], WORDS, [] if is_cut_short else [("now", {"zone": "UTC"})])
    frames = frames_of(protocol, script)[: 30 if is_cut_short else None]
    outcomes = []
    for steps in ([b"".join(frames)], frames):
        assert not taken
        provider.script(stream(*steps))
        answer = await gateway.post(*REQUESTS[protocol])
        record = await gateway.record()
        outcomes.append((without_ids(answer.body), record["outcome"], record["completion_tokens"]))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][1] == ("error" if is_cut_short else "success") and outcomes[0][2]
    assert len(taken) > 15


async def test_what_took_the_bypass_is_billed_when_the_client_leaves(gateway, provider, taken):
    provider.script(stream(*[chunk("four")] * 100, chunk("last"), STALL))
    async with gateway.open("POST", CHAT, STREAM) as response:
        await response.content.readuntil(b"last")
    await hung_up(provider)
    record = await gateway.record()
    assert (record["outcome"], record["completion_tokens"]) == ("canceled", 101)
    assert len(taken) > 50


async def test_a_slow_reader_of_small_frames_holds_the_provider_back(gateway, provider, taken):
    texts = [f"{number:05}" * 350 for number in range(16_000)]  # 30 MB
    provider.script(streamed(*texts))
    async with gateway.open("POST", CHAT, STREAM) as response:
        assert await standstill(provider.requests[0]) < 24 << 20  # the kernel's buffers
        got = Answer(200, {}, await response.read())
    assert got.text == "".join(texts) and taken
