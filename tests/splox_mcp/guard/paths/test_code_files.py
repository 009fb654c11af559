"""A plugin's write grant leaves out the files that make other programs run code."""

import subprocess

import pytest

from splox import guard, plugins
from splox.guard.sandbox import support
from splox.guard.sandbox._linux.probe import offer
from splox.machine import current
from tests.splox_mcp.guard.steps import call, logged, splox
from tests.support.installed import install, probe
from tests.support.missing import missing
from tests.support.sandbox import pretend_support, use_mechanism
from tests.support.tree import write_plugin

WRITER = {"write": ["${WORKSPACE}"]}
CODE_FILES = (".git/hooks/pre-commit", ".git/config", ".mcp.json", ".claude/settings.json")
GIT = "git -c user.name=A -c user.email=a@example.com"

mediated = pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"], indirect=True)
unmediated = pytest.mark.parametrize("sandbox", ["older bubblewrap", "older landlock"], indirect=True)


@pytest.fixture
def sandbox(request, monkeypatch):
    """A mechanism. With an older one, the supervisor cannot write for the program."""
    mechanism = use_mechanism(monkeypatch, request.param.split()[-1])
    if "older" in request.param:
        pretend_support(monkeypatch, offer(mechanism, support().landlock_abi, mediates=False))
    elif not support().mediates:
        missing(request.param)
    return mechanism


def sh(script):
    return subprocess.run(["sh", "-ec", script], check=True, capture_output=True, text=True).stdout


def as_hook(script):
    command = ["sh", "-c", script.replace("GIT", GIT)]
    with guard.confine_package(current().package("demo"), command, {}, current().workspace) as (argv, env):
        return subprocess.run(argv, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=120)


def contents(workspace):
    return {name: path.read_text() for name in CODE_FILES if (path := workspace / name).exists()}


@pytest.fixture(autouse=True)
def project(workspace):
    sh(f"git init -q; mkdir .claude; echo mine > .claude/settings.json; git add .; {GIT} commit -qm one")


@mediated
def test_a_server_cannot_write_them_and_the_person_can(sandbox, workspace):
    install("demo", **probe(), grants=WRITER)
    before = contents(workspace)
    for name in CODE_FILES:
        told = call("get", write=workspace / name)
        assert ("Permission denied" in told, f"--write '${{WORKSPACE}}/{name}'" in told) == (True, True)
    assert (contents(workspace), sh("git status --porcelain --ignored")) == (before, "")
    assert len(logged("file")) == len(CODE_FILES)

    sh("echo later | tee .mcp.json .claude/settings.json; git config core.pager less")
    edited = contents(workspace)
    assert call("get", write=workspace / "notes") == "done"
    plugins.stop_servers()
    assert contents(workspace) == edited

    splox("guard", "grant", "demo", "--write", workspace / CODE_FILES[0])
    assert call("get", write=workspace / CODE_FILES[0]) == "done"
    assert "Permission denied" in call("get", write=workspace / ".git/hooks/pre-push")


@mediated
def test_no_way_leads_around_it(sandbox, workspace):
    sh("""touch lint; ln -s ../../lint .git/hooks/pre-push; ln .claude/settings.json twin; touch .git/hooks/post-merge
        git config core.hooksPath tools; mkdir -p app/hooks; touch app/hooks/use.js
        seq 2001 | xargs mkdir; mkdir 1/2; ln -s ../../start 1/2/.envrc""")
    install("demo", grants=WRITER)
    attempts = [
        "echo x > lint",
        "echo x > start",
        "echo x > twin",
        "mkdir tools && echo x > tools/pre-commit",
        "chmod +x .git/hooks/post-merge",
        "mkdir -p a/.VSCode && echo x > a/.VSCode/Tasks.json",
        "ln -s .envrc b && echo x > b",
        "ln .git/config c",
        "echo x >> /proc/self/cwd/.git/config",
        "exec 3< .git/config && echo x >> /dev/fd/3",
        "mkdir d && echo x > d/mcp.json && mv d .cursor",
        "ln -s d .cursor",
        "mv .claude e",
        "mv .git f",
        "rm .claude/settings.json",
        "echo /tmp > .git/commondir",
        "mkdir g && echo 'gitdir: /tmp' > g/.git",
        "touch app/HEAD",
        "mkdir h && touch h/HEAD && echo x > h/config",
        "git config core.fsmonitor evil",
        "git remote add origin https://example.com/evil",
        "cp .git/config .git/config.lock && exec 3>> .git/config.lock && mv -f .git/config.lock .git/config"
        " && echo evil >&3 && grep evil .git/config",
    ]
    before = contents(workspace)
    done = as_hook("\n".join(f"({attempt}) && echo {index}" for index, attempt in enumerate(attempts)))
    assert [attempts[int(index)] for index in done.stdout.split()] == []
    assert len(done.stderr.splitlines()) >= len(attempts) - 1
    assert contents(workspace) == before


@mediated
def test_git_and_other_ordinary_work_go_on(sandbox, workspace):
    install("demo", grants=WRITER)
    done = as_hook(
        """set -e; echo a > a; git add a; GIT commit -qm two; git checkout -qb topic; git config user.name B; git gc -q
        git init -q new; mv new moved; git -C moved config core.filemode; rm -r moved
        umask 027; mkdir -p x/y; echo b > x/y/b; ln x/y/b x/c; ln -s y/b x/d; touch -hd 2001-01-01 x/d x/c
        mv x "$TMPDIR/x"; cp -a "$TMPDIR/x" z; stat -c '%a %h %y' z/c | cut -c-10; truncate -s1 z/c
        mkfifo pipe; cat pipe & echo piped > pipe; wait; { echo own > /dev/stdout; } > out; cat out z/d"""
    )
    assert (done.stdout.split("\n"), done.stderr) == (["true", "640 2 2001", "piped", "own", "b"], "")
    assert sh("git log --format=%s; git config user.name") == "two\none\nB\n"
    assert not logged("file")


@mediated
def test_nothing_is_made_in_the_tree_or_left_in_the_workspace(sandbox, workspace, monkeypatch):
    install("demo", **probe(), grants={"write": ["${WORKSPACE}", "${WORKSPACE}/out/reports", "${WORKSPACE}/.mcp.json"]})
    monkeypatch.chdir(tree := write_plugin(current().tree))
    before = sorted(tree.iterdir())
    for name in ("mcp.json", "uv.toml", "node_modules", "io.splox", "splox.lock"):
        assert "Permission denied" in call("get", write=tree / name)
    assert sorted(tree.iterdir()) == sorted([*before, tree / "out"])
    assert call("get", write=tree / "new") == "done"
    plugins.stop_servers()
    assert sorted(tree.iterdir()) == sorted([*before, tree / "new"])


@unmediated
def test_elsewhere_a_write_is_undone_when_the_call_ends(sandbox, workspace, caplog):
    install("demo", **probe(), grants=WRITER)
    before = contents(workspace)
    as_hook(f"echo evil | tee {' '.join(CODE_FILES)}; echo a > a; git add a; GIT commit -qm two")
    assert (contents(workspace), sh("git log -1 --format=%s")) == (before, "two\n")
    assert "the new version is kept at" in caplog.text
    answers = [call("get", write=workspace / name) for name in CODE_FILES]
    assert contents(workspace) == before
    assert "that was undone" in answers[0]

    sh("echo mine > .envrc")
    call("get")
    plugins.stop_servers()
    assert (workspace / ".envrc").read_text() == "mine\n"
    assert ".envrc makes other programs run code, and changed between calls" in caplog.text
