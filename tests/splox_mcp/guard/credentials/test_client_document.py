"""Signing in with a client ID metadata document."""

import json
import shlex
import time
import webbrowser

import pytest

from splox import guard, plugins
from tests.splox_mcp.guard.credentials.steps import remote
from tests.splox_mcp.guard.steps import call, splox, splox_json
from tests.support.installed import install
from tests.support.manual import sample
from tests.support.oauth import browse, oauth_server
from tests.support.ports import free_port

pytestmark = pytest.mark.slow

URL = "https://example.com/splox.json"
VARIABLE = "SPLOX_OAUTH_CLIENT_DOCUMENT"


@pytest.fixture(autouse=True)
def person(monkeypatch):
    monkeypatch.setattr(webbrowser, "open", browse)
    with guard.asking(lambda question: "once"):
        yield


def publish(provider, *flags):
    install("demo", **remote(provider.url))
    provider.documents[URL] = json.loads(splox("auth", "client-document", URL, *flags).stdout)


def signed_in_as(provider):
    return {token.client_id for token in provider.access_tokens.values()}


def test_the_manuals_document_signs_in_without_registering_and_outlasts_the_setting(monkeypatch):
    printing, setting, login = (
        shlex.split(line, comments=True) for line in sample("credentials.md", "splox.json").splitlines()
    )
    with oauth_server(documents=True) as provider:
        install("notes", servers={"cloud": {"type": "streamable-http", "url": provider.url}})
        provider.documents[URL] = json.loads(splox(*printing[1 : printing.index(">")]).stdout)
        monkeypatch.setenv(*setting[1].split("="))
        splox(*login[1:])
        monkeypatch.delenv(VARIABLE)
        provider.expire_access()
        assert call("get_person", "notes/cloud") == "ada"
        assert (signed_in_as(provider), provider.refreshes, provider.clients) == ({URL}, 1, {})
        assert splox_json("auth", "status")["logins"][0]["state"] == "signed in"
        splox("auth", "remove", "notes/cloud")
        assert splox_json("auth", "status")["logins"] == []


def test_a_login_survives_a_time_in_which_the_document_is_down(monkeypatch):
    with oauth_server(documents=True) as provider:
        publish(provider)
        splox("mcp", "login", "demo/srv", "--client-document", URL)
        document = provider.documents.pop(URL)
        provider.expire_access()
        with pytest.raises(plugins.ServerError) as failure:
            call("get_person")
        assert "expired or was revoked" not in str(failure.value)
        provider.documents[URL] = document
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 120)  # the `mcp` package waits before it tries again
        assert call("get_person") == "ada"


def test_a_port_can_be_named_for_a_provider_that_compares_it():
    with oauth_server(documents=True) as provider:
        provider.compares_ports = True
        publish(provider, "--port", port := free_port())
        splox("mcp", "login", "demo/srv", "--client-document", URL, "--port", port)
        assert signed_in_as(provider) == {URL}
        provider.revoke_all()
        with pytest.raises(plugins.ServerError, match=f"again: .* --client-document {URL} --port {port}$"):
            call("get_person")


def test_a_registered_app_comes_before_the_document(monkeypatch):
    monkeypatch.setenv(VARIABLE, URL)
    with oauth_server(documents=True) as provider:
        publish(provider)
        splox("mcp", "login", "demo/srv", "--client-document", "", "--port", port := free_port())
        (app,) = provider.clients
        provider.revoke_all()
        splox("mcp", "login", "demo/srv", "--client-id", app, "--port", port)
        assert signed_in_as(provider) == {app}


@pytest.mark.parametrize("options", [{}, {"documents": True, "iss": False}])
def test_splox_registers_where_the_document_cannot_be_used(options):
    with oauth_server(**options) as provider:
        publish(provider)
        splox("mcp", "login", "demo/srv", "--client-document", URL)
        provider.expire_access()
        assert call("get_person") == "ada" and signed_in_as(provider) == set(provider.clients)


@pytest.mark.parametrize(("iss", "advice"), [(True, "splox auth client-document URL"), (False, "RFC 9207")])
def test_a_provider_without_registration_gets_advice_on_documents(iss, advice):
    with oauth_server(documents=True, iss=iss, registration=False) as provider:
        publish(provider)
        assert advice in splox("mcp", "login", "demo/srv", code=1).stderr


@pytest.mark.parametrize(
    "url", ["http://example.com/a", "https://example.com/", "https://example.com/a#b", "https://[/a", "splox.json"]
)
def test_an_address_that_cannot_be_a_client_id_is_refused(url, monkeypatch):
    assert "must start with https://" in splox("auth", "client-document", url, code=2).stderr
    monkeypatch.setenv(VARIABLE, url)
    with oauth_server() as provider:
        assert "must start with https://" in splox("mcp", "login", provider.url, code=2).stderr
