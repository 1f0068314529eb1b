"""Checks on what policies, endpoints, budgets and overrides refer to."""

from collections.abc import Collection, Mapping

from synapass.config.providers import ProviderSettings
from synapass.config.reading import nearest
from synapass.control.edits import Edit
from synapass.control.resources import KEYS, MODELS, PROVIDERS
from synapass.core.errors import invalid
from synapass.store.database import Queries
from synapass.store.tables import Entry


async def check_providers(edit: Edit, named: Mapping[str, str], excused: Collection[str]) -> None:
    """`named` is by field. Those named before are `excused`, so as not to block other edits."""
    if not named:
        return
    names = [provider.spec.name for provider in await PROVIDERS.select(edit.transaction)]
    for field, name in named.items():
        if name not in names and name not in excused:
            raise invalid(f"{field}: no provider is named `{name}`; {nearest(name, names)}", field)


async def check_key(edit: Edit, key_id: str, tenant_id: str | None, field: str) -> None:
    key = await KEYS.find(edit.transaction, "id", key_id)
    if key is None or tenant_id not in (None, key.spec.tenant_id):
        within = " in this tenant" if tenant_id else ""
        raise invalid(f"{field}: there is no key with the id `{key_id}`{within}", field)


async def find_provider(queries: Queries, name: str) -> Entry[ProviderSettings] | None:
    """By its id, or its name in any case."""
    stored = await PROVIDERS.select(queries)
    return next((p for p in stored if name.casefold() in (p.id, p.spec.name.casefold())), None)


async def canonical_target(queries: Queries, target: str) -> str:
    """The planner's spelling of a provider or lane, given any of its names, or `LookupError`."""
    name, _, model = target.partition("/")
    if (provider := await find_provider(queries, name)) is None:
        names = [one.spec.name for one in await PROVIDERS.select(queries)]
        raise LookupError(f"no provider is named `{name}`; {nearest(name, names)}")
    if not model:
        return provider.spec.name
    models = [one.spec for one in await MODELS.select(queries, "provider_id = ?", provider.id)]
    for one in sorted(models, key=lambda one: one.name != model):
        if model.casefold() in map(str.casefold, (one.name, *one.aliases)):
            return f"{provider.spec.name}/{one.name}"
    if not models:  # they may be yet to be discovered
        return f"{provider.spec.name}/{model}"
    raise LookupError(f"the provider `{provider.spec.name}` has no model `{model}`")
