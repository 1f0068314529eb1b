"""Editing the families: two editors at once, and what the revisions say of it."""

from tests.conduit.support import CODE, CODER, EVERYDAY, Operator, auto, bring_in, step, went
from tests.support.admin import Admin

READ, WRITE = "GET conduit/families", "PUT conduit/families"
RENAMED = EVERYDAY | {"id": "daily"}


async def test_the_second_of_two_editors_is_refused(fleet, database_url):
    admin = Admin(await fleet.start(environ={"SYNAPASS_DATABASE_URL": database_url}))
    read = await admin(READ)
    first = read | {"families": [CODER | {"tasks": ["code"]}, EVERYDAY]}
    saved = await admin(WRITE, first)
    assert saved["version"] == read["version"] + 1

    await admin.refused(409, WRITE, read | {"families": [CODER]}, param="version")
    assert await admin(WRITE, first) == saved  # a retry
    assert (await admin(WRITE, {"families": [CODER]}))["total"] == 1


async def test_the_version_follows_whatever_a_write_would_undo(fleet):
    gateway = await fleet.start()
    admin = Admin(gateway)
    read = await admin(READ)
    await step(gateway, "home/big", enabled=False)
    assert (await admin(READ))["version"] == read["version"]
    await step(gateway, "home/big", admitted=False)
    await admin.refused(409, WRITE, read, param="version")


async def test_a_renamed_family_is_in_a_new_revision(fleet):
    gateway = await fleet.start()
    admin, operator = Admin(gateway), await Operator.of(gateway)
    assert (await admin(WRITE, {"families": [EVERYDAY, CODER]}))["revision"] == 1
    assert (await admin(WRITE, {"families": [CODER, RENAMED]}))["revision"] == 2
    assert await operator.states() == {1: "previous", 2: "active"}
    revision = (await operator.send("GET", "/2")).json
    assert (revision["origin"], revision["based_on"]) == ("families", 1)
    assert [one["id"] for one in revision["families"]] == ["coder", "daily"]

    # Leaving and coming back is no way round a promotion.
    await admin(WRITE, {"families": [CODER]})
    for family in (EVERYDAY, RENAMED):
        moved = {"families": [CODER, family | {"release": "other"}]}
        assert "author a revision" in await admin.refused(409, WRITE, moved)


async def test_a_canary_outlasts_the_renaming_of_another_family(fleet):
    gateway = await fleet.start()
    operator = await Operator.of(gateway)
    candidate = await operator.author()
    await bring_in(gateway, "cloud/bigger", "coder-2")
    await operator.try_on(candidate, 1e-12)
    await went(gateway, auto(CODE))
    await Admin(gateway)(WRITE, {"families": [CODER, RENAMED]})
    await went(gateway, auto(CODE))

    [compared] = (await operator.send("GET", "/canary")).json["evidence"]["families"]
    assert compared["live"]["requests"] == 2
    assert (await operator.promote(candidate)).status == 201
