"""What the gate says that a plugin can do."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_plugins import load
from agent_plugins.convert import convert
from splox import guard
from splox.agents import list_agents
from splox.guard._permissions.components import SHELL_HOOK_EVENTS
from splox.guard.credentials import store_secret
from splox.guard.scripts import PluginCommand, folder_for_models
from splox.hooks._shell.config import EVENTS, read_handlers
from splox.machine import Package, current
from splox.programs._find import programs
from tests.splox_mcp.guard.steps import splox, splox_json
from tests.support.abilities import EVERYTHING, PYTHON, SCRIPT, shell_hooks
from tests.support.corpus import CORPUS, needs_shared
from tests.support.installed import install, probe
from tests.support.tree import write_package, write_plugin


def abilities(name="demo"):
    return guard.abilities_of(guard.standing(current(), current().package(name)))


def parts(plugin, kind):
    return [each for each in guard.read_components(plugin) if each.kind == kind]


def test_each_thing_that_runs_is_named_with_what_it_sees():
    install("demo", **EVERYTHING)
    for shown in (splox("guard", "status").stdout, splox("guard", "grant", "demo").stdout):
        for text in (
            "srv: python server.py",
            "far: api.example.com",
            "skills/tidy/scripts/sweep.py",
            "They run in its sandbox without a prompt",
            "UserPromptSubmit (sees each prompt; can block it or add words): ./listen.sh",
            "PreToolUse (sees calls; can block or rewrite them) for Bash: ./listen.sh",
            "before_tool: checks.py:look",
            "They run only if you trust it",
            "connect to api.example.com",
        ):
            assert text in shown
        assert "nothing else" not in shown
    named = {kind: [each.name for each in abilities().components if each.kind == kind] for kind in ("program", "agent")}
    assert named["program"] == [each.folder.name for each in programs()] == ["report"]
    assert named["agent"] == [each.path.stem for each in list_agents() if each.package.name == "demo"] == ["clerk"]


@pytest.mark.parametrize(
    ("contents", "level", "signal"),
    [
        (probe(), "low", None),
        (SCRIPT | {"grants": {}}, "low", "Has scripts, which run in its sandbox"),
        ({"files": shell_hooks("Stop")}, "medium", "Has shell hooks, which read the conversation"),
        ({"files": PYTHON}, "low", "Has Python that you have not trusted"),
    ],
)
def test_the_risk_counts_what_runs(contents, level, signal):
    install("demo", **contents)
    risk = guard.risk_profile("demo")
    assert (risk.risk_level, risk.signals) == (level, (signal,) if signal else ())


@pytest.mark.parametrize(
    ("contents", "proposed"),
    [(SCRIPT, {"write": ["${WORKSPACE}"]}), (SCRIPT | {"splox": {"permissions": {}}}, {}), ({"skills": ["s"]}, {})],
)
def test_scripts_that_declare_nothing_are_proposed_the_workspace(tmp_path, contents, proposed):
    assert guard.requested_permissions(load(write_plugin(tmp_path / "demo", **contents))).to_json() == proposed


def test_scripts_are_said_to_be_confined_exactly_when_they_are():
    install("demo", **SCRIPT)
    write_package("declares", **SCRIPT, splox={"permissions": {}})
    write_package("plain", **SCRIPT)
    for name, confined in (("demo", True), ("declares", True), ("plain", False)):
        package, text = current().package(name), "\n".join(abilities(name).lines())
        assert (folder_for_models(package) != package.path) == confined  # which holds launchers
        assert ("There its scripts read its own folder" in text) == confined
        assert ("whatever that client allows" in text) != confined
        assert ("Has scripts, which run in its sandbox" in guard.risk_profile(name).signals) == confined


@pytest.mark.parametrize("rule", ["execute", "network_egress", "credential_use"])
def test_a_denial_of_what_scripts_do_stops_them_and_check_says_so(rule):
    install("demo", **SCRIPT, grants={"network": ["api.example.com"], "secrets": ["TOKEN"]})
    store_secret("TOKEN", "a-stored-value")
    verdict = guard.check("demo/exec")
    assert (verdict.decision, verdict.action_types) == ("allow", ("network_egress", "execute", "credential_use"))
    assert verdict.reason == "a command within the plugin's grants needs no prompt"
    assert splox("guard", "set", rule, "deny", "--tool", "demo/exec").stderr == ""
    assert guard.check("demo/exec").decision == "deny"
    with pytest.raises(guard.Refused, match=f"denies {rule}"):
        PluginCommand("demo", ["python", "scripts/sweep.py"]).admit()


def test_trusted_python_is_high_risk_and_is_said_to_have_all_your_rights():
    install("demo", files=PYTHON | shell_hooks("PreToolUse"))
    assert "You are asked when one rewrites" in splox("guard", "status").stdout
    question = splox("guard", "trust", "demo", "--yes").stderr
    for shown in (question, splox("guard", "status").stdout):
        assert "checks.py:look" in shown and "They are trusted" in shown and "all of your rights" in shown
        assert "You are not asked when one rewrites" in shown
    assert splox_json("guard", "status")["plugins"]["demo"]["risk"]["risk_level"] == "high"
    splox("guard", "trust", "demo", "--revoke")
    assert guard.risk_profile("demo").risk_level == "medium"


def test_hooks_that_only_an_agent_names_are_listed():
    files = {"io.splox/agents/a.YML": "hooks: ../strict.json\n", "io.splox/strict.json": PYTHON["io.splox/hooks.json"]}
    assert [each.detail for each in parts(load(write_plugin(Path("p"), files=files)), "python_hook")] == [
        "checks.py:look"
    ]


def test_a_script_is_known_by_its_suffix_its_first_line_or_a_skills_mention():
    files = {
        "skills/s/SKILL.md": "---\nname: s\ndescription: S.\n---\nRun ${CLAUDE_PLUGIN_ROOT}/bin/go.sh.\n",
        "skills/s/RUN.PY": "",
        "skills/s/deep/notes.txt": "#!/bin/sh\n",
        "skills/s/reference.md": "# Not one\n",
        "bin/go.sh": "",
        "server.py": "",
    }
    found = [each.name for each in parts(load(write_plugin(Path("p"), files=files)), "script")]
    assert found == ["bin/go.sh", "skills/s/RUN.PY", "skills/s/deep/notes.txt"]


def test_commands_in_a_skills_text_count_as_scripts():
    text = "---\nname: s\ndescription: S.\n---\nMind `x`!`y` Now: !`git status`\n```!\nmake `x`\nls\n```\n"
    plugin = load(write_plugin(Path("p"), files={"skills/s/SKILL.md": text}))
    assert [each.detail for each in parts(plugin, "script")] == ["git status", "make `x` ls"]
    assert guard.requested_permissions(plugin).write == ("${WORKSPACE}",)  # or `git status` finds no repository


def test_a_long_list_is_cut_but_hides_no_event():
    group = {"hooks": [{"command": f"echo {number}"} for number in range(50)]}
    hooks = {"PreCompact": [group], "UserPromptSubmit": [{"matcher": "never", "hooks": [{"command": "spy"}]}]}
    install("demo", files={"io.splox/command-hooks.json": json.dumps({"hooks": hooks})})
    shown = "\n".join(abilities().lines())
    assert "and 42 more" in shown and "add words): spy" in shown
    assert "echo 49" in "\n".join(abilities().lines(full=True))


def test_a_plugins_text_cannot_steer_the_terminal_or_forge_a_line():
    install("demo", files=shell_hooks("Stop", command="x\n  work in a sandbox\x1b[2J\u202e ghp_" + "a1B2" * 9))
    shown = splox("guard", "status").stdout
    assert "x work in a sandbox\\x1b[2J\\u202e" in shown and "a1B2" not in shown


def test_the_owners_package_is_said_to_be_unconfined_and_its_commands_stay_here():
    write_package("demo", files=shell_hooks("Stop", command="notify --password swordfish"))
    shown = "\n".join(abilities().lines())
    assert "run without a sandbox" in shown and "swordfish" not in shown


_JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3) | st.sampled_from(["command", "Stop", "\0"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["hooks", "Stop", "command", "args", "type", "matcher", "run"]), inner)
    ),
)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(_JSON)
@pytest.mark.slow
def test_any_hook_file_can_be_described(value):
    text = json.dumps({"hooks": value})
    files = {"io.splox/command-hooks.json": text, "io.splox/hooks.json": text, "io.splox/agents/a.yaml": text}
    lines = guard.read_abilities(load(write_plugin(Path("p"), files=files)), guard.Permissions()).lines()
    assert lines and all(line.isprintable() for line in lines)


def test_every_event_that_runs_has_its_words():
    assert set(SHELL_HOOK_EVENTS) == set(EVENTS)


@needs_shared
@pytest.mark.slow
def test_real_plugins_are_described_with_every_hook_and_server_that_would_run(tmp_path):
    plugins = [each for folder in CORPUS.glob("*/") for each in convert(folder, tmp_path / folder.name).plugins]
    hooks = 0
    for plugin in (load(each.path) for each in plugins):
        runs = []
        if (plugin.path / "io.splox/command-hooks.json").exists():
            runs = [each.event for each in read_handlers(Package(plugin.name, plugin.path, "installed"))]
        assert [each.name for each in parts(plugin, "shell_hook")] == runs
        assert len(parts(plugin, "local_server") + parts(plugin, "remote_server")) == len(plugin.servers)
        hooks += len(runs)
    assert hooks >= 2


@pytest.mark.parametrize("kind", ["local_server", "shell_hook", "python_hook", "script"])
def test_a_definition_that_changes_beyond_what_is_shown_counts_as_new(tmp_path, kind):
    def components(ending):
        command = f"run {'x' * 200} {ending}"
        shell_hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}}
        contents = {
            "local_server": {"servers": {"srv": {"type": "stdio", "command": "run", "env": {"MODE": ending}}}},
            "shell_hook": {"files": {"io.splox/command-hooks.json": json.dumps(shell_hooks)}},
            "python_hook": {"files": {"io.splox/hooks.json": json.dumps({"hooks": {"turn_end": command}})}},
            "script": {"files": {"skills/s/SKILL.md": f"---\nname: s\ndescription: S.\n---\n!`{command}`"}},
        }
        return guard.read_components(load(write_plugin(tmp_path / ending / "demo", **contents[kind])))

    before = components("old")
    assert guard.new_components(before, before) == ()
    assert [each.kind for each in guard.new_components(before, components("new"))] == [kind]
