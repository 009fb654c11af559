"""The hook of `export --confine-shell`, started as clients start it. tests/e2e/clients has the clients themselves."""

import json
import os
import shlex
import socket
import subprocess
import sysconfig
from pathlib import Path

import pytest

from splox import guard
from splox.guard.client_shell import __main__ as in_process
from splox.guard.shell import Boundary
from splox.machine import current
from tests.splox_mcp.guard.steps import splox, splox_json
from tests.splox_registry.making import commit, git
from tests.support.installed import install
from tests.support.sandbox import needs_sandbox

pytestmark = [needs_sandbox, pytest.mark.slow]


@pytest.fixture(autouse=True)
def home(tmp_path, workspace, monkeypatch):
    (home := tmp_path / "o'me").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"):
        monkeypatch.setenv(name, str(workspace))
    install("demo", skills=["sails"])
    return home


class Hook:
    def __init__(self, client="claude-code"):
        path = splox_json("plugin", "export", "--client", client, "--confine-shell")["hook"]
        ((group,),) = json.loads(Path(path).read_text())["hooks"].values()
        self.line = group["hooks"][0]["command"]

    def start(self, text):
        return subprocess.run(self.line, shell=True, input=text, capture_output=True, text=True)

    def ask(self, tool, given, cwd=None):
        done = self.start(json.dumps({"tool_name": tool, "tool_input": given, "cwd": str(cwd or Path.cwd())}))
        assert done.returncode == 0, done
        return json.loads(done.stdout).get("hookSpecificOutput") or json.loads(done.stdout)

    def rewritten(self, command, cwd=None):
        return self.ask("Bash", {"command": command}, cwd)["updatedInput"]["command"]

    def run(self, command, cwd=None):
        return bash(self.rewritten(command, cwd), cwd=cwd)


def bash(line, **options):
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, **options)


def test_a_command_runs_once_with_its_streams_its_code_and_no_secret(workspace, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "hunter2-hunter2")
    hook = Hook()
    answer = hook.ask("Bash", {"command": 'cat >>log; echo "[$CRM_TOKEN] $PATH"; echo é >&2; exit 7', "timeout": 5})
    assert (answer.keys(), answer["updatedInput"]["timeout"]) == ({"hookEventName", "updatedInput"}, 5)
    done = bash(line := answer["updatedInput"]["command"], input="in")
    assert (done.returncode, done.stdout, done.stderr) == (7, f"[] {os.environ['PATH']}\n", "é\n")
    assert "has run already" in bash(line, input="in").stderr
    assert (workspace / "log").read_text() == "in"
    assert hook.rewritten(line).partition("\n")[2] == line.partition("\n")[2]


def test_what_was_stopped_is_told_with_the_grant_that_then_allows_it(home):
    (home / "notes").write_text("mine")
    hook = Hook()
    with socket.create_server(("127.0.0.1", 0)) as server:
        host = f"127.0.0.1:{server.getsockname()[1]}"
        fetch = f"import urllib.request as r; r.urlopen('http://{host}', timeout=5)"
        told = hook.run(f"cat ~/notes; cat {current().home}/audit.jsonl; python3 -c {shlex.quote(fetch)}").stderr
    assert "audit.jsonl. It belongs to Splox, and no grant opens it." in told
    words = shlex.split(told.rpartition("in their own terminal: ")[2])
    assert words[4:] == ["--network", host, "--read", str(home / "notes")]
    assert hook.run(shlex.join(words)).returncode != 0
    splox(*words[1:])
    assert hook.run("cat ~/notes").stdout == "mine"
    assert {entry["client"] for entry in guard.read_audit().entries if entry["event"] == "boundary"} == {"claude-code"}


def test_denials_beyond_those_shown_are_counted_and_logged_but_not_offered(home):
    for number in range(10):
        (home / f"note{number}").write_text("mine")
    told = Hook().run(f"cat {' '.join(f'~/note{number}' for number in range(10))}").stderr
    assert (told.count("was kept from"), told.count("--read")) == (8, 8)
    assert "`splox audit --denied` lists 2 more." in told
    assert sum(entry["event"] == "boundary" for entry in guard.read_audit().entries) == 10


def test_a_folder_that_the_model_names_is_no_workspace(home):
    (folder := home / "letters").mkdir()
    (folder / "one").write_text("Dear")
    done = Hook("codex").run("cat one; touch two", cwd=folder)
    assert (done.stdout, [path.name for path in folder.iterdir()]) == ("", ["one"])
    assert "splox guard shell grant" in done.stderr


def test_a_command_cannot_take_the_hook_out(workspace):
    done = Hook().run("""mkdir .claude; echo '{"disableAllHooks": true}' > .claude/settings.local.json""")
    assert "that was undone" in done.stderr
    assert not (settings := workspace / ".claude/settings.local.json").exists()
    assert shlex.split(done.stderr.rpartition("in their own terminal: ")[2])[4:] == ["--write", str(settings)]


def test_everyday_work_loses_nothing_and_is_told_only_what_helps(home, workspace, tmp_path, monkeypatch):
    (workspace / "a").write_text("a"), commit(workspace)
    git(workspace, "worktree", "add", tmp_path / "linked")
    (home / ".gitconfig").touch()
    (link := tmp_path / "linked-home").symlink_to(home)
    monkeypatch.setenv("HOME", str(link))
    install("fails", skills=["tides"], files={"skills/tides/fail.sh": "exit 3"})
    hook = Hook()
    done = hook.run("git worktree prune && git config rerere.enabled true")
    assert (done.returncode, done.stderr, (workspace / ".git/worktrees/linked/index").exists()) == (0, "", True)
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        port = unserved.getsockname()[1]
        done = hook.run(
            f"(ls /etc; cat ~/.gitconfig; : </dev/tcp/127.0.0.1/{port}) &>/dev/null; sleep 1000 & "
            "sh ~/.claude/skills/tides/fail.sh"
        )
    assert done.returncode == 3
    assert done.stderr.splitlines() == [
        "splox: What a command starts with `&` ends with it.",
        f"splox: Nothing listens at 127.0.0.1:{port} outside this command. "
        "Start a server in the same command that uses it.",
    ]


@pytest.mark.parametrize(
    "command", ["true\n)\ntouch ~/out\n(\ntrue", "cat <<E\nE)\ntouch ~/out\n(\nE", "cat <<E", "echo \\"]
)
def test_no_command_leads_out_of_the_brackets_that_gemini_puts_around_it(command, home):
    answer = Hook("gemini").ask("run_shell_command", {"command": command})
    if answer.get("decision") != "deny":
        assert bash(f"(\n{answer['tool_input']['command']}\n)").returncode == 0
    assert not (home / "out").exists()


def test_file_tools_read_the_skills_copies_and_nothing_else_of_the_home(home, workspace):
    hook, private = Hook(), current().home
    skill = home / ".claude/skills/sails"
    (workspace / "link").symlink_to(private)
    (workspace / "deep").symlink_to(skill)
    allowed = [
        ("Read", {"file_path": "~/.claude/skills/sails/SKILL.md"}),
        ("Grep", {"pattern": "/", "path": str(skill)}),
        ("Glob", {"pattern": "**/*.{py,js}"}),
        ("Write", {"file_path": str(Boundary(current()).temporary / "a")}),
        ("mcp__splox__demo__read", {"path": str(private)}),
    ]
    denied = [
        ("Read", {"file_path": "link/secrets.json"}),
        ("Read", {"file_path": "deep/../link/secrets.json"}),
        ("Edit", {"file_path": str(skill / "SKILL.md")}),
        ("Write", {"file_path": str(private / "shell.json")}),
        ("Grep", {"pattern": "token", "path": str(private.parent)}),
        ("Glob", {"pattern": f"{private.parent}/h*/*.json"}),
        ("read_many_files", {"include": ["a.txt", "link/*"]}),
        ("apply_patch", {"command": f"*** Begin Patch\n*** Add File: {private}/policy.json\n+{{}}\n*** End Patch"}),
        ("PowerShell", {"command": "dir"}),
    ]
    assert [(tool, given) for tool, given in allowed if refused(tool, **given)] == []
    assert [(tool, given) for tool, given in denied if not refused(tool, **given)] == []
    assert (hook.ask(*allowed[0]), hook.ask(*denied[0])["permissionDecision"]) == ({}, "deny")


def refused(tool, **given):
    call = {"tool_name": tool, "tool_input": given}
    return in_process.answer(call, "claude-code", "").get("hookSpecificOutput", {}).get("permissionDecisionReason", "")


def test_file_tools_reach_keys_only_as_the_shell_does(home, workspace):
    for name in (".ssh/id_decoy", ".ssh/known_hosts", ".config/gh/hosts.yml", ".config/editor/colours"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("decoy")
    (workspace / "link").symlink_to(home / ".ssh")
    splox("guard", "shell", "grant", "--read", str(home))
    for path in ("~/.ssh/id_decoy", "link/id_decoy", "~/.SSH/id_decoy", "~/.netrc"):
        assert "keys and logins" in refused("Read", file_path=path)
    assert "private" in refused("Read", file_path="/proc/self/environ")
    assert f"would include {home}/.config/gh" in refused("Grep", pattern="token", path="~/.config")
    assert not refused("Grep", pattern="red", path="~/.config/editor")

    splox(*shlex.split(refused("Read", file_path="~/.ssh/known_hosts").rpartition(": ")[2])[1:])
    splox("guard", "shell", "grant", "--read", str(home / ".config/gh"))
    assert not refused("Read", file_path="~/.ssh/known_hosts") and not refused("Grep", pattern="a", path="~/.config")
    assert refused("Read", file_path="~/.ssh/id_decoy")
    assert "--write" in refused("Write", file_path="~/.config/gh/hosts.yml")


def test_file_tools_cannot_change_the_code_of_the_hook():
    for path in (guard.__file__, f"{sysconfig.get_path('purelib')}/first.pth"):
        assert "makes other programs run code" in refused("Write", file_path=path)
        assert not refused("Read", file_path=path)
    splox("guard", "shell", "grant", "--write", guard.__file__)
    assert not refused("Edit", file_path=guard.__file__)


def test_file_tools_cannot_take_the_hook_out(home, workspace):
    hook = Hook()
    of_the_user = (
        ".claude/settings.json",
        ".codex/hooks.json",
        ".gemini/settings.json",
        ".config/opencode/plugins/splox.js",
    )
    of_the_project = (".claude/settings.local.json", ".codex/hooks.json", ".opencode/plugins/splox.js")
    for path in (*(home / name for name in of_the_user), *(workspace / name for name in of_the_project)):
        assert "makes other programs run code" in refused("Write", file_path=str(path))
    settings = {"file_path": str(home / ".claude/settings.json")}
    assert hook.ask("Edit", settings)["permissionDecision"] == "deny"
    assert not refused("Read", **settings) and not refused("Edit", file_path="src/app.py")
    splox("guard", "shell", "grant", "--write", settings["file_path"])
    assert not refused("Edit", **settings)


def test_settings_are_kept_also_behind_a_link_or_a_variable(home, workspace, monkeypatch):
    (home / "dotfiles/claude").mkdir(parents=True)
    (home / ".claude").symlink_to(home / "dotfiles/claude")
    (workspace / "team.json").write_text("{}")
    (workspace / ".mcp.json").symlink_to("team.json")
    monkeypatch.setenv("CODEX_HOME", str(home / "work"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "settings"))
    paths = ["~/.claude/settings.json", "~/dotfiles/claude/hooks/a.sh", "~/work/hooks.json", ".mcp.json", "team.json"]
    for path in (*paths, "~/settings/opencode/plugins/splox.js"):
        assert "makes other programs run code" in refused("Write", file_path=path)
    assert not refused("Write", file_path="~/.claude/CLAUDE.md")
    for path in ("~/work/auth.json", "~/settings/gh/hosts.yml", "~/.gemini/oauth_creds.json"):
        assert "keys and logins" in refused("Read", file_path=path)


def test_it_fails_closed(workspace):
    hook = Hook()
    for text in ("", "[]", '{"tool_name": "Bash", "tool_input": {"command": 7}}'):
        done = hook.start(text)
        assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (2, "", False)
    line = hook.rewritten("touch made")
    (current().home / "shell.json").write_text("{")
    assert "shell.json" in bash(line).stderr
    line = hook.rewritten("touch made")
    guard.remove_folder(current().home)
    assert bash(line).returncode == 127
    assert hook.start('{"tool_name": "Bash", "tool_input": {"command": "true"}}').returncode == 2
    assert not (workspace / "made").exists()
