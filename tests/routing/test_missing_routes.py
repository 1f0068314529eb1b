"""A provider's 501 is about one lane, since one address may front several servers."""

from tests.support.chat import ask, completion
from tests.support.provider import failure


async def test_another_lane_at_the_same_address_gets_its_turn(gateways, provider):
    gateway = await gateways.start(
        {"providers": [provider.config(), provider.config() | {"name": "sibling"}]}
    )
    provider.script(failure(501), completion())
    assert (await gateway.chat(ask())).status == 200


async def test_a_client_is_told_to_retry_a_lane_that_is_only_busy(gateways, provider, backup):
    gateway = await gateways.start({"providers": [provider.config(), backup.config()]})
    provider.always(failure(501))
    backup.always(failure(503))
    refused = await gateway.chat(ask())
    assert (refused.status, refused.headers["x-should-retry"]) == (502, "true")
    assert len(provider.requests) == 1
