"""One change by an operator: committed whole, applied at once, then audited."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

import structlog
from msgspec import Struct

from synapass.control.actors import Actor
from synapass.control.audit import audit
from synapass.control.context import Control
from synapass.control.resources import ACCESS, CATALOGUE
from synapass.core.errors import Code, GatewayError, StoreUnavailableError
from synapass.store.database import ConstraintError, Transaction

log = structlog.get_logger()


class Edit(Struct):
    """A write under way."""

    control: Control
    actor: Actor
    transaction: Transaction
    topics: set[str]  # what must be read again: CATALOGUE, ACCESS, both or neither
    owner_id: str | None = None  # the key or tenant that ACCESS is about; None for all
    events: list[Callable[[], Awaitable[None]]] = []

    def audit(
        self,
        action: str,
        resource: str,
        resource_id: str | None = None,
        *,
        tenant_id: str | None = None,
        before: object = None,
        after: object = None,
    ) -> None:
        """Record an event, if the change is committed."""
        subject = (self.control, self.actor, action, resource, resource_id)
        self.events.append(
            partial(audit, *subject, tenant_id=tenant_id, before=before, after=after)
        )


@asynccontextmanager
async def editing(control: Control, actor: Actor, *topics: str) -> AsyncIterator[Edit]:
    """All changes take turns, on every replica, so what one has checked holds until it commits."""
    try:
        async with control.database.transaction(CATALOGUE) as transaction:
            edit = Edit(control, actor, transaction, set(topics))
            yield edit
    except ConstraintError:
        raise GatewayError(Code.CONFLICT, "this clashes with something that exists") from None
    if ACCESS in edit.topics:
        control.keyring.forget(edit.owner_id)
    # The change stands whatever happens now, and periodic reads catch up with it.
    await asyncio.gather(_tell_others(edit), _reload(edit))


async def _tell_others(edit: Edit) -> None:
    try:
        for topic in edit.topics:
            await edit.control.database.notify(topic)
    except StoreUnavailableError as error:
        log.warning("replicas not told of a change", reason=error.message)
    for event in edit.events:
        await event()


async def _reload(edit: Edit) -> None:
    catalogue = edit.control.catalogue
    if CATALOGUE in edit.topics and catalogue.is_started:
        await catalogue.try_reload()
