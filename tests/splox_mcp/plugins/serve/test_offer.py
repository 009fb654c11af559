"""What a client is offered, and what the audit log says of it."""

import json
import shlex
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters, types
from starlette.responses import PlainTextResponse

from splox import guard
from splox.guard import scripts
from splox.machine import current
from splox.plugins._proxy.selection import Selection
from splox.plugins._proxy.server import gate_server
from tests.splox_mcp.guard.steps import calls, logged, splox, splox_json, starts
from tests.splox_mcp.plugins.serve.test_serve import both_protocols, client, names, text
from tests.support.installed import install, probe
from tests.support.sandbox import needs_sandbox
from tests.support.serving import serving
from tests.support.tree import write_package

pytestmark = pytest.mark.anyio

LOOK = {"name": "look", "description": "About records.", "annotations": {"readOnlyHint": True}}
SCRIPTED = {"skills": ["tides"], "files": {"skills/tides/scripts/hello.py": "print('hello')"}}


async def found(connected, query):
    answer = await text(connected, "search_tools", query=query)
    return {} if answer.startswith("No match") else {tool["name"]: tool for tool in json.loads(answer)["tools"]}


async def test_a_denied_tool_is_neither_listed_nor_found_nor_suggested():
    write_package("demo", **probe("get_record", "add_record", "delete_record"))
    async with client() as connected:
        assert len(await found(connected, "record")) == 3
        guard.set_policy("write_local", "deny", tool="demo/*")
        guard.set_policy("delete", "prompt", tool="demo/*")
        assert sorted(await found(connected, "record")) == ["demo__delete_record", "demo__get_record"]
        assert await names(connected) == ["demo__get_record", "demo__delete_record"]
        assert "demo__add_record'" not in await text(connected, "demo__add_recordd")
        assert (await text(connected, "demo__add_record")).endswith("write_local allow --tool demo/add_record")
        assert (logged()[-1]["decision"], calls()) == ("deny", 0)
        guard.set_policy("write_local", "allow", tool="demo/add_record")
        assert (await found(connected, "record"))["demo__add_record"]["call_with"] == "demo__add_record"  # it is listed
        assert len(json.loads(await text(connected, "search_tools", query="record", limit=1.0))["tools"]) == 1


async def test_denied_tools_do_not_count_towards_search_mode():
    write_package("demo", **probe("get_it", *(f"add_{index}" for index in range(100))))
    guard.set_policy("write_local", "deny")
    async with client() as connected:
        assert await names(connected) == ["demo__get_it"]


async def test_our_own_tools_are_not_offered_when_denied():
    install("demo", **SCRIPTED)
    async with client(search=True) as connected:
        assert await names(connected) == ["search_tools", "call_tool", "skill", "exec"]
        guard.set_policy("execute", "deny", tool="demo/exec")
        guard.set_policy("read", "deny", tool="builtin/skill")
        assert await names(connected) == ["search_tools", "call_tool"]
        assert "No match" in await text(connected, "search_tools", query="tides")
        guard.set_policy("read", "deny", tool="builtin/*")
        assert await names(connected) == []


async def test_in_search_mode_a_read_only_tool_is_called_through_one_that_says_so():
    write_package("demo", **probe(LOOK, {"name": "add_it", "description": "About records."}))
    install("code", **SCRIPTED)
    async with client(search=True) as connected:
        hints = {tool.name: tool.annotations for tool in (await connected.list_tools()).tools}
        read_only = [name for name, given in hints.items() if given and given.read_only_hint]
        assert read_only == ["search_tools", "call_read_only_tool", "skill"]
        ways = {name: tool["call_with"] for name, tool in (await found(connected, "records")).items()}
        assert ways == {"demo__look": "call_read_only_tool", "demo__add_it": "call_tool"}
        assert await text(connected, "call_read_only_tool", name="demo__look") == "done"
        command = {"plugin": "code", "command": ["true"], "name": "demo__add_it"}
        for name in ("demo__add_it", "exec", "call_tool"):
            assert (await text(connected, "call_read_only_tool", name=name, arguments=command)).startswith("failed: ")
    assert [entry["tool"] for entry in logged()] == ["builtin/search_tools", "demo/look"]


@pytest.mark.parametrize("search", [True, False])
async def test_the_skills_are_described_in_both_modes(search):
    write_package("demo", **probe(), skills=["tides"])
    async with client(search=search) as connected:
        skill = (await connected.list_tools()).tools[-1]
    assert "- tides: About tides." in skill.description and skill.meta == {"anthropic/alwaysLoad": True}


@pytest.mark.parametrize(
    ("selection", "tools", "skills"),
    [
        (Selection(plugins=["c*"]), ["crm__get_a", "crm__get_b"], ["leads"]),
        (Selection(tools=["git/*_a"]), ["git__get_a"], []),
        (Selection(["crm"], ["git/get_b"]), ["crm__get_a", "crm__get_b", "git__get_b"], ["leads"]),
        (Selection(skipped_tools=["*/get_a"]), ["crm__get_b", "git__get_b"], ["leads", "merges"]),
        (Selection(tools=["*/get_a"], skipped_plugins=["crm"]), ["git__get_a"], []),
    ],
)
async def test_what_was_not_picked_is_not_offered_and_cannot_be_called(selection, tools, skills):
    write_package("crm", **probe("get_a", "get_b"), skills=["leads"])
    write_package("git", **probe("get_a", "get_b"), skills=["merges"])
    async with client(selection=selection) as connected:
        assert await names(connected) == tools + ["skill"] * bool(skills)
        assert sorted(await found(connected, "get")) == tools
        for name in ("crm__get_a", "crm__get_b", "git__get_a", "git__get_b"):
            assert (await text(connected, "call_tool", name=name) == "done") == (name in tools)
        for name in ("leads", "merges"):
            assert (await text(connected, "skill", skill=name) == f"Do {name}.") == (name in skills)
    for plugin in ("crm", "git"):
        assert bool(starts(plugin)) == any(name.startswith(plugin) for name in tools)


async def test_the_scripts_of_a_plugin_that_was_not_picked_do_not_run():
    install("demo", **SCRIPTED)
    async with client(selection=Selection(skipped_tools=["demo/exec"])) as connected:
        assert await names(connected) == ["skill"]
        for name in ("demo", "tides", "demo:tides"):
            assert "not offered to this client" in await text(connected, "exec", plugin=name, command=["true"])
    assert logged() == []


@pytest.mark.parametrize(("flag", "glob"), [("--tool", "git_*"), ("--skip-tool", "git"), ("--plugin", "git/*")])
def test_a_glob_of_the_wrong_kind_is_refused(flag, glob):
    assert repr(glob) in splox("mcp", "serve", flag, glob, code=2).stderr


@pytest.mark.slow
async def test_the_flags_pick_tools_and_name_the_client():
    write_package("crm", **probe("get_it", "delete_it"))
    write_package("git", **probe("git_status", "git_add"))
    words = shlex.split("mcp serve --client codex --plugin crm --tool 'git/git_stat*' --skip-tool '*/delete_*'")
    arguments = ["-m", "splox.cli", *words, "--skip-plugin", "gti"]
    command = StdioServerParameters(command=sys.executable, args=arguments, env=dict(current().environ))
    async with Client(command) as connected:
        assert await names(connected) == ["crm__get_it", "git__git_status"]
        await text(connected, "crm__get_it")
    assert [entry["tool"] for entry in splox_json("audit", "--client", "codex")["entries"]] == ["crm/get_it"]
    assert splox_json("audit", "--client", "gemini")["entries"] == []
    assert "client: codex" in splox("audit").stdout


async def test_a_glob_that_matches_nothing_gets_a_warning(caplog):
    write_package("git", **probe("git_add"))
    async with client(selection=Selection(skipped_plugins=["gti"], skipped_tools=["git/add", "git/*add"])) as connected:
        await names(connected)
    assert [message.partition(" matches")[0] for message in caplog.messages] == [
        "--skip-plugin 'gti'",
        "--skip-tool 'git/add'",
    ]


@needs_sandbox
@both_protocols
@pytest.mark.slow
@pytest.mark.parametrize("named", [None, "work-laptop"])
async def test_the_audit_log_names_the_client_for_tools_skills_and_commands(mode, named, workspace):
    install("demo", **probe())
    install("code", **SCRIPTED)
    server, itself = gate_server(current().replace(client=named)), types.Implementation(name="editor", version="1")
    async with Client(server, mode=mode, client_info=itself) as connected:
        await text(connected, "demo__probe")
        await text(connected, "skill", skill="tides")
        assert await text(connected, "exec", plugin="tides", command=["python", "scripts/hello.py"]) == "hello"
    assert [(entry["tool"], entry["client"]) for entry in logged()] == [
        (tool, named or "editor") for tool in ("demo/probe", "builtin/skill", "code/exec")
    ]


@needs_sandbox
@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "name"),
    [({}, None), ({"GEMINI_CLI": "1"}, "gemini"), ({"CLAUDECODE": "1", "SPLOX_CLIENT": "mine"}, "mine")],
)
def test_the_audit_log_names_the_client_whose_shell_started_a_script(variables, name, workspace):
    install("demo", **SCRIPTED)
    script = scripts.folder_for_models(current().package("demo")) / "skills/tides/scripts/hello.py"
    env = {key: current().environ[key] for key in ("PATH", "HOME")} | variables
    assert subprocess.check_output([sys.executable, script], env=env, text=True) == "hello\n"
    assert logged()[-1].get("client") == name


@needs_sandbox
@pytest.mark.slow
async def test_the_result_of_a_call_names_the_grant_that_a_blocked_connection_needs():
    install("demo", **probe("get_it"))
    with serving(PlainTextResponse("hello")) as base:
        async with client() as connected:
            result = await connected.call_tool("demo__get_it", {"fetch": base})
            fix = result.content[-1].text.partition("To allow it: ")[2]
            assert result.is_error and fix == f"splox guard grant demo --network {base.removeprefix('http://')}"
            splox(*fix.split()[1:])
            assert await text(connected, "demo__get_it", fetch=base) == "hello"


async def test_a_tool_keeps_its_icons_and_meta_in_a_list_but_not_in_a_search():
    meta = {"example.com/kind": "map", "io.modelcontextprotocol/serverInfo": {}}
    write_package("demo", **probe(LOOK | {"icons": [{"src": "data:image/png;base64,"}], "_meta": meta}))
    async with client() as connected:
        (tool,) = (await connected.list_tools()).tools
        assert (tool.meta, len(tool.icons)) == ({"example.com/kind": "map"}, 1)
        assert not {"icons", "_meta"} & {*(await found(connected, "look"))["demo__look"]}
