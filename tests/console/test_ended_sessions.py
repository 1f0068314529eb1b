"""A form that is sent after its session has ended."""

import pytest

from tests.console.configuring import FAMILY, id_of, listed, submit, two_providers
from tests.console.support import HOSTILE, OPERATOR, Operator, signed_in

RESUME = "Continue"


async def lapsed(operator, path, button, changes):
    """Open a form, lose the session, send the form and sign in. Returns the sign-in page."""
    form = await operator.get(path)
    await operator.post("sign-out")
    door = await submit(operator, form, button, changes)
    assert "Your session has ended" in door.text
    await operator.post("sign-in", OPERATOR)
    return door


async def test_the_form_comes_back_unsaved_and_without_its_secret(gateway, backup):
    operator = await signed_in(gateway)
    typed = {"name": "typed", "base_url": backup.config()["base_url"], "secret": "sk-typed-here"}
    door = await lapsed(operator, "providers/new?kind=vllm", "Add and test", typed)
    form = await submit(operator, door, RESUME)
    assert "sk-typed-here" not in door.html + form.html
    assert 'value="typed"' in form.html and typed["base_url"] in form.html
    assert "not saved yet" in form.text
    assert [one["name"] for one in await listed(gateway, "providers")] == ["primary"]


async def test_it_is_still_refused_if_someone_else_saved_meanwhile(gateway):
    operator, path = await signed_in(gateway), f"tenants/{await id_of(gateway, 'tenants')}"
    door = await lapsed(operator, path, "Save", {"name": "mine"})
    await gateway.request("PATCH", f"/admin/v1/{path}", {"name": "theirs"})
    shown = await submit(operator, await submit(operator, door, RESUME), "Save")
    assert "since you opened it" in shown.text and 'value="mine"' in shown.html


async def test_an_action_goes_ahead_and_leads_back_to_its_page(gateways, providers):
    gateway, _, _ = await two_providers(gateways, providers, conduit={"families": [FAMILY]})
    operator = await signed_in(gateway)
    door = await lapsed(operator, "conduit/supply", "Add a lane", {"lane": "backup/model"})
    assert (await listed(gateway, "conduit/families"))[0]["lanes"] == ["primary/model"]
    shown = await submit(operator, door, RESUME)
    assert shown.path == "conduit/supply" and "Saved backup/model" in shown.text


@pytest.mark.parametrize("sent", [{"Sec-Fetch-Site": "cross-site"}, {"Origin": "null"}])
async def test_another_sites_form_is_not_kept(gateway, sent):
    """Such a post never has the cookie, so it looks like one whose session has ended."""
    await signed_in(gateway)
    shown = await Operator(gateway).post("tenants/new", {"slug": "planted"}, headers=sent)
    assert shown.status == 403 and "planted" not in shown.html


async def test_in_a_browser_it_outlasts_a_wrong_password_too(gateway, browse):
    tab = await browse(gateway)
    await tab.sign_in()
    await tab.open("tenants/new")
    await tab.fill({"Slug": "acme", "Name": HOSTILE, "Allowed models": "a*\nb*"})
    await tab.page.context.clear_cookies()
    await tab.page.get_by_label("Slug").press("Enter")

    await tab.fill({"Username": OPERATOR["username"], "Password": "not the password"})
    await tab.press("Sign in")
    await tab.page.get_by_text("The username or password is wrong").wait_for()
    await tab.check_accessibility()
    tab.errors = [error for error in tab.errors if "status of 40" not in error]
    await tab.fill({"Password": OPERATOR["password"]})
    await tab.press("Sign in")

    await tab.page.get_by_text("not saved yet").wait_for()
    async with tab.page.expect_navigation():
        await tab.page.get_by_label("Slug").press("Enter")
    assert await id_of(gateway, "tenants", name=HOSTILE, allowed_models=["a*", "b*"])
