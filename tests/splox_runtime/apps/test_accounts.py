"""Connecting, refreshing and disconnecting, against a real OAuth provider."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from splox import plugins
from splox.machine import current
from splox.platform._store import people
from tests.splox_runtime.apps.acting import approved, connect, finish, page, post_call, visit, whose
from tests.splox_runtime.platform.harness import POSTGRES, Remote, begin_turn, both_databases, refusal
from tests.splox_runtime.platform.test_processes import process
from tests.support.oauth import oauth_server


def stored(platform):
    with platform.database.transaction() as db:
        return [dict(row) for row in db.all("SELECT * FROM app_secrets")]


def statuses(person):
    return [each["status"] for each in person.ok("GET", "/v1/apps")]


@both_databases
def test_from_not_connected_to_disconnected(platform, provider):
    ada = platform.person()
    _, offer = begin_turn(platform, ada)
    with pytest.raises(plugins.NotConnectedError) as raised:
        whose(platform, offer.grant)
    [listed] = ada.ok("GET", "/v1/apps/catalogue")
    assert (listed["name"], listed["authorize_url"]) == ("Notes", raised.value.authorize_url)

    consent = ada.ok("POST", raised.value.authorize_url)
    assert parse_qs(urlsplit(consent).query)["code_challenge_method"] == ["S256"]
    assert finish(ada, page(platform, visit(platform, consent))).status_code == 204
    [connection] = ada.ok("GET", "/v1/apps")
    for address in ("app:notes", f"app:{connection['id']}", provider.url, provider.url + "/"):
        assert whose(platform, offer.grant, address) == "ada"
    rows = str(stored(platform))
    assert "sealed" in rows and not any(token in rows for token in [*provider.access_tokens, *provider.refresh_tokens])

    ada.ok("DELETE", f"/v1/apps/{connection['id']}")
    assert not provider.refresh_tokens and not statuses(ada)
    with pytest.raises(plugins.NotConnectedError):  # though the connection is warm
        whose(platform, offer.grant)


@pytest.mark.slow
def test_nobody_sees_or_uses_another_persons_connection(platform, provider):
    ada, bob = platform.person("ada"), platform.person("bob")
    adas = connect(platform, ada)
    (daemon, adas_turn), (_, bobs_turn) = begin_turn(platform, ada), begin_turn(platform, bob)
    assert whose(platform, adas_turn.grant) == "ada"
    assert statuses(bob) == []
    assert bob.delete(f"/v1/apps/{adas}").status_code == 404
    with pytest.raises(plugins.NotConnectedError):
        whose(platform, bobs_turn.grant)
    with pytest.raises(plugins.ServerError, match="There is no app or connection"):
        whose(platform, bobs_turn.grant, f"app:{adas}")
    assert "different user" in finish(bob, approved(platform, ada)).text

    provider.person = "bob"
    connect(platform, bob)
    assert [whose(platform, turn.grant) for turn in (adas_turn, bobs_turn)] == ["ada", "bob"]
    grant = platform.client(adas_turn.grant)
    assert grant.delete(f"/v1/apps/{adas}").status_code == grant.post("/v1/apps/connect/notes").status_code == 403
    daemon.end(adas_turn.turn_id)
    with pytest.raises(plugins.ServerError, match="401"):
        whose(platform, adas_turn.grant)

    with platform.database.transaction() as db:
        adas_id = people.named(db, "ada")["id"]
    assert adas_id in str(stored(platform))
    with platform.database.transaction() as db:
        people.remove(db, adas_id)
    assert adas_id not in str(stored(platform))


@pytest.mark.parametrize("database", [POSTGRES], indirect=True)  # SQLite has one writer at a time
@pytest.mark.slow
def test_two_processes_share_a_flow_and_refresh_once(platform, database, provider):
    with process("serve", "--database", database) as child, ExitStack() as stack:
        ada = platform.person()
        there = Remote(child.line(), stack).client(ada.token)
        # As behind one address: the other process gets the callback of a flow that it did not begin.
        assert finish(there, approved(platform, ada), headers={"Host": urlsplit(platform.url).netloc}).is_success

        for refreshes in (1, 2, 3):
            provider.expire_access()  # and a refresh token works only once
            with ThreadPoolExecutor(6) as threads:
                answers = list(threads.map(post_call, [ada, there] * 3))
            assert [answer.status_code for answer in answers] == [200] * 6
            assert provider.refreshes == refreshes


@pytest.mark.slow
def test_a_revoked_login_is_renewed_under_its_id(platform, provider):
    ada = platform.person()
    first = connect(platform, ada)
    provider.revoke_all()
    with pytest.raises(plugins.NotConnectedError, match="/v1/apps/connect/notes"):
        whose(platform, ada.token, f"app:{first}")
    assert statuses(ada) == ["expired"]
    assert connect(platform, ada) == first

    provider.person = "ada at work"
    assert connect(platform, ada) != first
    assert [whose(platform, ada.token, f"app:{name}") for name in ("notes", first)] == ["ada at work", "ada"]


def test_a_link_only_leads_to_the_page_which_is_told_what_goes_wrong(platform, provider):
    ada = platform.person()
    assert page(platform, "/v1/apps/connect/notes") == {"connect": "notes"}
    assert "'notes'" in refusal(ada.post("/v1/apps/connect/ntoes"), 404)
    assert "unknown or expired" in finish(ada, page(platform, "/v1/apps/callback/x?state=made-up&code=1")).text
    provider.declines = True
    assert "declined" in refusal(finish(ada, approved(platform, ada)), 403)
    assert statuses(ada) == []


def test_a_client_that_the_operator_registers(serve):
    with oauth_server(registration=False) as provider:
        first = serve(apps={"notes": {"url": provider.url}})
        ada = first.person()
        advice = refusal(ada.post("/v1/apps/connect/notes"), 502)
        redirect = advice.partition("redirect URI ")[2].partition(",")[0]

        client = {"issuer": provider.issuer, "id": "ours", "secret_variable": "NOTES_SECRET"}
        entry = {"url": provider.url, "client": client, "scopes": ["notes.read", "notes.write"]}
        second = serve({"NOTES_SECRET": "hush"}, apps={"notes": entry})
        provider.add_client("ours", "hush", redirect.replace(first.url, second.url))
        connect(second, second.client(ada.token))
        assert [token.scopes for token in provider.access_tokens.values()] == [entry["scopes"]]


def test_tokens_serve_only_their_key_and_their_server(platform, serve, provider, caplog):
    ada = platform.person()
    connect(platform, ada)
    assert (current().home / "platform.key").stat().st_mode & 0o777 == 0o600
    rekeyed = serve({"SPLOX_PLATFORM_KEY": "k" * 32}, apps={"notes": {"url": provider.url}}).client(ada.token)
    moved = serve(apps={"notes": {"url": provider.url + "/v2"}}).client(ada.token)
    for client in (rekeyed, moved):
        assert statuses(client) == ["expired"]
        assert "not connected" in refusal(post_call(client), 403)
    assert "encrypted with another key" in caplog.text
    assert post_call(ada).status_code == 200


def test_the_first_format_still_opens(serve, database):
    url = "https://mcp.notes.example.com/mcp"
    platform = serve({"SPLOX_PLATFORM_KEY": "k" * 32}, apps={"notes": {"url": url}})
    with closing(sqlite3.connect(database)) as db:
        db.executescript((Path(__file__).parent / "samples/apps-v1.sql").read_text())
    with platform.database.transaction() as db:
        token = people.issue_token(db, "ada", "test").token
    assert statuses(platform.client(token)) == ["connected"]
