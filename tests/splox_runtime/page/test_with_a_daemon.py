"""The page, a platform and a daemon, all real, with a scripted model behind them."""

import base64
import io
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from splox.platform._database import Database
from splox.platform._store import people
from tests.splox_runtime.daemon.rig import results, rigged
from tests.splox_runtime.page.browsing import button, send, watched
from tests.support.model import Fault, call
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with rigged(tmp_path_factory.mktemp("rig")) as rig:
        prices = {"large": {"input": 1000, "output": 0}}
        rig.configure_platform(providers={"mock": {"api": "openai", "base_url": rig.model.url, "prices": prices}})
        rig.platform()
        rig.daemon().ready()
        yield rig


@pytest.fixture(scope="module")
def tab(browser, rig):
    with watched(browser) as page:
        page.goto(f"{rig.url}/#token={rig.login['user_token']}")
        yield page


@pytest.fixture
def page(tab):
    tab.locator('nav > [href="#/"]').click()
    expect(tab.locator(".welcome")).to_be_visible()
    return tab


def pick(page, model):
    page.get_by_label("Model", exact=True).select_option(label="Another model…")
    page.get_by_role("textbox", name="Another model").fill(model)
    page.keyboard.press("Enter")


def test_approvals_are_read_given_narrowly_and_taken_back(rig, page):
    (notes := rig.folder / "notes.txt").write_text("one\ntwo\n")
    rig.scripts["Tidy"] = [
        call("compute_exec", command="echo 'a b'\necho c"),
        call("compute_exec", command="echo again"),
        call("compute_exec", command="pwd"),
        call("edit_file", path=str(notes), old="one\ntwo", new="one\n2"),
        "Tidied.",
    ]
    send(page, "Tidy")
    card = page.get_by_role("group", name="Approval")
    assert card.locator(".detail pre").inner_text() == "echo 'a b'\necho c"
    expect(card.locator(".lasting p")).to_have_text(
        [
            f"commands that start with echo, in {rig.tree}, whatever they run or write",
            "every shell command, in every chat and workspace on this machine",
        ]
    )
    button(card, "Allow these").click()
    expect(card.locator(".detail pre")).to_have_text("pwd")
    button(card, "Always allow").click()
    expect(card.locator("del, ins")).to_have_text(["-two", "+2"])
    button(card, "Allow once").click()
    expect(page.locator(".words")).to_have_text("Tidied.")
    assert notes.read_text() == "one\n2\n"

    machine = f"/machines/{rig.login['machine_id']}"
    wait_until(lambda: len(rig.ok("GET", machine)["inventory"]["allowances"]) == 4)
    page.get_by_role("link", name="Take it back").first.click()
    for text in ("may run every command without asking", "may run commands that start with echo"):
        row = page.get_by_role("listitem").filter(has_text=text)
        button(row, "Take back").click()
        expect(button(row, "Take back")).to_have_count(0)
    wait_until(lambda: not rig.ok("GET", machine)["withdrawing"])
    page.reload()
    expect(page.get_by_role("listitem")).to_have_text([re.compile("may read /"), re.compile("may read and write /")])
    turn = rig.say("Echo", call("compute_exec", command="echo more"), results)
    (asked,) = rig.until(turn, "waiting")["questions"]
    assert asked["choices"] == ["once", "always", "no"], "a platform of the first release refuses any other"
    rig.answer(turn, "no")
    assert "refused" in rig.output(turn)


def test_a_wait_is_explained_and_a_retry_goes_on_where_the_turn_failed(rig, page):
    answers = [Fault(429, "slow down", {"Retry-After": "3600"}), Fault(400, "still not"), "Booked."]
    rig.scripts["Book"] = [call("ledger__append", line="booked"), lambda request: answers.pop(0)]
    send(page, "Book")
    expect(page.locator(".turn .notice")).to_contain_text("The model scripted takes no more requests for now (HTTP 429")
    button(page, "Retry").click()
    expect(page.locator(".turn .notice").nth(1)).to_contain_text("still not")
    button(page, "Retry").click()  # only the last turn offers it
    expect(page.locator(".words")).to_have_text("Booked.")
    assert (rig.ledger.lines("booked"), rig.model.requests[-1].said("user")) == (["booked"], ["Book"])
    expect(page.locator(".prompt")).to_have_text(["Book"])
    expect(page.locator("footer")).to_have_count(3)  # the answer shows before its turn has ended

    rig.scripts["Wait"] = [Fault(429, "slow down", {"Retry-After": "60"})]
    send(page, "Wait")
    expect(page.locator(".status")).to_have_text(re.compile(r"takes no more requests for now. Trying again ?in \d+ s"))
    button(page, "Stop").click()
    expect(page.locator("footer").last).to_contain_text("Stopped")

    (lock := rig.tree / "splox.lock").write_text("<<<<<<< HEAD\n")
    (rig.tree / "plugins" / "crm").mkdir(parents=True)
    (rig.tree / "plugins" / "crm" / "plugin.json").write_text('{"name": "crm"}')
    rig.scripts["Merge"] = ["Merged."]
    send(page, "Merge")
    expect(page.locator(".turn .notice").nth(2)).to_contain_text("splox.lock")
    lock.unlink()
    (rig.tree / "plugins").rename(rig.folder / "gone")
    button(page, "Retry").click()
    expect(page.locator(".words").last).to_have_text("Merged.")
    assert rig.model.requests[-1].said("user").count("Merge") == 1


def test_files_reach_the_model_and_the_tools_and_go_with_their_chat(rig, page):
    Image.new("RGB", (30, 20), "teal").save(picture := io.BytesIO(), "png")
    Image.new("RGB", (30, 20)).save(pdf := io.BytesIO(), "pdf")
    files = {"chart.png": ("image/png", picture.getvalue()), "../tides ü.csv": ("text/csv", "\ufeffhigh,🌊".encode())}
    files |= {"data.bin": ("", b"\0\1"), "scan": ("", pdf.getvalue()), "wrong.txt": ("text/plain", b"no")}
    page.locator("input[type=file]").set_input_files(
        [{"name": name, "mimeType": kind, "buffer": content} for name, (kind, content) in files.items()]
    )
    button(page, "Remove wrong.txt").click()
    rig.scripts["Look"] = [
        lambda request: call("read_file", path=re.search(r"\$TMPDIR\S+csv", request.prompt)[0]),
        results,
    ]
    send(page, "Look")
    expect(page.locator(".words")).to_have_text("high,🌊")
    parts = rig.model.requests[-1].messages[-3]["content"]
    assert [part["type"] for part in parts] == ["text", "text", "image_url", "text", "text", "text", "file"]
    assert parts[6]["file"]["file_data"] == f"data:application/pdf;base64,{base64.b64encode(pdf.getvalue()).decode()}"
    assert parts[3]["text"].endswith("\nhigh,🌊") and "has 2 bytes, and is not shown" in parts[4]["text"]
    expect(page.get_by_role("img", name="chart.png")).to_have_js_property("naturalWidth", 30)
    with page.expect_download() as download:
        page.get_by_role("button", name="data.bin").click()
    assert download.value.path().read_bytes() == b"\0\1"

    # A model that cannot see refuses the image, and the chat goes on without it.
    page.locator("input[type=file]").set_input_files(
        {"name": "b.png", "mimeType": "image/png", "buffer": picture.getvalue()}
    )
    rig.scripts |= {"[The attached": [Fault(400, "no images")], "Never mind": ["Fine."]}
    button(page, "Send").click()
    expect(page.locator(".turn .notice")).to_contain_text("no images")
    send(page, "Never mind")
    expect(page.locator(".words").last).to_have_text("Fine.")
    assert "b.png" not in str(rig.model.requests[-1].messages)

    assert len([*rig.home.rglob("*-chart.png")]) == 1
    button(page, "Delete chat").click()
    button(page, "Delete").click()
    wait_until(lambda: not [*rig.home.glob("shell/*/*/chat-*")])
    assert not [*rig.home.rglob("*-chart.png")]


def test_a_model_is_kept_once_it_has_answered_and_a_spent_budget_says_so(rig, page):
    rig.scripts["Hello"] = [lambda request: "Hi." if request.body["model"] == "large" else Fault(404, "no such model")]
    for typed, fault in (("foo bar", "without spaces"), ("mokc:large", "no provider mokc")):
        pick(page, typed)
        assert fault in page.locator("dialog input").evaluate("input => input.validationMessage")
        button(page, "Cancel").click()
    for model, outcome, kept in (("mock:lrage", "no such model", "splox:default"), ("mock:large", "Hi.", "mock:large")):
        pick(page, model)
        expect(page.get_by_label("Model", exact=True)).to_have_value(model)
        send(page, "Hello")
        expect(page.locator(".conversation")).to_contain_text(outcome)
        expect(page.locator("footer")).to_be_visible()
        page.locator('nav > [href="#/"]').click()
        expect(page.locator(".welcome").get_by_label("Model", exact=True)).to_have_value(kept)

    wait_until(lambda: rig.ok("GET", "/usage")["usd"])
    with Database(str(rig.folder / "platform" / "platform.db")) as database, database.transaction() as db:
        people.set_budget(db, person := people.named(db, "local")["id"], 0.005, None)
    send(page, "Hello")
    expect(page.locator(".turn .notice")).to_have_text(
        re.compile(r"^This month's budget of \$0\.005 is spent\. The operator")
    )
    page.get_by_role("link", name="local", exact=True).click()
    expect(page.locator(".bad:has(progress)")).to_contain_text("$0.01 of $0.005")
    with Database(str(rig.folder / "platform" / "platform.db")) as database, database.transaction() as db:
        people.set_budget(db, person, None, None)
    page.evaluate("localStorage.removeItem('model')")
