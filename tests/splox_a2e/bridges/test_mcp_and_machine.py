"""A host as MCP tools, and a machine as a host."""

import asyncio
import json

import pytest
from mcp import Client

from a2e import A2EHostConfig, A2EServer, SkillAPI, ToolAPI
from a2e.bridges._mcp import mcp_server
from splox import guard, plugins
from tests.splox_a2e.hosts import MEMORY, ROOT, plugin
from tests.support.installed import install, probe
from tests.support.manual import sample
from tests.support.tree import plain_server, write_package

VAULT = ROOT / "docs/examples/vault/evals/open-the-vault"
ONLY_FOR_PEOPLE = "disable-model-invocation: true\n"


@pytest.fixture(autouse=True)
def no_warm_servers():
    yield
    plugins.stop_servers()


@pytest.mark.anyio
async def test_every_capability_as_mcp_tools(host):
    server = host(plugin("Counter"), plugin("Calculator"), plugin("Greeter"), MEMORY, auth_token="sesame")
    async with Client(mcp_server(server)) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return ("error: " if result.is_error else "") + result.content[0].text

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert (
            " ".join(tools)
            == "reset step observe list_skills call_skill remember search_memory forget divide tool_step"
        )
        assert tools["divide"].input_schema["required"] == ["a", "b"]

        assert await call("observe") == "error: No episode has started. Call reset first."
        await call("reset", options={"start": 9})
        assert (
            await call("step", action="inc") == "error: Invalid arguments: action: Input should be a valid dictionary"
        )
        assert await call("step", action={"action_type": "fly"}) == "error: runtime_error: unknown action"
        won = {"state": {"count": 10}, "reward": 1.0, "done": True, "truncated": False}
        assert json.loads(await call("step", action={"action_type": "inc"})) == won
        assert await call("step", action={"action_type": "inc"}) == "error: The episode is over."

        assert await call("divide", a=1, b=2) == '{"quotient": 0.5}'
        assert await call("divide", a=1, b=0) == "error: division by zero"
        assert "Say hello." in await call("list_skills")
        assert await call("call_skill", name="greet", arguments={"who": "Ada"}) == "Hello, Ada."
        await call("remember", key="city", value="Oslo")
        assert json.loads(await call("search_memory", query="oslo")) == [{"key": "city", "value": "Oslo"}]
        assert await call("forget", key="city") == "1"


@pytest.mark.anyio
async def test_the_tools_and_skills_of_several_plugins_are_all_offered(host):
    async with Client(mcp_server(host(*map(plugin, ["Calculator", "Echo", "Greeter", "Waver"])))) as client:
        tools = {tool.name: tool.description for tool in (await client.list_tools()).tools}
        assert list(tools) == ["list_skills", "call_skill", "divide", "step", "echo"]
        assert tools["divide"] != "Echo."
        assert (await client.call_tool("echo", {"a": 1})).structured_content == {"a": 1}
        skills = json.loads((await client.call_tool("list_skills", {})).content[0].text)
        assert [skill["name"] for skill in skills] == ["greet", "wave"]


@pytest.mark.anyio
async def test_calls_that_are_sent_together_are_made_in_order(host):
    calls = [("reset", {}), ("step", {"action": {"action_type": "inc"}}), ("observe", {})]
    async with Client(mcp_server(host(plugin("Counter")))) as client:
        results = await asyncio.gather(*(client.call_tool(*call) for call in calls))
    assert [result.structured_content["state"]["count"] for result in results] == [0, 1, 1]


@pytest.mark.slow
def test_a_plugin_ships_an_environment_in_its_mcp_json():
    noisy = "print('loading')\n" + (VAULT / "vault.py").read_text()
    files = {
        "mcp.json": sample("a2e.md", "mcpServers"),
        "host.yaml": (VAULT / "host.yaml").read_text(),
        "vault.py": noisy,
    }
    write_package("game", files=files)
    with plugins.connect("game/counter", start_timeout=120) as game:
        step = next(tool for tool in game.list_tools() if tool["name"] == "step")
        assert step["inputSchema"]["properties"]["action"]["required"] == ["code"]
        plate = game.call_tool("reset", {"seed": 1})["structuredContent"]["state"]["plate"]
        assert game.call_tool("step", {"action": {"code": plate[::-1]}})["structuredContent"]["reward"] == 1


@pytest.fixture
def machine_client(tmp_path, stack, connect):
    servers = {"plain": plain_server(), "broken": {"type": "stdio", "command": "false"}}
    write_package("crm", servers=servers, skills=["greet"], files={"skills/greet/names.txt": "Zoë"})
    (tmp_path / "machine.yaml").write_text(sample("a2e.md", "MachineTools"))
    return connect(stack.enter_context(A2EServer(A2EHostConfig.from_yaml(tmp_path / "machine.yaml"))))


def test_a_machines_tools(machine_client, caplog):
    tools = ToolAPI(machine_client)
    assert [tool.name for tool in tools.list(query="echo")] == ["crm/plain/echo"]
    assert "The tools of crm/broken are left out" in caplog.text
    assert tools.call("crm/plain/echo", {"a": 1}).data["content"][0]["text"] == '{"a": 1}'
    assert "out of cheese" in tools.call("crm/plain/crash").error
    assert tools.call("system:compute/compute_exec").error_code == "unknown_tool"


def test_a_machines_tools_pass_the_gate(host, connect):
    install("files", **probe("get_file", "delete_file"))
    tools = ToolAPI(connect(host({"name": "tools", "type": "tools", "cls": "a2e.bridges.machine.MachineTools"})))
    assert tools.call("files/srv/get_file").success
    refusal = tools.call("files/srv/delete_file")
    assert refusal.error_code == "tool_denied"
    assert "splox guard" in refusal.error


def test_a_machines_skills(machine_client):
    skills = SkillAPI(machine_client)
    assert [(skill.name, skill.description) for skill in skills.discover()] == [("crm/greet", "About greet.")]
    told = skills.call("crm/greet").data
    assert told["instructions"].startswith("Do greet.\n\nThis skill's files")
    assert sorted(told["files"]) == ["SKILL.md", "names.txt"]
    assert skills.call("crm/greet", {"file": "names.txt"}).data["text"] == "Zoë"
    assert not skills.call("crm/greet", {"file": "../../mcp.json"}).success


def test_skills_are_served_as_our_own_agent_gets_them(machine_client):
    page = "---\nname: {}\ndescription: About it.\n{}---\nLook in ${{CLAUDE_SKILL_DIR}}.\n".format
    files = {"skills/open/SKILL.md": page("open", ""), "skills/ship/SKILL.md": page("ship", ONLY_FOR_PEOPLE)}
    folder, skills = install("ops", files=files), SkillAPI(machine_client)
    assert [skill.name for skill in skills.discover(categories=["ops"])] == ["ops/open"]
    assert skills.call("ops/open").data["instructions"].startswith("Look in /")
    assert skills.call("ops/ship").error_code == "unknown_skill"

    guard.set_policy("read", "deny", tool="builtin/skill")
    assert "builtin/skill" in skills.call("ops/open").error
    (folder / "skills/open/SKILL.md").write_text(page("open", "license: edited\n"))
    assert skills.discover(categories=["ops"]) == []
