"""When the sandbox stops a plugin's program, the caller is told what, and the command that allows it."""

import shlex
import subprocess

import pytest

from splox import plugins
from splox.guard.scripts import PluginCommand, Streams
from splox.machine import bind, current
from tests.splox_mcp.guard.steps import call, logged, splox
from tests.support.installed import install, probe
from tests.support.sandbox import use_mechanism
from tests.support.tree import write_package

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True, params=["bubblewrap", "landlock"])
def mechanism(request, monkeypatch):
    return use_mechanism(monkeypatch, request.param)


@pytest.fixture
def book(tmp_path):
    (path := tmp_path / "it's a book").write_text("words")
    return path


def allow(told):
    splox(*shlex.split(told.rpartition("To allow it: splox ")[2]))


def run(script, *arguments):
    command = PluginCommand("demo", ["sh", "-c", script, "-", *map(str, arguments)])
    return command.run(Streams(stdin=subprocess.DEVNULL))


def test_one_command_allows_all_that_a_script_was_kept_from(book, workspace):
    install("demo", grants={})
    (workspace / "out").mkdir()
    for _ in range(2):
        outcome = run('read words < "$1"; echo "$words" > "$2"', book, workspace / "out/copy")
        assert outcome.notes == [
            f"demo was kept from reading {book}.",
            f"demo was kept from writing {workspace}/out/copy.",
            f"To allow it: splox guard grant demo --read {shlex.quote(str(book))} --write '${{WORKSPACE}}/out'",
        ]
    assert logged("file")[0]["needs"] == {"read": [str(book)]}
    allow(outcome.notes[-1])
    assert run('read words < "$1"; echo "$words" > "$2"', book, workspace / "out/copy").notes == []
    assert (workspace / "out/copy").read_text() == "words\n"


def test_a_grant_works_by_the_link_that_names_it(book, tmp_path):
    (link := tmp_path / "link").symlink_to(book)
    install("demo", grants={"read": [str(link)]})
    outcome = run('grep -q words "$1"', link)
    assert (outcome.exit_code, outcome.notes) == (0, [])


def test_a_public_setting_is_named_only_if_the_command_fails():
    install("demo", grants={})
    assert run("cat /etc/shells; true").notes == []
    assert run("cat /etc/shells").notes[-1].endswith("--read /etc/shells")


def test_no_grant_is_offered_for_what_none_opens():
    folder = install("demo", grants={"write": ["${WORKSPACE}"]})
    notes = run('cat "$1"; echo > "$2"', current().home / "audit.jsonl", folder / "plugin.json").notes
    assert ["no grant opens it" in note for note in notes] == [True, True]


def test_the_owner_is_told_the_edit_of_plugin_json(book):
    folder = write_package("demo")
    edit = f'add "{book}" to permissions.read and "${{WORKSPACE}}" to permissions.write in {folder}/plugin.json'
    assert run('cat "$1"', book).notes[-1] == f"To allow it: {edit}"


def test_a_model_is_told_in_the_result_of_each_call(book):
    install("demo", **probe())
    with bind(current().replace(turn_id="turn")):
        told = [call("get", read=book) for _ in range(2)]
    assert all(f"demo was kept from reading {book}." in each for each in told)
    allow(told[1])
    assert call("get", read=book).endswith(": words")


def test_what_a_server_only_tried_at_its_start_is_not_reported(book, workspace, caplog):
    contents = probe()
    tries = f"import os, tempfile\nos.path.exists({str(book)!r})\ntry: tempfile.TemporaryFile(dir={str(workspace)!r})\n"
    contents["files"]["server.py"] = f"{tries}except OSError: pass\n{contents['files']['server.py']}"
    install("demo", **contents, grants={"read": ["${WORKSPACE}"]})
    assert "kept from" not in call("get", read=workspace / "missing")
    plugins.stop_servers()
    assert (logged("file"), caplog.text) == ([], "")


def test_a_server_that_cannot_start_says_what_it_was_kept_from(book):
    install("demo", servers={"srv": {"type": "stdio", "command": "cat", "args": [str(book)]}})
    with pytest.raises(plugins.ServerError, match=r"(?s)failed to start.*kept from reading.*grant demo --read"):
        call("get")
