import json
import shutil
import stat
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from agent_plugins.documents import read_frontmatter, read_yaml
from splox import guard
from splox.guard.sandbox import Support
from splox.machine import current
from splox.plugins._export import jsonc as _jsonc
from splox.plugins._proxy.commands import MAX_SECONDS
from splox.plugins._proxy.selection import Selection
from splox.plugins.clients import Export, refresh_skills, remembered
from tests.splox_mcp.guard.steps import splox, splox_json, starts
from tests.support.installed import install, probe
from tests.support.manual import sample, type_in
from tests.support.sandbox import needs_sandbox, pretend_support
from tests.support.tree import write_package, write_plugin

SAMPLES = Path(__file__).with_name("samples")
CODE = "Library/Application Support" if sys.platform == "darwin" else ".config"
PLACES = {
    "claude-code": (".claude.json", ".mcp.json", "mcpServers", ".claude/skills"),
    "codex": (".codex/config.toml", ".codex/config.toml", "mcp_servers", ".agents/skills"),
    "copilot": (".copilot/mcp-config.json", ".mcp.json", "mcpServers", ".agents/skills"),
    "cursor": (".cursor/mcp.json", ".cursor/mcp.json", "mcpServers", ".agents/skills"),
    "gemini": (".gemini/settings.json", ".gemini/settings.json", "mcpServers", ".agents/skills"),
    "opencode": (".config/opencode/opencode.json", "opencode.json", "mcp", ".agents/skills"),
    "vscode": (f"{CODE}/Code/User/mcp.json", ".vscode/mcp.json", "servers", ".agents/skills"),
}
JSONC = """\
// My settings
{
\t"theme": "a // b /* c */ ü,]", /* kept */
\t"size": 1.50,
\t"mcpServers": {
\t\t"other": {"command": "x", "args": ["a",],} // the last one
\t},
}
"""
TOML = """\
# My settings
model = "a # b"   # kept

[mcp_servers.other]
command = 'x'  # the last one

[profiles.fast]
size = 1.50
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    for name in ("XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME"):
        monkeypatch.delenv(name, raising=False)
    write_package("own", skills=["tides"])
    return tmp_path / "me"


def export(client, *flags):
    return splox_json("plugin", "export", "--client", client, *flags)


def saved(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def read(path):
    text = path.read_text(encoding="utf-8-sig")
    return tomllib.loads(text) if path.suffix == ".toml" else _jsonc.parse(text, path).data


@pytest.mark.parametrize("client", PLACES)
@pytest.mark.parametrize("in_project", [False, True])
def test_each_client_gets_the_server_and_the_skills_where_it_looks(client, in_project, home, workspace):
    *files, table, skills = PLACES[client]
    root, flags = (workspace, ["--project"]) if in_project else (home, [])
    assert export(client, *flags)["changed"]
    entry = read(root / files[in_project])[table]["splox"]
    command = entry["command"] if client == "opencode" else [entry["command"], *entry["args"]]
    assert command[:8] == [sys.executable, "-P", "-m", "splox.cli", "mcp", "serve", "--client", client]
    skills_flag = "--no-own-skills" if client in ("copilot", "cursor", "vscode") else "--no-skills"
    assert command[8:] == [skills_flag, *["--workspace", str(workspace)] * in_project]
    assert entry["environment" if client == "opencode" else "env"]["SPLOX_HOME"] == str(current().home)
    assert "Do tides." in (root / skills / "tides/SKILL.md").read_text()
    assert not export(client, *flags)["changed"]
    assert export(client, *flags, "--remove")["unlinked"] == ["tides"]
    assert not read(root / files[in_project]).get(table)


@needs_sandbox
@pytest.mark.anyio
@pytest.mark.slow
async def test_the_exported_entry_starts_a_working_server(workspace):
    install("demo", **probe(), grants={"read": ["${WORKSPACE}"]})
    (workspace / "click.py").write_text("raise SystemExit('a module of the project was imported')")
    export("cursor", "--project", "--skills", "serve")
    entry = read(workspace / ".cursor/mcp.json")["mcpServers"]["splox"]
    async with Client(StdioServerParameters(**entry, cwd=workspace), mode="legacy") as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["demo__probe", "skill"]
        result = await client.call_tool("demo__probe", {"read": str(workspace / "click.py")})
    assert not result.is_error
    assert not (workspace / ".agents").exists()


@pytest.mark.parametrize(("client", "text"), [("gemini", JSONC), ("codex", TOML)], ids=["jsonc", "toml"])
@pytest.mark.parametrize(
    "saved_as", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"]
)
def test_all_else_in_the_file_is_kept(client, text, saved_as, home):
    path = home / PLACES[client][0]
    real = saved(home / "dotfiles" / path.name, saved_as(text))
    real.chmod(0o600)
    path.parent.mkdir()
    path.symlink_to(real)
    before = read(path)
    export(client)
    after, written = read(path), real.read_bytes().decode()
    assert after[PLACES[client][2]].pop("splox")
    assert after == before
    assert all(line.partition(" // the")[0] in written for line in saved_as(text).splitlines())
    assert written == saved_as(written.removeprefix("\ufeff").replace("\r\n", "\n"))
    export(client, "--remove")
    assert real.read_bytes().decode() == saved_as(text)
    assert (path.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, 0o600)


@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("gemini", ""),
        ("gemini", "// nothing yet"),
        ("gemini", '{"mcpServers":null}'),
        ("gemini", '{"mcpServers": { // none\n}}'),
        ("codex", 'model = "x"'),
        ("codex", 'mcp_servers = { other = { command = "x" } }\n'),
        ("codex", 'mcp_servers.other.command = "x"\nmodel = "y"\n'),
        ("codex", '[mcp_servers.a]\ncommand = "x"\n[b]\nc = nan\n[mcp_servers.d]\ncommand = "y"\n'),
    ],
)
def test_other_layouts_take_the_entry_too(client, text, home):
    path = saved(home / PLACES[client][0], text)
    export(client)
    assert read(path)[PLACES[client][2]]["splox"]["command"] == sys.executable
    export(client, "--search")
    assert "--search" in read(path)[PLACES[client][2]]["splox"]["args"]
    export(client, "--remove")
    assert "splox" not in path.read_text()


def test_a_table_that_was_added_later_keeps_its_comment(home):
    export("codex")
    path, later = home / ".codex/config.toml", "\n# Mine\n[profiles.slow]\nsize = 2\n"
    saved(path, path.read_text() + later)
    export("codex", "--search")
    assert path.read_text().endswith(later)
    export("codex", "--remove")
    assert path.read_text() == later


def test_exporting_again_keeps_what_the_person_added_to_the_entry(home, monkeypatch):
    entry = '{"type": "local", "enabled": false, // for now\n"command": ["mcp", "serve"], "environment": {"A": "b"}}'
    path = saved(home / ".config/opencode/opencode.jsonc", f'{{"mcp": {{"splox": {entry}}}}}')
    monkeypatch.setenv("SPLOX_GUARD_STRICT", "1")
    export("opencode", "--search")
    entry = read(path)["mcp"]["splox"]
    assert (entry["enabled"], entry["command"][-1], entry["environment"]["A"]) == (False, "--search", "b")
    assert entry["environment"]["SPLOX_GUARD_STRICT"] == "true"
    assert "// for now" in path.read_text()
    assert not path.with_suffix(".json").exists()


@pytest.mark.parametrize(
    ("client", "text", "cause"),
    [
        ("gemini", '{\n"a": 1\n"b": 2}', "settings.json:3: invalid JSON"),
        ("gemini", '{"a": 1 /* open', "invalid JSON"),
        ("gemini", "[]", "content must be an object"),
        ("gemini", '{"mcpServers": []}', "mcpServers must be an object"),
        ("gemini", '{"mcpServers": {"splox": {"url": "https://example.com"}}}', "another server named 'splox'"),
        ("codex", "a = 1\nb =\n", "not valid TOML: Invalid value (at line 2"),
    ],
)
def test_a_file_that_cannot_take_it_is_left_alone(client, text, cause, home):
    path = saved(home / PLACES[client][0], text)
    assert cause in splox("plugin", "export", "--client", client, code=2).stderr
    assert path.read_text() == text
    assert not (home / ".agents").exists()


@pytest.mark.anyio
@pytest.mark.slow
async def test_an_installed_skill_is_served_to_a_client_that_is_not_known_to_follow_its_link(home, workspace):
    plugin = install("demo", skills=["sails"])
    export("cursor", "--skills", "link")
    report = export("cursor", "--skills", "auto")
    assert (report["linked"], report["unlinked"]) == (["tides"], ["sails"])
    entry = read(home / ".cursor/mcp.json")["mcpServers"]["splox"]
    async with Client(StdioServerParameters(**entry, cwd=workspace), mode="legacy") as client:
        (tool,) = (await client.list_tools()).tools
        assert tool.description.endswith("follow it:\n- sails: About sails.")
        assert tool.meta == {"anthropic/alwaysLoad": True}
        assert (await client.call_tool("skill", {"skill": "sails"})).content[0].text == "Do sails."
        (plugin / "skills/sails/SKILL.md").write_text("---\nname: sails\ndescription: x\n---\nEdited.")
        assert (await client.call_tool("skill", {"skill": "sails"})).is_error


def test_links_follow_the_tree_and_never_replace_the_persons_own(home):
    folder = home / ".agents/skills"
    saved(folder / "knots/SKILL.md", "mine")
    (folder / "elsewhere").symlink_to(home / "gone")
    plugin = install("demo", skills=["knots", "sails", "tides"])
    warnings = splox("plugin", "export", "--client", "codex", "--skills", "link").stderr
    assert "knots of demo is not linked" in warnings
    assert "tides of demo is not linked" in warnings
    shutil.rmtree(current().tree / "packages/own")
    assert export("codex", "--skills", "link")["linked"] == ["sails", "tides"]
    assert (folder / "tides").readlink() == guard.tree_state(current()) / "skills/demo/skills/tides"
    (plugin / "added").touch()
    assert export("codex", "--skills", "link")["unlinked"] == ["sails", "tides"]
    assert sorted(path.name for path in folder.iterdir()) == ["elsewhere", "knots"]


def test_a_link_that_the_person_made_to_a_skill_of_the_tree_stays(home):
    plugin, folder = install("demo", skills=["sails", "oars"]), home / ".agents/skills"
    saved(home / ".codex/config.toml", '[mcp_servers.splox]\ncommand = "splox"\nargs = ["mcp", "serve"]\n')
    folder.mkdir(parents=True)
    mine = {"tides": current().tree / "packages/own/skills/tides", "sails": plugin / "skills/sails"}
    for name, target in mine.items():
        (folder / name).symlink_to(target)
    told = splox("plugin", "export", "--client", "codex").stderr
    assert "sails has that name. Delete that link" in told and "tides" not in told
    assert export("codex", "--skills", "serve")["unlinked"] == ["oars"]
    export("codex", "--remove")
    assert {path.name: path.readlink() for path in folder.iterdir()} == mine


@pytest.mark.parametrize("client", ["codex", "gemini"])
def test_the_links_of_the_first_release_are_taken_over(client, home):
    plugin, folder = install("demo", skills=["sails"]), home / ".agents/skills"
    saved(home / ".codex/config.toml", '[mcp_servers.splox]\nargs = ["-P", "-m", "splox.cli", "mcp", "serve"]\n')
    folder.mkdir(parents=True)
    (folder / "tides").symlink_to(current().tree / "packages/own/skills/tides")
    (folder / "sails").symlink_to(plugin / "skills/sails")
    assert export(client)["linked"] == ["sails", "tides"]
    assert (folder / "sails").readlink().is_relative_to(current().home)
    assert export(client, "--remove")["unlinked"] == ["sails", "tides"]


def test_links_follow_a_tree_that_was_moved(home, monkeypatch, tmp_path):
    export("codex")
    monkeypatch.setenv("SPLOX_TREE_DIR", str(current().tree.rename(tmp_path / "moved")))
    assert export("codex")["linked"] == ["tides"]
    assert (home / ".agents/skills/tides/SKILL.md").is_file()


def test_a_removal_leaves_the_entry_and_the_links_that_another_client_shares(workspace):
    (workspace / ".agents/skills").mkdir(parents=True)
    (workspace / ".claude").symlink_to(".agents")
    export("claude-code", "--project", "--search")
    arguments = read(workspace / ".mcp.json")["mcpServers"]["splox"]["args"]
    export("copilot", "--project")
    for _ in range(2):
        told = splox("plugin", "export", "--client", "copilot", "--project", "--remove").stdout
        assert "until the export to claude-code is removed too" in told
        assert (read(workspace / ".mcp.json")["mcpServers"]["splox"]["args"], linked(workspace)) == (
            arguments,
            ["tides"],
        )
    export("claude-code", "--project", "--remove")
    assert (read(workspace / ".mcp.json")["mcpServers"], linked(workspace)) == ({}, [])


def test_a_clients_own_variable_moves_its_files_and_a_projects_link_does_not(home, workspace, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "{work}"))
    report = export("Claude-Code")
    assert (report["settings"], report["skills_folder"]) == (f"{home}/{{work}}/.claude.json", f"{home}/{{work}}/skills")
    (workspace / ".mcp.json").symlink_to(report["settings"])
    assert "leads out" in splox("plugin", "export", "--client", "claude-code", "--project", ".", code=2).stderr


def test_the_links_of_each_profile_of_a_client_follow_the_tree(home, monkeypatch):
    export("claude-code", "--skip-plugin", "own")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "work"))
    export("claude-code", "--plugin", "*")
    install("demo", skills=["sails"])
    refresh_skills()
    assert (linked(home, ".claude/skills"), linked(home, "work/skills")) == (["sails"], ["sails", "tides"])
    monkeypatch.delenv("CLAUDE_CONFIG_DIR")
    assert not export("claude-code")["changed"]
    assert stat.S_IMODE((home / ".claude.json").stat().st_mode) == 0o600


def test_a_pick_that_matches_nothing_is_named_at_the_export():
    told = splox("plugin", "export", "--client", "codex", "--skip-plugin", "onw", "--skip-tool", "own/drop").stderr
    assert "--skip-plugin 'onw' matches nothing" in told and "--skip-tool 'own/drop' matches nothing" in told


def test_an_export_does_not_silently_undo_another_choice(home):
    export("codex", "--skip-plugin", "own")
    before = (home / ".codex/config.toml").read_text()
    assert "Leave --project out" in splox("plugin", "export", "--client", "codex", "--project", home, code=2).stderr
    assert "everything" in splox("plugin", "export", "--client", "codex", "--remove", "--plugin", "own", code=2).stderr
    assert (home / ".codex/config.toml").read_text() == before
    assert "no longer hold: --skip-plugin=own" in splox("plugin", "export", "--client", "codex", "--plugin", "*").stderr
    export("claude-code", "--project")
    assert "claude-code reads" in splox("plugin", "export", "--client", "copilot", "--project").stderr


@needs_sandbox
def test_strict_mode_stays_in_the_server_and_the_hook_until_it_is_turned_off(home, monkeypatch):
    monkeypatch.setenv("SPLOX_GUARD_STRICT", "1")
    export("gemini", "--confine-shell")
    monkeypatch.delenv("SPLOX_GUARD_STRICT")
    assert not export("gemini")["changed"]
    monkeypatch.setenv("SPLOX_GUARD_STRICT", "off")
    export("gemini")
    settings = read(home / ".gemini/settings.json")
    assert settings["mcpServers"]["splox"]["env"]["SPLOX_GUARD_STRICT"] == "false"
    assert "SPLOX_GUARD_STRICT=false" in str(settings["hooks"])


def linked(home, folder=".agents/skills"):
    return sorted(path.name for path in (home / folder).glob("*"))


def test_an_entry_of_an_earlier_release_gets_the_waits_that_the_person_has_not_set(home):
    entry = '[mcp_servers.splox]\nargs = ["mcp", "serve"]\nstartup_timeout_sec = 60\ntool_timeout_sec = 5\n'
    path = saved(home / ".codex/config.toml", entry)
    export("codex")
    entry = read(path)["mcp_servers"]["splox"]
    assert (entry["required"], entry["startup_timeout_sec"], entry["tool_timeout_sec"]) == (True, 120, 5)


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini", "opencode"])
def test_a_client_waits_longer_for_a_call_than_the_gate_does(client, home):
    export(client)
    entry = read(home / PLACES[client][0])[PLACES[client][2]]["splox"]
    assert (entry.get("tool_timeout_sec") or entry["timeout"] / 1000) > MAX_SECONDS


@needs_sandbox
@pytest.mark.anyio
@pytest.mark.slow
async def test_the_first_listing_after_an_export_has_the_picked_tools_and_starts_no_server(home, workspace):
    install("demo", **probe("probe", "other"))
    export("cursor", "--tool", "demo/probe")
    entry = read(home / ".cursor/mcp.json")["mcpServers"]["splox"]
    async with Client(StdioServerParameters(**entry, cwd=workspace), mode="legacy") as client:
        assert starts() == 1
        assert [tool.name for tool in (await client.list_tools()).tools] == ["demo__probe"]
    assert starts() == 1


@pytest.mark.slow
def test_links_come_and_go_with_plugins_and_a_broken_seal_never_reaches_the_client(home, tmp_path, workspace):
    export("claude-code")
    export("codex", "--project")
    source = write_plugin(tmp_path / "demo", skills=["sails", "oars"])
    splox("plugin", "install", source, "--yes")
    assert linked(home, ".claude/skills") == linked(workspace) == ["oars", "sails", "tides"]

    shutil.rmtree(source / "skills/oars")
    write_plugin(source, skills=["masts"], files={"skills/sails/notes.md": "New"})
    splox("plugin", "update", "demo", "--yes")
    assert linked(workspace) == ["masts", "sails", "tides"]
    assert (workspace / ".agents/skills/sails/notes.md").read_text() == "New"

    (current().tree / "plugins/demo/skills/sails/notes.md").write_text("Edited")
    assert (workspace / ".agents/skills/sails/notes.md").read_text() == "New"
    refresh_skills()
    assert linked(workspace) == ["tides"]
    splox("plugin", "sync", "--yes")
    assert (workspace / ".agents/skills/sails/notes.md").read_text() == "New"

    export("codex", "--project", "--remove")
    splox("plugin", "remove", "demo", "--yes")
    assert (linked(home, ".claude/skills"), linked(workspace)) == (["tides"], [])


def test_a_refresh_does_not_bring_back_a_project_or_write_outside_one(home, tmp_path):
    gone, turned = tmp_path / "gone", tmp_path / "turned"
    for project in (gone, turned):
        project.mkdir()
        export("codex", "--project", project)
    shutil.rmtree(gone)
    shutil.rmtree(turned / ".agents")
    (turned / ".agents").symlink_to(home)
    refresh_skills()
    assert not gone.exists()
    assert not (home / "skills").exists()


def test_each_client_keeps_its_own_picks_until_they_are_given_again(home):
    install("demo", skills=["sails"])
    export("claude-code", "--plugin", "demo", "--skip-tool", "demo/drop_*", "--search")
    assert export("codex")["linked"] == ["sails", "tides"]
    assert not export("claude-code")["changed"]
    install("later", skills=["oars"])
    refresh_skills()
    assert (linked(home, ".claude/skills"), linked(home)) == (["sails"], ["oars", "sails", "tides"])
    flags = read(home / ".claude.json")["mcpServers"]["splox"]["args"]
    assert flags[-3:] == ["--search", "--plugin=demo", "--skip-tool=demo/drop_*"]
    assert export("claude-code", "--plugin", "*")["linked"] == ["oars", "sails", "tides"]


def test_a_shared_folder_keeps_the_links_of_another_client_and_says_so(home):
    install("demo", skills=["sails"])
    export("codex")
    warning = splox("plugin", "export", "--client", "gemini", "--plugin", "demo").stderr
    assert "gemini also sees the skills tides" in warning
    assert export("codex", "--remove")["unlinked"] == ["tides"]
    assert linked(home) == ["sails"]


def test_the_stored_exports_of_version_1_open_and_a_damaged_file_stops_no_install():
    path = saved(guard.tree_state(current()) / "exports.json", (SAMPLES / "exports-v1.json").read_text())
    picks = Selection(("crm",), ("git/git_status",), ("x*",), ("crm/delete_*",))
    shop = Path("/home/ada/shop")
    assert remembered(current(), "codex") == Export("codex")
    assert remembered(current(), "claude-code", shop) == Export("claude-code", shop, "serve", False, picks, True)
    path.write_text('{"version": 1, "exports": [{"client": "codex", "folder": 7}]}')
    refresh_skills()
    assert "exports.json:1" in splox("plugin", "export", "--client", "codex", code=2).stderr


def test_servers_that_stay_beside_the_gate_are_named(home, workspace):
    servers = {"git": {"command": "other", "args": ["mcp", "serve"]}, "off": {"command": "x", "disabled": True}}
    servers["by-hand"] = {"command": "/bin/splox", "args": ["mcp", "serve"]}
    saved(home / ".gemini/settings.json", json.dumps({"mcpServers": servers}))
    saved(workspace / ".gemini/settings.json", '{"mcpServers": {"db": {"url": "http://127.0.0.1:1"}}}')
    mine, projects = splox("plugin", "export", "--client", "gemini").stderr.splitlines()[:2]
    assert mine.endswith("do not pass the gate: git. To move them behind it: splox plugin import --client gemini")
    assert projects.endswith(
        f": db. To move them behind it: splox plugin import --client gemini --project '{workspace}'"
    )
    assert "gate" not in splox("plugin", "export", "--client", "codex").stderr


@pytest.mark.slow
def test_a_skill_keeps_the_keys_that_clients_read_and_none_that_runs_a_command(home, tmp_path):
    kept = {"disable-model-invocation": True, "user-invocable": False, "argument-hint": "[tag]", "model": "opus"}
    kept |= {"context": "fork", "paths": ["src/**"], "arguments": ["tag"], "disallowed-tools": ["Write"]}
    dropped = {"allowed-tools": "Bash", "hooks": {"Stop": []}, "agent": "unasked", "shell": "powershell"}
    codex = {"interface": {"display_name": "Ask"}, "policy": {"allow_implicit_invocation": False}}
    header = json.dumps({"name": "ship", "description": "d", "when_to_use": "a --- !`id`", **kept, **dropped})
    files = {
        "skills/ship/SKILL.md": f"---\n{header}\n---\nGo to ${{CLAUDE_PLUGIN_DATA}} with `pack`.\n",
        "bin/pack": "#!/bin/sh\n",
        "skills/ask/agents/openai.yaml": json.dumps(codex | {"dependencies": {"tools": [{"type": "mcp"}]}}),
    }
    export("codex")
    splox("plugin", "install", write_plugin(tmp_path / "demo", skills=["ask"], files=files), "--yes")
    ship, ask = (home / ".agents/skills" / name for name in ("ship", "ask"))
    fields = read_frontmatter(ship / "SKILL.md").fields
    assert {key: fields[key] for key in fields.keys() - {"name", "description", "metadata"}} == kept
    text, data = (ship / "SKILL.md").read_text(), current().data_dir(current().package("demo")).resolve()
    assert (text.count("---"), fields["description"]) == (2, "d a --- !`id`")
    assert f"Go to {data} with" in text and f"full paths: {ship.resolve().parents[1]}/bin/pack" in text
    assert read_yaml(ship / "agents/openai.yaml").data == {"policy": codex["policy"]}
    assert read_yaml(ask / "agents/openai.yaml").data == codex
    assert read_frontmatter(ask / "SKILL.md").fields["disable-model-invocation"] is True
    assert "may start" not in splox("plugin", "export", "--client", "codex").stderr
    assert "The model of gemini may start ask, ship," in splox("plugin", "export", "--client", "gemini").stderr


def test_what_a_link_to_the_owners_skill_loses_is_named(home):
    text = '---\nname: ship\ndescription: d\nmetadata: {disable-model-invocation: "on"}\n---\n${CLAUDE_PLUGIN_ROOT}/a'
    write_package("ops", files={"skills/ship/SKILL.md": text})
    warnings = splox("plugin", "export", "--client", "claude-code").stderr
    assert "may start ship," in warnings and "does not fill in the plugin's variables in ship." in warnings
    assert "ship" not in splox("plugin", "export", "--client", "claude-code", "--skills", "serve").stderr


HOOKED = """\
{
  "hooks": {
    "EVENT": [
      // Mine
      {"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]}
    ]
  }
}
"""


@needs_sandbox
@pytest.mark.parametrize("text", ['{\n  "theme": "dark"\n}\n', HOOKED], ids=["none", "another"])
@pytest.mark.parametrize(
    ("client", "file", "event"),
    [
        ("claude-code", ".claude/settings.local.json", "PreToolUse"),
        ("codex", ".codex/hooks.json", "PreToolUse"),
        ("gemini", ".gemini/settings.json", "BeforeTool"),
    ],
)
def test_the_hook_is_added_once_stays_and_comes_out_again(client, file, event, text, workspace):
    path = saved(workspace / file, text := text.replace("EVENT", event))
    before = read(path)
    told = splox("plugin", "export", "--client", client, "--project", "--confine-shell").stderr
    assert ("until you trust it" in told, "has other" in told) == (client == "codex", "hooks" in before)
    assert "Your allow rules" in told
    assert not export(client, "--project")["changed"]
    assert ["client_shell" in str(group) for group in read(path)["hooks"][event]][-2:] in ([True], [False, True])
    export(client, "--project", "--no-confine-shell")
    assert read(path).get("hooks") == before.get("hooks")
    export(client, "--project", "--confine-shell")
    export(client, "--project", "--remove")
    assert {**read(path), "mcpServers": {}} == {**before, "mcpServers": {}}
    assert path.read_text().count("// Mine") == text.count("// Mine")


@needs_sandbox
def test_a_hook_that_cannot_be_added_changes_nothing(home, monkeypatch):
    assert (
        "no hook for the shell of cursor"
        in splox("plugin", "export", "--client", "cursor", "--confine-shell", code=2).stderr
    )
    theirs = saved(home / ".config/opencode/plugins/splox.js", "// Mine")
    assert "Rename it" in splox("plugin", "export", "--client", "opencode", "--confine-shell", code=2).stderr
    export("opencode", "--remove")
    pretend_support(monkeypatch, Support(None))
    assert "no sandbox" in splox("plugin", "export", "--client", "codex", "--confine-shell", code=1).stderr
    assert [path for path in home.rglob("*") if path.is_file()] == [theirs]


def test_the_manuals_samples_run_as_typed(home, workspace):
    type_in(sample("clients.md", "--client codex"))
    assert read(home / ".claude.json") == {"mcpServers": {}}
    assert "splox" in read(workspace / ".codex/config.toml")["mcp_servers"]


@needs_sandbox
@pytest.mark.slow
def test_the_manuals_samples_of_picks_and_of_the_hook_run_as_typed(home):
    type_in(sample("clients.md", "--skip-tool"))
    type_in(sample("clients.md", "--no-confine-shell"))
    assert remembered(current(), "gemini").selection == Selection(("*",))
    assert read(home / ".claude/settings.json") == {}


texts = st.text('ab"\\/*,]} ', max_size=5)
values = st.recursive(texts | st.integers(), lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner))
gaps = st.lists(st.sampled_from([" ", "\n", "\r\n", '// a ", }\n', "/* b,\n] */"]), max_size=2).map("".join)


@given(st.dictionaries(texts, values, max_size=3), texts, values, st.booleans(), st.data())
@pytest.mark.slow
def test_an_edit_changes_one_member_and_no_comment(members, key, value, trailing_comma, data):
    def spaced(*tokens):
        return "".join(token + data.draw(gaps) for token in tokens)

    written = [spaced(json.dumps(name), ":", json.dumps(each)) for name, each in members.items()]
    text = spaced("", "{", spaced(",").join(written), "," * bool(written and trailing_comma), "}")
    added = _jsonc.put(text, [key], value)
    dropped = _jsonc.drop(added, [key])
    assert _jsonc.parse(added, Path()).data == members | {key: value}
    assert _jsonc.parse(dropped, Path()).data == {name: each for name, each in members.items() if name != key}
    assert all(added.count(comment) == text.count(comment) for comment in ('// a ", }', "/* b,\n] */"))
