"""Routing policies."""

from typing import ClassVar

from msgspec import Struct

from synapass.control import removals
from synapass.control.actors import Actor, forbidden
from synapass.control.context import Control
from synapass.control.edits import Edit, editing
from synapass.control.manage import tenants
from synapass.control.manage.references import canonical_target, check_key, check_providers
from synapass.control.manage.resource import Resource, conflict, some
from synapass.control.resources import (
    BUDGETS,
    CATALOGUE,
    KEYS,
    POLICIES,
    ApiKey,
    Author,
    StoredBudget,
    StoredPolicy,
)
from synapass.core.errors import invalid
from synapass.core.policy import Match, Name, PolicySpec
from synapass.store.tables import Entry

_MOST_TARGETS = 100


class OwnedPolicy(PolicySpec, frozen=True, kw_only=True):
    tenant_id: Name | None = None  # whose requests alone it sees; None for everyone's


class Policies(Resource[OwnedPolicy, StoredPolicy]):
    name, plural, scope = "policy", "policies", "policies:admin"
    table, written, identity = POLICIES, OwnedPolicy, ("tenant_id", "name")
    shown: ClassVar = {"set_by": Author}

    async def checked(
        self, edit: Edit, written: OwnedPolicy, old: Entry[StoredPolicy] | None
    ) -> StoredPolicy:
        if len(written.targets) > _MOST_TARGETS:
            raise invalid(f"targets: a policy takes at most {_MOST_TARGETS}", "targets")
        if written.tenant_id:
            await tenants.RESOURCE.referred(edit, written.tenant_id, "tenant_id")
        await _check_match(edit, written, old.spec.match if old else Match())
        await _check_lanes(edit, written, old.spec if old else PolicySpec(name=written.name))
        if old:
            keys, budgets = await _dependants(edit, old)
            if not edit.actor.is_platform and (
                any("routing_policy_id" in key.locked for key in keys)
                or any(budget.set_by == "platform" for budget in budgets)
            ):
                raise forbidden("the platform tied a key or a budget to this policy")
            if old.spec.enabled and not written.enabled:
                _require_unused(keys, budgets)
        return await super().checked(edit, written, old)

    async def remove(self, edit: Edit, entry: Entry[StoredPolicy], force: bool) -> None:
        _require_unused(*await _dependants(edit, entry))
        if entry.source == "file":
            await removals.remember(edit.transaction, POLICIES.name, entry.spec.name, "file")
        await super().remove(edit, entry, force)


RESOURCE = Policies()


class Reloaded(Struct):
    providers: int
    models: int
    policies: int


async def reload(control: Control, actor: Actor) -> Reloaded:
    """Have every replica read the database again, and count what is in service."""
    async with editing(control, actor, CATALOGUE) as edit:
        edit.audit("reload", RESOURCE.name)
    snapshot = control.catalogue.snapshot
    return Reloaded(len(snapshot.adapters), len(snapshot.catalogue.lanes), len(snapshot.policies))


async def check_open(edit: Edit, id: str, tenant_id: str, field: str) -> None:
    """Whether a tenant's key or budget may rest on this policy."""
    policy = await RESOURCE.referred(edit, id, field)
    if {policy.spec.tenant_id, policy.spec.match.tenant_id} - {None, tenant_id}:
        raise invalid(f"{field}: the policy `{policy.spec.name}` is another tenant's", field)
    if not policy.spec.enabled:
        raise invalid(f"{field}: the policy `{policy.spec.name}` is disabled", field)


async def _check_match(edit: Edit, policy: OwnedPolicy, before: Match) -> None:
    match = policy.match
    if match.tenant_id and match.tenant_id != before.tenant_id:
        field = "match.tenant_id"
        await tenants.RESOURCE.referred(edit, match.tenant_id, field)
        if policy.tenant_id not in (None, match.tenant_id):
            raise invalid(f"{field}: a tenant's policy sees only that tenant's requests", field)
    if match.api_key_id and match.api_key_id != before.api_key_id:
        tenant_id = policy.tenant_id or match.tenant_id
        await check_key(edit, match.api_key_id, tenant_id, "match.api_key_id")


async def _check_lanes(edit: Edit, policy: PolicySpec, before: PolicySpec) -> None:
    await check_providers(edit, _providers_in(policy), {*_providers_in(before).values()})
    excused = {(target.provider_name, target.model) for target in before.targets}
    for at, target in enumerate(policy.targets):
        if (lane := (target.provider_name, target.model)) not in excused:
            excused.add(lane)
            try:
                await canonical_target(edit.transaction, "/".join(lane))
            except LookupError as error:
                raise invalid(f"targets[{at}].model: {error}", f"targets[{at}].model") from None


def _providers_in(policy: PolicySpec) -> dict[str, str]:
    """By field. A misspelt name under `deny` would deny nothing, but a glob may match none yet."""
    named = {f"targets[{at}].provider_name": t.provider_name for at, t in enumerate(policy.targets)}
    for side, rule in (("allow", policy.allow), ("deny", policy.deny)):
        for at, name in enumerate(rule.providers):
            if not set(name) & set("*?["):
                named[f"{side}.providers[{at}]"] = name
    return named


async def _dependants(
    edit: Edit, policy: Entry[StoredPolicy]
) -> tuple[list[ApiKey], list[StoredBudget]]:
    keys = await KEYS.select(edit.transaction, "routing_policy_id = ?", policy.id)
    budgets = await BUDGETS.select(edit.transaction, "policy_id = ?", policy.id)
    # An expired key counts, since its expiry can be put off.
    return [key.spec for key in keys if key.spec.revoked_at is None], [one.spec for one in budgets]


def _require_unused(keys: list[ApiKey], budgets: list[StoredBudget]) -> None:
    """Without the policy, a bound key would roam free and a budget would count nothing."""
    if keys:
        names = some([key.name for key in keys])
        raise conflict(f"keys are bound to this policy: {names}; rebind or revoke them first")
    if budgets:
        names = some([budget.name for budget in budgets])
        raise conflict(f"budgets rest on this policy: {names}; change or delete them first")
