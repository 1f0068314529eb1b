"""A dry run of one policy."""

from contextlib import suppress

from msgspec import structs

from synapass.control.actors import Actor
from synapass.control.context import Control
from synapass.control.edits import editing
from synapass.control.manage.policies import RESOURCE, OwnedPolicy
from synapass.control.rules import read_rules
from synapass.control.simulation.replay import simulate
from synapass.control.simulation.report import Simulation
from synapass.metering.reports.windows import Window


class _RollBackError(Exception):
    pass


async def simulate_policy(
    control: Control, actor: Actor, body: OwnedPolicy, query: Window
) -> Simulation:
    """Report how past requests would fare with this policy in place of the one of its name."""
    # The write is made and then undone, so its checks and its place among the others are real.
    with suppress(_RollBackError):
        async with editing(control, actor) as edit:
            await RESOURCE.replace(edit, body)
            proposed = (await read_rules(edit.transaction)).policies
            raise _RollBackError
    return await simulate(
        control, actor, lambda snapshot: structs.replace(snapshot, policies=proposed), query
    )
