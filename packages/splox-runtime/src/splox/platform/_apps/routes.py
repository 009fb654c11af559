"""`/v1/apps`, and the gateway `/v1/mcp/apps/<app>`."""

from typing import Annotated, cast
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Depends, Request
from starlette.responses import RedirectResponse, Response

from .._bodies import Body, Label
from .._context import Anyone, Here, OutsideShell, Person, Platform
from .._database import Transaction
from .._errors import Problem, missing
from .directory import Directory
from .relay import not_connected, refusal, relay
from .source import App, Connection, Lapsed

router = APIRouter(tags=["apps"])


async def _directory(request: Request) -> Directory:
    return cast(Directory, request.app.state.apps)


Apps = Annotated[Directory, Depends(_directory)]


class Labelled(Body):
    label: Label


class Callback(Body):
    issuer: str
    query: str


class Listing(App):
    authorize_url: str


@router.get("/apps/catalogue")
async def list_catalogue(request: Request, here: Here, apps: Apps) -> list[Listing]:
    """The apps that can be connected."""
    listed = sorted((await apps.apps()).values(), key=lambda app: app.name.casefold())
    return [Listing(**app.model_dump(), authorize_url=_authorize_url(here, request, app.id)) for app in listed]


@router.get("/apps")
async def list_connections(here: Here, apps: Apps, caller: Anyone) -> list[Connection]:
    """The caller's own connections, each app's newest first."""
    query = "SELECT connection_id, label FROM app_labels WHERE person_id = ?"
    rows = await here.database.read(Transaction.all, query, caller.person_id)
    labels = {row["connection_id"]: row["label"] for row in rows}
    return [each.model_copy(update={"label": labels.get(each.id)}) for each in await apps.connections(caller.person_id)]


@router.get("/apps/connect/{integration}", status_code=303, response_class=RedirectResponse)
async def offer_app(integration: str, request: Request, here: Here) -> Response:
    """An app's `authorize_url`. A provider may approve without asking, so a link only leads to the page's button."""
    return _to_page(here, request, connect=integration)


@router.post("/apps/connect/{integration}")
async def connect_app(integration: str, request: Request, here: Here, apps: Apps, caller: Person) -> str:
    """The provider's address at which the person connects an account."""
    source, app = await apps.app(integration)
    return await source.begin(caller, app, _callback_url(here, request))


@router.get("/apps/callback/{issuer}", status_code=303, response_class=RedirectResponse)
async def return_to_page(issuer: str, request: Request, here: Here) -> Response:
    """Where the provider sends the browser back to. Only the page has the session, so it finishes."""
    return _to_page(here, request, issuer=issuer, query=request.url.query)


@router.post("/apps/callback", status_code=204)
async def finish_connecting(body: Callback, request: Request, here: Here, apps: Apps, caller: Person) -> None:
    """Hand in what the provider sent the browser back with. It takes the credential that began to connect."""
    if apps.accounts is None:
        raise missing("app")
    await apps.accounts.finish(caller, f"{_callback_url(here, request)}/{quote(body.issuer)}?{body.query}")


@router.get("/apps/integration/{name}")
async def find_integration(name: str, apps: Apps, caller: Anyone) -> str:
    """The integration that `app:<name>` stands for."""
    return (await apps.find(caller.person_id, name)).integration


@router.patch("/apps/{connection_id}")
async def label_connection(connection_id: str, body: Labelled, here: Here, apps: Apps, caller: Person) -> Connection:
    """A provider does not say whose account it is, so the person names it."""
    _, connection = await apps.connection(caller.person_id, connection_id)
    statement = (
        "INSERT INTO app_labels (person_id, connection_id, label) VALUES (?, ?, ?) "
        "ON CONFLICT (person_id, connection_id) DO UPDATE SET label = excluded.label"
    )
    await here.database.write(Transaction.execute, statement, caller.person_id, connection_id, body.label)
    return connection.model_copy(update={"label": body.label})


@router.delete("/apps/{connection_id}", status_code=204)
async def disconnect_app(connection_id: str, here: Here, apps: Apps, caller: Person) -> None:
    """Forget the tokens, and ask the provider to revoke them."""
    source, connection = await apps.connection(caller.person_id, connection_id)
    await source.remove(caller.person_id, connection)
    statement = "DELETE FROM app_labels WHERE person_id = ? AND connection_id = ?"
    await here.database.write(Transaction.execute, statement, caller.person_id, connection_id)


@router.post("/mcp/apps/{name}", response_class=Response, operation_id="call_app")
@router.get("/mcp/apps/{name}", response_class=Response, operation_id="resume_app_call")
@router.delete("/mcp/apps/{name}", response_class=Response, operation_id="end_app_session")
async def call_app(name: str, request: Request, here: Here, apps: Apps, caller: OutsideShell) -> Response:
    """MCP's streamable HTTP transport, on the caller's account. `name` is an integration or a connection's id.

    When the app is not connected, the answer is 403, with the link in `Splox-Authorize-Url`.
    """
    if request.method == "GET" and "last-event-id" not in request.headers:
        # MCP lets a server offer no open-ended stream, and one would outlive the grant that opened it.
        return refusal(Problem(405, "A GET only resumes an answer."), {"Allow": "POST, DELETE"})
    try:
        found = await apps.find(caller.person_id, name)
        return await relay(here, caller.person_id, found, request)
    except Lapsed:
        return not_connected(found.integration, _authorize_url(here, request, found.integration))
    except Problem as problem:
        return refusal(problem)


def _authorize_url(here: Platform, request: Request, integration: str) -> str:
    return f"{here.url(request)}/v1/apps/connect/{quote(integration, safe='')}"


def _callback_url(here: Platform, request: Request) -> str:
    return f"{here.url(request)}/v1/apps/callback"


def _to_page(here: Platform, request: Request, **query: str) -> Response:
    return RedirectResponse(f"{here.url(request)}/#/apps?{urlencode(query, quote_via=quote)}", 303)
