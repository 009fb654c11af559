"""The manual's page on the rest of MCP, and a server's questions at the terminal."""

import asyncio
import json
import os
import pty
import sys
from contextlib import contextmanager

import pytest

from splox import guard, plugins
from splox.machine import current
from splox.plugins._cli import mcp as commands
from tests.splox_mcp.guard.steps import splox, splox_json
from tests.support.manual import sample, type_in
from tests.support.tree import write_package
from tests.support.whole import ADA, whole


@pytest.fixture(autouse=True)
def notes():
    contents = whole()
    write_package("notes", servers={"book": contents["servers"]["srv"]}, files=contents["files"])


@contextmanager
def typing(keys):
    """Yields a list, which gets what the terminal has shown."""
    (keyboard, device), screen = pty.openpty(), []
    os.write(keyboard, keys.encode())
    with os.fdopen(device) as stdin, os.fdopen(os.dup(device), "w") as stderr, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", stdin)
        patch.setattr(sys, "stderr", stderr)
        yield screen
        print("[end]", file=stderr, flush=True)
        while "[end]" not in "".join(screen):
            screen.append(os.read(keyboard, 65536).decode())
    os.close(keyboard)


def test_the_commands_run_as_typed():
    resources, read, prompts, prompt = type_in(sample("protocol.md", "splox mcp resources"))
    assert resources.stdout.split()[2::2] == ["note://first", "note://second", "note://day/{day}"]
    assert (read.stdout, prompt.stdout) == ("note://first of notes\n", "Greet Ada.\n")
    assert prompts.stdout.split()[2:] == ["greet(who)", "Greets."]
    assert splox_json("mcp", "read", "notes/book", "note://first")["contents"][0]["uri"] == "note://first"
    assert "refused reading note://missing" in splox("mcp", "read", "notes/book", "note://missing", code=1).stderr
    warning = splox("guard", "set", "read", "deny", "--tool", "notes/resources/read").stderr
    assert "no effect" not in warning and "denied" in splox("mcp", "read", "notes/book", "note://first", code=1).stderr


def test_the_python_runs_as_typed(capsys):
    exec(sample("protocol.md", "plugins.connect"), {})
    lines = ["Read the notes first.", "['note://first', 'note://second']", "note://first of notes", "Greet Ada."]
    assert capsys.readouterr().out.splitlines() == [*lines, "1.0", "2.0"]


def test_a_call_at_the_terminal_shows_progress_and_asks_the_person(capsys):
    def call(*arguments):
        commands.call.main(["notes/book", *arguments], standalone_mode=False)
        return capsys.readouterr().out

    with typing("y\n\nAda\nn\ny\n\x04") as screen:
        call("work", json.dumps({"say": "a\x1b[2Jb"}))
        answers = [json.loads(call(tool)) for tool in ("ask", "ask", "open", "ask")]
    assert answers == [ADA, {"action": "decline"}, {"action": "accept"}, {"action": "cancel"}]
    shown = "".join(screen)
    assert "\x1b" not in shown
    assert all(text in shown for text in ("[2 of 2] a", "warning: a", "notes/book asks: Who?", "https://pay.test"))


def test_a_form_takes_only_values_that_fit():
    fields = {
        "age": {"type": "integer", "minimum": 0},
        "sure": {"type": "boolean"},
        "size": {"type": "string", "oneOf": [{"const": "s", "title": "Small"}]},
        "tags": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}},
        "rate": {"type": "number", "default": 1.5},
        "note": {"type": "string"},
        "seats": {"type": "integer", "enum": [2, 4]},
        "floor": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None},  # pydantic's `int | None`
        "room": {"type": ["string", "null"], "default": None},
    }
    with typing("y\nten\n-1\n10\nmaybe\nn\nxl\ns\na, c\na, b\n\n\n3\n4\n7\n\n") as screen:
        ask = plugins.terminal_caller(current()).on_question
        answer = asyncio.run(ask({"message": "?", "requestedSchema": {"properties": fields}}))
        with guard.asking(guard.nobody):
            assert plugins.terminal_caller(current()) is None
    wanted = {"age": 10, "sure": False, "size": "s", "tags": ["a", "b"], "rate": 1.5, "seats": 4, "floor": 7}
    assert answer["content"] == wanted and "size (s = Small)" in "".join(screen)
