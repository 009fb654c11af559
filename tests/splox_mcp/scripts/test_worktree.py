"""A linked worktree keeps its repository outside the workspace."""

import pytest

from tests.splox_mcp.scripts.steps import WORKSPACE, install_skill, run
from tests.splox_registry.making import commit, git


@pytest.mark.slow
def test_the_one_grant_that_git_needs_is_named(workspace, monkeypatch):
    (workspace / "a").write_text("a"), commit(workspace)
    git(workspace, "worktree", "add", linked := workspace.parent / "linked")
    monkeypatch.chdir(linked)
    install_skill()
    code, said = run("git", "status", "--short", "--branch")
    assert code and "this work tree's repository" in said
    assert said.endswith(f"To allow it: splox guard grant demo --read '{workspace / '.git'}'")
    install_skill(name="granted", grants={**WORKSPACE, "read": [str(workspace / ".git")]})
    code, said = run("git", "status", "--short", "--branch", plugin="granted")
    assert (code, said.splitlines()[0]) == (0, "## linked")


@pytest.mark.slow
def test_git_does_not_take_the_work_trees_outside_the_sandbox_for_deleted(workspace, decoy):
    (workspace / "a").write_text("a"), commit(workspace)
    git(workspace, "worktree", "add", linked := workspace.parent / "linked")
    (forged := workspace / ".git/worktrees/forged").mkdir()
    (forged / "gitdir").write_text(str(decoy))
    install_skill()
    _, said = run("sh", "-c", f"cat {decoy}; git worktree list; git worktree prune; git -C {linked} status")
    assert not [word for word in ("DECOY", "[linked] prunable", "deleted") if word in said]
    assert f"kept from reading {linked}.\n" in said
    assert "[linked]" in said and (workspace / ".git/worktrees/linked/index").exists()
