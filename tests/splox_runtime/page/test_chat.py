import json

import pytest
from playwright.sync_api import expect

from splox.machine import current
from splox.platform._settings import load_settings
from splox.runtime.protocol import AgentInfo, Asked, Called, Delta, Ended, Inventory, Opened, Returned, Said
from tests.splox_runtime.page.browsing import MARKUP, button, send, visit
from tests.splox_runtime.platform.harness import begin_turn, running
from tests.support.ports import free_port
from tests.support.waiting import wait_until

COPY_A_PICTURE = """async (texts) => {
  const canvas = new OffscreenCanvas(2, 2);
  canvas.getContext("2d");
  await navigator.clipboard.write([new ClipboardItem({ ...texts, "image/png": canvas.convertToBlob() })]);
}"""

pytestmark = pytest.mark.slow


def test_a_new_chat_streams_its_answer_from_the_picked_model_machine_and_agent(platform, ada, page):
    platform.link(ada.machine("first")).welcome()
    daemon = platform.link(ada.machine("second"))
    daemon.describe(Inventory(chat_agent="main", agents=[AgentInfo(name="main"), AgentInfo(name="crm/clerk")]))
    page.clock.install()
    visit(page, ada)
    page.get_by_label("Model").select_option("openai:small")
    page.get_by_label("Machine").select_option(label="second")
    page.get_by_label("Agent").select_option("crm/clerk")
    page.get_by_label("Agent").focus()
    daemon.describe(
        Inventory(chat_agent="main", agents=[AgentInfo(name=name) for name in ("main", "crm/clerk", "New")])
    )
    page.clock.run_for(4000)
    expect(page.get_by_label("Agent").locator("option")).to_have_text(["main", "crm/clerk", "New"])
    expect(page.get_by_label("Agent")).to_be_focused()
    send(page, "Grüße 🌊")
    offer = daemon.offer()
    assert (offer.prompt, offer.model, offer.agent) == ("Grüße 🌊", "openai:small", "crm/clerk")

    for text, restart, shown in (("Wrong", True, "Wrong"), ("It **is", True, "It **is"), ("** so", False, "It is so")):
        daemon.send(Delta(turn_id=offer.turn_id, text=text, restart=restart))
        expect(page.locator(".words")).to_have_text([shown])
    daemon.report(offer.turn_id, "said", Said(text="It **is** so."))
    daemon.end(offer.turn_id, output="It **is** so.")
    expect(page.locator("footer")).to_contain_text("openai:small")
    expect(page.locator(".words")).to_have_text(["It is so."])
    expect(page.locator("nav [aria-current]")).to_have_text("Grüße 🌊")

    page.get_by_label("Model").select_option(label="Default model")
    send(page, "And as JSON?")
    offer = daemon.offer()
    assert offer.model is None
    daemon.end(offer.turn_id, output='{"so": true}')
    expect(page.locator(".words")).to_have_text(["It is so.", '{"so": true}'])

    button(page, "Rename chat").click()
    page.keyboard.type("Tides\n")
    expect(page.locator("nav [aria-current]")).to_have_text("Tides")
    button(page, "Delete chat").click()
    expect(page.get_by_role("dialog")).to_contain_text("Delete “Tides”?")
    page.go_back()
    expect(page.locator("dialog")).to_have_count(0)
    page.go_forward()
    button(page, "Delete chat").click()
    button(page, "Delete").click()
    expect(page.locator("nav .chats a")).to_have_count(0)
    assert ada.ok("GET", "/v1/chats") == []


def test_calls_sub_agents_approvals_and_stopping_with_text_that_stays_text(platform, ada, page):
    daemon, offer = begin_turn(platform, ada, MARKUP)
    turn, arguments = offer.turn_id, json.dumps({"task": MARKUP, "id": 2**63 + 1})
    daemon.report(turn, "c", Called(call_id="0", tool="delegate", arguments=arguments))
    daemon.report(turn, "o", Opened(call_id="0", agent=MARKUP, prompt=MARKUP), "sub")
    daemon.report(turn, "s", Said(text=MARKUP), "sub")
    daemon.report(turn, "c2", Called(call_id="0", tool="crm__delete", arguments="{broken"), "sub")
    daemon.report(turn, "q", Asked(call_id="0", tool="crm__delete", text=MARKUP, choices=["once", "no"]), "sub")
    visit(page, ada, f"chats/{offer.chat_id}")
    question = page.locator(".call .agent .call .question")
    expect(question.get_by_role("button")).to_have_text(["Allow once", "Deny"])
    for place in (".prompt", ".agent > summary .name", ".task", ".words", ".asked"):
        expect(page.locator(place)).to_have_text(MARKUP)
    assert (page.title(), page.locator("main script, main img").count()) == ("(1) Splox", 0)

    button(question, "Allow once").dispatch_event("click", {"detail": 2})  # of a double click on an earlier question
    button(question, "Deny").click()
    assert daemon.offer().answers == {"q": "no"}
    daemon.report(turn, "r2", Returned(call_id="0", text="Refused by the person", outcome="refused"), "sub")
    daemon.report(turn, "e", Ended(outcome="failed", error="It gave up"), "sub")
    daemon.report(turn, "r", Returned(call_id="0", text="Who knows", outcome="unknown"))
    expect(page.locator(".state")).to_have_text(["Outcome unknown", "Failed", "Refused"])
    expect(page.locator(".settled")).to_have_text("You denied this")
    page.get_by_text("delegate").click()
    expect(page.locator(".part:visible code")).to_have_text([MARKUP, str(2**63 + 1), "Who knows"])

    daemon.report(turn, "late", Asked(tool="shell", text="Allow what will time out?"))
    daemon.report(turn, "s2", Said(text=""))
    expect(page.locator(".settled")).to_have_text(["You denied this", "Not answered"])
    assert daemon.offer().answers["late"] == "no"

    line = "echo \u202e; " + "ls; " * 999 + "rm"
    daemon.report(turn, "c3", Called(call_id="1", tool="shell", arguments=json.dumps({"line": line})))
    expect(page.locator(".preview").last).to_contain_text(r"echo \u202e; ls")
    expect(page.locator(".status")).to_contain_text("Running shell")
    daemon.report(turn, "q2", Asked(call_id="1", tool="shell", text="Allow ls; ls; …?"))
    expect(button(page, "Always allow")).to_be_visible()
    expect(page.locator(".part", has_text=r"echo \u202e; ls").filter(has_text="ls; rm")).to_be_visible()
    button(page, "Stop").click()
    assert daemon.offer().cancelled
    daemon.end(turn, "cancelled")
    expect(page.locator("footer")).to_contain_text("Stopped")
    expect(page.locator(".question, .spinner, .composer .round:visible:enabled")).to_have_count(0)


def test_stop_keeps_the_text_so_far_and_an_answer_that_was_cut_off_says_so(platform, ada, page):
    daemon, offer = begin_turn(platform, ada)
    visit(page, ada, f"chats/{offer.chat_id}")
    for text, restart in (("Broke", True), ("", True), ("So ", True), ("far", False)):
        daemon.send(Delta(turn_id=offer.turn_id, text=text, restart=restart))
    expect(page.locator(".words")).to_have_text(["So far"])
    expect(page.locator(".status")).to_contain_text("Writing")
    button(page, "Stop").click()
    assert daemon.offer().cancelled
    daemon.end(offer.turn_id, "cancelled")
    expect(page.locator("footer")).to_contain_text("Stopped")
    expect(page.locator(".words")).to_have_text(["So far"])

    send(page, "Go on.")
    turn = daemon.offer().turn_id
    daemon.report(turn, "s", Said(text="Half"))
    daemon.report(turn, "end", Ended(outcome="failed", output="Half", error="The answer is cut off"))
    expect(page.get_by_text("The answer is cut off")).to_be_visible()
    page.reload()
    expect(page.locator(".words")).to_have_text(["So far", "Half"])


def test_a_delegate_is_one_line_unless_its_call_has_more_to_tell(platform, ada, page):
    daemon, offer = begin_turn(platform, ada)
    for key, result in (("a", "Filed"), ("b", "Filed, and a hook's note")):
        daemon.report(offer.turn_id, f"c{key}", Called(call_id=key, tool="Clerk", arguments='{"task": "File it"}'))
        daemon.report(offer.turn_id, f"o{key}", Opened(call_id=key, agent="Clerk", prompt="File it"), key)
        daemon.report(offer.turn_id, f"e{key}", Ended(outcome="done", output="Filed"), key)
        daemon.report(offer.turn_id, f"r{key}", Returned(call_id=key, text=result))
    daemon.report(offer.turn_id, "c", Called(call_id="c", tool="Clerk", arguments='{"task": "Fail"}'))
    daemon.report(offer.turn_id, "o", Opened(call_id="c", agent="Clerk", prompt="Fail"), "c")
    daemon.report(offer.turn_id, "e", Ended(outcome="failed", error="It gave up"), "c")
    daemon.report(offer.turn_id, "r", Returned(call_id="c", text="Clerk failed: It gave up", outcome="failed"))
    daemon.end(offer.turn_id)
    visit(page, ada, f"chats/{offer.chat_id}")
    expect(page.locator("footer")).to_be_visible()
    assert [call.locator("summary:visible").count() for call in page.locator(".call").all()] == [1, 2, 1]


def test_a_message_whose_reply_was_lost_is_kept_and_arrives_once(platform, ada, page):
    ada.machine("laptop")
    visit(page, ada, f"chats/{(chat := ada.chat())}")
    expect(page.get_by_text("laptop is offline")).to_be_visible()
    page.route("**/turns", lambda route: (route.fetch(), route.abort()), times=1)
    send(page, "Pay the bill")
    expect(page.locator("#toasts")).to_contain_text("cannot be reached")
    expect(page.get_by_label("Message")).to_have_value("Pay the bill")
    button(page, "Send").click()
    expect(page.get_by_label("Message")).to_have_value("")
    expect(page.locator(".status")).to_contain_text("Waiting for laptop to come back")
    assert [turn["prompt"] for turn in ada.ok("GET", f"/v1/chats/{chat}/turns")] == ["Pay the bill"]


def test_files_are_pasted_and_dropped_and_are_stored_once_as_they_were_then(platform, ada, page, tmp_path):
    (daemon := platform.link(ada.machine())).describe(Inventory(takes_files=True))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(page, ada, f"chats/{(chat := ada.chat())}")
    message, attached = page.get_by_label("Message"), page.locator(".composer .name")
    for texts in ({"text/plain": "7", "text/html": "<td>7</td>"}, {}):  # a spreadsheet's cell, then a screenshot
        message.focus()
        page.evaluate(COPY_A_PICTURE, texts)
        page.keyboard.press("ControlOrMeta+V")
        expect(message).to_have_value("7")
    expect(attached).to_have_text(["image.png"])

    (notes := tmp_path / "notes.txt").write_text("As dropped")
    drag = {"items": [], "files": [str(notes), str(tmp_path)], "dragOperationsMask": 1}
    mouse = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        mouse.send("Input.dispatchDragEvent", {"type": step, "x": 700, "y": 200, "data": drag})  # above the composer
    expect(page.locator("#toasts")).to_contain_text(f"{tmp_path.name} cannot be read")
    expect(attached).to_have_text(["image.png", "notes.txt"])

    page.route("**/turns", lambda route: route.abort(), times=1)
    button(page, "Send").click()
    expect(page.locator("#toasts")).to_contain_text("cannot be reached")
    notes.write_text("Edited meanwhile")
    button(page, "Send").click()
    picture, text = (ada.get(f"/v1/files/{file.id}").content for file in daemon.offer().files)
    assert picture.startswith(b"\x89PNG") and text == b"As dropped"
    with platform.database.transaction() as db:
        assert len(db.all("SELECT 1 FROM files WHERE chat_id = ?", chat)) == 2


def test_the_stream_goes_on_through_a_restart_of_the_platform(page, tmp_path):
    settings = load_settings(current().replace(environ={}), database=str(tmp_path / "platform.db"))
    with running(settings, port := free_port()) as first:
        ada = first.person()
        machine = ada.machine()
        daemon = first.link(machine)
        turn = ada.say(chat := ada.chat())
        daemon.offer()
        daemon.report(turn, "one", Said(text="One"))
        visit(page, ada, f"chats/{chat}")
        expect(page.locator(".words")).to_have_text(["One"])
        other = page.context.new_page()
        other.clock.install()
        other.goto(f"{first.url}/#/machines")
        expect(other.locator(".badge.lit")).to_have_text("Online")
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    other.clock.run_for(5000)
    expect(other.locator(".badge.lit")).to_have_text("Unknown")
    with running(settings, port) as second:
        daemon = second.link(machine)
        daemon.report(turn, "two", Said(text="Two"))
        expect(page.locator(".words")).to_have_text(["One", "Two"])
        expect(page.get_by_text("Reconnecting")).to_be_hidden()


def test_on_a_phone_a_long_chat_fits_and_stays_where_it_is_read(platform, ada, page):
    daemon = platform.link(ada.machine("m" * 60))
    ada.say(ada.chat(agent="a" * 60), "x" * 300)
    offer = daemon.offer()
    daemon.report(offer.turn_id, "c", Called(call_id="0", tool="t" * 200, arguments="y" * 900))
    daemon.report(offer.turn_id, "s", Said(text="First\n\n" + "More\n\n" * 80 + f"```\n{'z' * 300}\n```\nLast"))
    page.set_viewport_size({"width": 320, "height": 700})
    visit(page, ada, f"chats/{offer.chat_id}")
    expect(page.get_by_text("Last")).to_be_in_viewport()
    scroller = page.locator(".scroll")
    assert scroller.evaluate("box => box.scrollWidth") <= 320
    edges = page.locator(".menu, .chat > header > *, .chat > header .badge:visible").evaluate_all(
        "parts => parts.filter(part => !part.matches('.row')).flatMap(part => "
        "[part.getBoundingClientRect().left, part.getBoundingClientRect().right])"
    )
    assert edges == sorted(edges) and edges[-1] <= 320, "the header's parts overlap"
    scroller.evaluate("box => new Promise(done => { box.onscrollend = done; box.scrollTop = 0 })")
    daemon.report(offer.turn_id, "s2", Said(text="Later"))
    expect(page.get_by_text("Later")).to_be_attached()
    expect(page.get_by_text("Later")).not_to_be_in_viewport()
    expect(page.get_by_text("First")).to_be_in_viewport()

    button(page, "Menu").click()
    expect(page.locator("nav")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("nav")).to_be_hidden()
    button(page, "Menu").click()
    page.get_by_label("Search chats").click()
    page.get_by_role("link", name="Machines").click()
    expect(page.locator("h1")).to_have_text("Machines")
    expect(page.locator("nav")).to_be_hidden()


def test_chats_are_found_by_their_words_and_the_list_keeps_the_focus(platform, ada, page):
    daemon, offer = begin_turn(platform, ada, "Plan the trip")
    daemon.end(offer.turn_id, output="Go to Århus.")
    ada.say(ada.chat(), "Count the invoices")
    running = daemon.offer()
    held = []
    page.route(f"**/v1/chats/{running.chat_id}", lambda route: held.append(route), times=1)
    chats, search = page.locator("nav .chats a"), page.get_by_label("Search chats")
    visit(page, ada, f"chats/{running.chat_id}")
    wait_until(lambda: search.focus() or held)  # Playwright runs handlers only during its own calls
    held[0].continue_()
    expect(page.get_by_label("Message")).to_be_visible()
    expect(search).to_be_focused()  # a chat that loads late does not take the keys from it
    for words, found in (
        ("århus PLAN", ["Plan the trip"]),
        ("zebra", []),
        ("", ["Count the invoices", "Plan the trip"]),
    ):
        search.fill(words)
        expect(chats).to_have_text(found)
    expect(page.locator("nav .dot")).to_have_count(1)
    chats.last.focus()
    daemon.end(running.turn_id)
    expect(page.locator("nav .dot")).to_have_count(0)
    expect(chats.last).to_be_focused()
