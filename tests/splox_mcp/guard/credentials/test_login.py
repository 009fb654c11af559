import json
import re
import shlex
import socket
import stat
import time
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx2
import pytest
from mcp.client import oauth

from splox import guard, plugins
from splox.machine import bind, current
from tests.splox_mcp.guard.credentials.steps import remote, store, watched_server
from tests.splox_mcp.guard.steps import call, logged, splox, splox_json
from tests.support.installed import install, probe
from tests.support.oauth import browse, oauth_server
from tests.support.tree import write_package, write_plugin

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def person(monkeypatch):
    monkeypatch.setattr(webbrowser, "open", browse)
    with guard.asking(lambda question: "once"):
        yield


@pytest.fixture
def provider():
    with oauth_server() as provider:
        install("demo", **remote(provider.url))
        yield provider


def test_a_login_is_for_one_plugin_of_one_tree(provider, tmp_path):
    def is_signed_in():
        try:
            return call("get_person") == "ada"
        except plugins.ServerError:
            return False

    splox("mcp", "login", "demo/srv")
    with bind(current().replace(tree=tmp_path / "other")):
        install("demo", **remote(provider.url))
        assert not is_signed_in()
        assert splox_json("auth", "status")["logins"][0]["state"] == "another plugin's"
    splox("plugin", "remove", "demo")
    splox("plugin", "install", write_plugin(tmp_path / "namesake/demo", **remote(provider.url)), "--yes")
    assert not is_signed_in()
    install("demo", **remote(provider.url))
    assert is_signed_in()
    splox("plugin", "remove", "demo", "--purge")
    assert splox_json("auth", "status")["logins"] == []


def test_a_login_from_before_they_went_by_plugin_works_until_the_plugin_is_purged(provider):
    path = guard.tree_state(current()) / "consent.json"
    granted = json.loads(path.read_text())["plugins"]["demo"]["permissions"]
    path.write_text(json.dumps({"version": 1, "plugins": {"demo": {"permissions": granted, "locked": True}}}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(guard.Standing, "login_key", lambda self, server: f"demo/{server}")  # as that release had it
        splox("mcp", "login", "demo/srv")
    assert list(json.loads((current().home / "credentials.json").read_text())["logins"]) == ["demo/srv"]
    assert call("get_person") == "ada"
    splox("plugin", "remove", "demo", "--purge")
    assert splox_json("auth", "status")["logins"] == []


@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
def test_a_server_asks_for_a_login_and_works_after_it(transport):
    with oauth_server(transport=transport) as provider:
        install("demo", **remote(provider.url, transport))
        assert "To sign in: splox mcp login demo/srv" in splox("mcp", "tools", "demo/srv", code=1).stderr
        assert f"{provider.issuer}/authorize?" in splox("mcp", "login", "demo/srv").stderr
        assert call("get_person") == "ada"
        provider.revoke_all()
        with pytest.raises(plugins.ServerError, match=r"expired or was revoked.*splox mcp login demo/srv"):
            call("get_person")
        assert splox_json("auth", "status")["logins"][0]["state"] == "expired"
        provider.person = "grace"
        splox("mcp", "login", "demo/srv")
        assert call("get_person") == "grace"


def test_a_login_is_a_credential_and_its_token_is_masked(provider):
    splox("mcp", "login", "demo/srv")
    (token,) = provider.access_tokens
    with guard.asking(guard.nobody), pytest.raises(guard.Refused, match="asks before credential_use"):
        call("get_person")
    call("add_note", text=f"it is {token}")
    assert logged()[-1]["arguments"] == {"text": "it is ***"}
    assert "only has the scopes notes.read" in logged()[-1]["warnings"][0]
    assert stat.S_IMODE((current().home / "oauth.sqlite3").stat().st_mode) == 0o600
    assert token not in splox("auth", "status").output


def test_a_rejected_token_is_refreshed_once_for_all_callers(provider):
    splox("mcp", "login", "demo/srv")
    splox("guard", "set", "credential_use", "allow")
    call("get_person")
    provider.expire_access()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(call, ["get_person"] * 4)) == ["ada"] * 4
    plugins.stop_servers()
    assert (call("get_person"), provider.refreshes) == ("ada", 1)


def test_a_token_is_refreshed_when_its_time_is_up(provider, monkeypatch):
    splox("mcp", "login", "demo/srv")
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3590)
    assert (call("get_person"), provider.refreshes) == ("ada", 1)


def test_signing_out_revokes_and_stops_a_warm_server(provider):
    splox("mcp", "login", "demo/srv")
    call("get_person")
    assert splox_json("auth", "remove", "demo/srv") == {"removed": "demo/srv", "revoked": True}
    assert provider.access_tokens == provider.refresh_tokens == {}
    with pytest.raises(plugins.ServerError, match="To sign in"):
        call("get_person")


def test_a_login_serves_neither_another_plugin_nor_a_server_that_moved(provider):
    splox("mcp", "login", provider.url)
    assert call("get_person", provider.url) == "ada"
    splox("mcp", "login", "demo/srv")
    install("other", **remote(provider.url))
    with pytest.raises(plugins.ServerError, match="splox mcp login other/srv"):
        call("get_person", "other/srv")
    with watched_server() as (url, requests):
        install("demo", **remote(url))
        call("get_it")
    assert not any("authorization" in headers for headers in requests)
    assert [login["state"] for login in splox_json("auth", "status")["logins"]] == ["the server has moved", "signed in"]
    with oauth_server() as new:
        install("demo", **remote(new.url))
        splox("mcp", "login", "demo/srv")
    assert len(provider.refresh_tokens) == 1  # that of the URL's own login


def test_a_login_takes_the_place_of_a_token_that_is_not_stored(provider):
    install("demo", **remote(provider.url, Authorization="Bearer ${PAT}"))
    splox("mcp", "login", "demo/srv")
    assert call("get_person") == "ada"


def test_a_login_with_too_few_scopes_names_the_missing_ones():
    with oauth_server(required_scopes=["notes.read", "notes.write"]) as provider:
        write_package("demo", **remote(provider.url))
        assert splox_json("mcp", "login", "demo/srv", "--scope", "notes.read")["scopes"] == ["notes.read"]
        error = splox("mcp", "tools", "demo/srv", code=1).stderr
        splox(*shlex.split(error.partition("To widen it: splox")[2]))
        assert call("get_person") == "ada"


def test_widening_keeps_the_scopes_that_a_challenge_leaves_out(provider):
    splox("mcp", "login", "demo/srv", "--scope", "notes.read")
    refusal = httpx2.Response(
        403, headers={"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="notes.write"'}
    )
    error = oauth.AuthorizationRequiredError(reason="insufficient_scope")
    error.challenge = oauth.Challenge.from_response(refusal, provider.url)
    assert (
        plugins.resolve("demo/srv")
        .gate.auth.account()
        .explain(error)
        .endswith("--scope notes.read --scope notes.write")
    )


def test_chosen_scopes_still_ask_for_a_refresh_token(monkeypatch):
    monkeypatch.setattr("tests.support.oauth.SCOPES", ["notes.read", "offline_access"])
    with oauth_server() as provider:
        report = splox_json("mcp", "login", provider.url, "--scope", "notes.read")
    assert report["scopes"] == ["notes.read", "offline_access"]


def test_a_provider_without_registration_takes_an_app_that_the_person_made():
    with oauth_server(registration=False) as provider:
        write_package("demo", **remote(provider.url))
        error = splox("mcp", "login", "demo/srv", code=1).stderr
        redirect, command = re.search(r"redirect URI (\S+), then run: splox (.*)", error).groups()
        provider.add_client("ID", "the-apps-secret", redirect)
        words = [*shlex.split(command), "--client-secret-name", "APP"]
        assert "splox auth set APP --host" in splox(*words, code=2).stderr
        store("APP", "the-apps-secret")
        assert "splox auth bind APP" in splox(*words, code=1).stderr
        splox("auth", "bind", "APP", urlsplit(provider.issuer).netloc)
        splox(*words)
        provider.expire_access()
        assert (call("get_person"), provider.refreshes) == ("ada", 1)
        provider.revoke_all()
        again = splox("mcp", "call", "demo/srv", "get_person", code=1).stderr.partition("again: splox")[2]
        splox(*shlex.split(again))
        assert call("get_person") == "ada"


def test_a_login_that_fails_stores_nothing(provider):
    assert "Timed out" in splox("mcp", "login", "demo/srv", "--no-browser", "--timeout", 0.05, code=1).stderr
    provider.declines = True
    assert "declined" in splox("mcp", "login", "demo/srv", code=1).stderr
    with watched_server() as (url, _):
        assert "did not ask for authorization" in splox("mcp", "login", url, code=1).stderr
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp"
        assert ": All connection attempts failed." in splox("mcp", "login", url, code=1).stderr
    assert "has another URL" in splox("mcp", "login", provider.url.replace("127.0.0.1", "localhost"), code=1).stderr
    write_package("local", **probe())
    assert "not a remote server" in splox("mcp", "login", "local/srv", code=2).stderr
    install("demo", **remote(provider.url), grants={})
    assert "splox guard grant demo --network" in splox("mcp", "login", "demo/srv", code=1).stderr
    assert splox_json("auth", "status")["logins"] == []
