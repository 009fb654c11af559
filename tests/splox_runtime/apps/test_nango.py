"""Apps from Nango, against a stand-in that answers as its API reference and source say."""

import secrets
from contextlib import contextmanager

import httpx2
import pytest
from click.testing import CliRunner
from fastapi import FastAPI, Request
from mcp.server.auth.provider import AccessToken
from starlette.responses import JSONResponse

from splox import plugins
from splox.cli import main
from splox.machine import current
from splox.platform._apps.file import NangoConfig
from splox.platform._apps.nango import Nango
from splox.platform._apps.source import Connection
from tests.splox_runtime.apps.acting import connect, post_call, whose
from tests.splox_runtime.platform.harness import refusal
from tests.support.serving import serving

KEY = {"SPLOX_PLATFORM_NANGO_KEY": "nango-key"}
PROVIDERS = [
    {"name": "diary-mcp", "auth_mode": "MCP_OAUTH2", "proxy": {"base_url": "https://mcp.diary.example"}},
    {"name": "wiki-mcp", "auth_mode": "MCP_OAUTH2", "proxy": {"base_url": "https://mcp.wiki.example"}},
    {"name": "own-mcp", "auth_mode": "MCP_OAUTH2", "proxy": {"base_url": "https://${connectionConfig.host}"}},
    {"name": "rest", "auth_mode": "OAUTH2", "proxy": {"base_url": "https://api.rest.example"}},
]


@contextmanager
def nango(provider):
    """Yields its URL, and its connections by id. Opening a connect link connects at once."""
    app, sessions, connections, tokens = FastAPI(), {}, {}, {}

    @app.middleware("http")
    async def check_key(request, call_next):
        if request.url.path != "/link" and request.headers.get("authorization") != "Bearer nango-key":
            return JSONResponse({"error": {"code": "unknown_account"}}, 401)
        return await call_next(request)

    @app.get("/providers")
    def providers():
        return {"data": PROVIDERS}

    @app.get("/integrations")
    def integrations():
        return {"data": [{"unique_key": each["name"], "provider": each["name"]} for each in PROVIDERS]}

    @app.post("/connect/sessions", status_code=201)
    def begin(body: dict, request: Request):
        sessions[token := secrets.token_hex(8)] = body
        return {"data": {"token": token, "connect_link": f"{request.base_url}link?session_token={token}"}}

    @app.get("/link")
    def link(session_token: str):
        session, name = sessions.pop(session_token), secrets.token_hex(8)
        [integration] = session["allowed_integrations"]
        fixed = {"created": "2026-06-03T14:53:22.051Z", "errors": [], "tags": session["tags"]}
        connections[name] = {"connection_id": name, "provider_config_key": integration, **fixed}

    @app.get("/connections")
    def listed(request: Request):
        assert request.query_params["tags[end_user_id]"]
        return {"connections": list(connections.values())}  # unfiltered, which the platform must survive

    @app.get("/connections/{name}")
    def credentials(name: str, provider_config_key: str, force_refresh: bool = False):
        if force_refresh or name not in tokens:
            subject, tokens[name] = connections[name]["tags"]["end_user_display_name"], secrets.token_hex(16)
            provider.access_tokens[tokens[name]] = AccessToken(
                token=tokens[name], client_id="nango", scopes=["notes.read"], resource=provider.url, subject=subject
            )
        if connections[name].get("exhausted"):
            return JSONResponse({"error": {"code": "connection_refresh_exhausted"}}, 424)
        if code := connections[name].get("refusal"):
            return JSONResponse({"error": {"code": code}}, 400)
        return {**connections[name], "credentials": {"type": "OAUTH2", "access_token": tokens[name]}}

    @app.delete("/connections/{name}")
    def delete(name: str, provider_config_key: str):
        return {"success": bool(connections.pop(name))}

    with serving(app) as url:
        yield url, connections


def test_nango_lists_connects_and_keeps_the_tokens(serve, provider):
    with nango(provider) as (url, connections):
        platform = serve(KEY, nango={"url": url, "servers": {"diary-mcp": provider.url}})
        ada, bob = platform.person("ada"), platform.person("bob")
        listed = {app["id"]: app["url"] for app in ada.ok("GET", "/v1/apps/catalogue")}
        assert listed == {"diary-mcp": provider.url, "wiki-mcp": "https://mcp.wiki.example/mcp"}
        with pytest.raises(plugins.NotConnectedError) as raised:
            whose(platform, ada.token, provider.url)
        platform.client().get(ada.ok("POST", raised.value.authorize_url))
        [name] = connections
        assert whose(platform, ada.token, "app:diary-mcp") == "ada"
        provider.expire_access()
        assert whose(platform, ada.token, f"app:{name}") == "ada"

        assert bob.ok("GET", "/v1/apps") == []
        assert post_call(bob, name).status_code == bob.delete(f"/v1/apps/{name}").status_code == 404
        connections[name]["refusal"] = "invalid_query_params"
        assert "HTTP 400" in refusal(post_call(ada, name), 502)
        connections[name]["refusal"] = "invalid_credentials"
        assert "not connected" in refusal(post_call(ada, name), 403)
        connections[name]["exhausted"] = True
        assert "not connected" in refusal(post_call(ada, name), 403)
        connections[name]["errors"] = [{"type": "auth", "log_id": "x"}]
        assert [each["status"] for each in ada.ok("GET", "/v1/apps")] == ["expired"]
        ada.ok("DELETE", f"/v1/apps/{name}")
        assert not connections


def test_removing_a_person_deletes_their_connections_or_does_not_happen(serve, provider, database, monkeypatch):
    def remove(name, *options):
        return CliRunner().invoke(main, ["platform", "user", "remove", name, "-y", "--database", database, *options])

    with nango(provider) as (url, connections):
        platform = serve(KEY, nango={"url": url})
        ada, bob = platform.person("ada"), platform.person("bob")
        for person in (ada, ada, bob):
            platform.client().get(person.ok("POST", "/v1/apps/connect/diary-mcp"))
        next(iter(connections.values()))["provider_config_key"] = "no-longer-listed"
        for key, code in (("", 2), ("wrong", 1)):
            monkeypatch.setenv("SPLOX_PLATFORM_NANGO_KEY", key)
            result = remove("ada")
            assert (result.exit_code, "SPLOX_PLATFORM_NANGO_KEY" in result.stderr) == (code, True)
        assert (ada.ok("GET", "/v1/me")["name"], len(connections)) == ("ada", 3)

        monkeypatch.setenv("SPLOX_PLATFORM_NANGO_KEY", "nango-key")
        assert remove("ada").exit_code == remove("bob", "--keep-apps").exit_code == 0
        assert [each["tags"]["end_user_display_name"] for each in connections.values()] == ["bob"]
        assert ada.get("/v1/me").status_code == bob.get("/v1/me").status_code == 401


def test_the_files_apps_work_while_nango_does_not(platform, serve, provider):
    ada = platform.person()
    connect(platform, ada)
    with nango(provider) as (url, _):
        broken = serve({"SPLOX_PLATFORM_NANGO_KEY": "wrong"}, apps={"notes": {"url": provider.url}}, nango={"url": url})
        assert "SPLOX_PLATFORM_NANGO_KEY" in refusal(broken.client(ada.token).get("/v1/apps/catalogue"), 502)
        assert whose(broken, ada.token) == "ada"


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("listed", "path", "misses"),
    [
        ({"proxy": {"base_url": "https://mcp.example/"}}, "/mcp", 0),
        ({"proxy": {"base_url": "https://mcp.example"}}, "/", 1),
        ({"proxy": {"base_url": "https://mcp.example"}}, "/v1/mcp", 2),
        ({"proxy": {"base_url": "https://mcp.example/org/mcp"}}, "/org/mcp", 0),
        ({"authorization_url": "https://mcp.example/authorize"}, "/mcp", 0),
        ({"proxy": {"base_url": "https://mcp.example"}, "resource": "https://mcp.example/v2"}, "/v2/mcp", 0),
        ({"proxy": {"base_url": "https://mcp.example"}, "resource": "https://mcp.example/mcp/trade"}, "/mcp/trade", 0),
        ({"proxy": {"base_url": "https://mcp.example"}, "resource": "https://other.example/mcp"}, "/mcp", 0),
    ],
)
async def test_a_servers_path_is_found_once_and_on_its_own_host(listed, path, misses):
    provider = {
        "name": "p",
        "auth_mode": "MCP_OAUTH2",
        "authorization_params": {"resource": listed.get("resource", "")},
    }
    answers = {
        "/providers": {"data": [provider | listed]},
        "/integrations": {"data": [{"unique_key": "p", "provider": "p"}]},
        "/connections/c": {"credentials": {"access_token": "token"}},
    }
    reached = []

    def answer(request):
        if request.url.host == "nango.example":
            return httpx2.Response(200, json=answers[request.url.path])
        reached.append(request.url.host)
        return httpx2.Response(200 if request.url.path == path else 404)

    async with httpx2.AsyncClient(transport=httpx2.MockTransport(answer)) as http:
        source = Nango(http, NangoConfig(url="https://nango.example"), "key", current())
        url = (await source.apps())["p"].url
        connection = Connection(id="c", integration="p", name="P", url=url, status="connected", created_at=0)
        for _ in range(2):
            assert (await source.send("ada", connection, http.build_request("POST", url, content=b"{}"))).is_success
    assert reached == ["mcp.example"] * (misses + 2)
