"""The ASGI application, and the server that runs it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from importlib.metadata import version
from typing import Any

import httpx2
import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response

from splox.machine import http_server, require_usable_proxy
from splox.runtime.protocol import MAX_FRAME_BYTES

from . import _apps
from ._context import Platform
from ._database import Database
from ._errors import Problem, respond
from ._gateway import relay
from ._middleware import SIGN_IN, TO_PAGE, AccessControl
from ._rates import Rate
from ._routes import chats, files, health, link, machines, page, people, system
from ._settings import Settings


class Fault(BaseModel):
    code: int
    message: str


class Refusal(BaseModel):
    error: Fault


def build_app(settings: Settings) -> FastAPI:
    """The platform, with its database open and up to date."""
    require_usable_proxy()
    limits, apps_file = settings.config.limits, _apps.read_apps_file(settings.machine)
    platform = Platform(
        settings,
        Database(settings.database),
        httpx2.AsyncClient(
            timeout=httpx2.Timeout(600, connect=10),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),  # everybody shares this client
        ),
        requests=Rate(limits.requests_per_minute, "requests"),
        sign_ins=Rate(limits.sign_ins_per_minute, "tries to sign in"),
    )

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with platform.database:
            async with platform.http, platform.database.listening():
                yield

    app = FastAPI(
        title="Splox",
        version=version("splox-runtime"),
        lifespan=lifespan,
        docs_url=None,  # these two pages would load scripts from another's server
        redoc_url=None,
        responses={"4XX": {"model": Refusal}},
        exception_handlers={HTTPException: _refused, RequestValidationError: _invalid},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.platform = platform
    app.state.apps = _apps.Directory(platform, apps_file)
    app.add_middleware(AccessControl)
    app.include_router(health.router)
    app.include_router(page.router)
    for routes in (relay, _apps, chats, files, link, machines, people, system):
        app.include_router(routes.router, prefix="/v1")
    _describe_credentials(app)
    return app


def server_for(app: FastAPI) -> uvicorn.Server:
    return http_server(
        app,
        on_shutdown=app.state.platform.database.signals.close,  # event streams would never end by themselves
        ws_max_size=MAX_FRAME_BYTES,
        ws_per_message_deflate=False,
        timeout_keep_alive=75,  # longer than clients keep an idle connection, so that they close it first
    )


async def _refused(request: Request, error: HTTPException) -> Response:
    return respond(error)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))[:200].encode(errors="replace").decode()
    cause = fault["msg"].removeprefix("Value error, ")[:300]
    if fault["type"] == "json_invalid":
        place, cause = "body", f"it is not JSON ({fault['ctx']['error']})"
    elif isinstance(fault.get("input"), bytes):
        cause = "send it as Content-Type: application/json"
    return respond(Problem(422, f"`{place}` is not valid: {cause}."))


def _describe_credentials(app: FastAPI) -> None:
    """Add the credentials to the OpenAPI document. The middleware checks them, so FastAPI does not know of them."""
    plain = app.openapi

    @cache
    def described() -> dict[str, Any]:
        description = plain()
        description["components"]["securitySchemes"] = {
            "token": {"type": "http", "scheme": "bearer", "description": "A person's or machine's token, or a grant."},
        }
        description["security"] = [{"token": []}]
        for path, operations in description["paths"].items():
            if path in SIGN_IN:
                operations["post"]["security"] = []
            elif path.startswith(("/healthz", *TO_PAGE)):
                operations["get"]["security"] = []
        return description

    app.openapi = described  # type: ignore[method-assign]
