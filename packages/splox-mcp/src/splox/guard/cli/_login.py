"""`splox mcp login`, and what `splox auth` does with logins."""

import asyncio
import shlex
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from agent_plugins import AgentPluginError
from splox.cli import json_option, print_json, print_result, print_text
from splox.cli._completion import complete_address
from splox.machine import InputError, Machine, SploxError, current

from .._base.errors import require_person
from .._base.redact import mask_text
from ..credentials._store import Login, login_address, read_credentials

if TYPE_CHECKING:
    from ..credentials._oauth import Account

_DOCUMENT_VARIABLE = "SPLOX_OAUTH_CLIENT_DOCUMENT"


@click.command()
@click.argument("address", shell_complete=complete_address)
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    metavar="SCOPE",
    help="Ask for this, not what the server suggests. offline_access is added if offered.",
)
@click.option("--client-id", default="", metavar="ID", help="Sign in as an app that you registered with the provider.")
@click.option("--client-secret-name", default="", metavar="NAME", help="The stored secret that is that app's.")
@click.option(
    "--client-document",
    "document_url",
    metavar="URL",
    help=f"Your client ID metadata document, or '' for none. --client-id outranks it. Default: ${_DOCUMENT_VARIABLE}.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="Wait for the browser on this local port."
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 600, min_open=True),
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="Wait this long for the browser.",
)
@json_option
def login(address: str, scopes: tuple[str, ...], no_browser: bool, timeout: float, as_json: bool, **app: Any) -> None:
    """Sign in to the remote server at ADDRESS, in your browser. Splox refreshes the tokens from then on.

    If the provider wants an app of your own, the error of a plain login gives the redirect URI to register. Bind that
    app's secret to the provider's host. Over SSH, use --no-browser and forward --port, or fetch the browser's last
    address with curl on this machine.

    \b
    Example:
      splox mcp login crm/contacts
    """
    from splox import plugins

    machine = current()
    require_person(machine, "sign in")
    if app["client_secret_name"] and not app["client_id"]:
        raise InputError("--client-secret-name goes with --client-id.")
    if app["document_url"] is None:
        app["document_url"] = machine.environ.get(_DOCUMENT_VARIABLE, "")
    endpoint = plugins.resolve(address, machine)
    if (account := endpoint.gate.auth.account()) is None:
        raise InputError(f"{address} is not a remote server of a package, or a URL. For a token, see `splox auth`.")
    endpoint.gate.start.reuse_key()
    endpoint.gate.start.verify()

    def show(url: str) -> None:
        print_text(f"Sign in to {mask_text(address)} at this page:\n{url}", err=True)

    async def open_url(url: str) -> None:
        import webbrowser

        if not no_browser:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    wanted = [word for scope in scopes for word in scope.split()]
    made = asyncio.run(account.sign_in(show, open_url, scopes=wanted, seconds=timeout, **app))
    shown = mask_text(endpoint.address)
    text = f"Signed in to {shown}. To sign out: splox auth remove {shlex.quote(shown)}"
    print_result(as_json, _report(endpoint.address, made, "signed in"), text)


@click.command("client-document")
@click.argument("url")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="Also name this local port.")
@json_option
def print_client_document(url: str, port: int, as_json: bool) -> None:
    """Print the OAuth client ID metadata document to publish at URL. It holds no secret.

    With it, `splox mcp login --client-document URL` needs no registration at providers that take such documents.
    If a provider compares the redirect's port, give the same --port to both commands.

    \b
    Example:
      splox auth client-document https://example.com/splox.json > splox.json
    """
    from ..credentials._oauth import client_document

    print_json(client_document(url, port))


def describe_login(machine: Machine, key: str, login: Login) -> dict[str, Any]:
    if (own := _own_account(machine, key)) and own.url != login.url:
        state = "the server has moved"
    elif own or key == login_address(key):
        state = "signed in" if asyncio.run(_account(machine, key, login).is_signed_in()) else "expired"
    else:
        state = "another plugin's"
    return _report(login_address(key), login, state)


def sign_out(machine: Machine, address: str) -> list[tuple[Login, bool]]:
    """Sign out of this tree's server at `address`, or else of other plugins' servers with that address.

    Returns each login that was ended, and whether its provider revoked the tokens.
    """
    logins = [(key, login) for key, login in read_credentials(machine).logins.items() if login_address(key) == address]
    logins = [(key, login) for key, login in logins if _own_account(machine, key)] or logins
    return [(login, asyncio.run(_account(machine, key, login).sign_out(login))) for key, login in logins]


def _report(address: str, login: Login, state: str) -> dict[str, Any]:
    return {"address": mask_text(address), "state": state, "issuer": login.issuer, "scopes": login.scopes}


def _account(machine: Machine, key: str, login: Login) -> "Account":
    from ..credentials._oauth import Account

    own = _own_account(machine, key)
    return own if own and own.url == login.url else Account.without_server(machine, key, login)


def _own_account(machine: Machine, key: str) -> "Account | None":
    """Return the account, if the login belongs to the server that has its address in this tree."""
    from splox import plugins

    with suppress(SploxError, AgentPluginError):  # its plugin is gone
        if (account := plugins.resolve(login_address(key), machine).gate.auth.account()) and account.key == key:
            return account
    return None
