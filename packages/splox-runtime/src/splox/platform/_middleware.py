"""Check each request's credential, rate and body size before any route sees it.

A new route under /v1 is closed until it is named here.
"""

import logging
import re

from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ._context import Platform, platform_of
from ._database import Unavailable
from ._errors import Problem, respond

SIGN_IN = frozenset({"/v1/session", "/v1/enrolments", "/v1/enrolments/claim"})
"""A POST to one of these needs no credential, since its purpose is to get one."""
TO_PAGE = ("/v1/apps/connect/", "/v1/apps/callback/")
"""Nor does a GET under these, which a browser opens as a link, and which only leads to the page."""

_SIGN_IN_BYTES = 16 * 2**10
_GATEWAYS = ("/v1/llm/", "/v1/mcp/")
_UPLOAD = re.compile(r"/v1/chats/[^/]+/files/[^/]+")


class AccessControl:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":  # the link refuses in its own way
            await self._app(scope, receive, send)
            return
        started = False

        async def sending(message: Message) -> None:
            nonlocal started
            started = True
            if message["type"] == "http.response.start":
                headers = [*message.get("headers", ()), (b"x-content-type-options", b"nosniff")]
                if not any(name == b"cache-control" for name, _ in headers):
                    headers.append((b"cache-control", b"no-store"))
                message["headers"] = headers
            await send(message)

        request = HTTPConnection(scope)
        try:
            limit = await _admit(request, platform_of(request))
            await self._app(scope, _limited(request, receive, limit), sending)
        except Problem as problem:
            await respond(problem)(scope, receive, sending)
        except Unavailable as error:
            logging.getLogger("splox").warning("%s", error)
            if not started:
                down = Problem(503, "The platform cannot reach its database. Try again.", retry_after=1)
                await respond(down)(scope, receive, sending)
        except ClientDisconnect:
            pass


def credential(request: HTTPConnection) -> str:
    """Return the request's token, from a header in which providers' SDKs send a key.

    Never from a cookie: a browser would send that to every other port of this host too.
    """
    headers = request.headers
    scheme, _, token = headers.get("authorization", "").partition(" ")
    bearer = token.strip() if scheme.lower() == "bearer" else ""
    return bearer or headers.get("x-api-key") or headers.get("x-goog-api-key", "")


def address_of(request: HTTPConnection) -> str:
    return request.client.host if request.client else ""


async def _admit(request: HTTPConnection, platform: Platform) -> int:
    """Refuse the request, or say how large its body may be."""
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    if not path.startswith(("/v1", "/openapi")):  # /healthz, and the page's files, which are the sign-in
        return _SIGN_IN_BYTES
    if path.startswith(TO_PAGE) and request.scope["method"] == "GET":
        return _SIGN_IN_BYTES
    if path in SIGN_IN and request.scope["method"] == "POST":
        platform.sign_ins.spend(address_of(request))
        return _SIGN_IN_BYTES
    if not (secret := credential(request)):
        raise Problem(401, "This needs a credential. Sign in, or send `Authorization: Bearer <token>`.")
    if not (caller := await platform.identify(secret)):
        platform.sign_ins.spend(address_of(request))
        raise Problem(401, "The credential is unknown, revoked or expired. A grant ends with its turn.")
    if request.headers.get("splox-person", caller.person_id) != caller.person_id:  # a browser's tabs share a session
        raise Problem(412, f"This browser is now signed in as {caller.name}.")
    platform.requests.spend(caller.person_id)
    request.scope["splox.caller"] = caller
    limits = platform.settings.config.limits
    if _UPLOAD.fullmatch(path):
        return limits.file_bytes
    return limits.gateway_body_bytes if path.startswith(_GATEWAYS) else limits.body_bytes


def _limited(request: HTTPConnection, receive: Receive, limit: int) -> Receive:
    def check(size: int) -> None:
        if size > limit:
            raise Problem(413, f"The body of this request can be at most {limit:,} bytes.")

    check(int(request.headers.get("content-length", 0)))
    received = 0

    async def counting() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    return counting
