import sys

import pytest

import agent_plugins as ap
from tests.agent_plugins_core.samples import REMOTE, STDIO, skill_text, write, write_plugin

PROJECT = {"pyproject.toml": '[tool.agent-plugins]\nroot = "."\n'}
TOKEN = "ghp_" + "a1B2" * 9


def places(root, **options):
    findings = ap.validate(root, **options)
    assert all(finding.fix for finding in findings)
    return [(finding.path.relative_to(root).as_posix(), finding.line, finding.severity) for finding in findings]


def messages(root):
    return [finding.message for finding in ap.validate(root)]


def test_a_broken_manifest_hides_no_other_finding(tmp_path):
    files = {
        "mcp.json": {"mcpServers": {"s": {"command": "x", "env": {"API_KEY": "s3cr3t-value"}}}},
        "skills/a/SKILL.md": skill_text("b", "[gone](gone.md)\n"),
    }
    write_plugin(tmp_path, manifest={"name": "Bad", "version": 1, "extra": 1}, files=files)
    assert places(tmp_path) == [
        *[("mcp.json", 1, "error"), ("mcp.json", 3, "error"), ("mcp.json", 6, "warning")],
        *[("plugin.json", 3, "error"), ("plugin.json", 4, "error"), ("plugin.json", 5, "warning")],
        *[("skills/a/SKILL.md", 2, "error"), ("skills/a/SKILL.md", 5, "warning")],
    ]


@pytest.mark.parametrize(
    "entry",
    [
        STDIO | {"env": {"ANYTHING": TOKEN}},
        STDIO | {"env": {"DB_PASSWORD": "hunter22"}},
        STDIO | {"env": {"DSN": "postgres://me:hunter22@db/x"}},
        STDIO | {"args": ["--api-key", "hunter22"]},
        STDIO | {"args": ["--token=hunter22"]},
        STDIO | {"args": ["--header", "Authorization: Bearer hunter22"]},
        REMOTE | {"headers": {"Authorization": "Bearer hunter22"}},
        REMOTE | {"url": "https://example.com/mcp?apiKey=hunter22"},
    ],
)
def test_a_secret_is_reported_but_not_repeated(tmp_path, entry):
    (finding,) = ap.validate(write_plugin(tmp_path, servers={"s": entry}))
    assert (finding.severity, "looks like a secret" in finding.message) == ("warning", True)
    assert "hunter22" not in str(finding)
    assert TOKEN not in str(finding)


def test_ordinary_settings_are_no_secrets(tmp_path):
    env = {"SORT_KEY": "created_at", "MAX_TOKENS": "100000", "TOKEN": "", "API_KEY": "<your key>"}
    env |= {"TOKEN_FILE": "tokens.txt", "CREDENTIALS": "${PLUGIN_DATA}/google.json"}
    args = ["-y", "task-master-with-a-long-name@1", "--auth", "oauth2", "--token", "--verbose", "https://a.b:1/@c"]
    assert messages(write_plugin(tmp_path, servers={"s": STDIO | {"env": env, "args": args}})) == []


def test_references_that_nobody_expands(tmp_path):
    servers = {"a": REMOTE | {"headers": {"Authorization": "Bearer ${TOKEN}"}}}
    servers |= {"b": STDIO | {"args": ["${CLAUDE_PLUGIN_ROOT}/x.py"]}}
    first, second = ap.validate(write_plugin(tmp_path, servers=servers))
    assert "${TOKEN} is not expanded" in first.message
    assert second.fix == "Write ${PLUGIN_ROOT}."


def test_links_are_followed_through_the_skill_but_not_into_code(tmp_path):
    body = """[a](r/a%20b.md#top) [b](<r/a b.md> "title") [folder](r/) [sibling](../b/SKILL.md) [up](#up) [x](url)
[web](https://example.com/a_(b).md) `[code](code.md)` [mail](mailto:a@example.com)
````md
```
[fenced](fenced.md)
````
![image](gone.png)
[label]: ../../../outside.md
"""
    files = {"skills/a/SKILL.md": skill_text("a", body), "skills/a/r/a b.md": "[back](../SKILL.md)\n[x](lost.md)\n"}
    write_plugin(tmp_path, skills=["b"], files=files)
    assert places(tmp_path) == [
        *[("skills/a/SKILL.md", 11, "warning"), ("skills/a/SKILL.md", 12, "warning")],
        ("skills/a/r/a b.md", 2, "warning"),
    ]


def test_files_that_would_not_ship(tmp_path):
    body = "See [the guide](../../docs/guide.md).\nRun `python scripts/local.py`, not scripts/absent.py.\n"
    files = {"docs/guide.md": "", "skills/a/scripts/local.py": "", ".gitignore": "local.py\nskills/draft\n"}
    write_plugin(tmp_path, skills=["draft"], files=files | PROJECT | {"skills/a/SKILL.md": skill_text("a", body)})
    assert messages(tmp_path) == [
        "../../docs/guide.md would not ship",
        "scripts/local.py would not ship",
        "this skill would not ship",
    ]


def test_a_server_needs_its_files_to_ship(tmp_path):
    entry = {"command": "./bin/run", "args": ["${PLUGIN_ROOT}/lib/x.py"], "cwd": "./lib"}
    write_plugin(tmp_path, servers={"s": STDIO | entry}, files={"bin/run": "", "lib/x.py": ""})
    assert messages(tmp_path) == ["$.mcpServers.s.command: ./bin/run is not executable"]
    (tmp_path / "bin/run").chmod(0o755)
    assert places(write(tmp_path, PROJECT)) == [("mcp.json", line, "error") for line in (6, 8, 10)]
    assert places(tmp_path, files=["plugin.json", "mcp.json", "bin/run", "lib/x.py"]) == []


def test_agents_and_hooks_are_not_left_out_of_a_wheel_unnoticed(tmp_path):
    assert places(write_plugin(tmp_path, files={"io.splox/command-hooks.json": "{}"})) == []
    assert places(write(tmp_path, PROJECT)) == [("io.splox", None, "warning")]
    assert places(tmp_path, files=["plugin.json", "io.splox/command-hooks.json"]) == []


def test_a_build_checks_only_what_it_ships(tmp_path):
    write_plugin(tmp_path, files={"skills/draft/SKILL.md": "", "skills/old/skill.md": "", "mcp.json": "{"})
    assert places(tmp_path, files=["plugin.json"]) == []
    assert len(places(tmp_path)) == 3


def test_every_bad_link_is_named_but_a_virtual_environment_is_passed_over(tmp_path):
    write_plugin(tmp_path, skills=["a"], files={".venv/x": ""})
    (tmp_path / ".venv/python").symlink_to(sys.executable)
    assert places(tmp_path) == []
    (tmp_path / "skills/a/away").symlink_to(sys.executable)
    (tmp_path / "skills/a/loop").symlink_to("loop")
    assert places(tmp_path) == [("skills/a/away", None, "error"), ("skills/a/loop", None, "error")]


def test_components_where_no_client_looks(tmp_path):
    files = {".mcp.json": "{}", "skills/group/b/SKILL.md": "", "skills/a/examples/c/SKILL.md": ""}
    write_plugin(tmp_path, skills=["a"], files=files)
    assert places(tmp_path) == [(".mcp.json", None, "warning"), ("skills/group/b/SKILL.md", None, "warning")]


def test_a_bad_project_table_is_a_finding(tmp_path):
    (finding,) = ap.validate(
        write_plugin(tmp_path, files={"pyproject.toml": PROJECT["pyproject.toml"] + "exlude = []"})
    )
    assert (finding.severity, "exclude" in finding.fix) == ("error", True)


def test_a_huge_value_gives_a_short_finding(tmp_path):
    (finding,) = ap.validate(write_plugin(tmp_path, manifest={"name": "a" * 100_000}))
    assert len(str(finding)) < 1000
    assert "is not a valid plugin name" in str(finding)
