"""Who gets in, and what every page promises."""

import re
import subprocess
import sys

import pytest

from tests.console.support import OPERATOR, Operator, signed_in
from tests.support.gateway import ADMIN_KEY

SETUP = OPERATOR | {"confirm": OPERATOR["password"]}


async def test_no_page_or_action_is_open_to_a_stranger(gateway):
    from synapass.console.pages import PAGES, STREAMS

    await signed_in(gateway)
    stranger = Operator(gateway)
    for route in PAGES | STREAMS:
        *methods, path = re.sub(r"\{\w+\*?\}", "x", route).split()
        for method in methods:
            send = stranger.get if method == "GET" else stranger.post
            shown = await send(path.lstrip("/"), allow_redirects=False)
            assert shown.headers["Location"].startswith("/console/sign-in"), route


async def test_signing_in_leads_back_to_the_page_and_signing_out_ends_it(gateway):
    await signed_in(gateway)
    operator = Operator(gateway)
    door = await operator.get("usage?group_by=key")
    wrong = await operator.post(door.path, OPERATOR | {"password": "not the password"})
    assert "The username or password is wrong" in wrong.text
    assert 'value="admin"' in wrong.html and "not the password" not in wrong.html

    assert (await operator.post(door.path, OPERATOR)).path == "usage?group_by=key"
    assert "You are signed out" in (await operator.post("sign-out")).text
    assert (await operator.get("usage")).path.startswith("sign-in")


async def test_signing_in_never_leads_off_the_console(gateway):
    operator = await signed_in(gateway)
    for onward in ("//other.invalid/console/usage", "/console/../v1", "/consoles", "http://["):
        shown = await operator.get("sign-in", params={"next": onward}, allow_redirects=False)
        assert shown.headers["Location"] in ("/console", "/console/usage")


async def test_a_bad_choice_in_an_address_lists_the_good_ones(gateway):
    shown = await (await signed_in(gateway)).get("usage?group_by=colour")
    assert "expected one of" in shown.text


async def test_setup_behind_a_proxy_asks_for_the_admin_key(gateway):
    operator, proxied = Operator(gateway), {"X-Forwarded-For": "192.0.2.1"}
    assert "Admin key" in (await operator.get(headers=proxied)).text
    assert (await operator.post("setup", SETUP, headers=proxied)).status == 422
    wrong = await operator.post("setup", SETUP | {"admin_key": "x" * 40}, headers=proxied)
    assert wrong.error("admin_key") == "The API key is not valid"
    right = await operator.post("setup", SETUP | {"admin_key": ADMIN_KEY}, headers=proxied)
    assert right.path == "start"
    assert (await Operator(gateway).post("setup", SETUP)).path == "sign-in"


@pytest.mark.parametrize("sent", [{"Sec-Fetch-Site": "same-site"}, {"Origin": "http://a.invalid"}])
async def test_another_sites_page_cannot_write(gateway, provider, sent):
    assert (await Operator(gateway).post("setup", SETUP, headers=sent)).status == 403
    operator = await signed_in(gateway)
    key = {"_form": "key", "name": "planted", "model": "model"}
    for path in ("start", "playground/chat", "sign-out"):
        assert (await operator.post(path, key, headers=sent)).status == 403
    assert (await gateway.get("/admin/v1/overview")).json["keys"] == 1
    assert provider.requests == []


async def test_pages_forbid_inline_code_and_are_never_stored(gateway):
    shown = await (await signed_in(gateway)).get()
    policy = shown.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert shown.headers["Cache-Control"] == "no-store"


async def test_bad_addresses_and_bodies_get_a_page_that_says_why(gateway):
    operator = await signed_in(gateway)
    for path, status, cause in [
        ("nowhere", 404, "no page at this address"),
        ("requests/req_0", 404, "no request with this id"),
        ("requests?outcome=great", 400, "Outcome:"),
        ("requests?cursor=x", 400, "Cursor:"),
        ("usage?window=soon", 400, "expected a time"),
        ("usage?from=2001-01-02&to=2000-01-01", 400, "later than"),
        ("start?provider=%00", 404, "no provider"),
    ]:
        shown = await operator.get(path)
        assert (shown.status, cause in shown.text) == (status, True), path
    assert (await operator.post("start", b"_form=key&name=\xff%ff%00&model=%")).status == 422
    assert (await operator.post("start", b"a&" * 30_000)).status == 400


async def test_no_page_fails_on_an_odd_address(gateways, provider, database_url):
    from synapass.console.pages import PAGES, STREAMS

    gateway = await gateways.start(
        {"providers": [provider.config()], "database": {"url": database_url}}
    )
    operator = await signed_in(gateway)
    for route in PAGES | STREAMS:
        *methods, path = re.sub(r"\{\w+\}", "%00", route).split()
        for method in methods if "%00" in path or route in STREAMS else ():
            send = operator.get if method == "GET" else operator.post
            assert 400 <= (await send(f"{path}?tenant_id=%00")).status < 500, route


async def test_the_console_goes_with_the_admin_api(gateways):
    gateway = await gateways.start({"admin": {"enabled": False}})
    assert (await gateway.get("/console")).status == 404


def test_starting_the_gateway_loads_no_template_engine():
    code = "import sys, synapass.cli.serve; print({'jinja2', 'aiohttp_sse'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
