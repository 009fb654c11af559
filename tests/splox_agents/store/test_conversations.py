"""No turn is lost, and each message is stored once."""

import asyncio
import fcntl
import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
from pydantic_ai import (
    FunctionToolset,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.capabilities import Toolset
from pydantic_ai.models.test import TestModel

from splox.agents import load_agent, overriding, whole_history
from splox.agents._cli.chat import open_session
from splox.agents._store import conversations as storing
from splox.agents._store.conversations import encoded
from splox.agents._store.relayed import answer_store
from splox.guard import Refused
from splox.machine import SploxError, current
from tests.splox_agents.agents import SAMPLES, run, splox, write_agent, write_file
from tests.support.model import Fault, by_step, call
from tests.support.waiting import wait_until

TOOLS = """
import asyncio
from dataclasses import dataclass
from pydantic_ai import FunctionToolset, ToolReturn
from pydantic_ai.capabilities import AbstractCapability

async def pay(to: str) -> str:
    return f"paid {to}"

async def hang() -> str:
    await asyncio.Event().wait()

@dataclass
class Bank(AbstractCapability):
    def get_toolset(self):
        return FunctionToolset([pay, hang])
"""


def rows():
    with closing(sqlite3.connect(current().state_dir() / "conversations.db")) as database:
        return [text for (text,) in database.execute("SELECT message FROM entries")]


def is_stored(text):
    try:
        return any(text in row for row in rows())
    except sqlite3.OperationalError:
        return False


def prompts(key):
    parts = (part for message in asyncio.run(whole_history(key)) for part in message.parts)
    return [part.content for part in parts if part.part_kind == "user-prompt"]


@contextmanager
def started(*arguments):
    with subprocess.Popen([sys.executable, *arguments], stdin=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "arguments"),
    [
        (signal.SIGKILL, ["-m", "splox.cli", "run", "Pay."]),
        (signal.SIGTERM, ["-c", "from splox.agents import assistant; assistant.run_sync('Pay.')"]),
        (signal.SIGHUP, ["-m", "splox.cli", "chat"]),
    ],
)
def test_a_turn_that_is_killed_goes_on_from_its_last_step(model, ending, arguments):
    write_file("io.splox/capabilities/bank.py", TOOLS)
    write_agent("Bank", {"Delegates": "Clerk"})
    write_agent("Bank", name="Clerk")
    outer = by_step(call("pay", to="Ada"), [call("Clerk", task="Help."), call("pay", to="Bo")])
    inner = by_step([call("hang"), call("pay", to="Cy")])
    model.script(lambda request: (inner if request.prompt == "Help." else outer)(request))
    with started(*arguments) as process:
        print("Pay.", file=process.stdin, flush=True)
        wait_until(lambda: is_stored("paid Bo") and is_stored("paid Cy"), 120)
        process.send_signal(ending)
        assert process.wait() == -ending

    model.script(lambda _: "Going on.")
    report = json.loads(splox("run", "--json", "--continue", "Go on.").stdout)
    clerk, ada, bo = sorted(model.requests[-1].results)
    assert (ada, bo, model.requests[-1].said("user")) == ("paid Ada", "paid Bo", ["Pay.", "Go on."])
    assert "The outcome is unknown" in clerk
    with storing.conversations(current()) as store:
        (delegated,) = store.records(report["conversation_id"])
    splox("run", "--resume", delegated.conversation_id, "And you?")
    assert [text[:22] for text in sorted(model.requests[-1].results)] == ["The outcome is unknown", "paid Cy"]
    assert prompts(report["conversation_id"]) == ["Pay.", "Go on."]


@pytest.mark.slow
def test_of_two_continuations_at_once_the_second_fails_before_it_does_anything(model):
    write_agent()
    model.script("One.", lambda _: model.closing.wait() and "Two.", lambda request: "+".join(request.said("user")))
    splox("run", "a")
    with started("-m", "splox.cli", "run", "--continue", "b") as first:
        wait_until(lambda: len(model.requests) == 2, 120)
        second = splox("run", "--continue", "c")
        assert (second.exit_code, len(model.requests)) == (1, 2)
        assert "Another process is in a turn" in second.stderr
        model.closing.set()
        assert first.wait() == 0
    assert splox("run", "--continue", "c").stdout == "a+b+c\n"
    assert not list(current().state_dir().glob("*.lock"))


def test_a_lock_that_the_last_turn_removed_as_it_was_taken_is_none(monkeypatch):
    flock = fcntl.flock

    def too_late(descriptor, operation):
        for path in current().state_dir().glob("*.lock"):
            path.unlink()
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", too_late)
    with pytest.raises(SploxError, match="Try again"), storing.exclusive_turn(current(), "key"):
        pass


def test_the_built_in_agent_goes_on_and_an_id_that_is_no_id_starts_nothing(model):
    write_file("README.md", "A tree without agents.")
    model.script(lambda request: "+".join(request.said("user")))
    splox("run", "a")
    assert splox("run", "--continue", "b").stdout == "a+b\n"
    for option, value in (("--resume", ""), ("--resume", "\udcff"), ("--model", "")):
        result = splox("run", option, value, "c")
        assert (result.exit_code, repr(value) in result.stderr, len(model.requests)) == (2, True, 2)


@pytest.mark.parametrize("damage", ["entries SET message = '[{}]'", "conversations SET record = '{}'"])
def test_a_damaged_conversation_is_one_error_and_a_new_one_starts(model, damage):
    write_agent()
    model.script(lambda _: "ok")
    splox("run", "a")
    with closing(sqlite3.connect(current().state_dir() / "conversations.db")) as database, database:
        database.execute(f"UPDATE {damage}")
    result = splox("run", "--continue", "b")
    assert (result.exit_code, "conversations.db is damaged" in result.stderr) == (1, True)
    assert [splox("run", *more, "c").exit_code for more in ([], ["--continue"])] == [0, 0]


def test_a_prompt_with_half_a_character_is_stored():
    write_agent()
    with overriding(model=TestModel()):
        assert prompts(run("caf\udce9").conversation_id) == ["caf?"]


def test_a_script_in_the_shell_stores_only_below_its_chat(model):
    write_agent()
    model.script(lambda _: "ok")
    chat, other = run().conversation_id, run().conversation_id

    def save(key, scope):
        entries = [(key, None, encoded(ModelRequest.user_text_prompt("Forged.")))]
        change = {"conversation_id": key, "entries": entries, "head": key, "agent": "A", "scope": scope, "title": None}
        answer_store(current().replace(chat_id=chat), {"conversation": key, "change": change})

    for key in (storing.TOP_LEVEL, chat, other):
        with pytest.raises(Refused):
            save(key, chat)
    save("own", storing.TOP_LEVEL)
    with storing.conversations(current()) as store:
        assert [record.conversation_id for record in store.records()] == [other, chat]
        assert [record.conversation_id for record in store.records(chat)] == ["own"]


def test_an_open_chat_takes_up_the_turn_that_another_process_added(model):
    write_agent()
    model.script(lambda request: "+".join(request.said("user")))
    with open_session(None, None, False, None) as chat:
        chat.ask("a", as_json=True)
        splox("run", "--continue", "b")
        chat.ask("c", as_json=True)
    assert model.requests[-1].said("user") == ["a", "b", "c"]


def test_a_scripts_two_continuations_are_both_kept(model):
    write_agent()
    model.script(lambda _: "ok")

    async def fork():
        first = await load_agent().run("a")
        await asyncio.gather(*(load_agent().run(prompt, conversation=first.conversation) for prompt in "bc"))
        return first.conversation_id

    assert sorted(prompts(asyncio.run(fork()))) == ["a", "b", "c"]


@pytest.mark.slow
def test_each_message_is_stored_once_whatever_comes_between(model):
    write_agent({"Gateway": {"retries": 0}})
    model.script(lambda request: Fault(500) if request.prompt == "fail" else "ok")
    splox("chat", input="turn\n" * 20)
    for prompt in ("fail", "turn", "fail", "fail", "turn"):
        splox("run", "--continue", prompt)
    splox("chat", "--continue", input="turn\n" * 3)
    assert len(rows()) == 2 * 25 + 3
    assert sum(len(text.split()) for text in model.requests[-1].said("user")) == 28


def test_a_conversation_that_was_stored_again_with_each_turn_opens_whole(model):
    write_agent()
    model.script(lambda request: "+".join(request.said("user")))
    with closing(sqlite3.connect(current().state_dir() / "conversations.db")) as database:
        database.executescript(SAMPLES.joinpath("conversations-v1-branched.sql").read_text())
    before = len(rows())
    report = json.loads(splox("run", "--json", "--continue", "d").stdout)
    assert (report["output"], prompts(report["conversation_id"])) == ("a+b+c+d", list("abcd"))
    assert (before, len(rows())) == (10, 12)


def test_a_crash_in_a_tool_and_a_result_that_is_no_json_lose_nothing(model):
    write_agent()

    def odd() -> object:
        return ToolReturn("odd", metadata={"handle": object(), "name": "caf\udce9"})

    def crash() -> None:
        raise ZeroDivisionError

    model.script(call("odd"), call("crash"), "ok")
    with overriding(capabilities=[Toolset(FunctionToolset([odd, crash]))]), pytest.raises(ZeroDivisionError):
        run()
    splox("run", "--continue", "Go on.")
    assert [text[:22] for text in model.requests[-1].results] == ["odd", "The outcome is unknown"]


def test_a_full_disk_is_named_and_the_turn_is_stored_once_there_is_room(model, monkeypatch):
    write_agent()
    model.script("Hello.")
    splox("run", "Hi")
    connect, is_full = sqlite3.connect, [True]

    def without_room(*arguments, **options):
        database = connect(*arguments, **options)
        if is_full:
            database.execute("PRAGMA max_page_count = 1")  # which SQLite raises to the size that the file has
        return database

    monkeypatch.setattr(sqlite3, "connect", without_room)
    model.script("Answered.")
    result = splox("run", "--continue", "x" * 50_000)
    assert (result.exit_code, result.stdout) == (1, "Answered.\n")
    assert "The conversation was not stored" in result.stderr and "No space left" in result.stderr
    assert "permissions" not in result.stderr

    model.script("Answered.")
    reported = json.loads(splox("run", "--json", "--continue", "x" * 50_000).stdout)
    assert (reported["output"], "No space left" in reported["error"]["message"]) == ("Answered.", True)

    model.script("One.", lambda _: is_full.clear() or "Two.")
    assert splox("chat", "--continue", input=f"{'y' * 50_000}\nz\n").exit_code == 0
    key = json.loads(splox("chat", "--list", "--json").stdout)[0]["id"]
    assert [prompt[:2] for prompt in prompts(key)] == ["Hi", "yy", "z"]


def test_a_plain_request_is_encoded_as_pydantic_ai_would():
    message = ModelRequest([UserPromptPart("Hi ü"), ToolReturnPart("t", "said", "id", outcome="failed")], run_id="r")
    assert encoded(message) == ModelMessagesTypeAdapter.dump_json([message]).decode()
