"""Credentials, who sees what, and the limits."""

import re
from pathlib import Path

import pytest

from splox.platform._middleware import SIGN_IN
from splox.platform._routes import chats
from splox.runtime.protocol import Asked, Said
from tests.splox_runtime.platform.harness import begin_turn, both_databases, refusal
from tests.support.waiting import wait_until


def operations(client):
    paths = client.ok("GET", "/openapi.json")["paths"]
    return [(method.upper(), path, operation) for path in paths for method, operation in paths[path].items()]


def test_every_route_but_health_and_the_sign_in_needs_a_credential(platform):
    nobody, stranger = platform.client(), platform.client("spx_p_made-up")
    listed = operations(platform.person())
    links = {("GET", path) for path in ("/healthz", "/v1/apps/connect/{integration}", "/v1/apps/callback/{issuer}")}
    unguarded = {(method, path) for method, path, operation in listed if operation.get("security") == []}
    assert unguarded == links | {("POST", path) for path in SIGN_IN}
    assert len({operation["operationId"] for *_, operation in listed}) == len(listed) > 25
    for method, path, operation in [*listed, ("GET", "/openapi.json", {})]:
        if "security" not in operation:
            for client in (nobody, stranger):
                assert client.request(method, re.sub("{.*?}", "x", path)).status_code == 401, (method, path)
    assert nobody.get("/healthz").json() == {"status": "ok"}


@both_databases
def test_nobody_reaches_the_chats_of_another_person_or_machine(platform):
    ada, eve = platform.person(), platform.person()
    daemon, offer = begin_turn(platform, ada, "a secret")
    daemon.report(offer.turn_id, "q", Asked(tool="t", text="?"))
    ids = {"chat_id": offer.chat_id, "turn_id": offer.turn_id, "machine_id": ada.ok("GET", "/v1/machines")[0]["id"]}
    ids["token_id"] = ada.ok("GET", "/v1/me")["token_id"]
    bodies = {
        "retry_turn": {},
        "rename_chat": {"title": "mine"},
        "rename_machine": {"name": "mine"},
        "send_turn": {"prompt": "mine"},
        "answer_question": {"question": "q", "answer": "once"},
        "add_entries": [],
    }
    before = ada.events(offer.chat_id)
    eves_daemon, eves_offer = begin_turn(platform, eve)
    other_machine = platform.client(ada.machine("other")["machine_token"])
    owned = [route for route in operations(ada) if any(f"{{{name}}}" in route[1] for name in ids)]
    assert len(owned) >= 14
    for client in (eve, other_machine, platform.client(eves_offer.grant)):
        for method, path, operation in owned:
            address = path.format(**ids, file_id="some-file", allowance_id="some") + "?name=a"
            response = client.request(method, address, json=bodies.get(operation["operationId"]))
            assert response.status_code in (403, 404), (method, path, response.text)
    for client in (eve, other_machine):
        assert offer.chat_id not in client.get("/v1/chats").text
        assert ids["machine_id"] not in client.get("/v1/machines").text
        assert client.post("/v1/chats", json={"id": offer.chat_id}).status_code == 409
        assert client.post("/v1/chats", json={"machine_id": ids["machine_id"]}).status_code == 404
    taken = eve.post(f"/v1/chats/{eves_offer.chat_id}/turns", json={"id": offer.turn_id, "prompt": "mine"})
    assert taken.status_code == 409
    eves_daemon.report(offer.turn_id, "said", Said(text="forged"))
    assert ada.events(offer.chat_id) == before


def test_a_grant_serves_its_turn_and_ends_with_it(platform):
    ada = platform.person("Ada")
    daemon, offer = begin_turn(platform, ada)
    script = platform.client(offer.grant)
    assert script.ok("GET", "/v1/me")["turn_id"] == offer.turn_id
    answer = script.post(f"/v1/turns/{offer.turn_id}/answers", json={"question": "q", "answer": "once"})
    assert "not a turn's grant" in refusal(answer, 403)
    assert script.get("/v1/chats").status_code == script.post("/v1/tokens", json={"name": "x"}).status_code == 403
    daemon.end(offer.turn_id)
    assert "ends with its turn" in refusal(script.get("/v1/me"), 401)

    for linger, outlives in ((600, True), (0.001, False)):
        turn = ada.say(offer.chat_id)
        script = platform.client(daemon.offer().grant)
        daemon.end(turn, linger=linger)
        wait_until(lambda: script.get("/v1/me").is_success == outlives)  # noqa: B023
        ada.ok("POST", f"/v1/turns/{turn}/cancel")
        assert script.get("/v1/me").status_code == 401


@pytest.mark.slow
def test_a_grant_lapses_while_its_machine_is_away(start):
    platform = start(grant_seconds=1)
    ada = platform.person()
    machine = ada.machine()
    ada.say(ada.chat())
    daemon = platform.link(machine)
    script = platform.client(daemon.offer().grant)
    linked_at = ada.ok("GET", "/v1/machines")[0]["seen_at"]
    wait_until(lambda: ada.ok("GET", "/v1/machines")[0]["seen_at"] > linked_at and script.get("/v1/me").is_success)
    daemon.socket.close()
    wait_until(lambda: script.get("/v1/me").status_code != 200)
    platform.link(machine, again=True)
    wait_until(lambda: script.get("/v1/me").is_success)


@both_databases
def test_revoking_a_token_ends_its_sessions_and_streams(platform, monkeypatch):
    monkeypatch.setattr(chats, "KEEP_ALIVE_SECONDS", 0.05)
    ada = platform.person("Ada")
    ada.machine()
    token = ada.ok("POST", "/v1/tokens", {"name": "phone", "days": 1})
    nobody = platform.client()
    assert "splox platform user token" in refusal(nobody.post("/v1/session", json={"token": "wrong"}), 401)
    browser = platform.client(nobody.ok("POST", "/v1/session", {"token": f" {token['token']}\n"})["token"])
    assert [token["name"] for token in browser.ok("GET", "/v1/tokens")] == ["test", "phone", "browser session"]
    with browser.following(ada.chat()) as events:
        ada.ok("DELETE", f"/v1/tokens/{token['id']}")
        assert list(events) == []
    assert browser.get("/v1/me").status_code == platform.client(token["token"]).get("/v1/me").status_code == 401
    expired = ada.ok("POST", "/v1/tokens", {"name": "brief", "days": 1e-9})
    assert platform.client(expired["token"]).get("/v1/me").status_code == 401


def test_a_session_is_no_cookie_and_can_be_ended(platform):
    ada, nobody = platform.person(), platform.client()
    session = platform.client(nobody.ok("POST", "/v1/session", {"token": ada.token})["token"])
    assert not nobody.cookies
    assert nobody.get("/v1/me", headers={"Cookie": f"splox_session={session.token}"}).status_code == 401
    for client in (session, ada):
        client.ok("DELETE", "/v1/session")
    assert (session.get("/v1/me").status_code, ada.get("/v1/me").status_code) == (401, 200)


def test_no_secret_is_stored(platform, database):
    ada = platform.person()
    _, offer = begin_turn(platform, ada, "a findable prompt")
    enrolment = ada.ok("POST", "/v1/enrolments", {"name": "new"})
    secrets = [ada.token, offer.grant, ada.machine()["machine_token"], enrolment["secret"]]
    files = list(Path(database).parent.iterdir())
    stored = b"".join(path.read_bytes() for path in files)
    assert b"a findable prompt" in stored
    assert not [secret for secret in secrets if secret.encode() in stored]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}


@both_databases
def test_a_machine_is_enrolled_by_a_code_that_the_person_confirms(platform):
    ada, eve, machine = platform.person("Ada"), platform.person(), platform.client()

    def claim(enrolment):
        return machine.post("/v1/enrolments/claim", json={"secret": enrolment["secret"]})

    enrolment, declined, expired = (machine.ok("POST", "/v1/enrolments", {"name": "laptop"}) for _ in range(3))
    assert enrolment["confirm_url"] == f"{platform.url}/#/enrol/{enrolment['code']}"
    assert claim(enrolment).status_code == 202
    typed = enrolment["code"].lower().replace("-", " ")
    assert ada.ok("GET", f"/v1/enrolments/{typed}")["name"] == "laptop"
    ada.ok("POST", f"/v1/enrolments/{typed}/confirm")
    assert eve.post(f"/v1/enrolments/{typed}/confirm").status_code == 404
    login = claim(enrolment).json()
    assert platform.client(login["machine_token"]).ok("GET", "/v1/me")["name"] == "Ada"

    ada.ok("DELETE", f"/v1/enrolments/{declined['code']}")
    with platform.database.transaction() as db:
        db.execute("UPDATE enrolments SET expires_at = ? WHERE code = ?", db.now, expired["code"])
    assert ada.post(f"/v1/enrolments/{expired['code']}/confirm").status_code == 404
    for over in (enrolment, declined, expired):
        assert "splox login" in refusal(claim(over), 404)


def test_rates_are_limited_for_each_person_and_for_tries_to_sign_in(start):
    platform = start(requests_per_minute=2, sign_ins_per_minute=2)
    ada, bob, stranger = platform.person(), platform.person(), platform.client("spx_p_wrong")
    assert [ada.get("/v1/me").status_code for _ in range(2)] == [200, 200]
    refused = ada.get("/v1/me")
    assert "2 requests a minute" in refusal(refused, 429) and 0 < int(refused.headers["retry-after"]) <= 30
    assert [stranger.get("/v1/me").status_code for _ in range(3)] == [401, 401, 429]
    assert stranger.post("/v1/enrolments", json={"name": "x"}).status_code == 429
    assert bob.get("/v1/me").status_code == 200


@both_databases
def test_a_persons_files_share_one_limit(start):
    platform = start(file_bytes_per_person=20_000)
    ada, bob = platform.person(), platform.person()
    ada.machine(), bob.machine()
    first, second = ada.chat(), ada.chat()

    def put(person, chat, size):
        return person.put(f"/v1/chats/{chat}/files/{chat}?name=a", content=bytes(size))

    assert [put(ada, first, 17_000).status_code for _ in range(2)] == [201, 201]
    for size in (3001, 0):
        assert "20,000 bytes in all" in refusal(put(ada, second, size), 413)
    refusal(ada.get(f"/v1/files/{second}"), 404)
    assert put(bob, bob.chat(), 20_000).status_code == 201
    ada.delete(f"/v1/chats/{first}")
    assert put(ada, second, 20_000).status_code == 201


def test_bad_input_gets_one_clear_refusal(start):
    platform = start(body_bytes=20_000, open_turns_per_chat=1)
    ada = platform.person()
    ada.machine()
    path = f"/v1/chats/{ada.chat()}/turns"

    def post(content, kind="application/json"):
        return ada.post(path, content=content, headers={"Content-Type": kind})

    assert "20,000 bytes" in refusal(post(b" " * 20_001), 413)
    assert "20,000 bytes" in refusal(post(iter([b" " * 15_000] * 2)), 413)
    assert refusal(post(b'{"prompt": " \\n"}'), 422) == "`body.prompt` is not valid: it is empty."
    assert "body.promt" in refusal(post(b'{"prompt": "x", "promt": "x"}'), 422)
    assert "not JSON" in refusal(post(b'{"prompt": '), 422)
    assert "application/json" in refusal(post(b'{"prompt": "x"}', "text/plain"), 422)
    for odd in (b"[" * 9000, b'{"prompt": "\\ud800"}', b'{"prompt": "x", "\\ud800": 1}', b"\xff\xfe\xfd"):
        assert post(odd).status_code in (400, 422), odd
    for odd in ("/v1/chats/%00", "/v1/turns/%ff", "/v1/enrolments/%00", "/v1/machines/'%3B--"):
        assert ada.get(odd).status_code == 404
    assert post('\ufeff{"prompt": "é\\u0000"}'.encode()).status_code == 201
    assert "at most 1 open" in refusal(post(b'{"prompt": "x"}'), 409)
    ada.machine()
    assert "machine_id" in refusal(ada.post("/v1/chats", json={}), 409)
