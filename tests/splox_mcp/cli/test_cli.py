import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from splox.cli import _commands, complete_plugin, main, print_json
from splox.machine import SploxError
from splox.plugins._cli import mcp as _cli
from tests.support.installed import install, probe
from tests.support.sandbox import needs_sandbox
from tests.support.tree import plain_server, write_package


def splox(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture(autouse=True)
def demo():
    write_package("demo", servers={"srv": plain_server()})


@pytest.mark.parametrize("arguments", [["--help"], ["mcp", "--help"], ["mcp", "list"]])
def test_help_and_listing_import_nothing_heavy(arguments):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "splox.cli", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert run.returncode == 0
    assert "click" in imported
    assert not imported & {"mcp", "pydantic_ai"}


@pytest.mark.slow
@pytest.mark.parametrize("words", ["plugin list", "guard status", "lock verify", "audit"])
def test_commands_that_only_read_load_no_installer_and_no_event_loop(words):
    install("files", **probe("get_file"))
    command = [sys.executable, "-X", "importtime", "-m", "splox.cli", *words.split()]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in imported
    assert not imported & {"asyncio", "ssl", "pydantic", "cryptography", "keyring", "agent_plugins.convert._convert"}


def test_list():
    assert splox("mcp", "list").stdout.splitlines()[1].split()[:3] == ["demo/srv", "stdio", "python"]
    assert json.loads(splox("mcp", "list", "--json").stdout)[0]["address"] == "demo/srv"


def test_tools():
    assert "crash()" in splox("mcp", "tools", "demo/srv").stdout
    assert len(json.loads(splox("mcp", "tools", "demo/srv", "--json").stdout)) == 5


def test_call():
    assert splox("mcp", "call", "demo/srv", "echo", '{"a": "é"}').stdout == '{"a": "é"}\n'
    assert json.loads(splox("mcp", "call", "demo/srv", "echo", "--json").stdout)["_meta"] == {"tool": "echo"}


@needs_sandbox
@pytest.mark.parametrize("grants", [{}, {"read": ["${WORKSPACE}"]}])
def test_a_failed_call_tells_of_a_folder_that_was_given_but_not_granted(grants):
    install("notes", grants=grants, **probe(args=["-S", "${PLUGIN_ROOT}/server.py", "${WORKSPACE}"]))
    result = splox("mcp", "call", "notes/srv", "probe", '{"read": "missing.txt"}')
    assert result.exit_code == 1
    assert ("splox guard grant notes --read '${WORKSPACE}'" in result.stderr) == (not grants)


def test_a_result_cannot_steer_the_terminal():
    assert splox("mcp", "call", "demo/srv", "echo", '{"a": "\\u009b2J"}').stdout == '{"a": "\\x9b2J"}\n'


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["mcp", "call", "demo/srv", "ecko"], 1, "demo/srv has no tool 'ecko'. Did you mean 'echo'?"),
        (["mcp", "call", "demo/srv", "crash"], 1, "out of cheese"),
        (["mcp", "call", "demo/srv", "echo", "{a: 1}"], 2, "error: ARGUMENTS_JSON: "),
        (["mcp", "call", "demo/srv", "echo", "[1]"], 2, "must be a JSON object"),
        (["mcp", "tools", "demo/nope"], 2, "no usable server"),
        (["plugin", "uninstall", "demo"], 2, "Did you mean 'remove'?"),
        (["install", "demo"], 2, "Did you mean 'plugin install'?"),
        (["mpc"], 2, "Did you mean 'mcp'?"),
    ],
)
def test_faults_have_a_message_and_the_code_of_their_kind(arguments, code, message):
    result = splox(*arguments)
    assert result.exit_code == code
    assert message in result.stderr


def test_a_home_that_is_a_loop_of_links_is_named(tmp_path, monkeypatch):
    (tmp_path / "loop").symlink_to("loop")
    monkeypatch.setenv("SPLOX_HOME", str(tmp_path / "loop"))
    assert f"error: {tmp_path}/loop/" in splox("guard", "status").stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [(["demo/nope", "echo"], 2, "no usable server"), (["demo/srv", "crash"], 1, "cheese"), (["--oops"], 2, "--oops")],
)
def test_with_json_a_fault_takes_the_place_of_the_result(arguments, code, message):
    result = splox("mcp", "call", "--json", *arguments)
    error = json.loads(result.stdout)["error"]
    assert error["exit_code"] == result.exit_code == code
    assert message in error["message"]
    assert message in result.stderr


@pytest.mark.parametrize(
    ("error", "shown"),
    [(SploxError("late"), "error: late\n"), (BaseExceptionGroup("", [KeyboardInterrupt()]), "Interrupted.\n")],
)
def test_a_fault_after_the_result_leaves_that_the_only_json(monkeypatch, error, shown):
    def report(as_json):
        print_json("result")
        raise error

    monkeypatch.setattr(_cli.list_servers, "callback", report)
    result = splox("mcp", "list", "--json")
    assert (json.loads(result.stdout), result.stderr) == ("result", shown)


def test_tab_offers_addresses_and_plugins_but_no_word_that_a_shell_would_run():
    install("crm", servers={"contacts": plain_server(), "x;reboot": plain_server()})
    env = {"_SPLOX_COMPLETE": "bash_complete", "COMP_WORDS": "splox mcp call c", "COMP_CWORD": "3"}
    assert CliRunner().invoke(main, env=env, prog_name="splox").output == "plain,crm/contacts\n"
    assert complete_plugin(None, None, "") == ["crm"]


def test_a_command_of_a_missing_wheel_names_the_wheel(monkeypatch):
    monkeypatch.setitem(_commands.COMMANDS, "fly", ("splox.wings.cli:fly", "Fly."))
    monkeypatch.setitem(_commands.WHEELS, "splox.wings", "splox-wings")
    result = splox("fly", "--high")
    assert result.exit_code == 2
    assert "needs splox-wings, which is not installed" in result.stderr


@pytest.mark.slow
def test_a_failed_call_shows_the_traceback_that_the_server_kept_to_itself():
    source = "from mcp.server import MCPServer\ns = MCPServer('s')\ns.add_tool(lambda: 1 / 0, name='divide')\ns.run()\n"
    server = {"type": "stdio", "command": "python", "args": ["server.py"]}
    write_package("maths", servers={"srv": server}, files={"server.py": source})
    result = splox("mcp", "call", "maths/srv", "divide")
    assert (result.exit_code, result.stdout) == (1, "Error executing tool divide\n")
    assert "ZeroDivisionError" in result.stderr


def test_a_broken_entry_is_one_warning_with_its_place():
    path = write_package("broken", servers={"srv": {"command": "python"}}) / "mcp.json"
    assert splox("mcp", "list").stderr.startswith(f"warning: {path}:1: $.mcpServers.srv.type: ")
