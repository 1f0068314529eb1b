"""Keeps a tenant's admins from slipping out of what the platform set on their keys."""

from msgspec import structs

from synapass.control.actors import forbidden
from synapass.control.edits import Edit
from synapass.control.resources import BUDGETS, KEYS, POLICIES, ApiKey, StoredPolicy
from synapass.store.tables import Entry

_RESTRICTIONS = ("limits", "allowed_models", "routing_policy_id", "expires_at")
_FREE = ApiKey(tenant_id="", name="", digest="")


async def held_to_platform_terms(edit: Edit, key: ApiKey, old: Entry[ApiKey] | None) -> ApiKey:
    """The key to store. What the platform sets on it is locked until the platform clears it."""
    before = old.spec if old else _FREE
    changed = [field for field in _RESTRICTIONS if getattr(key, field) != getattr(before, field)]
    if edit.actor.is_platform:
        locked = (
            field
            for field in _RESTRICTIONS
            if field in (*changed, *before.locked) and getattr(key, field) != getattr(_FREE, field)
        )
        return structs.replace(key, locked=tuple(locked))
    for field in changed:
        if field in before.locked:
            raise forbidden(f"{field}: the platform set this, and it alone may change it", field)
    if old is None or changed or key.scopes != before.scopes:
        await require_no_way_out(edit, old)
    if "routing_policy_id" in changed and key.routing_policy_id:
        for policy in await _platform_policies(edit):
            if policy.targets and _is_aimed_at(policy, key.tenant_id, old.id if old else ""):
                raise forbidden(
                    f"routing_policy_id: the platform routes this key by `{policy.name}`",
                    "routing_policy_id",
                )
    return key


async def require_no_way_out(edit: Edit, target: Entry[ApiKey] | None) -> None:
    """A key that the platform restricted must not get hold of another, which would be free."""
    actor = edit.actor
    if actor.is_platform or (target and target.id == actor.id):
        return
    own = await KEYS.find(edit.transaction, "id", actor.id)
    budgets = await BUDGETS.select(edit.transaction, "api_key_id = ?", actor.id)
    if (
        (own and set(own.spec.locked) - {"expires_at"})
        or any(budget.spec.set_by == "platform" for budget in budgets)
        or any(policy.match.api_key_id == actor.id for policy in await _platform_policies(edit))
    ):
        raise forbidden(
            "the platform set limits, a budget or a policy on this key itself, "
            "so it cannot mint, rotate or loosen other keys"
        )


async def _platform_policies(edit: Edit) -> list[StoredPolicy]:
    entries = await POLICIES.select(
        edit.transaction, "tenant_id IS NULL OR tenant_id = ?", edit.actor.confined_to
    )
    return [one.spec for one in entries if one.spec.set_by == "platform" and one.spec.enabled]


def _is_aimed_at(policy: StoredPolicy, tenant_id: str, key_id: str) -> bool:
    match = policy.match
    if match.api_key_id:
        return match.api_key_id == key_id
    return tenant_id in (policy.tenant_id, match.tenant_id)
