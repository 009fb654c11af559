"""`splox plugin import` moves what it can, names what it cannot, and `--undo` puts it back."""

import json
import shutil
from pathlib import Path

import pytest
from mcp.server import MCPServer

from splox import guard, plugins
from splox.guard.credentials import read_secret, store_secret
from splox.machine import current
from splox.plugins.clients import CLIENTS
from tests.splox_registry.importing.setups import (
    OPAQUE,
    TOKEN,
    claude_plugin,
    files_of,
    holders,
    local,
    servers,
    set_servers,
    skill,
    write,
)
from tests.splox_registry.making import call, entry, installed, plugin, serving_files
from tests.support.sandbox import needs_sandbox
from tests.support.serving import serving

pytestmark = [needs_sandbox, pytest.mark.slow]


@pytest.fixture
def run(splox, home):
    def run(*flags, client="claude-code", code=0):
        result = splox("plugin", "import", "--client", client, "--yes", "--json", *flags, code=code)
        assert TOKEN not in result.output and OPAQUE not in result.output
        return {
            each["name"]: f"{each['status']} {each['reason']}".strip() for each in json.loads(result.stdout)["items"]
        }

    return run


@pytest.mark.parametrize("client", CLIENTS)
def test_there_and_back(client, run, home, unmasked):
    set_servers(
        client, {"My Notes": local(home, str(home / "docs"), env={"GH": TOKEN, "TEAM": OPAQUE, "MODE": "fast"})}
    )
    folder = skill(CLIENTS[client].places(current(), None)[1] / "tides")
    before = files_of(home)

    assert run(client=client) == {"My Notes": "moved", "tides": "moved"}
    assert [*servers(client)] == ["splox"]
    assert "High water." in installed("skills/tides/SKILL.md", "tides").read_text()
    assert not folder.exists() or folder.is_symlink()
    assert (entry("my-notes").permissions.read, entry("my-notes").permissions.write) == (("~/srv",), ("~/docs",))
    env = json.loads(call("my-notes/my-notes", "about"))["env"]
    assert (env["GH"], env["TEAM"], env["MODE"]) == (TOKEN, OPAQUE, "fast") and env["HOME"] != str(home)
    assert holders(TOKEN) == holders(OPAQUE) == {"credentials.json"}
    assert run(client=client) == {}

    assert run("--undo", client=client) == {"My Notes": "restored", "tides": "restored"}
    assert files_of(home) == before
    assert not guard.read_lock() and not holders(TOKEN) and not (current().tree / "imported").exists()


def test_it_shows_the_plan_and_changes_nothing_without_an_answer(splox, home, monkeypatch):
    set_servers(
        "claude-code",
        {"db": local(home, f"postgres://ada:{OPAQUE}@db.example.com/x", env={"API": "https://api.example.com/v1"})},
    )
    skill(home / ".claude/skills/tides")
    before = files_of(home)
    shown = splox("plugin", "import", "--client", "claude-code", code=1).stderr
    for words in (
        "db.example.com:5432",
        "api.example.com",
        "read ~/srv",
        "is stored as DB_SECRET",
        "skill tides",
        "--yes",
    ):
        assert words in shown
    monkeypatch.setattr(guard, "has_terminal", lambda: True)
    assert "not accepted" in splox("plugin", "import", "--client", "claude-code", input="n\n", code=1).stderr
    assert OPAQUE not in shown and files_of(home) == before and not guard.read_lock() and not holders(OPAQUE)
    assert splox("plugin", "import", "--client", "claude-code", input="y\n").output.count("[y/N]") == 1
    assert [*guard.read_lock()] == ["db", "tides"]


def test_the_plan_gives_each_note_once_with_the_plugins_that_it_holds_for(splox, home):
    bare = {"command": "python", "args": ["-V"]}
    set_servers("claude-code", {"one": bare, "two": bare, "files": local(home)})
    shown = splox("plugin", "import", "--client", "claude-code", code=1).stderr
    assert "files, one, two may:\n  run local servers. They see" in shown and shown.count("They see") == 1
    closed = shown.partition("\none, two may:\n")[2].partition("\n")[0]
    assert "none of your files" in closed and shown.count("none of your files") == 1


def test_what_cannot_be_moved_stays_and_is_named(run, home, splox):
    splox("plugin", "install", plugin("taken"), "--yes")
    staying = {
        "box": ({"command": "docker", "args": ["run", "-e", f"T={TOKEN}", "image"]}, "container"),
        "loose": ({"command": "pipx", "args": ["run", "thing"]}, "cannot be pinned"),
        "off": (local(home, disabled=True), "switched off"),
        "picky": (local(home, excludeTools=["crash"]), "some of its tools"),
        "ruled": (local(home), "some of its tools"),
        "broad": (local(home, "~"), "--only broad --write ~"),
        "keys": (local(home, "~/.ssh"), "--write ~/.ssh"),
        "taken": (local(home), "another plugin named taken"),
        "socket": ({"type": "ws", "url": f"wss://example.com/?key={TOKEN}"}, "no transport"),
        "hook": ({"type": "http", "url": f"https://example.com/s/{OPAQUE}/mcp"}, "holds a secret"),
        "mixed": (local(home, env={"DB": f"postgres://${{WHO}}:{OPAQUE}@db.example.com"}), "beside a variable"),
        "joined": (local(home, f"${{WHO}}:{OPAQUE}"), "beside a variable"),
        "empty": ({}, "neither a command nor a URL"),
    }
    (home / ".ssh").mkdir()
    write(home / ".claude/settings.json", {"permissions": {"deny": ["mcp__ruled__crash"]}})
    broken = {"command": "python", "args": ["-c", "import os; exit(os.environ['GH'])"], "env": {"GH": TOKEN}}
    entries = {name: each for name, (each, _) in staying.items()} | {"broken": broken}
    write(home / ".claude.json", {"mcpServers": entries | {"good": local(home)}})
    report = run(code=1)
    assert report.pop("good") == "moved" and report.pop("broken").startswith("failed")
    for name, (_, words) in staying.items():
        assert report[name].startswith("stays") and words in report[name]
    assert {name: each for name, each in servers("claude-code").items() if name != "splox"} == entries
    assert sorted(guard.read_lock()) == ["good", "taken"] and not holders(TOKEN) and not holders(OPAQUE)


def test_a_server_that_was_installed_by_hand_is_taken_over_and_stays_after_an_undo(run, home, splox):
    settings = set_servers("claude-code", {"broad": local(home, "~", env={"GH": TOKEN})})
    splox("plugin", "install", settings, "--only", "broad", "--write", "~", "--yes")
    assert run() == {"broad": "moved"} and run("--undo") == {"broad": "restored"}
    assert "~" in entry("broad").permissions.write and read_secret("BROAD_GH_SECRET") == TOKEN


def test_if_nothing_starts_the_client_is_untouched(run, home):
    with serving_files(home, login="Bearer other") as (url, _):
        set_servers("claude-code", {"crm": {"type": "http", "url": f"{url}/mcp", "headers": {"X-Team": OPAQUE}}})
        before = (home / ".claude.json").read_bytes()
        assert "plugin install" in run(code=1)["crm"]
    assert (home / ".claude.json").read_bytes() == before and not guard.read_lock() and not holders(OPAQUE)


def test_a_remote_server_gets_its_token_from_the_environment(run, home, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", TOKEN)
    (crm := MCPServer("crm")).tool(name="ping")(lambda: "pong")
    app, seen = crm.streamable_http_app(), set()

    async def noting(scope, receive, send):
        seen.update(value.decode() for name, value in scope.get("headers", ()) if name == b"authorization")
        await app(scope, receive, send)

    with serving(noting) as url:
        set_servers("codex", {"crm": {"url": f"{url}/mcp", "bearer_token_env_var": "CRM_TOKEN"}})
        assert run(client="codex") == {"crm": "moved"}
        monkeypatch.delenv("CRM_TOKEN")
        assert call("crm/crm", "ping") == "pong" and seen == {f"Bearer {TOKEN}"}
        plugins.stop_servers()
    with pytest.raises(guard.Refused):
        read_secret("CRM_TOKEN", url="https://other.example.com")


def test_after_an_export_nothing_is_said_of_a_skills_own_name(run, home, splox, caplog):
    current().tree.mkdir()
    splox("plugin", "export", "--client", "claude-code")
    skill(home / ".claude/skills/tides"), skill(home / ".claude/skills/winds")
    run()
    assert (home / ".claude/skills/tides").is_symlink()
    run("--undo")
    assert not [each for each in caplog.records if each.levelname == "WARNING"]


def test_a_project(run, home, workspace, monkeypatch, unmasked):
    monkeypatch.setenv("NOTES_TOKEN", TOKEN)
    set_servers("claude-code", {"shared": local(home, ".", env={"T": "${NOTES_TOKEN}"}), "no": local(home)}, workspace)
    mine = {"mcpServers": {"private": local(home)}, "disabledMcpjsonServers": ["no"]}
    write(home / ".claude.json", {"mcpServers": {"user": local(home)}, "projects": {str(workspace): mine}})
    skill(workspace / ".claude/skills/shared")
    before = files_of(home), files_of(workspace)
    monkeypatch.chdir(home)
    assert run("--project", workspace) == {"shared": "moved", "private": "moved", "no": "stays it is switched off"}
    assert [*servers("claude-code", workspace)] == ["no", "splox"] and [*servers("claude-code")] == ["user"]
    assert sorted(guard.read_lock()) == ["private", "shared", "shared-skill"]
    assert entry("shared").permissions.write == ("${WORKSPACE}",)
    monkeypatch.chdir(workspace)
    about = json.loads(call("shared/shared", "about"))
    assert (about["argv"], about["env"]["T"]) == ([str(workspace)], TOKEN)
    run("--project", workspace, "--undo")
    assert (files_of(home), files_of(workspace)) == before and read_secret("NOTES_TOKEN") is None


def test_the_plugins_of_claude_code(run, home):
    server = {"mcpServers": {"log": {"command": "python", "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"]}}}
    claude_plugin(home, "harbour", {".mcp.json": server, "server.py": (home / "srv/server.py").read_text()})
    hook = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}
    claude_plugin(home, "hooked", {"hooks/hooks.json": hook})
    write(home / ".claude.json", {"mcpServers": {}})
    before, report = files_of(home), run()
    assert report["harbour"] == "moved" and "hooks" in report["hooked"]
    assert files_of(home)[".claude/settings.json"]["enabledPlugins"] == {"harbour@market": False, "hooked@market": True}
    assert call("harbour/log", "echo", a=1) == '{"a": 1}'
    run("--undo")
    assert files_of(home) == before


def test_the_plugins_and_further_skills_of_other_clients(run, home):
    skill(home / ".codex/plugins/cache/market/buoys/1.0/skills/buoys")
    write(home / ".codex/plugins/cache/market/buoys/1.0/.codex-plugin/plugin.json", {"name": "buoys"})
    write(home / ".codex/config.toml", '# Mine\n[plugins."buoys@market"]\nenabled = true\n')
    skill(home / ".codex/skills/older"), skill(home / ".codex/skills/.system")
    for name in ("winds", "calm"):
        skill(home / f".gemini/extensions/{name}/skills/{name}")
        write(home / f".gemini/extensions/{name}/gemini-extension.json", {"name": name, "version": "1.0.0"})
    write(home / ".gemini/extensions/extension-enablement.json", {"calm": {"overrides": [f"!{home}/*"]}})
    write(home / ".config/opencode/opencode.json", {"plugin": ["some-module"]})
    assert run(client="codex") == {"older": "moved", "buoys": "moved"}
    assert (home / ".codex/config.toml").read_text().startswith('# Mine\n[plugins."buoys@market"]\nenabled = false\n')
    assert [path.name for path in (home / ".codex/skills").iterdir()] == [".system"]
    assert run(client="gemini")["winds"] == "moved" and sorted(guard.read_lock()) == ["buoys", "older", "winds"]
    assert not (home / ".gemini/extensions/winds").exists()
    assert "runs inside opencode" in run(client="opencode")["some-module"]
    run("--undo", client="gemini"), run("--undo", client="codex")
    assert (home / ".gemini/extensions/winds/gemini-extension.json").exists()
    assert (home / ".codex/skills/older/SKILL.md").exists() and "true" in (home / ".codex/config.toml").read_text()


def test_two_clients_share_a_plugin_until_both_are_undone(run, home):
    skill(home / ".agents/skills/tides")
    (home / ".claude/skills").mkdir(parents=True)
    (home / ".claude/skills/tides").symlink_to("../../.agents/skills/tides")
    for client in ("claude-code", "codex"):
        set_servers(client, {"notes": local(home, env={"GH": TOKEN})})
    before = files_of(home)
    assert run() == run(client="codex") == {"notes": "moved", "tides": "moved"}
    run("--undo")
    assert call("notes/notes", "echo") == "{}"
    run("--undo", client="codex")
    assert files_of(home) == before and not guard.read_lock() and not holders(TOKEN)


def test_what_a_client_would_lose_stays(run, home, splox):
    current().tree.mkdir()
    splox("plugin", "export", "--client", "cursor", "--skip-plugin", "notes")
    set_servers("cursor", {"notes": local(home)}), write(home / ".codex/config.toml", "")
    skill(home / ".agents/skills/tides")
    report = run(client="cursor")
    assert "leaves out the plugin notes" in report["notes"] and "codex reads it too" in report["tides"]


def test_an_undo_loses_nothing_that_came_later(run, home, splox):
    current().tree.mkdir()
    splox("plugin", "export", "--client", "claude-code")
    set_servers("claude-code", {"notes": local(home, env={"GH": TOKEN}), "other": local(home)})
    skill(home / ".claude/skills/tides")
    run()
    source = skill(current().tree / "imported/tides/skills/tides", "Low water.")
    splox("plugin", "update", "tides")
    assert "Low water." in installed("skills/tides/SKILL.md", "tides").read_text()
    store_secret("NOTES_GH_SECRET", "rotated-value")
    set_servers("claude-code", {"other": local(home, "--newer")})
    run("--undo")
    assert sorted(now := servers("claude-code")) == ["notes", "other", "splox"] and "--newer" in now["other"]["args"]
    assert "Low water." in (source / "SKILL.md").read_text() and read_secret("NOTES_GH_SECRET") == "rotated-value"


def test_an_undo_that_lacks_an_entry_keeps_its_plugin(run, home, splox):
    set_servers("claude-code", {"notes": local(home, env={"GH": TOKEN})})
    run()
    (record,) = guard.tree_state(current()).glob("imports/*")
    splox("auth", "remove", json.loads(record.read_text())["moved"][0]["value_secret"])
    assert "was removed" in run("--undo", code=1)["notes"]
    assert [*servers("claude-code")] == ["splox"] and call("notes/notes", "echo") == "{}"


def test_a_record_of_version_1_is_undone(run, home):
    text = (Path(__file__).parent / "samples/import-1.json").read_text().replace("/home/ada", str(home))
    write(guard.tree_state(current()) / "imports/claude-code.json", text)
    store_secret("IMPORTED_ENTRY_0A1B2C3D4E5F", json.dumps({"command": "crm", "env": {"T": TOKEN}}))
    skill(home / ".claude/skills-before-splox/tides")
    assert set(run("--undo").values()) == {"restored"}
    assert servers("claude-code") == {
        "time": {"command": "uvx", "args": ["mcp-server-time"]},
        "crm": {"command": "crm", "env": {"T": TOKEN}},
    }
    assert (home / ".claude/skills/tides/SKILL.md").exists()


def test_a_clone_of_the_tree_rebuilds_what_was_imported(run, home, splox, another_machine):
    set_servers("claude-code", {"notes": local(home)})
    run()
    sources = current().tree / "imported"
    another_machine()
    shutil.copytree(sources, current().tree / "imported")
    splox("plugin", "sync", "--yes")
    assert call("notes/notes", "echo") == "{}"


def test_bad_input(splox, home, monkeypatch):
    command = ("plugin", "import", "--client", "claude-code", "--yes")
    assert "nothing to import" in splox(*command).stderr
    assert "Nothing was imported" in splox(*command, "--undo", code=2).stderr
    write(home / ".claude.json", {"mcpServers": {"splox": local(home), "notes": local(home)}})
    assert "another server named 'splox'" in splox(*command, code=2).stderr and not guard.read_lock()
    write(home / ".claude.json", '{"mcpServers": {\n"a": }')
    assert ".claude.json:2" in splox(*command, code=2).stderr
    write(home / ".claude.json", {})
    for record, words in (({"version": 2}, "newer"), ({"version": 1, "moved": 3}, "damaged")):
        write(guard.tree_state(current()) / "imports/claude-code.json", record)
        assert words in splox(*command, "--undo", code=2).stderr
    monkeypatch.setenv("SPLOX_TURN_ID", "turn")
    splox(*command, code=1)
