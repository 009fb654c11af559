"""Finding, checking and loading agent files."""

import importlib
import importlib.metadata
import inspect
import json
import re
import tomllib
from contextlib import suppress

import jsonschema
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic_ai import Agent, AgentSpec
from pydantic_ai.capabilities import CAPABILITY_TYPES

import splox.capabilities
from agent_plugins import AgentPluginError
from agent_plugins.documents import parse_yaml
from splox.agents import AgentFile, MachineAgent, find_agent, load_agent
from splox.agents._spec.validate import Entry, check_arguments
from splox.machine import InputError, current
from tests.splox_agents.agents import agent_text, run, write_agent, write_file
from tests.splox_agents.agents import splox as command
from tests.support.corpus import REPOSITORY
from tests.support.model import call
from tests.support.tree import write_package

FILE = "io.splox/agents/assistant.yaml"
HEAD = "name: Assistant\nmodel: splox:default\ncapabilities:\n  - Gateway\n"

SHOUT = """
from dataclasses import dataclass
from pydantic_ai.capabilities import AbstractCapability

@dataclass
class Shout(AbstractCapability):
    volume: int = 1

    def get_instructions(self):
        return "Shout" + "!" * self.volume
"""


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (HEAD + "instrucions: Hi\n", 5, "unknown key 'instrucions'. Did you mean 'instructions'?"),
        (HEAD + "Description: Hi\n", 5, "Did you mean 'description'?"),
        (HEAD + "  - Plugin\n", 5, "unknown capability 'Plugin'. Did you mean 'Plugins'?"),
        (HEAD + "  - Limits:\n      request_limt: 5\n", 6, "no argument 'request_limt'. Did you mean 'request_limit'?"),
        (HEAD + "  - Limits: {request_limit: abc}\n", 5, '"abc" is not valid for `Limits.request_limit`'),
        (HEAD + "  - Limits: {request_limit: 0}\n", 5, "greater than 0"),
        (HEAD + "  - ToolOutputLimits: 100\n", 5, "greater than or equal to 500"),
        (HEAD + "  - ToolOutputLimits: unlimitd\n", 5, "Did you mean 'unlimited'?"),
        (HEAD + "  - Plugins\n  - WebSearch: {native: false, local: false}\n", 6, "cannot be False"),
        (HEAD + "  - Limits: 5\n", 5, "Limits takes only named arguments"),
        (HEAD + "  - Limits:\n    request_limit: 5\n", 5, "indent arguments further"),
        (HEAD + "  - MachineTools:\n    - read_file\n    - compute_exce\n", 7, "Did you mean 'compute_exec'?"),
        (HEAD + "  - MCPServer\n", 5, "MCPServer needs the argument 'address'"),
        (HEAD + "  - Thinking: {efort: low}\n", 5, "Did you mean 'effort'?"),
        (HEAD + "  - NativeTool: web_search\n", 5, "`NativeTool` takes keys and values here"),
        (HEAD + f"hooks: {'x' * 300}.json\n", 5, "there is no file"),
        (HEAD + "model_settings:\n  temprature: 0\n", 6, "Did you mean 'temperature'?"),
        (HEAD + "model_settings:\n  temperature: 0,5\n", 6, "not valid for `model_settings.temperature`"),
        (HEAD + "end_strategy: gracefull\n", 5, "Did you mean 'graceful'?"),
        (HEAD + "instructions: {a: b}\n", 5, "not valid for `instructions`"),
        (HEAD + "instructions: Say: hi\n", 5, "invalid YAML"),
        ("name: Assistant\nmodel: {provider: azure}\n", 2, "`model` needs the key 'name'"),
        ("name: Assistant\nmodel: {name: a, provider: azure, url: b}\n", 2, "`model` has no key 'url'"),
        ("name: Assistant\nmodel: splox:default\n", 2, "Add `- Gateway`"),
        ("name: Assistant\ncapabilities: Gateway\n", 2, "not valid for `capabilities`"),
        ("", 1, "an agent file holds keys and values"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_nearest_name(model, text, line, said):
    path = write_file(FILE, text)
    result = command("run", "Hi")
    assert result.exit_code == 2
    assert result.stderr.startswith(f"error: {path}:{line}: ")
    assert said in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("item", "said"),
    [
        ("Delegates: [Excutor]", "Did you mean 'Executor'?"),
        ("Plugins: [crn]", "Did you mean 'crm'?"),
        ("MCPServer: crn/db", "Did you mean 'crm'?"),
    ],
)
def test_a_name_that_leads_nowhere_is_placed_in_the_file_too(model, item, said):
    write_agent(name="Executor")
    write_package("crm")
    path = write_file(FILE, f"{HEAD}  - {item}\n")
    with pytest.raises(InputError, match=f"^{re.escape(str(path))}:5: .*{re.escape(said)}"):
        run()
    assert not model.requests


_KEYS = ["name", "model", "capabilities", "instructions", "model_settings", "retries", "output_schema", "tool_timeout"]
_KEYS += ["Gateway", "Limits", "Plugins", "Delegates", "MachineTools", "include", "fallback", "provider", "id"]
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from(_KEYS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=2),
    max_leaves=6,
)


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.sampled_from(_KEYS[:8]), _VALUES)
def test_any_value_loads_or_is_refused_with_its_place(key, value):
    spec = {"capabilities": ["Gateway"], key: ["Gateway", value] if key == "capabilities" else value}
    path = write_file(FILE, yaml.safe_dump(spec))
    try:
        loaded = load_agent()
    except AgentPluginError as error:
        loaded = str(error)
    assert isinstance(loaded, Agent) or re.match(rf"{re.escape(str(path))}:\d+: ", loaded)


def test_every_argument_of_pydantic_ais_own_capabilities_is_taken_or_refused_without_a_crash():
    taken = set()
    for name, kind in CAPABILITY_TYPES.items():
        for argument in {*inspect.signature(kind).parameters, *inspect.signature(kind.from_spec).parameters}:
            with suppress(AgentPluginError):
                check_arguments(parse_yaml("", "agent.yaml"), Entry(0, name, {argument: "duckduckgo"}), kind)
                taken.add(f"{name}.{argument}")
    assert "WebSearch.local" in taken and "WebSearch.max_uses" not in taken


def test_instructions_are_literal_text(model):
    text = "Fill {{name}} in, and leave {{#if open and é alone."
    write_agent(instructions=text, description="Uses {{x}}.")
    model.script("ok")
    run()
    assert model.requests[0].system == text
    assert load_agent().description == "Uses {{x}}."


def test_a_file_saved_on_windows_gives_the_same_agent(model):
    text = HEAD + "  - Limits:\n\ninstructions: |-\n  Één.\n  Two.\n"
    write_file("io.splox/agents/My Agent.YML", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    model.script("ok")
    run()
    assert model.requests[0].system == "Één.\nTwo."


def test_pydantic_ai_itself_writes_and_loads_these_files(model):
    types = [splox.capabilities.Gateway, splox.capabilities.Plugins, splox.capabilities.Limits]
    path = write_agent()
    AgentSpec.from_text(agent_text("Plugins", {"Limits": {"request_limit": 7}})).to_file(path, schema_path=None)
    write_package("crm", skills=["leads"])
    for agent in (load_agent(), Agent.from_file(path, custom_capability_types=types)):
        model.script(call("skill", skill="leads"), "ok")
        assert agent.run_sync("Go.").output == "ok"
        assert model.requests[-1].results == ["Do leads."]


def test_a_kept_file_outlives_an_edit(model):
    write_agent(instructions="Before.")
    found = find_agent()
    kept = AgentFile(found.package, found.path, found.text)
    assert load_agent(kept) is load_agent()
    write_agent(instructions="After.")
    model.script("ok", "ok")
    load_agent(kept).run_sync("Go.")
    run()
    assert [request.system for request in model.requests] == ["Before.", "After."]


@pytest.mark.parametrize("chat", ["Executor", "engineering:Reviewer"])
def test_the_manifest_picks_the_chat_agent(chat):
    write_agent()
    write_agent(name="Executor")
    write_package("engineering", files={"io.splox/agents/r.yaml": agent_text(name="Reviewer")})
    write_file("plugin.json", json.dumps({"name": "machine", "extensions": {"io.splox": {"chat": chat}}}))
    assert find_agent().address == chat


def test_a_misspelt_chat_agent_is_traced_to_the_manifest():
    write_agent()
    write_file("plugin.json", json.dumps({"name": "machine", "extensions": {"io.splox": {"chat": "Asistant"}}}))
    with pytest.raises(InputError, match=r"plugin.json: extensions.*chat.*Did you mean 'Assistant'"):
        find_agent()


def test_two_agents_of_one_name_are_refused():
    write_agent()
    write_file("io.splox/agents/copy.yaml", agent_text())
    with pytest.raises(InputError, match=r"assistant\.yaml and .*copy\.yaml both declare"):
        find_agent("Assistant")


def test_without_a_tree_a_built_in_agent_answers_and_nothing_is_written(model):
    model.script("ok")
    assert run().output == "ok"
    assert "compute_exec" in model.requests[0].tools
    assert not current().tree.exists()


def test_agents_are_imported_by_name():
    write_agent(name="Executor")
    write_package("my-team", files={"io.splox/agents/cr.yaml": agent_text(name="Code Reviewer")})
    from splox.agents.my_team import code_reviewer

    from splox.agents import executor

    assert (executor.name, code_reviewer.file.address) == ("Executor", "my-team:Code Reviewer")
    with pytest.raises(ImportError, match="Did you mean 'executor'"):
        from splox.agents import excutor  # noqa: F401
    with pytest.raises(ImportError, match="no agent 'my-team:tester'"):
        from splox.agents.my_team import tester  # noqa: F401
    write_agent(name="Memory")
    assert splox.agents.memory.name == "Memory"
    assert importlib.import_module("splox.agents._cli.commands").run.name == "run"


@pytest.mark.slow
def test_the_machines_own_capability_loads_and_joins_the_schema(model):
    command("init")
    schema_path = current().tree / "plugins/splox/schemas/agent.schema.json"
    write_file("io.splox/capabilities/shout.py", SHOUT)
    write_file("io.splox/capabilities/broken.py", "x = 1\nimport nowhere\n")
    path = write_agent({"Shout": {"volume": 3}}, "Plugins")
    spec = yaml.safe_load(path.read_text())
    assert not jsonschema.Draft202012Validator(json.loads(schema_path.read_text())).is_valid(spec)

    (current().tree / "packages/dates/mcp.json").unlink()
    model.script("OK")
    result = command("run", "Hi")
    assert "Shout!!!" in model.requests[0].system
    assert "broken.py:2: ModuleNotFoundError" in result.stderr

    validator = jsonschema.Draft202012Validator(json.loads(schema_path.read_text()))
    assert validator.is_valid(spec | {"hooks": "hooks.json"})
    assert not validator.is_valid(spec | {"capabilities": [{"Shout": {"volume": "loud"}}]})
    assert not list(current().tree.rglob("__pycache__"))


def test_agent_list_checks_every_file():
    write_agent(description="Helps.")
    write_agent("Nonsense", name="Broken")
    write_agent(name="Hooked", hooks="missing.json")
    result = command("agent", "list", "--json")
    assert result.exit_code == 1
    assert [(one["name"], bool(one["error"])) for one in json.loads(result.stdout)] == [
        ("Assistant", False),
        ("Broken", True),
        ("Hooked", True),
    ]


@pytest.mark.parametrize(
    ("capability", "model_name", "said"),
    [
        ({"Delegates": "Asistant"}, "splox:default", "There is no agent 'Asistant'. Did you mean 'Assistant'?"),
        ({"Plugins": "cmr"}, "splox:default", "There is no package 'cmr'"),
        ({"MCPServer": "system:serach"}, "splox:default", "Did you mean 'search'?"),
        ({"MCPServer": {"address": "system:media", "exclude": "read_pfd"}}, "splox:default", "mean 'read_pdf'?"),
        ({"Gateway": {"fallback": ["local", "opnai:x"]}}, "splox:default", "Did you mean 'openai'?"),
        ({"Gateway": "local:missing.gguf"}, "splox:default", "There is no model file"),
        ("Plugins", "antropic:claude", "Did you mean 'anthropic'?"),
    ],
)
def test_agent_list_finds_the_names_that_a_run_would_miss(capability, model_name, said):
    write_package("crm")
    write_agent({"Delegates": "Broken"}, {"Plugins": "crm"}, {"MCPServer": "system:search"})
    path = write_agent(capability, name="Broken", model=model_name)
    result = command("agent", "list", "--json")
    sound, broken = json.loads(result.stdout)
    assert (result.exit_code, sound["error"]) == (1, None)
    assert re.match(rf"{re.escape(str(path))}:\d+: .*{re.escape(said)}", broken["error"])


def test_from_file_gives_the_agent_that_its_name_does(workspace):
    path = write_agent()
    assert MachineAgent.from_file(path) is load_agent()
    (workspace / "loose.yaml").write_text(agent_text())
    with pytest.raises(InputError, match=r"loose\.yaml is not a file in io\.splox/agents/"):
        MachineAgent.from_file("loose.yaml")


def test_a_file_that_cannot_be_read_stops_only_its_own_agent():
    write_agent()
    draft = write_file("io.splox/agents/draft.yaml", agent_text(name="Draft").encode("utf-16"))
    draft.with_name("gone.yaml").symlink_to("nowhere")
    assert load_agent().name == "Assistant"
    listed = json.loads(command("agent", "list", "--json").stdout)
    assert [one["error"] and one["error"].split(": ")[1][:20] for one in listed] == [
        None,
        "the file is not UTF-",
        "cannot read the file",
    ]
    with pytest.raises(AgentPluginError, match=r"draft\.yaml:1: the file is not UTF-8"):
        load_agent("Draft")


def test_an_agent_is_found_by_its_address_whatever_its_name():
    write_file(FILE, agent_text(name="Support: tier 1"))
    write_file("io.splox/agents/ge\u0301rant.yaml", "model: test")  # as macOS spells the name of a file
    assert find_agent("Gérant").path.stem == "ge\u0301rant"
    assert find_agent(find_agent("assistant").address).name == "Support: tier 1"


@pytest.mark.parametrize(
    ("inner", "said"),
    [
        ("MachineTools", "PrefixTools cannot wrap MachineTools"),
        ("{PrefixTools: {prefix: y, capability: {Plugins: [crm]}}}", "PrefixTools cannot wrap Plugins"),
        ("WebFech", "Did you mean 'WebFetch'?"),
    ],
)
def test_what_prefix_tools_cannot_wrap_is_said(inner, said):
    path = write_file(FILE, f"{HEAD}  - PrefixTools: {{prefix: x, capability: {inner}}}\n")
    with pytest.raises(AgentPluginError, match=f"^{re.escape(str(path))}:5: .*{re.escape(said)}"):
        load_agent()


def test_prefix_tools_wraps_a_capability_of_ones_own(model):
    source = """
from dataclasses import dataclass
from pydantic_ai import FunctionToolset
from pydantic_ai.capabilities import AbstractCapability

def ring() -> str: ...

@dataclass
class Bell(AbstractCapability):
    def get_toolset(self):
        return FunctionToolset([ring])
"""
    write_file("io.splox/capabilities/bell.py", source)
    write_file(FILE, f"{HEAD}  - PrefixTools: {{prefix: door, capability: Bell}}\n")
    model.script("Done.")
    run()
    assert list(model.requests[0].tools) == ["door_ring"]


def test_users_get_no_later_pydantic_ai_than_the_one_that_its_private_names_are_tested_with():
    project = tomllib.loads((REPOSITORY / "packages/splox-agents/pyproject.toml").read_text())["project"]
    (declared,) = [need for need in project["dependencies"] if need.startswith("pydantic-ai-slim")]
    major, minor, _ = importlib.metadata.version("pydantic-ai-slim").split(".")
    assert declared.endswith(f",<{major}.{int(minor) + 1}")
