"""Endpoints: named overlays on the policy."""

from typing import ClassVar

from synapass.control.actors import forbidden
from synapass.control.edits import Edit
from synapass.control.manage import tenants
from synapass.control.manage.references import check_providers
from synapass.control.manage.resource import Resource
from synapass.control.resources import ENDPOINTS, Author, StoredEndpoint
from synapass.core.errors import invalid
from synapass.core.policy import EndpointSpec
from synapass.routing.globs import fits
from synapass.store.tables import Entry


class Endpoints(Resource[EndpointSpec, StoredEndpoint]):
    name, plural, scope = "endpoint", "endpoints", "policies:admin"
    table, written, identity = ENDPOINTS, EndpointSpec, ("tenant_id", "slug")
    shown: ClassVar = {"set_by": Author}

    async def checked(
        self, edit: Edit, written: EndpointSpec, old: Entry[StoredEndpoint] | None
    ) -> StoredEndpoint:
        if written.tenant_id:
            await tenants.RESOURCE.referred(edit, written.tenant_id, "tenant_id")
        if written.tenant_id and old is None and not edit.actor.is_platform:
            shared = "tenant_id IS NULL AND slug = ?"
            if await ENDPOINTS.count(edit.transaction, shared, written.slug):
                # A tenant's own hides the platform's, and with it the platform's caps.
                raise forbidden(f"slug: the platform has an endpoint `{written.slug}`", "slug")
        await check_providers(
            edit,
            {
                f"preferred_providers[{at}]": one
                for at, one in enumerate(written.preferred_providers)
            },
            old.spec.preferred_providers if old else (),
        )
        model, before = written.forced_model, old and old.spec.forced_model
        if model and model != before and not _is_served(edit, model, written.tenant_id):
            raise invalid(f"forced_model: no model in service is named `{model}`", "forced_model")
        return await super().checked(edit, written, old)


def _is_served(edit: Edit, model: str, tenant_id: str | None) -> bool:
    """By a lane, by Conduit, or by a policy that leads this name to its own targets."""
    snapshot = edit.control.catalogue.snapshot
    return bool(snapshot.catalogue.lanes_for(model) or snapshot.conduit.spelling_of(model)) or any(
        policy.targets and fits(policy.match.models or ("*",), model)
        for policy in snapshot.policies
        if tenant_id is None or policy.tenant_id in (None, tenant_id)
    )


RESOURCE = Endpoints()
