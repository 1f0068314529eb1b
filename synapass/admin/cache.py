"""The response cache."""

from msgspec import Struct, structs

from synapass.admin.route import Route
from synapass.cache.invalidations import Selection
from synapass.cache.service import CacheStats
from synapass.control.actors import Actor
from synapass.control.audit import write_event
from synapass.control.context import Control
from synapass.control.paging import Page
from synapass.core.keys import Scope
from synapass.core.policy import Caching, Match
from synapass.store.database import Transaction

_READERS: tuple[Scope, ...] = ("usage:read", "policies:admin")


class OneTenant(Struct):
    tenant_id: str | None = None


class CachingPolicy(Struct):
    id: str
    name: str
    tenant_id: str | None
    match: Match
    cache: Caching


class CachingEndpoint(Struct):
    id: str
    slug: str
    tenant_id: str | None
    cache_enabled: bool


class CachePolicies(Struct):
    policies: list[CachingPolicy]
    total: int
    endpoints: list[CachingEndpoint]  # all those that override their policy's switch


class Invalidated(Struct):
    invalidated: int  # the answers that this replica held


async def stats(control: Control, query: OneTenant) -> CacheStats:
    """Show this replica's cached answers, hits and misses."""
    return control.cache.stats(query.tenant_id)


async def policies(control: Control, query: Page) -> CachePolicies:
    """List the policies that turn the cache on, and the endpoints that override them."""

    def concerns(*owners: str | None) -> bool:
        return not query.tenant_id or all(owner in (None, query.tenant_id) for owner in owners)

    snapshot = control.catalogue.snapshot
    caching = [
        CachingPolicy(policy.id, policy.name, policy.tenant_id, policy.match, policy.cache)
        for policy in snapshot.policies
        if policy.enabled
        and policy.cache.enabled
        and concerns(policy.tenant_id, policy.match.tenant_id)
        # One for a single key may be for another tenant's.
        and not (query.tenant_id and policy.match.api_key_id and not policy.tenant_id)
    ]
    endpoints = [
        CachingEndpoint(endpoint.id, endpoint.slug, endpoint.tenant_id, endpoint.cache_enabled)
        for endpoint in snapshot.endpoints
        if endpoint.cache_enabled is not None and concerns(endpoint.tenant_id)
    ]
    return CachePolicies(query.of(caching), len(caching), endpoints)


async def invalidate(control: Control, actor: Actor, body: Selection) -> Invalidated:
    """Drop cached answers on every replica: all, or those of a tenant, key or model."""
    selection = structs.replace(body, tenant_id=actor.confine(body.tenant_id))

    async def audit(transaction: Transaction) -> None:
        await write_event(
            transaction,
            actor,
            "invalidate",
            "cache",
            tenant_id=selection.tenant_id,
            after=selection,
        )

    return Invalidated(await control.cache.invalidate(selection, audit))


ROUTES = [
    Route("GET", "cache/stats", stats, _READERS),
    Route("GET", "cache/policies", policies, _READERS),
    Route("POST", "cache/invalidate", invalidate, "policies:admin"),
]
