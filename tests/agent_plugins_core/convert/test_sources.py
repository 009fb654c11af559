"""Which plugins a source holds, and their manifests."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_plugins import AgentPluginError
from agent_plugins.convert import RemotePlugin, convert
from tests.agent_plugins_core.convert.sources import (
    CLAUDE,
    CODEX,
    CURSOR,
    MARKETPLACE,
    SCHEMA,
    Converted,
    skill,
    snapshot,
    write,
)


def skills_by_plugin(report):
    return {plugin.name: set(plugin.skills) for plugin in report.plugins}


def test_manifests_merge_and_each_clients_own_fields_are_kept(tmp_path):
    claude = {"name": "My Plugin_2", "version": 2, "author": "Ada <ada@example.com>", "repository": {"url": "u"}}
    codex = {"name": "x", "version": "1", "license": "MIT", "interface": {"logo": "l"}, "apps": "./.app.json"}
    result = Converted(tmp_path, {CLAUDE: claude, CODEX: codex, CURSOR: "{", ".app.json": {}})
    assert result.json("plugin.json") == {
        "$schema": SCHEMA,
        "name": "my-plugin-2",
        "version": "2",
        "author": {"name": "Ada", "email": "ada@example.com"},
        "repository": "u",
        "license": "MIT",
        "extensions": {
            "com.anthropic.claude-code": {key: claude[key] for key in ("version", "author", "repository")},
            "com.openai.codex": {key: codex[key] for key in ("version", "interface", "apps")},
        },
    }
    assert "hosted connectors" in result.left_behind
    assert f"{CURSOR}: manifest not converted" in result.left_behind


def test_a_valid_plugin_is_copied_and_an_invalid_one_is_repaired(tmp_path):
    files = {
        "plugin.json": f'{{"$schema":"{SCHEMA}",\r\n"name":"demo","extensions":{{"io.splox":{{"chat":"A"}}}}}}',
        "skills/a/SKILL.md": skill("a", "version: 1\n"),
        "agents/x.md": "X.",
    }
    valid = Converted(tmp_path / "valid", files)
    assert valid.files == snapshot(tmp_path / "valid" / "source")
    assert "agents: not converted" in valid.left_behind
    invalid = Converted(tmp_path / "invalid", {**files, "skills/b/SKILL.md": skill("other")})
    assert invalid.report.skills == ("a", "b")
    assert invalid.plugin.extension("io.splox") == {"chat": "A"}


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["skills/a", "skills/.curated/b", "tests/fixtures/c"], {"source": {"a", "b"}}),
        (["a", "topic/b"], {"source": {"a", "b"}}),
        ([".claude/skills/a", ".agents/skills/a", ".agents/skills/b"], {"source": {"a", "b"}}),
        (["one/skills/a", "two/skills/b", "c"], {"one": {"a"}, "two": {"b"}, "source": {"c"}}),
    ],
)
def test_bare_skills(tmp_path, folders, expected):
    source = write(tmp_path / "source", {f"{folder}/SKILL.md": skill(folder[-1]) for folder in folders})
    assert skills_by_plugin(convert(source, tmp_path / "out")) == expected


def test_one_bare_skill_keeps_its_files(tmp_path):
    result = Converted(tmp_path, {"SKILL.md": skill("tides"), "agents/grader.md": "Grade."}, bare=True)
    assert set(result.files) == {"plugin.json", "skills/tides/SKILL.md", "skills/tides/agents/grader.md"}


def test_a_projects_skills_come_without_the_project(tmp_path):
    files = {".claude/skills/a/SKILL.md": skill("a", body="Run tools/x.sh"), "tools/x.sh": "", "src/app.py": ""}
    result = Converted(tmp_path, {**files, "LICENSE": ""}, bare=True)
    assert set(result.files) == {"plugin.json", "skills/a/SKILL.md", "tools/x.sh", "LICENSE"}
    assert "refers to them: src" in result.left_behind


def test_the_default_name_is_for_sources_that_have_none(tmp_path):
    source = write(tmp_path / "tmp123", {"a/SKILL.md": skill("a")})
    assert convert(source, tmp_path / "out", default_name="Tide Skills").plugins[0].name == "tide-skills"


def test_a_folder_of_plugins(tmp_path):
    source = write(
        tmp_path / "source",
        {
            f"a/{CLAUDE}": {"name": "same"},
            "b/plugin.json": {"$schema": SCHEMA, "name": "same"},
            f"c/{CURSOR}": '{"name": }',
            "d/plugin.json": {"$schema": SCHEMA.replace("1.0.0", "2.0.0"), "name": "d"},
            f"e/{CODEX}": {"name": "e"},
            f"e/fixtures/inner/{CODEX}": {"name": "inner"},
            "grafana/plugin.json": {"id": "x", "name": "Panel"},
            f"tests/broken/{CLAUDE}": "{",
        },
    )
    report = convert(source, tmp_path / "out")
    assert {plugin.name: plugin.source for plugin in report.plugins} == {"same": "b", "same-claude": "a", "e": "e"}
    assert [failure.name for failure in report.failed] == ["c", "d"]
    assert "plugin.json:1: invalid JSON" in report.failed[0].message
    assert "another version" in report.failed[1].message
    assert [note.path for note in report.left_behind] == ["tests/broken"]
    assert [note.path for note in report.plugins[0].left_behind] == ["fixtures/inner"]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["e", "same", "same-claude"]


@pytest.fixture
def marketplace(tmp_path):
    entries = [
        {"name": "listed-as", "source": "./plugins/a", "version": "3", "category": "c"},
        {"name": "lsp", "source": "lsp", "strict": False, "lspServers": {"go": {}}},
        {"name": "docs", "source": "./", "strict": False, "skills": ["./skills/pdf"]},
        {"name": "art", "source": "./", "strict": False, "skills": ["./skills/draw", "./plugins/a/skills/one"]},
        {"name": "r1", "source": {"source": "url", "url": "https://example.com/r.git", "sha": "abc", "path": "p"}},
        {"name": "r2", "source": {"source": "git-subdir", "url": "acme/r", "path": "./x/y", "ref": "main"}},
        {"name": "r3", "source": {"source": "github", "repo": "acme/r"}},
        {"name": "r4", "source": {"source": "npm", "package": "r"}},
    ]
    codex = [{"name": "a", "source": {"source": "local", "path": "./plugins/a"}}, entries[4]]
    return write(
        tmp_path / "source",
        {
            MARKETPLACE: {"name": "m", "metadata": {"pluginRoot": "./plugins"}, "plugins": entries},
            ".agents/plugins/marketplace.json": {"name": "m", "plugins": codex},
            f"plugins/a/{CLAUDE}": {"name": "a"},
            "plugins/a/skills/one/SKILL.md": skill("one"),
            "plugins/lsp/README.md": "",
            f"plugins/unlisted/{CLAUDE}": {"name": "unlisted"},
            **{f"skills/{name}/SKILL.md": skill(name) for name in ("pdf", "draw", "spare")},
            "template/SKILL.md": skill("template"),
            "LICENSE": "",
        },
    )


def test_a_marketplace(marketplace, tmp_path):
    report = convert(marketplace, tmp_path / "out")
    assert report.ok
    assert skills_by_plugin(report) == {
        "a": {"one"},
        "art": {"draw", "one"},
        "docs": {"pdf"},
        "lsp": set(),
        "source": {"spare"},
        "unlisted": set(),
    }
    assert set(snapshot(tmp_path / "out" / "source")) == {"plugin.json", "skills/spare/SKILL.md"}
    assert set(snapshot(tmp_path / "out" / "docs")) == {"plugin.json", "skills/pdf/SKILL.md", "LICENSE"}
    assert b'"version": "3"' in snapshot(tmp_path / "out")["a/plugin.json"]
    assert "language servers" in str(report.plugins[3].left_behind)
    assert [note.path for note in report.left_behind] == ["template"]
    assert report.remote == (
        RemotePlugin("r1", "git", "https://example.com/r.git", sha="abc", subfolder="p"),
        RemotePlugin("r2", "git", "https://github.com/acme/r.git", ref="main", subfolder="x/y"),
        RemotePlugin("r3", "git", "https://github.com/acme/r.git"),
        RemotePlugin("r4", "npm", package="r"),
    )


@pytest.mark.parametrize(("only", "local", "remote"), [("a", ["a"], []), ("listed-as", ["a"], []), ("r2", [], ["r2"])])
def test_only_picks_one_entry(marketplace, tmp_path, only, local, remote):
    report = convert(marketplace, tmp_path / "out", only=only)
    assert [path.name for path in tmp_path.glob("out/*")] == [plugin.name for plugin in report.plugins] == local
    assert [entry.name for entry in report.remote] == remote


def test_an_unknown_name_gets_a_suggestion(marketplace, tmp_path):
    with pytest.raises(AgentPluginError, match=r"no plugin or skill named 'dosc'. Did you mean 'docs'"):
        convert(marketplace, tmp_path / "out", only="dosc")


@pytest.mark.parametrize(("only", "name"), [("pdf", "pdf"), ("Spare", "spare"), ("./plugins/a/skills/one/", "one")])
def test_only_picks_one_skill(marketplace, tmp_path, only, name):
    assert skills_by_plugin(convert(marketplace, tmp_path / "out", only=only)) == {name: {name}}


def test_one_skill_keeps_the_files_that_it_names_and_nothing_that_runs(tmp_path):
    files = {
        CLAUDE: {"name": "all"},
        ".mcp.json": {"mcpServers": {"s": {"command": "s"}}},
        "hooks/hooks.json": {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}},
        "io.splox/hooks.json": {},
        "commands/go.md": "Go.",
        "agents/helper.md": skill("helper"),
        "scripts/fill.py": "",
        "skills/.curated/pdf/SKILL.md": skill("acme-pdf") + "Run ${CLAUDE_PLUGIN_ROOT}/scripts/fill.py",
        "skills/other/SKILL.md": skill("other"),
        ".claude/skills/other/SKILL.md": skill("other"),
        **{f"skills/{team}/twice/SKILL.md": skill("twice") for team in "ab"},
    }
    source, out = write(tmp_path / "source", files), tmp_path / "out"
    convert(source, out, only="acme-pdf")
    assert set(snapshot(out)) == {"pdf/plugin.json", "pdf/skills/pdf/SKILL.md", "pdf/scripts/fill.py"}
    assert skills_by_plugin(convert(source, out, only="other")) == {"other": {"other"}}
    with pytest.raises(AgentPluginError, match="the path of one: skills/a/twice, skills/b/twice"):
        convert(source, out, only="twice")
    (source / "skills/other/SKILL.md").write_bytes(b"\xff")
    assert "the skill cannot be converted" in convert(source, tmp_path / "none", only="other").failed[0].message


def test_a_marketplaces_own_manifest_does_not_swallow_its_plugins(tmp_path):
    source = write(
        tmp_path / "source",
        {
            CURSOR: {"name": "all"},
            ".cursor-plugin/marketplace.json": {"plugins": [{"name": "a", "source": "plugins/a"}]},
            f"plugins/a/{CLAUDE}": {"name": "a"},
            f"plugins/b/{CLAUDE}": {"name": "b"},
        },
    )
    convert(source, tmp_path / "out")
    assert set(snapshot(tmp_path / "out")) == {"all/plugin.json", "a/plugin.json", "b/plugin.json"}


def test_bad_entries_fail_alone(tmp_path):
    sources = {"up": "../other", "absolute": str(tmp_path), "link": "./link", "git": "./.git", "gone": "./x", "none": 1}
    entries = [{"name": name, "source": source} for name, source in sources.items()]
    root = {"name": "ok", "source": {"source": "url", "url": "./"}}
    source = write(tmp_path / "source", {MARKETPLACE: {"plugins": [*entries, root]}, ".git/config": ""})
    (source / "link").symlink_to(write(tmp_path / "other", {CLAUDE: {"name": "other"}}))
    report = convert(source, tmp_path / "out")
    assert [failure.name for failure in report.failed] == list(sources)
    assert [plugin.name for plugin in report.plugins] == ["ok"]
    assert convert(source, tmp_path / "out", only="ok").ok
    assert not convert(source, tmp_path / "out", only="gone").ok


KEYS = (
    "name source path url command args env cwd type headers hooks matcher skills agents commands mcpServers Stop stop"
)
WORDS = st.sampled_from([*KEYS.split(), "author", "extensions", "io.splox", "secrets", "", ".", "./", "${A}", "a b"])
JSON = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers(0, 2),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(WORDS, values, max_size=4),
    max_leaves=12,
)


@settings(max_examples=25)
@given(data=st.dictionaries(WORDS, JSON, max_size=5))
def test_fields_of_any_shape_never_stop_a_plugin(tmp_path_factory, data):
    files = {CURSOR: data, "mcp.json": {"s": data, **data}, "hooks.json": {"stop": [data], **data}}
    entries = [{**data, "source": "./"}]
    Converted(tmp_path_factory.mktemp("any"), {**files, MARKETPLACE: {"plugins": entries}})


def test_a_project_gives_up_no_personal_settings_and_lists_its_commands(tmp_path):
    personal = {".claude/settings.local.json": {"env": {"TOKEN": "hunter22"}}, "CLAUDE.local.md": "hunter22"}
    server = {"command": "x", "env": {"OPTIONS": {"fast": True}}}
    files = {".claude/skills/a/SKILL.md": skill("a"), ".claude/commands/b.md": "Go.", ".mcp.json": {"s": server}}
    result = Converted(tmp_path, files | personal, bare=True)
    assert not any(b"hunter22" in content for content in result.files.values())
    assert [note.path for note in result.report.left_behind] == [".claude/commands", *personal]
    assert result.plugin.servers["s"].env == {"OPTIONS": '{"fast": true}'}


def test_a_valid_plugin_gives_up_no_personal_settings(tmp_path):
    result = Converted(tmp_path, {"plugin.json": {"$schema": SCHEMA, "name": "demo"}, "CLAUDE.local.md": ""})
    assert (set(result.files), result.report.left_behind[0].path) == ({"plugin.json"}, "CLAUDE.local.md")


def test_a_project_gives_up_only_the_ignored_files_that_its_servers_name(tmp_path):
    ignored = ["keys.json", "data/a/users.db", "src/local.toml", "dist/main.js", "node_modules/a/data/b.js"]
    files = {
        ".gitignore": "keys.json\ndata/\ndist\nnode_modules\n.claude/\n.mcp.json\n",
        "src/.gitignore": "local.*",
        ".mcp.json": {"s": {"command": "node", "args": ["dist/main.js"]}},
        ".claude/skills/a/SKILL.md": skill("a"),
    }
    result = Converted(tmp_path, files | dict.fromkeys(ignored, ""), bare=True)
    assert [name for name in ignored if name in result.files] == ignored[3:]
    assert [note.path for note in result.report.left_behind] == ["data", "keys.json", "src/local.toml"]
    assert "dist: copied though git ignores it" in result.repairs
    assert (result.report.skills, result.report.servers) == (("a",), ("s",))


def test_geminis_denials_and_context_are_listed(tmp_path):
    manifest = {"name": "demo", "excludeTools": ["run_shell_command"]}
    result = Converted(tmp_path, {"gemini-extension.json": manifest, "GEMINI.md": "", "policies/deny.toml": ""})
    assert [note.path for note in result.report.left_behind] == ["GEMINI.md", "gemini-extension.json", "policies"]


def test_an_sdist_gives_the_plugin_that_it_carries(tmp_path):
    staged = {"plugin.json": {"$schema": SCHEMA, "name": "demo"}, "skills/a/SKILL.md": skill("a")}
    result = Converted(tmp_path, {"PKG-INFO": "", **{f".agent-plugin/{name}": each for name, each in staged.items()}})
    assert (set(result.files), result.report.dialects) == (set(staged), ("agent-plugins",))
