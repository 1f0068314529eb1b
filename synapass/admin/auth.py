"""Operators' sign-in over HTTP: the routes, the cookie, and the guard against other sites."""

import math
from datetime import datetime

from aiohttp import web
from msgspec import Struct

from synapass.admin.route import PUBLIC, Route
from synapass.control import operators
from synapass.control.actors import Actor, forbidden
from synapass.control.context import Control
from synapass.control.gatekeeper import Gatekeeper
from synapass.control.operators import Session
from synapass.core.clock import moment
from synapass.core.errors import Code, GatewayError
from synapass.web.origin import Origin, origin_of
from synapass.web.visit import Visit

COOKIE = "synapass_session"


class AuthState(Struct, kw_only=True):
    setup_required: bool
    setup_needs_key: bool
    authenticated: bool
    username: str | None


class SignedInAs(Struct):
    id: str
    username: str
    expires_at: datetime


async def signed_in(control: Control, visit: Visit) -> Actor | None:
    session = await _session(control, visit)
    return session.actor if session else None


async def state(control: Control, visit: Visit) -> AuthState:
    """Say whether to show the setup form, the login form or neither."""
    is_local = checked_origin(control, visit).is_local
    setup = await operators.setup_state(control.database, is_local=is_local)
    session = await _session(control, visit)
    return AuthState(
        setup_required=setup != "closed",
        setup_needs_key=setup == "needs_key",
        authenticated=session is not None,
        username=session.username if session else None,
    )


async def setup(control: Control, visit: Visit, body: operators.NewOperator) -> web.Response:
    """Make the first operator, and sign them in."""
    origin, headers = checked_origin(control, visit), visit.http.headers
    gatekeeper = Gatekeeper(control.keyring, control.config.auth.header_name)
    sponsor = None
    setup = await operators.setup_state(control.database, is_local=origin.is_local)
    if setup == "needs_key" and gatekeeper.presented(headers):
        sponsor = Actor.of(await gatekeeper.identify(headers))
    session = await operators.set_up(control, body, is_local=origin.is_local, sponsor=sponsor)
    return _with_cookie(control, origin, visit.json(_shown(session), 201), session)


async def login(control: Control, visit: Visit, body: operators.Login) -> web.Response:
    """Sign in, for a session cookie."""
    origin = checked_origin(control, visit)
    session = await operators.log_in(control, body, origin.address)
    return _with_cookie(control, origin, visit.json(_shown(session)), session)


async def me(control: Control, visit: Visit) -> SignedInAs:
    """Show who is signed in."""
    if session := await _session(control, visit):
        return _shown(session)
    raise GatewayError(Code.AUTHENTICATION_ERROR, "nobody is signed in, or the session has ended")


async def logout(control: Control, visit: Visit) -> web.Response:
    """End this session, if there is one."""
    origin = checked_origin(control, visit)
    if session := await _session(control, visit):
        await operators.log_out(control, session)
    return _with_cookie(control, origin, web.Response(status=204, headers=visit.headers()), None)


async def password(control: Control, visit: Visit, body: operators.PasswordChange) -> None:
    """Change the signed-in operator's password, and end their other sessions."""
    if not (session := await _session(control, visit)):
        raise forbidden("a key has no password; sign in as an operator")
    await operators.change_password(control, session, body, checked_origin(control, visit).address)


def checked_origin(control: Control, visit: Visit) -> Origin:
    """Refuses a write from another site. `SameSite` alone admits other ports and subdomains."""
    origin = origin_of(visit.http, control.config.server.trusted_proxies)
    if origin.is_cross_site and visit.http.method not in ("GET", "HEAD"):
        raise forbidden("this request came from another site's page")
    return origin


async def _session(control: Control, visit: Visit) -> Session | None:
    if token := visit.http.cookies.get(COOKIE):
        checked_origin(control, visit)
    return await operators.find_session(control, token)


def _shown(session: Session) -> SignedInAs:
    return SignedInAs(session.operator_id, session.username, moment(session.expires_at))


def _with_cookie(
    control: Control, origin: Origin, response: web.Response, session: Session | None
) -> web.Response:
    settings = control.config.auth
    response.set_cookie(
        COOKIE,
        session.token if session else "",
        max_age=math.ceil(settings.session_ttl) if session else 0,
        path="/",
        httponly=True,
        samesite="Lax",
        secure=settings.cookie_secure or origin.is_tls,
    )
    return response


ROUTES = [
    Route("GET", "auth/state", state, PUBLIC),
    Route("POST", "auth/setup", setup, PUBLIC, status=201, result=SignedInAs),
    Route("POST", "auth/login", login, PUBLIC, result=SignedInAs),
    Route("GET", "auth/me", me, PUBLIC),
    Route("POST", "auth/logout", logout, PUBLIC, result=type(None)),
    Route("POST", "auth/password", password, "*", platform_only=True),
    Route("GET", "operators", operators.list_operators, "*", platform_only=True),
    Route("POST", "operators", operators.add_operator, "*", platform_only=True, status=201),
    Route("DELETE", "operators/{id}", operators.remove_operator, "*", platform_only=True),
]
