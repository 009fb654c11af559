"""What one daemon does for its turns. They share it, as they share its platform."""

import json
import os
import pty
import select
import shlex
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from splox.runtime._remote import run as _remote
from tests.splox_agents.agents import splox
from tests.splox_runtime.daemon.rig import results, rigged, write_agent
from tests.support.manual import sample
from tests.support.model import Fault, call
from tests.support.waiting import is_running, wait_until

pytestmark = pytest.mark.slow


def dead_proxy(rig):
    """As on a company's laptop. What it is sent goes nowhere: the model is no proxy."""
    return {"http_proxy": rig.model.url.removesuffix("/v1"), "no_proxy": "example.com", "NO_PROXY": "example.com"}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with rigged(tmp_path_factory.mktemp("rig")) as rig:
        rig.platform()
        # A grant in the daemon's own environment is not the turn's.
        stale = {"SPLOX_GRANT": "stale", "SPLOX_TURN_ID": "stale", "ANTHROPIC_API_KEY": "sk-of-the-provider"}
        daemon = rig.daemon(**stale, **dead_proxy(rig)).ready()
        yield rig
        daemon.popen.send_signal(signal.SIGTERM)
        assert daemon.exit_code() == 0
        assert "Traceback" not in daemon.log.read_text()


@pytest.fixture
def enrolled(rig, monkeypatch):
    for name, value in (rig.enrolment | dead_proxy(rig)).items():
        monkeypatch.setenv(name, value)


def test_a_chat_remembers_its_turns_and_an_edit_holds_from_the_next(rig):
    write_agent(rig.tree, "Fickle", instructions="Before the edit.")

    def edit(request):
        write_agent(rig.tree, "Fickle", instructions="After the edit.")
        return call("ledger__read", line="fickle")

    first = rig.say("one", edit, lambda request: request.system, agent="Fickle")
    later = [rig.say(word, lambda r: " ".join([r.system, *r.said("user")]), chat=first["chat_id"]) for word in "234"]

    assert rig.output(first) == "Before the edit."
    assert rig.output(later[-1]) == "After the edit. one 2 3 4"


def test_a_command_gets_the_grant_and_no_key(rig):
    turn = rig.say("env", call("compute_exec", command="env"), results)
    rig.answer(turn, "once")
    output = rig.output(turn)
    env = dict(line.split("=", 1) for line in output.splitlines() if "=" in line)

    (called,) = rig.events(turn, "called")
    assert (env["SPLOX_API_URL"], env["SPLOX_TOOL_CALL_ID"]) == (rig.url, called["call_id"])
    assert (env["SPLOX_CHAT_ID"], env["SPLOX_TURN_ID"]) == (turn["chat_id"], turn["id"])
    assert rig.login["machine_token"] not in output and "sk-of-the-provider" not in output
    assert "OPENAI_API_KEY" not in env and env["SPLOX_GRANT"] != "stale"
    assert rig.http.get("/models", headers={"Authorization": f"Bearer {env['SPLOX_GRANT']}"}).status_code == 401


GRANT_USES = """
import os, httpx2
from splox import plugins
headers = {"Authorization": "Bearer " + os.environ["SPLOX_GRANT"]}
with httpx2.Client(base_url=os.environ["SPLOX_API_URL"] + "/v1", headers=headers) as http:
    print(http.get("/models").status_code, *(http.post(f"/mcp/{one}").status_code for one in ("memory", "apps/notes")))
with plugins.connect("system:memory") as memory:
    print(memory.call_tool("search_memory")["structuredContent"]["total"], "notes")
"""


def test_a_command_reaches_servers_only_through_the_gate(rig):
    turn = rig.say("around", call("compute_exec", command=f"python -c {shlex.quote(GRANT_USES)}"), results)
    rig.answer(turn, "once")
    wait_until(lambda: len(rig.events(turn, "asked", "ended")) > 1, 120)
    rig.answer(turn, "once")  # to the shell, the platform is a host like any other
    assert rig.output(turn) == "200 403 403\n0 notes\n"


def test_run_remote_says_that_it_waits_for_an_earlier_turn(rig, enrolled, monkeypatch):
    earlier = rig.say("earlier", call("compute_exec", command="true"), results)
    rig.until(earlier, "waiting")
    monkeypatch.setattr(
        _remote, "_follow", lambda platform, turn, as_json: rig.ok("POST", f"/turns/{turn['id']}/cancel")
    )

    result = splox("run", "--remote", "--resume", earlier["chat_id"], "later")

    assert result.stderr == f"The turn waits for an earlier one to end: {rig.url}/#/chats/{earlier['chat_id']}\n"
    rig.ok("POST", f"/turns/{earlier['id']}/cancel")


def test_a_key_that_the_provider_refuses_is_not_blamed_on_the_grant(rig):
    error = rig.until(rig.say("bad key", Fault(401)))["error"]
    assert "refused the platform's key" in error and "SPLOX_GRANT" not in error


def test_a_scripts_agent_is_shown_under_its_call_and_its_background_command_reaches_the_chat(rig):
    write_agent(rig.tree, "Executor", "MachineTools")
    script, task = sample("programs.md", "print(executor"), "summarise the open invoices"
    slow = f"until [ -e {rig.folder}/go ]; do sleep 0.05; done; echo finally"
    rig.scripts[task] = call("compute_exec", command=slow, background=True), "handed over"
    rig.scripts["The background command"] = (lambda request: f"After {request.said('user')[0]}: {request.prompt}",)
    turn = rig.say("script", call("compute_exec", command=f"python -c {shlex.quote(script)}"), results)
    rig.answer(turn, "once")
    wait_until(lambda: len(rig.events(turn, "asked", "ended")) > 1, 120)
    rig.answer(turn, "once")

    assert rig.output(turn).strip() == "handed over"
    (opened,), (outer, inner) = rig.events(turn, "opened"), rig.events(turn, "called")
    assert (opened["agent"], opened["prompt"], opened["call_id"]) == ("Executor", task, outer["call_id"])
    assert inner["conversation"] == opened["conversation"] and outer["conversation"] is None
    assert rig.until(turn)["usage"]["requests"] == 4

    rig.ledger.release("go")
    woken = wait_until(lambda: rig.ok("GET", f"/chats/{turn['chat_id']}/turns")[1:])
    assert rig.output(woken[0]).startswith("After script: The background command")
    assert rig.output(woken[0]).endswith("has ended:\nfinally\n")


def test_cancelling_ends_the_turns_commands_and_the_chat_goes_on(rig):
    waits = [f"echo {name} >> {rig.ledger.path}; sleep 600.{rig.port}" for name in ("cancel:back", "cancel:fore")]
    background, foreground = (
        call("compute_exec", command=waits[0], background=True),
        call("compute_exec", command=waits[1]),
    )
    turn = rig.say("cancel", background, foreground, "never")
    rig.answer(turn, "once")
    wait_until(lambda: len(rig.events(turn, "asked")) == 2)
    rig.answer(turn, "once")
    pids = wait_until(lambda: len(found := sleepers(f"600.{rig.port}")) == 2 and found)

    rig.ok("POST", f"/turns/{turn['id']}/cancel")

    assert rig.until(turn)["status"] == "cancelled"
    wait_until(lambda: not any(map(is_running, pids)))
    after = rig.say("and now?", lambda request: f"{request.said('user')} {len(request.results)}", chat=turn["chat_id"])
    assert rig.output(after) == "['cancel', 'and now?'] 2"


def test_deleting_a_chat_stops_it_and_leaves_nothing_of_it_on_the_machine(rig):
    def records(word):
        (path,) = (rig.home / "turns").glob("*.db")
        with closing(sqlite3.connect(path)) as database:
            return [line for line in database.iterdump() if word in line]

    kept = rig.say("a kept word", "Kept.")
    first = rig.say("a private word", call("compute_exec", command=f"sleep 601.{rig.port}", background=True), "On it.")
    rig.answer(first, "once")
    (pid,) = wait_until(lambda: sleepers(f"601.{rig.port}"))
    rig.until(rig.say("more private words", rig.ledger.by_shell("deleted"), chat=first["chat_id"]), "waiting")
    assert records("private word") and records("sleep 601")

    rig.ok("DELETE", f"/chats/{first['chat_id']}")

    wait_until(lambda: rig.http.post("/chats", json={"id": first["chat_id"]}).is_success)  # once it is forgotten
    assert not records("private word") and not records("sleep 601")
    wait_until(lambda: not is_running(pid))  # a killed process is listed until its parent has collected it
    assert rig.output(kept) == "Kept." and records("a kept word")


def sleepers(seconds):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [int(path.parent.name)] * (path.read_bytes() == f"sleep\0{seconds}\0".encode())
        except OSError:
            continue
    return found


def test_a_refusal_and_a_failure_are_reported_as_such(rig):
    refused = rig.say("refuse", rig.ledger.by_shell("refused"), results)
    rig.answer(refused, "no")
    broken = rig.say("break", Fault(400, "no such thing"))
    unknown = rig.say("who?", agent="Clerc")

    assert "the person was asked, and refused" in rig.output(refused)
    assert [event["outcome"] for event in rig.events(refused, "returned")] == ["refused"]
    assert not rig.ledger.lines("refused")
    assert "no such thing" in rig.until(broken)["error"]
    assert "Did you mean 'Clerk'" in rig.until(unknown)["error"]


def test_the_platform_knows_what_the_machine_has(rig):
    inventory = wait_until(lambda: rig.ok("GET", f"/machines/{rig.login['machine_id']}")["inventory"])

    assert inventory["chat_agent"] == "Assistant"
    assert [(plugin["name"], plugin["servers"]) for plugin in inventory["plugins"]] == [
        ("tree", []),
        ("ledger", ["ledger"]),
    ]


def test_run_remote_prints_the_turn_and_continues_it(rig, enrolled):
    rig.scripts["remotely"] = ["Looking.", call("Clerk", task="below")], "Found \x1b[31mit."
    rig.scripts["below"] = call("ledger__append", line="remote"), "noted"
    rig.scripts["again"] = call("ledger__read", line="again"), lambda request: " ".join(request.said("user"))

    first = splox("run", "--remote", "remotely")
    second = json.loads(splox("run", "--remote", "--continue", "--json", "again").stdout)

    assert first.exit_code == 0 and first.stdout.startswith("Looking.\nFound ") and "\x1b" not in first.stdout
    assert '> Clerk {"task":"below"}\n    > ledger__append {"line":"remote"}\n' in first.stderr
    assert second["output"] == "remotely again"
    assert second["tool_calls"] == [
        {"name": "ledger__read", "arguments": {"line": "again"}, "result": "wrote again", "failed": False}
    ]
    usage = second["usage"]
    assert list(usage) == ["requests", "tool_calls", "input_tokens", "output_tokens", "total_tokens", "cost"]
    assert (usage["requests"], usage["tool_calls"]) == (2, 1)
    assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"] > 0

    unknown = splox("run", "--remote", "--resume", "nothing", "again")
    assert unknown.exit_code == 2 and "has no chat 'nothing'" in unknown.stderr


def test_run_remote_reports_a_failure_as_every_command_does(rig, enrolled):
    rig.scripts["fail remotely"] = (Fault(400, "no such thing"),)

    result = splox("run", "--remote", "--json", "fail remotely")

    error = json.loads(result.stdout)["error"]
    assert result.exit_code == error["exit_code"] == 1 and "no such thing" in error["message"]


def test_run_remote_without_a_terminal_leaves_a_question_to_the_page(rig, enrolled):
    rig.scripts["ask me"] = rig.ledger.by_shell("asked"), results

    result = splox("run", "--remote", "ask me")

    assert result.exit_code == 1 and "answered: Allow builtin/compute_exec" in result.stderr
    assert result.stderr.endswith(f"Answer at {rig.url}/#/chats/{rig.ok('GET', '/chats')[0]['id']}\n")
    (turn,) = rig.ok("GET", f"/chats/{rig.ok('GET', '/chats')[0]['id']}/turns")
    rig.answer(turn, "once")
    assert rig.output(turn) == "wrote asked"


def test_run_remote_asks_at_a_terminal_as_the_gate_does(rig, enrolled, monkeypatch):
    rig.scripts["list it"] = call("compute_exec", command="wc -l /dev/null\nwc -c /dev/null"), "Listed."
    keyboard, device = pty.openpty()
    os.write(keyboard, b"p\n")
    with os.fdopen(device) as stdin, os.fdopen(os.dup(device), "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", stdin)
        patch.setattr(sys, "stderr", stderr)
        _remote.run_remotely("list it", as_json=True, agent=None, model=None, latest=False, resume=None)
        screen = b""
        while b"[n] no" not in screen and select.select([keyboard], [], [], 60)[0]:
            screen += os.read(keyboard, 65536)
    os.close(keyboard)

    assert b"  | wc -c /dev/null\r\n[p] prefix: commands that start with `wc`" in screen
    assert [each["words"] for each in json.loads((rig.home / "shell.json").read_text())["commands"]] == ["wc"]
