"""Rules for the tools that match a glob, and the advice that strict mode gives."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splox import guard
from splox.guard._policy.patterns import matches, only
from splox.guard._policy.store import Policy
from tests.splox_mcp.guard.steps import call, calls, splox
from tests.support.installed import install, probe
from tests.support.manual import sample, type_in
from tests.support.sandbox import needs_sandbox
from tests.support.workspace import workspace  # noqa: F401 (a fixture)

STATUS = {"name": "git_status", "annotations": {"readOnlyHint": True}}


@pytest.fixture
def git(workspace):  # noqa: F811
    install("git", **probe(STATUS, "git_add", "git_commit", "git_show", "frob"), grants={"write": ["${WORKSPACE}"]})
    splox("mcp", "tools", "git/srv")


def refusal(tool, address="git/srv"):
    with guard.asking(guard.nobody), pytest.raises(guard.Refused) as refused:
        call(tool, address)
    return str(refused.value)


def follow(advice):
    return splox(*shlex.split(advice.partition("A person can allow it with: splox ")[2]))


@needs_sandbox
def test_a_pattern_holds_and_a_tool_that_is_named_outranks_it(git):
    denying, allowing = sample("guard.md", "git/*").splitlines()
    (said,) = type_in(denying)
    assert said.stderr.strip().endswith("holds for: git/git_status, git/git_add, git/git_commit, git/frob")
    assert "denies write_local" in refusal("git_add") and calls("git") == 0
    assert call("git_show", "git/srv") == "done"
    type_in(allowing)
    assert call("git_status", "git/srv") == "done"
    assert "For git/git_status it stays allow" in type_in(denying)[0].stderr
    splox("guard", "reset", "--tool", "git/*")
    assert call("git_add", "git/srv") == "done"


@needs_sandbox
@pytest.mark.parametrize(
    ("rule", "pattern", "warning"),
    [
        ("read", "git/svn_*", "git lists no tool 'svn_*'"),
        ("read", "svn*/*", "No package is named 'svn*'"),
        ("delete", "git/git_a*", "counts as write_local and not as delete"),
    ],
)
def test_a_pattern_without_effect_gets_a_warning(git, rule, pattern, warning):
    assert warning in splox("guard", "set", rule, "deny", "--tool", pattern).stderr


def test_a_denial_for_every_tool_names_the_allowances_that_outrank_it():
    install("demo", skills=["tides"])
    guard.set_policy("delete", "allow", tool="demo/delete_it")
    guard.set_policy("delete", "deny", tool="demo/drop_it")
    (warning,) = splox("guard", "set", "delete", "deny").stderr.splitlines()
    assert warning.endswith("For demo/delete_it it stays allow, until you run: splox guard reset --tool demo/delete_it")
    assert guard.check("demo/delete_it").reason == "the policy allows delete for this tool"
    assert "'reset'" in splox("guard", "rest", code=2).stderr


def test_only_a_restriction_may_span_plugins():
    for name in ("one", "two"):
        install(name, **probe("delete_it"))
    assert "for one plugin" in splox("guard", "set", "delete", "allow", "--tool", "*/delete_*", code=2).stderr
    guard.set_policy("delete", "allow", tool="one/*")
    assert [guard.check(f"{name}/delete_it").decision for name in ("one", "two")] == ["allow", "prompt"]
    guard.set_policy("delete", "deny", tool="*/delete_*")
    assert [guard.check(f"{name}/delete_it").decision for name in ("one", "two")] == ["deny", "deny"]


@needs_sandbox
def test_always_for_a_tool_that_is_named_like_a_pattern_allows_no_other():
    install("demo", **probe("delete*", "delete_all"))
    assert refusal("delete*", "demo/srv").endswith("--tool 'demo/delete[*]'")
    with guard.asking(guard.nobody), pytest.raises(guard.Refused):
        call("delete_all", note="$(id)")
    assert splox("audit", "--last", 1).stdout.endswith(
        "To allow it: splox guard set delete allow --tool demo/delete_all\n"
    )
    with guard.asking(lambda question: "always"):
        call("delete*")
    with guard.asking(guard.nobody):
        assert call("delete*") == "done"
    assert "asks before delete" in refusal("delete_all", "demo/srv")


@given(st.sampled_from(["demo/", "http://[::1]:8/mcp/"]), st.text("a*?[]!-"), st.text("a*?[]!-"))
def test_a_name_made_literal_matches_that_tool(owner, name, other):
    assert matches(owner + name, only(owner + name)) and matches(owner + name, f"{owner}*")
    policy = Policy(tools={only(owner + name): {"delete": "allow"}})
    if owner + other != only(owner + name):
        assert (policy.setting("delete", owner + other)[0] == "allow") == (name == other)


@needs_sandbox
def test_in_strict_mode_the_person_can_vouch_for_a_tool_that_says_it_only_reads(git, monkeypatch):
    monkeypatch.setenv("SPLOX_GUARD_STRICT", "true")
    assert follow(refusal("git_status")).stderr == ""
    with guard.asking(guard.nobody):
        assert call("git_status", "git/srv") == "done"

    assert "it is prompt all the same" in splox("guard", "set", "write_local", "allow", "--tool", "git/*").stderr
    assert "asks each time" in refusal("git_commit")
    assert refusal("frob").endswith("Strict mode makes no exception.")
    assert calls("git") == 1


@needs_sandbox
def test_strict_mode_offers_always_only_where_it_would_count(git, monkeypatch):
    monkeypatch.setenv("SPLOX_GUARD_STRICT", "true")
    asked = []
    with guard.asking(lambda question: asked.append((question.tool, "always" in question.choices)) or "always"):
        for tool in ("git_status", "git_commit") * 2:
            call(tool, "git/srv")
    assert asked == [("git/git_status", True), ("git/git_commit", False), ("git/git_commit", False)]
