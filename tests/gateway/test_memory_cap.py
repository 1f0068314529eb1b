"""At each limit on size, and far past it, a process with little memory to spare answers."""

import gzip
import resource

import psutil
import pytest

from tests.gateway.support import STREAM, TOOLS, encoded
from tests.support.chat import ask, completion
from tests.support.gateway import verdict
from tests.support.provider import Reply, answer, stream

MIB = 1 << 20
SPARE = 400 * MIB
ENDLESS = [b"x" * MIB] * 1024
TOO_LARGE, INVALID = (413, "request_too_large"), (400, "invalid_request")

pytestmark = pytest.mark.skipif(
    not hasattr(resource, "prlimit"), reason="only Linux limits another process"
)


@pytest.fixture
async def capped(gateways, provider):
    once = {"name": "once", "retry": {"max_attempts": 1}}
    gateway = await gateways.spawn({"providers": [provider.config()], "policies": [once]})
    most = psutil.Process(gateway.process.pid).memory_info().data + SPARE
    resource.prlimit(gateway.process.pid, resource.RLIMIT_DATA, (most, most))
    return gateway


def with_field(written):
    return encoded(ask(tools=TOOLS))[:-1] + b',"more":' + written + b"}"


async def test_a_client_s_input(capped, provider):
    provider.always(completion())
    widest = "🚀" + "x" * 31 * MIB  # one such character makes every other take four bytes
    assert (await capped.chat(encoded(ask(widest)))).status == 200
    assert (await capped.chat(with_field(b"[" + b"[0]," * 499_000 + b"0]"))).status == 200

    bomb = gzip.compress(b" " * MIB) * 1000
    assert verdict(await capped.chat(bomb, headers={"Content-Encoding": "gzip"})) == TOO_LARGE
    assert verdict(await capped.chat(with_field(b"[" + b"{}," * 10 * MIB + b"0]"))) == TOO_LARGE
    assert verdict(await capped.chat(with_field(b"[" * 900_000))) == INVALID
    assert verdict(await capped.chat(ask(), headers={"X-Long": "x" * 20_000})) == INVALID
    assert len(provider.requests) == 2


async def test_a_provider_s_answer(capped, provider):
    dense = b'{"choices":[' + b"{}," * 20 * MIB + b"{}]}"
    for request, reply, reason in (
        (STREAM, stream(b"data: ", *ENDLESS), "an event of more than"),
        (ask(), Reply(ENDLESS), "an answer of more than"),
        (ask(), answer(dense), "JSON objects and arrays"),
    ):
        provider.script(reply)
        refused = await capped.chat(request)
        assert refused.status == 502 and reason in refused.error["message"]
    provider.script(completion("x" * 60 * MIB))
    assert (await capped.chat(ask())).status == 200
