"""Logins, on the `mcp` package's OAuth client: it discovers, registers, stores and refreshes."""

import shlex
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from urllib.parse import urlsplit

from mcp.client import oauth

from splox.machine import InputError, Machine, SploxError

from .._audit.log import record
from .._base.errors import Reason, Refused
from .._base.json_files import file_name, make_home
from .._base.redact import mask_text
from .._network.client import AddressRule, http_client
from .._permissions.manifest import host_grant
from ._store import Login, editing, login_address, read_credentials, read_secret

_OFFLINE = "offline_access"
_NAME = "Splox"
# The `mcp` package's own messages for these advise settings of its API, which a person does not have.
_CAUSES = {
    "resource_mismatch": "The server says that it has another URL. Check the address, and its host and path.",
    "pkce_not_advertised": "Its provider does not say that it has PKCE with S256, which MCP requires.",
}


def client_document(url: str, port: int = 0) -> dict[str, object]:
    """Return the client ID metadata document to publish at `url`. Raises `InputError` if that cannot be a client ID."""
    _check_document_url(url)
    # A provider is to accept any port on loopback (RFC 8252, 7.3). `port` is for one that compares it too.
    hosts = ["127.0.0.1", *([f"127.0.0.1:{port}"] if port else [])]
    return {
        "client_id": url,
        "client_name": _NAME,
        "application_type": "native",
        "redirect_uris": [f"http://{host}/cimd/callback" for host in hosts],  # the `mcp` package chooses `cimd`
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }


def _check_document_url(url: str) -> None:
    try:
        oauth.OAuthApp(_NAME, store=oauth.InMemoryOAuthStore(), client_metadata_url=url or "-")
    except ValueError:
        raise InputError(
            f"{mask_text(url)!r} cannot be the address of a client ID metadata document. It must start with https:// "
            "and have a path, without a password, `#` or `..`, as in https://example.com/splox.json."
        ) from None


def _document_advice(provider: oauth.AuthorizationServerMetadata) -> str:
    if not provider.client_id_metadata_document_supported:
        return ""
    if not provider.authorization_response_iss_parameter_supported:  # another provider could pass for this one
        return "\nIt takes client ID metadata documents, but Splox uses one only where `iss` (RFC 9207) is sent too."
    return "\nOr publish what `splox auth client-document URL` prints, and sign in with --client-document URL."


@dataclass(frozen=True)
class Account:
    """The person's account at one server. Two addresses never share one, even when they have the same URL."""

    machine: Machine
    address: str
    url: str
    address_rule: AddressRule | None
    key: str
    """The key of its login in the store."""

    @classmethod
    def without_server(cls, machine: Machine, key: str, login: Login) -> "Account":
        """For a login whose server is gone or has moved. Of private addresses, it reaches only that server's."""
        rule = AddressRule([host_grant(login.url)], lambda blocked: Refused(blocked.reason, Reason.SANDBOX))
        return cls(machine, login_address(key), login.url, rule, key)

    def auth(self, login: Login | None) -> oauth.UserAuth:
        """Return the httpx auth that adds and refreshes the token. It never opens a browser."""
        return self._auth(oauth.ServerSettings(client=self._client(login)))

    async def sign_in(
        self,
        show: Callable[[str], None],
        open_url: Callable[[str], Awaitable[object]],
        *,
        scopes: Sequence[str],
        client_id: str,
        client_secret_name: str,
        document_url: str,
        port: int,
        seconds: float,
    ) -> Login:
        """`show` gets the provider's page. `open_url` gets a short local URL that leads there.

        The client is the app `client_id`, else the document at `document_url` if the provider takes it, else a new
        registration.
        """
        if document_url:
            _check_document_url(document_url)
        providers: list[oauth.AuthorizationServerMetadata] = []
        used: list[oauth.RegisteredClient] = []

        class Steps(oauth.OAuthSteps):
            async def select_scopes(self, ctx: oauth.StepContext, discovery: oauth.Discovery, /) -> list[str]:
                providers.append(discovery.authorization_server)
                chosen = await super().select_scopes(ctx, discovery)
                # Many providers give no refresh token without it, and the package adds it only to suggested scopes.
                if scopes and _OFFLINE not in chosen and _OFFLINE in discovery.authorization_server.scopes_supported:
                    chosen.append(_OFFLINE)
                return chosen

            async def start_authorization(
                self,
                ctx: oauth.StepContext,
                discovery: oauth.Discovery,
                client: oauth.RegisteredClient,
                scopes: Sequence[str],
                /,
                **params: str | None,
            ) -> oauth.PendingAuthorization:
                pending = await super().start_authorization(ctx, discovery, client, scopes, **params)
                used.append(client)
                show(pending.url)
                return pending

        make_home(self.machine)
        try:
            issuer = (await self.auth(None).discover()).authorization_server.issuer if client_id else ""
            login = Login(self.url, issuer, "", client_id, client_secret_name)
            redirect = f"http://127.0.0.1:{port}/{{issuer_hash}}/callback"
            settings = oauth.ServerSettings(client=self._client(login), scopes=scopes or None, redirect_uri=redirect)
            auth = self._auth(settings, Steps(), document_url)
            await oauth.authorize_in_browser(auth, open_url=open_url, timeout=seconds)
            tokens = await auth.get_tokens()
        except oauth.OAuthError as error:
            needs_app = isinstance(error, oauth.PreRegistrationRequiredError)
            advice = _document_advice(providers[-1]) if needs_app and providers else ""
            failed = f"Signing in to {mask_text(self.address)} failed."
            raise SploxError(f"{failed} {self.explain(error)}{advice}") from error
        assert tokens is not None
        if used and used[-1].kind == "metadata_document":  # so that a refresh does not depend on the setting
            login = replace(login, client_id=document_url)
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        login = replace(login, issuer=tokens.authorization_server.issuer, time=time, scopes=tokens.scopes)
        login = replace(login, port=port if login.client_id else 0)
        if (earlier := read_credentials(self.machine).logins.get(self.key)) and earlier.url != self.url:
            await Account.without_server(self.machine, self.key, earlier).sign_out(earlier)  # tokens are kept by URL
        with editing(self.machine) as stored:
            record("credential", self.machine, decision="allow", reason=f"signed in to {self.address}")
            stored.logins[self.key] = login
        return login

    async def sign_out(self, login: Login) -> bool:
        """Forget the tokens, and say whether the provider revoked them too."""
        try:
            auth = self.auth(login)
        except SploxError:  # the client's secret is gone
            auth = self.auth(None)
        try:
            return await auth.delete_tokens()
        except oauth.OAuthError as error:
            raise SploxError(self.explain(error)) from error
        finally:
            with editing(self.machine) as stored:
                record("credential", self.machine, decision="allow", reason=f"signed out of {self.address}")
                stored.logins.pop(self.key, None)

    async def is_signed_in(self) -> bool:
        """Judge by the stored tokens, without asking the provider."""
        try:
            return (await self.auth(None).status()).state == "authorized"
        except oauth.OAuthError as error:
            raise SploxError(self.explain(error)) from error

    def explain(self, error: oauth.OAuthError) -> str:
        """Word an OAuth error for a person, with the command that fixes it."""
        command = f"splox mcp login {shlex.quote(mask_text(self.address))}"
        login = read_credentials(self.machine).login(self.key, self.url)
        again = f"{command} {shlex.join(login.options if login else ())}".rstrip()
        match error:
            case oauth.OAuthError(__cause__=SploxError() as refusal):
                return str(refusal)
            case oauth.PreRegistrationRequiredError():
                return (
                    f"{error.issuer} does not let programs register themselves. Register an app there with the "
                    f"redirect URI {error.redirect_uri}, then run: "
                    f"{command} --port {urlsplit(error.redirect_uri).port} --client-id ID"
                )
            case oauth.AuthorizationRequiredError(reason="insufficient_scope", challenge=oauth.Challenge() as asked):
                # A challenge may name only what is missing, and a new login has only what it asks for.
                wanted = dict.fromkeys((*(login.scopes if login else ()), *asked.scopes))
                scopes = shlex.join(word for scope in wanted for word in ("--scope", scope))
                return f"The login does not cover this. To widen it: {again} {scopes}".rstrip()
            case oauth.AuthorizationRequiredError():
                return f"The login has expired or was revoked. To sign in again: {again}"
            case oauth.OAuthError(reason="access_denied"):
                return "Access was declined."
            case oauth.OAuthError(reason="store_failed"):
                return f"{self.machine.home / 'oauth.sqlite3'} cannot be used: {error.__cause__}."
        cause = error.__cause__ if error.reason == "network_error" else None
        detail = str(error.description or cause or "").rstrip(".")
        return _CAUSES.get(error.reason) or mask_text(f"{error}{detail and f': {detail}'}.")

    def _client(self, login: Login | None) -> oauth.RegisteredClient | None:
        if login is None or not login.client_id:
            return None
        name = login.client_secret_name
        secret = read_secret(name, self.machine, url=login.issuer) if name else None
        if name and secret is None:
            host = shlex.quote(urlsplit(login.issuer).netloc)
            raise InputError(f"The secret {name} is not stored. To store it: splox auth set {name} --host {host}")
        return oauth.RegisteredClient(issuer=login.issuer, client_id=login.client_id, client_secret=secret)

    def _auth(
        self, settings: oauth.ServerSettings, steps: oauth.OAuthSteps | None = None, document_url: str = ""
    ) -> oauth.UserAuth:
        app = oauth.OAuthApp(
            _NAME,
            client_metadata_url=document_url or None,
            store=oauth.FileOAuthStore(self.machine.home, encryption_key=None),  # a key beside it would hide nothing
            server_settings={self.url: settings},
            steps=steps,
            http_client_factory=partial(http_client, self.address_rule),
        )
        return app.auth(self.url, user_id="local", account=file_name(self.key))
