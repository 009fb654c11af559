import os
import subprocess

import pytest
import yaml

from tests.agent_plugins_core.convert.sources import CLAUDE, CODEX, CURSOR, Converted

HOOKS = "io.splox/command-hooks.json"
ALL = ["compute_exec", "read_file", "write_file", "edit_file", "search_files"]


def agent(result, name):
    return yaml.safe_load(result.files[f"io.splox/agents/{name}.yaml"])


def command(text, **rest):
    return {"type": "command", "command": text, **rest}


@pytest.mark.parametrize("milliseconds", [4500, 4500.0])
def test_geminis_timeouts_become_seconds(tmp_path, milliseconds):
    hooks = {"hooks": {"AfterAgent": [{"hooks": [{"command": "ls", "timeout": milliseconds}]}]}}
    result = Converted(tmp_path, {"gemini-extension.json": {"name": "demo"}, "hooks/hooks.json": hooks})
    assert result.json("io.splox/command-hooks.json")["hooks"]["Stop"][0]["hooks"][0]["timeout"] == 5


def test_a_hook_knows_the_project_by_claude_codes_name(tmp_path):
    hooks = {"hooks": {"Stop": [{"hooks": [{"command": "ls ${workspacePath} $GEMINI_PROJECT_DIR"}]}]}}
    [group] = Converted(tmp_path, {"hooks/hooks.json": hooks}).json("io.splox/command-hooks.json")["hooks"]["Stop"]
    assert group["hooks"][0]["command"] == "ls ${CLAUDE_PROJECT_DIR} $CLAUDE_PROJECT_DIR"


def test_an_agent_becomes_an_agent_file(tmp_path):
    text = (
        "---\nname: Code Reviewer\ndescription: Reviews.\ntools: Read, Grep, WebFetch\nmodel: opus\n---\n\nA {{b}}\nC\n"
    )
    result = Converted(tmp_path, {"agents/review.md": text})
    assert result.files["io.splox/agents/code-reviewer.yaml"].decode() == (
        "name: Code Reviewer\n"
        "description: Reviews.\n"
        "model: splox:default\n"
        "capabilities:\n"
        "  - Gateway\n"
        "  - MachineTools:\n"
        "      include:\n"
        "        - read_file\n"
        "        - search_files\n"
        "instructions: |-\n"
        "  A {{b}}\n"
        "  C\n"
    )
    assert "agents/review.md" not in result.files
    assert "WebFetch" in result.left_behind
    assert "model (opus)" in result.left_behind


@pytest.mark.parametrize(
    ("fields", "plugins", "tools"),
    [
        ("", True, ALL),
        ("tools: ['*']", True, ALL),
        ("tools: []", False, []),
        ("readonly: true", True, ["read_file", "search_files"]),
        ("disallowedTools: Write, Edit", True, ["compute_exec", "read_file", "search_files"]),
        ("tools: Bash(git add:*), Edit", False, ["compute_exec", "edit_file"]),
        ("tools: [mcp__crm__find]", True, []),
        ("tools: [read, edit, Upgrade/get_state]", True, ["read_file", "write_file", "edit_file"]),
        ("tools: [search/codebase, web/fetch]", False, ["search_files"]),
        ("tools:\n  bash: false", True, ALL[1:]),
        ("tools: {'*': false, read: true}", False, ["read_file"]),
        ("readonly: 'true'", True, ["read_file", "search_files"]),
    ],
)
def test_an_agent_gets_the_tools_that_it_had(tmp_path, fields, plugins, tools):
    result = Converted(tmp_path, {"agents/a.md": f"---\nname: a\ndescription: d\n{fields}\n---\nGo."})
    machine_tools = [{"MachineTools": {"include": tools}}] if tools else []
    assert agent(result, "a")["capabilities"] == ["Gateway", *["Plugins"] * plugins, *machine_tools]


def test_a_denial_that_takes_more_than_it_names_is_listed(tmp_path):
    result = Converted(tmp_path, {"agents/a.md": "---\ndisallowedTools: Bash(rm *), mcp__crm__drop, Write\n---\nGo."})
    assert result.left_behind.endswith("or all skills and servers, in place of: Bash(rm *), mcp__crm__drop")


def test_irregular_agents(tmp_path):
    description = 'Use when: asked. Examples:\n\n<example>\nContext: x\nuser: "y"\n</example>\n<example>\nuser: "z"'
    result = Converted(
        tmp_path,
        {
            "agents/plain.agent.md": "You plan.\n",
            "agents/runaway.md": f"---\nname: runaway\ndescription: {description}\ntools: Read\n---\nGo.",
            "agents/sub/twin.md": "---\nname: runaway\ndescription: d\n---\nGo.",
            "agents/up.md": "---\ndescription: d\nmcp-servers:\n  Up:\n    type: local\n    command: dnx\n---\nGo.",
            "agents/README.md": "About.",
            "agents/empty.md": "",
        },
    )
    assert set(result.report.agents) == {"plain", "runaway", "runaway-2", "up"}
    assert agent(result, "plain")["description"] == "You plan."
    assert agent(result, "runaway")["description"] == description
    assert agent(result, "runaway")["capabilities"] == ["Gateway", {"MachineTools": {"include": ["read_file"]}}]
    assert agent(result, "runaway-2")["name"] == "runaway-2"
    assert result.plugin.servers["Up"].command == "dnx"


def test_claude_codes_hooks_carry_over_as_they_are(tmp_path):
    group = {"matcher": "Edit|Write", "hooks": [command('sh "${CLAUDE_PLUGIN_ROOT}/hooks/a.sh"', timeout=5)]}
    hooks = {"description": "Checks.", "hooks": {"PostToolUse": [group]}}
    manifest = {"name": "demo", "hooks": "./hooks/hooks.json"}
    result = Converted(tmp_path, {CLAUDE: manifest, "hooks/hooks.json": hooks, "hooks/a.sh": ""})
    assert result.json(HOOKS) == hooks
    assert set(result.files) == {"plugin.json", HOOKS, "hooks/a.sh"}
    assert result.left_behind == ""


def test_cursors_hooks_take_claude_codes_shape(tmp_path):
    hooks = {
        "stop": [{"command": "bun ${CURSOR_PLUGIN_ROOT}/a.ts", "loop_limit": 3}],
        "beforeShellExecution": [{"command": "./hooks/guard src/main.py"}],
        "preToolUse": [{"command": "a", "matcher": "Shell|Read"}, {"type": "prompt", "prompt": "Safe?"}],
        "afterAgentThought": [{"command": "b"}],
    }
    files = {CURSOR: {"name": "demo"}, "hooks/hooks.json": {"version": 1, "hooks": hooks}, "hooks/guard": ""}
    result = Converted(tmp_path, files)
    assert result.json(HOOKS)["hooks"] == {
        "Stop": [{"hooks": [command("bun ${PLUGIN_ROOT}/a.ts")]}],
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [command('"${PLUGIN_ROOT}/hooks/guard" src/main.py')]},
            {"matcher": "Bash|Read", "hooks": [command("a")]},
        ],
    }
    for listed in ("loop_limit", "'prompt'", "afterAgentThought", "stdin"):
        assert listed in result.left_behind
    assert result.json("com.cursor/hooks/hooks.json")["hooks"] == hooks


def test_a_copilot_hook_runs_from_any_folder(tmp_path):
    hook = {"type": "command", "bash": "sh scripts/a.sh", "cwd": "sub dir", "timeoutSec": 9}
    hook["env"] = {"A": "it's", "B": '$WHO "$(id)" `id` $1'}
    result = Converted(
        tmp_path / "with space",
        {
            "plugin.json": {"name": "demo", "hooks": "hooks.json"},
            "hooks.json": {"version": 1, "hooks": {"PostToolUse": [hook]}},
            "scripts/a.sh": 'echo "$A $B in ${PWD##*/}"',
        },
    )
    [[handler]] = [group["hooks"] for group in result.json(HOOKS)["hooks"]["PostToolUse"]]
    (tmp_path / "sub dir").mkdir()
    env = {**os.environ, "PLUGIN_ROOT": str(result.path), "WHO": "me"}
    printed = subprocess.check_output(["sh", "-c", handler["command"]], cwd=tmp_path, env=env, text=True)
    assert printed == """it's me "$(id)" `id` $1 in sub dir\n"""
    assert handler["timeout"] == 9


def test_hooks_written_for_several_clients_run_once(tmp_path):
    ours = {"SessionStart": [{"hooks": [command("a")]}]}
    result = Converted(
        tmp_path,
        {
            CLAUDE: {"name": "demo"},
            CODEX: {"name": "demo", "hooks": {}},
            CURSOR: {"name": "demo", "hooks": "./hooks/cursor.json"},
            "hooks/hooks.json": {"hooks": ours},
            "hooks/cursor.json": {"hooks": {"sessionStart": [{"command": "b"}]}},
        },
    )
    assert result.json(HOOKS) == {"hooks": ours}
    assert "hooks/cursor.json: these hooks are not converted" in result.left_behind


def test_inline_hooks(tmp_path):
    hooks = {"Stop": [{"hooks": [command("a")]}]}
    assert Converted(tmp_path, {CLAUDE: {"name": "demo", "hooks": hooks}}).json(HOOKS) == {"hooks": hooks}


def test_a_matcher_takes_claude_codes_names_or_is_listed(tmp_path):
    matchers = {"bash|edit": "Bash|Edit", "^(write_file|replace)$": "^(Write|Edit)$", "(create|drop)_.*": None}
    hooks = {"hooks": {"preToolUse": [{"bash": "a", "matcher": matcher} for matcher in matchers]}}
    result = Converted(tmp_path, {"plugin.json": {"name": "demo"}, "hooks.json": hooks})
    groups = result.json(HOOKS)["hooks"]["PreToolUse"]
    assert [group["matcher"] for group in groups] == [ours or theirs for theirs, ours in matchers.items()]
    assert [repr(matcher) in result.left_behind for matcher in matchers] == [False, False, True]


def test_a_hook_without_a_shell_loses_nothing_unlisted(tmp_path):
    hooks = {"Stop": [{"hooks": [command("a", args=[True], env={"A": "1"}, cwd="b")]}]}
    result = Converted(tmp_path, {"hooks/hooks.json": {"hooks": hooks}})
    assert result.json(HOOKS)["hooks"] == {"Stop": [{"hooks": [command("a", args=["true"])]}]}
    assert result.left_behind.endswith("without a counterpart: env, cwd")


def test_a_file_that_a_hooks_script_reads_stays(tmp_path):
    script = f'cat "$CLAUDE_PLUGIN_ROOT/agents/a.md" "${{CLAUDE_PLUGIN_ROOT}}"/{CLAUDE} $PLUGIN_ROOT/.mcp.json'
    files = {"agents/a.md": "Go.", "agents/b.md": "Go.", "hooks/start.sh": script, ".mcp.json": {"s": {"command": "x"}}}
    result = Converted(tmp_path, files)
    assert ".mcp.json" not in result.files
    assert result.left_behind.startswith(".mcp.json: not copied, though hooks/start.sh names it")
    assert [name in result.files for name in (CLAUDE, "agents/a.md", "agents/b.md")] == [True, True, False]
