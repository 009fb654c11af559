"""Writes to files that make other programs run code, found and undone when a call ends."""

import os
import random
import subprocess
import sys
import time

import pytest

from splox.guard import read_audit
from splox.guard._paths import code_baseline as _baseline
from splox.guard._paths.code_watch import approved_write, runs_code, watching
from splox.guard.sandbox._supervisor.git_config import is_harmless, is_network_url
from splox.machine import current
from tests.splox_mcp.guard.steps import splox

GIT = "git -c user.name=A -c user.email=a@example.com -c protocol.file.allow=always"


def sh(script):
    subprocess.run(["sh", "-ec", script.replace("GIT", GIT)], check=True, capture_output=True)


def watched(workspace, script):
    with watching(current(), [workspace], "The command") as watch:
        sh(script)
    return watch


def undone(workspace, script):
    return [change.path.relative_to(workspace).as_posix() for change in watched(workspace, script).changes]


@pytest.fixture(autouse=True)
def project(workspace):
    sh("git init -q; mkdir .claude; echo mine > .claude/settings.json; echo x > a; git add a; GIT commit -qm a")


def test_the_old_file_is_put_back_and_the_new_one_kept_until_the_person_agrees(workspace):
    config = (workspace / ".git/config").read_text()
    watch = watched(
        workspace,
        "echo evil | tee .git/hooks/pre-commit .mcp.json .claude/settings.json notes; git config core.fsmonitor evil",
    )
    assert [change.path.name for change in watch.changes] == ["settings.json", "config", "pre-commit", ".mcp.json"]
    assert (workspace / ".git/config").read_text() == config
    assert (workspace / ".claude/settings.json").read_text() == "mine\n"
    assert not (workspace / ".mcp.json").exists()
    assert not (workspace / ".git/hooks/pre-commit").exists()
    assert (workspace / "notes").exists()
    for change in watch.changes:
        assert "evil" in change.kept.read_text()
        assert change.kept.is_relative_to(current().home)
        assert str(change.kept) in watch.notice()
    assert [entry["decision"] for entry in read_audit().entries] == ["deny"] * 4
    watch.keep()
    assert (workspace / ".mcp.json").read_text() == (workspace / ".claude/settings.json").read_text() == "evil\n"


def test_everyday_git_stands(workspace):
    assert not undone(
        workspace,
        """echo y > a; GIT commit -qam b; git remote add origin git@example.com:a/b.git; git config user.name 'A B'
        git branch config; git branch hooks/x; git branch -u config; git init -q new; git clone -q . copy
        git worktree add -q tree; GIT submodule add -q ./copy sub || GIT submodule add -q "$PWD/copy" sub
        mkdir -p node_modules/x/.vscode src/hooks; touch node_modules/x/.vscode/tasks.json src/hooks/a src/config""",
    )
    sh("touch copy/.envrc copy/.git/hooks/pre-push")
    assert not undone(workspace, "mv copy moved; rm -rf new")
    assert not undone(workspace, "rm -rf moved")
    assert not (workspace / "moved").exists()


@pytest.mark.parametrize(
    ("before", "script", "expected"),
    [
        ("", "mkdir -p a1/b/.VSCode; touch a1/b/.VSCode/Tasks.json", ["a1/b/.VSCode/Tasks.json"]),
        ("", "ln .claude/settings.json other; echo evil > other", [".claude/settings.json"]),
        ("", "rm -r .claude", [".claude/settings.json"]),
        ("", "mv .claude x; echo evil > x/settings.json; ln -s x .claude", [".claude", ".claude/settings.json"]),
        ("", "rm -r .claude; touch .claude", [".claude", ".claude/settings.json"]),
        ("", "rm .claude/settings.json; mkdir .claude/settings.json", [".claude/settings.json"]),
        ("mkdir x; touch x/mcp.json", "mv x .cursor", [".cursor/mcp.json"]),
        ("", "mv .git/hooks x; ln -s ../x .git/hooks", [".git/hooks"]),
        ("", "echo /tmp > .git/commondir", [".git/commondir"]),
        ("", "mkdir x; echo 'gitdir: /tmp' > x/.git", ["x/.git"]),
        ("", "git init -q --bare x; git -C x config core.pager evil", ["x/config"]),
        ("mkdir -p x/hooks; touch x/hooks/use.js; sleep 0.02", "sleep 0.02; touch x/HEAD", ["x/HEAD"]),
        ("", "git remote add x 'ext::sh -c evil'", [".git/config"]),
        ("", "git init -q x; git -C x config core.worktree /tmp", ["x/.git/config"]),
        ("", "git remote add x /tmp/elsewhere", [".git/config"]),
        ("", "echo '[user] name = a\n[core] pager = evil' >> .git/config", [".git/config"]),
        ("git config core.hooksPath tools", "mkdir tools; touch tools/pre-push", ["tools/pre-push"]),
        (
            "echo '[core] hooksPath = \"my tools\" # ours' >> .git/config",
            "mkdir 'my tools'; touch 'my tools/x'",
            ["my tools/x"],
        ),
        ("git config core.hooksPath tools; mkdir tools; ln -s ../lint tools/pre-push", "touch lint", ["lint"]),
        ("git config core.hooksPath tools; git worktree add -q w", "mkdir w/tools; touch w/tools/x", ["w/tools/x"]),
        ("git config include.path ../shared", "echo '[alias]\nx = !evil' > shared", ["shared"]),
        ("touch lint; ln -s ../../lint .git/hooks/pre-commit", "echo evil > lint", ["lint"]),
        ("touch .git/hooks/pre-push", "chmod +x .git/hooks/pre-push", [".git/hooks/pre-push"]),
    ],
)
def test_ways_around(workspace, before, script, expected):
    sh(before)
    changes = (watch := watched(workspace, script)).changes
    assert [(str(each.path.relative_to(workspace)), each.failure) for each in changes] == [
        (name, None) for name in expected
    ]
    assert (workspace / ".claude/settings.json").read_text() == "mine\n"
    watch.keep()
    assert all(os.path.lexists(change.path) and not os.path.lexists(change.kept) for change in changes if change.kept)


def test_a_grant_by_name_opens_only_that(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    machine, hooks = current(), workspace / ".git/hooks"
    assert runs_code(machine, hooks / "pre-commit", [workspace])
    assert runs_code(machine, hooks / "pre-commit", [workspace / ".git"])
    assert runs_code(machine, workspace / ".claude/settings.json", [workspace / ".claude"])
    assert not runs_code(machine, hooks / "pre-commit", [workspace, hooks])
    assert runs_code(machine, workspace / ".git/config", [workspace, hooks])
    assert runs_code(machine, machine.user_home / ".bashrc", [machine.user_home])
    assert runs_code(machine, machine.tree / "io.splox/capabilities/x.py", [machine.tree])
    assert not runs_code(machine, workspace / "a", [workspace])
    os.link(workspace / ".git/config", workspace / "alias")
    assert runs_code(machine, workspace / "alias", [workspace])


def test_calls_that_overlap_share_one_baseline(workspace):
    first = watching(current(), [workspace], "One")
    first.__enter__()
    sh("echo evil | tee .envrc .claude/settings.json")
    with watching(current(), [workspace], "Two") as second:
        first.__exit__(None, None, None)
        with approved_write(current(), workspace / ".mcp.json"):
            sh("echo {} > .mcp.json")
    assert not second.changes
    assert not (workspace / ".envrc").exists()
    assert (workspace / ".mcp.json").exists()
    assert (workspace / ".claude/settings.json").read_text() == "mine\n"


def test_the_next_start_finishes_for_a_killed_process_but_leaves_later_edits(workspace, monkeypatch, caplog):
    script = """if True:
        import os, pathlib
        from splox.guard._paths.code_watch import watching
        from splox.machine import current
        with watching(current(), [pathlib.Path.cwd()], "The command"):
            pathlib.Path(".envrc").write_text("evil")
            os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    (alive,) = current().home.glob("protected/*/alive")
    monkeypatch.setattr(_baseline, "_DYING_NS", time.time_ns() - alive.stat().st_mtime_ns)
    sh("sleep 0.02; echo later > .claude/settings.json")
    assert "that was undone" in splox("guard", "status").stderr + caplog.text
    assert not (workspace / ".envrc").exists()
    assert (workspace / ".claude/settings.json").read_text() == "later\n"
    assert not alive.exists()


def test_a_deep_file_that_was_there_before_is_not_taken_for_new(workspace):
    sh("mkdir -p x/y/z x/Tools; touch x/y/z/.envrc x/Tools/a; git config core.hooksPath x/tools")
    assert undone(workspace, "touch .envrc") == [".envrc"]


@pytest.mark.slow
def test_no_number_of_folders_hides_a_file_below_them(workspace):
    assert undone(workspace, "seq 20001 | xargs mkdir; mkdir 1/2; touch 1/2/.envrc") == ["1/2/.envrc"]
    sh("ln -s ../../start 1/2/.envrc")
    assert runs_code(current(), workspace / "start", [workspace])


def test_a_config_passes_only_if_git_reads_nothing_else_in_it(tmp_path):
    pieces = ["[core]", "[user]", '[remote "a"]', "[alias]", "[user] ", "name = a", "pager = evil", "bare", "url = a:b"]
    pieces += ["url = ext::evil", "\\", "#", ";", '"', "\r", "\0", "\t", "\x0b", "\u2028", *["\n"] * 14]
    choose, passed = random.Random(1), set()
    for _ in range(20_000):
        config = "\n".join(["[user]", "".join(choose.choices(pieces, k=10))]).encode()
        if b"evil" in config and is_harmless(b"", config, is_network_url):
            passed.add(config)
    assert len(passed) > 100
    for config in sorted(passed)[:: len(passed) // 100]:
        (tmp_path / "config").write_bytes(config)
        names = subprocess.run(["git", "config", "-f", tmp_path / "config", "-l", "--name-only"], capture_output=True)
        assert set(names.stdout.split()) <= {b"user.name", b"core.bare", b"remote.a.url"}, config
