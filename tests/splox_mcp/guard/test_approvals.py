"""What a question shows, how far its answers reach, and taking them back."""

import asyncio
import random
import subprocess

import pytest

from splox import guard
from splox.guard._shell.prefixes import is_allowed, missing_prefixes, simple_commands
from splox.guard.shell import Edit, showing
from splox.machine import bind, current
from tests.splox_mcp.guard.steps import splox
from tests.support.installed import install


def ask(answer, tool="compute_exec", action="execute", package=None, **arguments):
    """The card of the question that the call raised, or None."""
    asked = []
    with guard.asking(lambda question: asked.append(question.card) or answer):
        asyncio.run(guard.authorize(tool, action, arguments, package))
    return asked[0] if asked else None


def listed():
    return [f"{each.subject} may {each.text}" for each in guard.allowances(current())]


@pytest.mark.parametrize(
    ("command", "prefixes"),
    [
        ("echo hello", ["echo"]),
        ("git status --short", ["git status"]),
        ("git -C sub status", ["git -C sub status"]),
        ("cd web && npm run build 2>&1 | tail -n 5\n", ["cd", "npm run build", "tail"]),
        ("python3 -m pytest -q 'a b.py'", ["python3 -m pytest"]),
        ("uv run pytest -x", ["uv run pytest"]),
        ("uv run python check.py now", ["uv run python check.py"]),
        ("bash -c 'ls; pwd'", ["bash -c 'ls; pwd'"]),
        ("make >/dev/null", ["make"]),
        *(
            (command, [])
            for command in (
                *("", "echo $HOME", 'echo "$(id)"', "echo `id`", "ls > out", "ls 2>/dev/null/x", "ls &", "(ls)"),
                *("A=1 ls", "env ls", "/usr/bin/env ls", "uv run env ls", "cat x | sh", "rm a", "ls; 'rm' a", "ls 'a"),
                *("for a in b; do ls; done", "ls # '\nrm a #'", "echo a\\\nb", "ls " + "a" * 20_000),
                *("git", "git --no-pager", "npx -y", "uv run", "npm exec"),
                *("sed -n 1p a", "awk 1 a", "tar tf a", "cp a b", "git config user.name", "git bisect good"),
            )
        ),
    ],
)
def test_the_prefixes_that_a_command_offers(command, prefixes):
    assert list(missing_prefixes(command, [])) == prefixes
    assert is_allowed(command, prefixes) == bool(prefixes)


@pytest.mark.parametrize(
    ("plain", "carrying"),
    [
        ("rg --pretty 'a*' src/*.py", ["rg --pre sh a b", "rg a --'pre'=sh", "rg a *", "rg --p?e=sh a"]),
        ("/usr/bin/sort -n --check a", ["/usr/bin/sort --compress-program=sh a", "/usr/bin/sort --co sh a"]),
        ("sort -rk2 a", ["sort -o b a", "sort -ro b a", "sort a --out=b"]),
        ("uniq -c --skip-fields=1", ["uniq a b", "uniq - b", "uniq -- -a -b", "uniq a*"]),
        ("python3 -m pytest -q --tb=short", ["python3 -m pytest --basetemp=src"]),
        ("git format-patch -1", ["git format-patch -o a", "git format-patch --output-directory=a"]),
        ("git fetch origin", ["git fetch --upload-pack='sh a' .", "git fetch --upl=sh ."]),
        ("git rebase -i main", ["git rebase main -x 'sh a'", "git rebase -ix sh", "git rebase --exec=sh"]),
        ("git grep -n Open", ["git grep -nOsh a", "git grep --open-files-in-pager=sh a"]),
        ("git -C sub push", ["git -C sub push --receive-pack=sh .", "git -C sub push --exec=sh ."]),
        ("git log --oneline -- src/*", ["git log --output=.git/config"]),
    ],
)
def test_a_prefix_does_not_cover_an_argument_that_starts_a_program_or_writes_a_file(plain, carrying):
    prefixes = missing_prefixes(plain, [])
    assert is_allowed(plain, prefixes)
    assert [each for each in carrying if is_allowed(each, prefixes) or missing_prefixes(each, [])] == []


def test_bash_starts_only_the_programs_that_the_prefixes_name(tmp_path):
    pieces = ["ok", "ok ", "ok ", "other", " ", "'", '"', ";", "|", "&&", "&", "\n", "#", "\\", "$(", ")", "`", "2>&1"]
    chance = random.Random(1)
    commands = ["ok " + "".join(chance.choices(pieces, k=chance.randint(2, 7))) for _ in range(4000)]
    allowed = [each for each in dict.fromkeys(commands) if "other" in each and is_allowed(each, ["ok"])]
    assert len(allowed) > 50
    assert any(len(simple_commands(each)) > 1 for each in allowed)
    script = 'ok() { :; }; command_not_found_handle() { echo $1 >> started; }; for each; do eval "$each"; done; the-end'
    subprocess.run(["bash", "-c", script, "bash", *allowed], cwd=tmp_path, capture_output=True, check=True)
    assert (tmp_path / "started").read_text() == "the-end\n"


def test_a_prefix_holds_for_own_agents_in_one_workspace_until_it_is_taken_back(tmp_path):
    workspace = current().workspace.resolve()
    card = ask("prefix", command="git status\ngit status -s")
    assert card.reach["prefix"] == f"commands that start with `git status`, in {workspace}, whatever they run or write"
    assert "  command:\n  | git status\n  | git status -s\n[p] prefix: " in card.for_terminal()
    assert "every shell command, in every chat and workspace" in card.reach["always"]

    assert ask("no", command="git  status --short") is None
    assert guard.read_audit(last=1).entries[0]["source"] == "guard.shell.commands"
    assert ask("once", command="git statusx")
    assert ask("once", command="git status && git push").reach["prefix"].startswith("commands that start with `git pu")
    with pytest.raises(guard.Refused):
        ask("prefix", command="git status > .bashrc")  # which does not offer it
    with bind(current().replace(workspace=tmp_path / "another")):
        assert ask("once", command="git status")
    install("crm")
    assert "prefix" not in ask("once", package=current().replace().package("crm"), command="git status").reach

    assert listed() == [f"The agent's shell may run commands that start with `git status` in {workspace}"]
    guard.set_policy("execute", "deny")
    with pytest.raises(guard.Refused, match="denied"):
        ask("once", command="git status")
    assert guard.read_audit(last=1).entries[0]["fix"] == "splox guard set execute allow --tool builtin/compute_exec"
    guard.set_policy("execute", "prompt")
    guard.allowances(current())[0].take_back()
    assert ask("once", command="git status")


def test_an_edit_is_shown_as_a_diff_and_always_is_taken_back_without_losing_a_denial():
    guard.set_policy("write_local", "prompt", tool="builtin/edit_file")
    guard.set_policy("delete", "deny", tool="builtin/edit_file")
    guard.remember_secret("hunter2-hunter2")
    with showing(Edit("a\nhunter2-hunter2\x1b\nc", "a\nb\nc")):
        card = ask("always", "edit_file", "write_local", path="notes.txt")
    assert card.details == [guard.Detail("path", "notes.txt"), guard.Detail("change", " a\n-b\n+***\\x1b\n c", "diff")]
    ask("always", command="ls")
    assert listed() == [
        "builtin/edit_file may make write_local calls without asking",
        "The agent's shell may run every command without asking",
    ]
    for each in guard.allowances(current()):
        each.take_back()
    assert guard.read_policy().tools == {"builtin/edit_file": {"delete": "deny", "write_local": "prompt"}}


def test_the_shell_is_not_said_to_get_what_no_grant_opens():
    folder = install("crm")
    assert "no agent may change" in splox("guard", "shell", "grant", "--write", folder, code=2).output
    assert listed() == []
