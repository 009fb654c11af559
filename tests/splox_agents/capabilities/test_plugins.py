"""Plugins and MCPServer: tools and skills."""

import asyncio
import json
import re

import pytest
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from splox import guard, plugins
from splox.agents import load_agent, tool_calls
from splox.machine import InputError, bind, current
from tests.splox_agents.agents import run, splox, write_agent, write_file
from tests.support.model import Call, by_step, call
from tests.support.serving import serving
from tests.support.tree import MCP_SCHEMA, plain_server, write_package

PLAIN_TOOLS = ["echo", "about", "shout", "hang", "crash"]


def offered(model):
    model.script("ok")
    run()
    return model.requests[-1]


def standing_in(*tools):
    """The machine, with these functions as the server crm/db."""
    write_package("crm", servers={"db": plain_server()})
    server = MCPServer("db")
    for tool in tools:
        server.add_tool(tool)
    return bind(current().replace(stand_ins={"crm/db": lambda: server}))


@pytest.mark.slow
def test_the_agent_calls_the_tools_of_every_package_and_of_the_root(model):
    write_agent("Plugins")
    write_file("mcp.json", json.dumps({"$schema": MCP_SCHEMA, "mcpServers": {"own": plain_server()}}))
    write_package("crm", servers={"db": plain_server()})
    model.script([call("crm__echo", to="é"), call("machine__echo", n=1)], "done")
    result = run()
    assert set(model.requests[0].tools) == {
        f"{plugin}__{tool}" for plugin in ("machine", "crm") for tool in PLAIN_TOOLS
    }
    assert [one["result"] for one in tool_calls(result.all_messages())] == ['{"to": "é"}', '{"n": 1}']


def test_a_skill_is_described_in_the_prompt_and_read_on_demand(model, workspace):
    write_agent("Plugins")
    path = write_package("crm", skills=["leads"], files={"skills/leads/references/a b.md": "\ufeffDetails.\r\n"})
    (workspace / "secret").write_text("secret")
    (path / "skills/leads/link").symlink_to(workspace / "secret")
    wanted = ["", "references/a b.md", "../../plugin.json", "link"]
    model.script([*(call("skill", skill="leads", file=file) for file in wanted), call("skill", skill="leeds")], "ok")
    body, reference, above, link, misspelt = tool_calls(run().all_messages())
    assert "- leads: About leads." in model.requests[0].system
    assert "Do leads." not in json.dumps(model.requests[0].body)
    assert body["result"] == f"Do leads.\n\nThis skill's files, in {path}/skills/leads: references/a b.md"
    assert reference["result"] == "Details.\n"
    assert [above["failed"], link["failed"]] == [True, True]
    assert "Did you mean 'leads'?" in misspelt["result"]


def test_a_skills_name_that_two_plugins_use_gets_its_plugin_in_front(model):
    write_agent("Plugins")
    write_package("a", skills=["same", "only"])
    write_package("b", skills=["same"])
    model.script([call("skill", skill="b:same"), call("skill", skill="a:only", file="made up")], "ok")
    run()
    assert re.findall(r"^- (\S+):", model.requests[0].system, re.M) == ["only", "a:same", "b:same"]
    assert model.requests[1].results == ["Do same.", "Do only."]


@pytest.mark.parametrize(
    ("listed", "refused"),
    [
        ([{"Plugins": ["keep"]}], []),
        ([{"Plugins": {"exclude": "gone"}}, {"Delegates": "gone:Helper"}], []),
        ([{"Plugins": ["keep", "gone"]}, {"Delegates": ["gone:Helper"]}, {"MCPServer": "gone/db"}], ["gone"]),
    ],
)
def test_nothing_is_left_of_a_plugin_that_is_excluded_or_refused(model, listed, refused):
    write_agent(*listed)
    write_package("keep", skills=["kept"])
    helper = {"io.splox/agents/helper.yaml": "name: Helper\ncapabilities: [Gateway]"}
    write_package("gone", skills=["gone-skill"], servers={"db": plain_server()}, files=helper)
    with bind(current().replace(refused=frozenset(refused))):
        request = offered(model)
    assert "kept" in request.system
    assert "gone" not in json.dumps(request.body)


def test_one_agent_serves_different_machines_at_once(model):
    write_agent("Plugins")
    write_package("crm", skills=["leads", "deals"])
    agent, machine = load_agent(), current()
    model.script(lambda request: " ".join(re.findall(r"^- (\S+):", request.system, re.M)) or "none")

    async def ask(*refused):
        with bind(machine.replace(refused=frozenset(refused))):
            return (await agent.run("Go.")).output

    async def all_three():
        return await asyncio.gather(ask(), ask("crm/deals"), ask("crm"))

    assert asyncio.run(all_three()) == ["deals leads", "leads", "none"]


def test_a_server_starts_only_when_called_once_its_tools_are_known(model):
    write_agent("Plugins")
    write_package("crm", servers={"db": plain_server()})
    offered(model)
    plugins.stop_servers()
    pids = current().data_dir(current().package("crm")) / "pids"
    starts = pids.read_text()
    assert "crm__echo" in offered(model).tools
    assert pids.read_text() == starts


def test_a_broken_server_is_warned_of_and_the_rest_works(model, caplog):
    write_agent("Plugins")
    write_package("bad", servers={"db": {"type": "stdio", "command": "sh", "args": ["-c", "echo oops >&2; exit 3"]}})
    write_package("good", servers={"db": plain_server()})
    assert "good__echo" in offered(model).tools
    assert re.search("without the tools of bad/db.*oops", caplog.text)


def test_failures_and_refusals_are_results_and_the_agent_goes_on(model):
    def fail():
        raise ToolError("no such customer")

    def fine():
        return "fine"

    write_agent("Plugins")
    model.script([call("crm__fail"), call("crm__fine"), Call("crm__fail", "[1"), call("crm__nothing")], "went on")
    with standing_in(fail, fine):
        assert splox("guard", "set", "unknown", "deny", "--tool", "crm/fine").exit_code == 0
        result = run()
    failed, refused, garbled, unknown = tool_calls(result.all_messages())
    assert result.output == "went on"
    assert "no such customer" in failed["result"]
    assert "splox guard" in refused["result"]
    assert all(one["failed"] for one in (failed, refused, garbled, unknown))


@pytest.mark.slow
def test_a_crash_or_a_hang_is_a_result_too(model):
    write_agent("Plugins")
    write_package("crm", servers={"db": plain_server()})
    model.script(call("crm__crash"), call("crm__about"), "went on", call("crm__hang"), "went on")
    crash, restarted = tool_calls(run().all_messages())
    assert "out of cheese" in crash["result"] and not restarted["failed"]
    write_agent("Plugins", tool_timeout=0.1)  # for a server that is warm by now
    (hang,) = tool_calls(run().all_messages())
    assert "tool_timeout" in hang["result"]


@pytest.mark.slow
def test_two_servers_of_a_plugin_with_the_same_tool_stay_apart(model):
    write_agent("Plugins", {"MCPServer": "my.crm/b"})
    write_package("my.crm", servers={"a": plain_server("first"), "b": plain_server("second")})
    model.script([call("my_crm__about"), call("my_crm__b__about")], "ok")
    run()
    assert len(model.requests[0].tools) == 2 * len(PLAIN_TOOLS)
    assert [json.loads(text)["argv"] for text in model.requests[1].results] == [["first"], ["second"]]


def test_mcp_server_filters_its_tools(model):
    write_package("crm", servers={"db": plain_server()}, skills=["leads"])
    write_agent({"MCPServer": {"address": "crm/db", "include": ["echo", "*out"], "exclude": "shout"}})
    assert list(offered(model).tools) == ["crm__echo", "crm__about"]
    write_agent({"MCPServer": {"address": "crm/db", "exclude": ["crush"]}})
    with pytest.raises(InputError, match=r"assistant.yaml:\d+: crm/db has no tool 'crush'. Did you mean 'crash'"):
        run()


@pytest.mark.slow
def test_a_urls_tools_keep_their_names_unless_those_are_taken(model):
    server = MCPServer("remote")
    server.add_tool(lambda: "remote file", name="read_file")
    server.add_tool(lambda: "found", name="lookup")
    with serving(server.streamable_http_app()) as url, guard.asking(lambda _: "once"):
        write_agent({"MCPServer": f"{url}/mcp"}, {"MachineTools": "read_file"})
        model.script(by_step([call("lookup"), call("_127_0_0_1__read_file")], "ok"))
        run()
        plugins.stop_servers()
    assert "read_file" in model.requests[0].tools
    assert model.requests[1].results == ["found", "remote file"]


def test_a_converted_command_is_started_by_the_person_with_its_paths_and_arguments(model):
    write_agent("Plugins")
    fields = 'name: deploy\ndescription: Deploys.\nmetadata: {disable-model-invocation: "true"}'
    body = "Run ${CLAUDE_PLUGIN_ROOT}/go in ${CLAUDE_SKILL_DIR} for $ARGUMENTS."
    path = write_package("ops", skills=["notes"], files={"skills/deploy/SKILL.md": f"---\n{fields}\n---\n{body}"})
    model.script(lambda request: request.prompt)
    assert splox("run", "/etc is what?").stdout == "/etc is what?\n"
    assert "deploy" not in model.requests[0].system
    assert splox("run", "/deploy staging").stdout == f"Run {path}/go in {path}/skills/deploy for staging.\n"
    assert splox("run", "/ops:notes briefly").stdout == "Do notes.\n\nbriefly\n"
