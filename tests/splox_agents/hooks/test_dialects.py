"""What other clients' plugins ask of a run holds in ours: skills' limits, options, and the draft's hooks."""

import json
from pathlib import Path

import pytest

from agent_plugins.convert import convert
from splox import registry
from splox.agents import tool_calls
from splox.hooks._shell.portable import portable_answer
from splox.hooks._shell.process import Exit
from splox.machine import current
from tests.agent_plugins_core.convert.sources import CLAUDE, skill, write
from tests.splox_agents.agents import run, splox, write_agent
from tests.support.model import call
from tests.support.sandbox import needs_sandbox
from tests.support.tree import write_package

WRITE = call("write_file", path="note.txt", content="hello")
DRAFT = "https://agent-plugins.org/schemas/1.1.0/{}.schema.json"


def results(messages):
    return [each["result"] for each in tool_calls(messages)]


@pytest.mark.parametrize("capability", ["Plugins", "Catalogue"])
def test_a_skills_disallowed_tools_are_refused_until_the_next_prompt(model, capability):
    write_agent(capability, "MachineTools")
    write_package("ops", files={"skills/audit/SKILL.md": skill("audit", "disallowed-tools: [Write, Bash(rm *)]\n")})
    model.script(call("skill", skill="audit"), WRITE, call("compute_exec", command="ls; rm a"), "Done.")
    first = run().all_messages()
    assert ["the skill audit disallows it" in each for each in results(first)] == [False, True, True]
    model.script(WRITE, "Done.")
    assert "the skill audit disallows it" in splox("run", "/audit").stderr
    assert not Path("note.txt").exists()
    model.script(WRITE, "Done.")
    splox("run", "--continue", "Now write.")
    assert Path("note.txt").read_text() == "hello"


def test_a_model_starts_a_persons_skill_only_if_they_name_it(model):
    write_agent("Plugins")
    write_package("ops", files={"skills/deploy/SKILL.md": skill("deploy", "disable-model-invocation: yes\n")})
    read, refusal = call("skill", skill="deploy", file="SKILL.md"), "suggest that they type /deploy"
    for prompt, result in (("Is the deployment or deploy-docs slow?", refusal), ("Use Deploy.", "Do it.")):
        model.script(read, "Done.")
        assert result in splox("run", "--json", prompt).stdout

    write_agent("Plugins", {"Delegates": "Helper"})
    write_agent("Plugins", name="Helper")
    model.script(call("Helper", task="Use deploy."), read, "No.", "Done.")
    splox("run", "Finish up.")
    assert refusal in model.requests[-2].results[0]


@needs_sandbox
@pytest.mark.slow
def test_options_reach_hooks_and_skills(model, tmp_path):
    options = {"port": {}, "dry-run": {"default": True}, "key": {"sensitive": True, "default": "k"}}
    hooks = [
        {"command": "env | grep _OPTION_ | sort"},
        {"command": "echo", "args": ["args: ${user_config.port} $CLAUDE_PLUGIN_ROOT"]},
    ]
    manifest = {"name": "demo", "userConfig": options, "hooks": {"UserPromptSubmit": [{"hooks": hooks}]}}
    files = {CLAUDE: manifest, "skills/sail/SKILL.md": skill("sail", body="To ${user_config.port}.")}
    warnings = registry.install(write(tmp_path / "demo", files), lambda _: True, variables={"port": "Kiel"}).warnings
    assert [each for each in warnings if "option" in each or "variable" in each] == [
        f"{CLAUDE}: the option 'key' is sensitive, so only servers get it, as a stored secret"
    ]
    write_agent("Plugins", "CommandHooks")
    model.script("Done.")
    splox("run", "/sail")
    said = "\n".join(model.requests[0].said("user"))
    assert "CLAUDE_PLUGIN_OPTION_DRY_RUN=true\nCLAUDE_PLUGIN_OPTION_PORT=Kiel\n" in said
    assert "args: Kiel $CLAUDE_PLUGIN_ROOT" in said and "To Kiel." in said


@pytest.mark.slow
def test_a_plugin_of_the_draft_keeps_its_hooks_contract(model, workspace, tmp_path):
    script = '#!/bin/sh\ncat >> "$PLUGIN_DATA/events"\ntest -f plugin.json && echo "$1"\n'

    def saying(**reply):
        return [{"command": "./hooks/say", "args": [json.dumps(reply)]}]

    hooks = {
        "SessionStart": saying(additional_context="Mind ${PLUGIN_ROOT}."),
        "tool.before": saying(decision="deny", reason="Not now."),
        "Shutdown": saying(),
    }
    files = {
        "plugin.json": {"$schema": DRAFT.format("plugin"), "name": "demo", "displayName": "Demo", "icon": "./a.png"},
        "hooks.json": {"$schema": DRAFT.format("hooks"), "hooks": hooks},
        "hooks/say": script,
    }
    (write(tmp_path / "demo", files) / "hooks/say").chmod(0o755)
    (report,) = convert(tmp_path / "demo", current().tree / "packages").plugins
    assert [*map(str, report.left_behind)] == ["hooks.json: the event 'Shutdown' has no counterpart"]
    package = current().package("demo")
    assert package.plugin.manifest.extensions["org.agent-plugins"] == {"displayName": "Demo", "icon": "./a.png"}
    write_agent("MachineTools", "CommandHooks")
    model.script(WRITE, "Done.")
    result = run()
    assert "Not now." in results(result.all_messages())[0]
    assert "Mind ${PLUGIN_ROOT}." in "".join(model.requests[0].said("user"))
    start, before = map(json.loads, (current().data_dir(package) / "events").read_text().splitlines())
    assert start == {"hook_event_name": "SessionStart", "session_id": result.conversation_id, "cwd": str(workspace)}
    operations = [{"kind": "write", "path": str(workspace / "note.txt")}]
    assert before["hook_event_name"] == "tool.before"
    assert before["tool_profile"] == {"name": "file.modify", "input": {"operations": operations}}


@pytest.mark.parametrize(
    ("event", "ended", "block", "fails"),
    [
        ("Stop", Exit(0, '{"decision": "continue", "reason": "Test it."}', ""), "Test it.", False),
        ("PreToolUse", Exit(0, '{"decision": "allow"}', ""), None, False),
        ("PreToolUse", Exit(2, "", "no"), None, True),
        ("SessionStart", Exit(0, "plain", ""), None, True),
    ],
)
def test_the_drafts_answers(event, ended, block, fails):
    answer = portable_answer(event, ended)
    assert (answer.block, bool(answer.error), answer.context) == (block, fails, None)
