import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from PIL import Image
from playwright.sync_api import expect

from splox.machine import current
from splox.platform._settings import load_settings
from splox.runtime import cli
from splox.runtime.protocol import AbilityInfo, EvalInfo, Inventory, PluginInfo
from tests.splox_runtime.page.browsing import MARKUP, button, keep_session, visit
from tests.splox_runtime.platform.harness import running
from tests.support.oauth import oauth_server

pytestmark = pytest.mark.slow


def test_the_files_need_no_credential_and_come_under_a_strict_policy(platform):
    nobody = platform.client()
    policy = nobody.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    script = nobody.get("/page/main.js")
    assert script.headers["content-type"] == "text/javascript; charset=utf-8"
    assert nobody.get("/page/main.js", headers={"If-None-Match": script.headers["etag"]}).status_code == 304
    for name in ("missing.js", "..%2f_app.py", "%00.js"):
        assert nobody.get(f"/page/{name}").status_code == 404


def test_signing_in_and_out_and_tokens(platform, page):
    ada = platform.person(MARKUP, usd=20)
    page.goto(f"{platform.url}/#token=spx_p_wrong")
    expect(page.locator(".notice")).to_contain_text("unknown, revoked or expired")
    page.goto(f"{platform.url}/#token={ada.token}")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_text("$0.00 of $20.00")).to_be_visible()
    assert not any(ada.token in entry for entry in page.evaluate("navigation.entries().map(entry => entry.url)"))

    page.goto(f"{platform.url}/#token={platform.person('Eve').token}")
    expect(page.get_by_role("dialog")).to_contain_text("signs you in as Eve")
    button(page, "Cancel").click()
    expect(page.get_by_label("Message")).to_be_visible()
    page.get_by_role("link", name=MARKUP).click()

    expect(page.locator("td .badge")).to_have_text(["signed this browser in", "this browser"])
    button(page, "New token").click()
    page.keyboard.type("for CI\n")
    made = platform.client(page.locator("pre").inner_text())
    assert made.ok("GET", "/v1/me")["name"] == MARKUP
    button(page.get_by_role("row", name="for CI"), "Revoke").click()
    button(page.get_by_role("dialog"), "Revoke").click()
    expect(page.get_by_role("row", name="for CI")).to_have_count(0)
    assert made.get("/v1/me").status_code == 401

    session = platform.client(page.evaluate("localStorage.getItem('session:/')"))
    assert session.get("/v1/me").is_success
    button(page, "Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in to Splox")
    assert (session.get("/v1/me").status_code, page.evaluate("localStorage.length")) == (401, 0)


def test_another_port_of_the_host_gets_nothing_of_a_session_that_streams_and_shows_files(platform, ada, page):
    received = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(self.headers)
            self.send_error(404)

    platform.link(ada.machine()).describe(Inventory(takes_files=True))
    Image.new("RGB", (30, 20)).save(picture := io.BytesIO(), "png")
    chat, markup = ada.chat(), MARKUP.encode()
    for name, kind, content in (("chart", "image/png", picture.getvalue()), ("notes.html", "text/html", markup)):
        address = f"/v1/chats/{chat}/files/{chat}{name[0]}?name={name}"
        assert ada.put(address, content=content, headers={"Content-Type": kind}).is_success
    page.goto(f"{platform.url}/#token={ada.token}")
    page.get_by_role("link", name="New chat").nth(1).click()
    expect(page.locator("header h1")).to_have_text("New chat")
    ada.say(chat, "Look at these", files=[f"{chat}c", f"{chat}n"])
    expect(page.get_by_role("img", name="chart")).to_have_js_property("naturalWidth", 30)
    with page.expect_download() as saved:
        page.get_by_role("button", name="notes.html").click()
    assert (saved.value.suggested_filename, saved.value.path().read_bytes()) == ("notes.html", markup)
    with page.expect_popup() as opened:
        page.get_by_role("img", name="chart").click()
    expect(opened.value.locator("img")).to_have_js_property("naturalWidth", 30)

    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, args=(0.01,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{neighbour.server_port}/v1/chats/{chat}/events")
        neighbour.shutdown()
    assert received and not [headers for headers in received if "cookie" in headers or "spx_" in str(headers)]
    assert page.evaluate("[document.cookie, localStorage.length, sessionStorage.length]") == ["", 0, 0]
    assert page.context.cookies() == []
    assert page.goto(f"{platform.url}/v1/files/{chat}c").status == 401


def test_a_tab_does_not_act_for_the_person_that_another_tab_signed_in_as(platform, ada, page):
    bob = platform.person("Bob")
    visit(page, ada, "account")
    button(page, "New token").click()
    page.keyboard.type("for CI")  # first, since the page's polling may notice the change at any moment
    keep_session(page, bob)
    page.keyboard.press("Enter")
    expect(page.locator("#toasts")).to_contain_text("Another tab has signed this browser in as Bob")
    expect(page.get_by_role("link", name="Bob")).to_be_visible()
    assert "for CI" not in str([person.ok("GET", "/v1/tokens") for person in (ada, bob)])


def test_a_second_login_keeps_the_machine_unless_another_person_confirms_it(platform, ada, page, monkeypatch):
    def login(person):
        def confirm(seconds):
            with platform.database.transaction() as db:
                (row,) = db.all("SELECT code FROM enrolments WHERE name = 'desk' AND person_id IS NULL")
            person.ok("POST", f"/v1/enrolments/{row['code']}/confirm")

        monkeypatch.setattr(cli, "time", SimpleNamespace(sleep=confirm))
        return json.loads(CliRunner().invoke(cli.login, [platform.url, "--name", "desk", "--json"]).stdout)[
            "machine_id"
        ]

    assert login(ada) == login(ada) != login(platform.person())
    visit(page, ada, "machines")
    expect(page.get_by_role("region", name="desk")).to_have_count(1)


def test_a_machine_is_enrolled_by_its_link_and_declined_by_its_code(platform, ada, page):
    stranger = platform.client()
    wanted, unwanted = (stranger.ok("POST", "/v1/enrolments", {"name": name}) for name in (MARKUP, "odd"))

    def claim(enrolment):
        return stranger.post("/v1/enrolments/claim", json={"secret": enrolment["secret"]}).status_code

    page.goto(wanted["confirm_url"])
    page.get_by_label("Token").fill(f" {ada.token} ")
    page.keyboard.press("Enter")
    expect(page.locator(".enrolment")).to_have_text(wanted["code"])
    assert claim(wanted) == 202
    button(page, "Confirm").click()
    expect(page.locator("h1")).to_have_text("Machines")
    assert claim(wanted) == 200

    page.get_by_label("Code").fill(unwanted["code"].lower().replace("-", " "))
    page.keyboard.press("Enter")
    button(page, "Decline").click()
    expect(page.get_by_role("region", name=MARKUP)).to_contain_text("has never linked")
    assert claim(unwanted) == 404

    button(page, "Remove machine").click()
    button(page, "Remove").click()
    expect(page.get_by_role("region")).to_have_count(0)
    assert ada.ok("GET", "/v1/machines") == []
    page.goto(unwanted["confirm_url"])
    expect(page.locator("main")).to_contain_text("unknown, used, declined or expired. Run splox login again")
    page.goto(f"{platform.url}/#/chats")
    expect(page.locator(".welcome")).to_contain_text("Add a machine")


def test_plugins_show_what_they_may_do_and_what_they_are_worth(platform, ada, page):
    scores = {"score": 0.9, "score_without": 0.55, "delta": 0.35, "interval": (-0.02, 0.5)}
    evaluation = EvalInfo(at="2026-03-01T10:00:00Z", cases=12, passed=False, **scores)
    grants = AbilityInfo(title="use these grants", items=["connect to api.crm.example"])
    plugins = [
        PluginInfo(name="crm", kind="installed", abilities=[grants], evaluation=evaluation),
        PluginInfo(name="tides", kind="installed", permissions={"read": []}, description=MARKUP, problem="Seal broken"),
        PluginInfo(name="mine", kind="own"),
    ]
    platform.link(ada.machine()).describe(Inventory(plugins=plugins))
    visit(page, ada, "plugins")
    for name, texts in {
        "crm": ["connect to api.crm.example", "+35 points-2 to +50No clear effect", "With90%Without55%", "12 cases"],
        "tides": [MARKUP, "Seal broken"],
        "mine": ["yours", "Update this machine"],
    }.items():
        for text in texts:
            expect(page.get_by_role("region", name=name)).to_contain_text(text)
    expect(page.locator(".delta.good")).to_have_count(0)  # its interval holds zero


def test_each_list_says_when_the_platform_cannot_be_reached(ada, page):
    page.clock.install()
    visit(page, ada)
    for view in ("Machines", "Plugins", "Approvals"):
        page.get_by_role("link", name=view).click()
        expect(page.locator("h1")).to_have_text(view)
        for is_offline in (True, False):
            page.context.set_offline(is_offline)
            page.clock.run_for(4000)
            expect(page.get_by_text("cannot be reached, so this may be out of date")).to_have_count(int(is_offline))


def test_an_app_is_connected_from_a_link_through_a_real_provider_and_disconnected(page):
    with oauth_server() as provider:
        apps = {"notes": {"name": "Notes", "description": MARKUP, "url": provider.url}}
        (current().state_dir() / "apps.yaml").write_text(json.dumps({"apps": apps}))
        with running(load_settings(current().replace(environ={}))) as platform:
            ada = platform.person()
            page.goto(ada.ok("GET", "/v1/apps/catalogue")[0]["authorize_url"])
            page.get_by_label("Token").fill(ada.token)
            page.keyboard.press("Enter")
            expect(page.get_by_role("region", name="Notes")).to_contain_text(MARKUP)
            button(page, "Connect").click()
            expect(page.get_by_role("region", name="Notes account")).to_contain_text("Connected")
            assert provider.refresh_tokens

            button(page, "Add account").click()
            accounts = page.locator(".account h2")
            expect(accounts).to_have_text(["Notes: account 2", "Notes: account 1"])
            expect(page.locator(".account").first).to_contain_text("Used for app:notes")
            button(page, "Name account").last.click()
            page.keyboard.type("Work\n")
            expect(accounts).to_have_text(["Notes: account 2", "Notes: Work"])

            for left in (["Notes: Work"], []):
                button(page, "Disconnect").first.click()
                button(page.get_by_role("dialog"), "Disconnect").click()
                expect(accounts).to_have_text(left)
            expect(button(page, "Connect")).to_be_visible()
            assert not provider.refresh_tokens

            page.goto(f"{platform.url}/v1/apps/connect/nowhere")
            expect(page.locator(".notice")).to_contain_text("no app “nowhere”")
            provider.declines = True
            button(page, "Connect").click()
            expect(page.locator(".notice")).to_contain_text("Access was declined")
            expect(page).to_have_url(f"{platform.url}/#/apps")
