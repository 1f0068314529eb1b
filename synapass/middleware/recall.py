"""What earlier turns left with the gateway: signatures, and who holds what a provider stores."""

from collections.abc import Awaitable

from synapass.control.following import requests as background
from synapass.control.following.follower import Follower
from synapass.core.errors import Code, GatewayError, invalid
from synapass.pipeline import Call, Handler, Reply
from synapass.protocols import containers
from synapass.protocols.base import Memo
from synapass.protocols.responses.request import ResponsesRequest
from synapass.store.memos import Memos


class Recall:
    def __init__(self, memos: Memos, follower: Follower) -> None:
        self._memos = memos
        self._follower = follower

    def __call__(self, call: Call, following: Handler) -> Awaitable[Reply]:
        """Not a coroutine, so that a request that refers to nothing pays for this test alone."""
        request = call.request
        is_background = type(request) is ResponsesRequest and request.background
        if request.references or request.claims or is_background:
            return self._recall(call, following)
        return following(call)

    async def _recall(self, call: Call, following: Handler) -> Reply:
        request, tenant_id = call.request, call.caller.tenant_id
        for key, field in request.claims.items():
            if not await self._memos.claim(key, tenant_id):
                raise _missing(call, field)
        named = containers.keys_among(request.references)
        others = request.references[len(named) :]
        call.recalled = recalled = await self._memos.recall(tenant_id, others, request.required)
        for key, field in request.required.items():
            if key not in recalled:
                raise _missing(call, field)
        if named:
            for key, memo in (await self._memos.owners(named)).items():
                if memo.data != tenant_id:
                    raise _missing(call, "container")
                recalled[key] = Memo(memo.issuer)  # a history that names it may still move on

        if isinstance(request, ResponsesRequest):
            if request.background:
                return await background.start(self._follower, call, request, following)
            if request.response_id:
                return await background.act_on(self._follower, call, request.response_id, following)
        return await following(call)


def _missing(call: Call, field: str) -> GatewayError:
    """Another tenant's id gets the same answer as one that never existed."""
    lanes = call.snapshot.catalogue.lanes_for(call.request.summary.model)
    routes = filter(None, (call.snapshot.route(call.protocol, lane) for lane in lanes))
    if (
        field != "container"
        and lanes
        and all(wire.name != call.protocol.name for wire, _ in routes)
    ):
        return invalid(
            f"{field}: this model's provider stores no responses; send the whole history instead",
            field,
        )
    return GatewayError(Code.NOT_FOUND, f"{field}: nothing is stored under that id", param=field)
