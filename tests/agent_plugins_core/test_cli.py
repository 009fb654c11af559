"""The `agent-plugins` command."""

import json
import os
import re
import subprocess
import sys
import venv
import zipfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest
from click.testing import CliRunner

import agent_plugins as ap
from agent_plugins._cli import main
from agent_plugins._discover.source import OWN_PLUGIN
from tests.agent_plugins_core.samples import REMOTE, STDIO, install, plugin_files, skill_text, write, write_plugin

needs_build = pytest.mark.skipif(not find_spec("agent_plugins.build"), reason="agent-plugins-build is not installed")


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def run(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_help_version_and_usage():
    assert all(f"  {name} " in run("-h").stdout for name in ("list", "read", "validate", "convert", "attach-wheel"))
    assert run("--version").stdout == f"agent-plugins {version('agent-plugins-core')}\n"
    assert run("locate", code=2).stdout == run("frobnicate", code=2).stdout == ""


def test_without_arguments_it_briefs_on_itself():
    text = run().stdout
    assert text == run("read", "agent-plugins").stdout
    assert re.findall("## Agent Skill: `(.*)`", text) == ["agent-plugins", "package-agent-plugin"]
    assert ap.validate(OWN_PLUGIN) == ()


def test_list_and_locate_survive_damage(site):
    root = install(site, "tides", plugin_files(skills=["marée"], files={"skills/marée/.DS_Store": ""}))
    (root / "skills/marée/.DS_Store").unlink()
    install(site, "broken", {}, marker="{")
    skill = root / "skills/marée/SKILL.md"
    listing = run("list")
    assert f"tides\t{root}\n\tskill\t{skill}\n" in listing.stdout
    assert [line.startswith("agent-plugins: warning: ") for line in listing.stderr.splitlines()] == [True, True]
    as_json = run("list", "--json").stdout
    assert {"distribution": "tides", "root": str(root), "skills": [str(skill)]} in json.loads(as_json)
    assert "marée" in as_json
    assert run("locate", "tides").stdout == f"{root}\n"


def test_another_environment(site):
    venv.create(site / "other env", symlinks=True)
    root = install(next((site / "other env").glob("lib/*/site-packages")), "tides", plugin_files())
    assert run("list", "--python", "other env").stdout == f"tides\t{root}\n"
    assert f"Python interpreter: `{site}/other env/bin/python`" in run("read", "tides", "--python", "other env").stdout
    assert "not a working Python" in run("list", "--python", "absent", code=2).stderr


def test_errors_are_one_line(site):
    write_plugin(site / "folder")
    assert run("read", "folder", code=1).stderr == (
        "agent-plugins: error: Python distribution 'folder' is not installed. "
        "For the folder of that name, write ./folder\n"
    )


def test_each_bad_field_of_a_manifest_is_shown(site):
    write_plugin(site, manifest={"version": 1, "keywords": 2})
    assert re.findall(r"\$\.(\w+)", run("read", ".", code=1).stderr) == ["version", "keywords"]


def test_read_covers_every_skill_and_a_broken_one_costs_only_itself(site):
    install(site, "tides", plugin_files(skills=["a", "c"], files={"skills/b/SKILL.md": "---\nname: b\n"}))
    result = run("read", "tides")
    assert re.findall("## Agent Skill: `(.*)`", result.stdout) == ["a", "c"]
    assert "no closing '---'" in result.stdout.partition("## Skipped skills")[2]
    assert result.stderr.startswith("agent-plugins: warning: ")
    assert re.findall("## Agent Skill: `(.*)`", run("read", "tides", "--skill", "c").stdout) == ["c"]


def test_output_is_utf_8_whatever_the_console(site):
    install(site, "tides", plugin_files(files={"skills/a/SKILL.md": skill_text("a", "潮汐\n")}))
    command = [sys.executable, "-m", "agent_plugins", "read", "tides"]
    assert subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).decode().endswith("潮汐\n")


def test_link_repairs_stale_links_and_replaces_nothing_else(site):
    root = install(site, "tides", plugin_files(skills=["a", "b"]))
    write(site, {"mine/b/SKILL.md": "mine"})
    assert "nothing was linked" in run("link", "tides", "mine", code=1).stderr
    assert list((site / "mine").iterdir()) == [site / "mine/b"]
    run("link", "tides")
    (site / ".agents/skills/a").unlink()
    (site / ".agents/skills/a").symlink_to("an uninstalled version")
    assert len(json.loads(run("link", "tides", "--json").stdout)) == 2
    assert [(site / ".agents/skills" / name).resolve() for name in "ab"] == [root / "skills/a", root / "skills/b"]


def test_mcp_config_resolves_for_this_machine(site):
    servers = {"local": STDIO | {"args": ["${PLUGIN_DATA}/db"]}, "remote": REMOTE, "bad": {}}
    root, data = str(install(site, "tides", plugin_files(servers=servers))), str(site / "data")
    result = run("mcp-config", "tides", "--data-dir", "data")
    env = {"PLUGIN_ROOT": root, "PLUGIN_DATA": data}
    assert json.loads(result.stdout)["mcpServers"] == {
        "local": {
            "command": str(Path(sys.executable).with_name("python")),
            "args": [f"{data}/db"],
            "env": env,
            "cwd": root,
        },
        "remote": {"type": "http", "url": REMOTE["url"], "headers": {}},
    }
    assert "mcpServers.bad" in result.stderr
    assert "secrets" not in result.stderr
    write_plugin(site / "keyed", manifest={"extensions": {"io.splox": {"secrets": {"remote": {}}}}}, servers=servers)
    assert "secrets in plugin.json: remote\n" in run("mcp-config", "./keyed", "--data-dir", "data").stderr
    of_a_folder = run("mcp-config", root, "--data-dir", "data")
    assert json.loads(of_a_folder.stdout)["mcpServers"]["local"]["command"] == "python"


def test_validate_exit_codes(site):
    write_plugin(site / "many/good", skills=["a"], files={"tests/fixture/plugin.json": "{", "tests/empty/x": ""})
    write_plugin(site / "many/deep/warned", manifest={"ex\x1b[2Jtra\x9b": 1})
    write(site / "many", {"node_modules/x/plugin.json": "{"})
    result = run("validate", "many")
    assert result.stdout.startswith(r"many/deep/warned/plugin.json:4: warning: $.ex\x1b[2Jtra\x9b: unknown field")
    assert result.stdout.endswith("2 plugins checked: 0 errors, 1 warning\n")
    assert "\x9b" not in run("validate", "many", "--strict", "--json", code=1).stdout
    for part in ("plugin.json", "skills", "skills/a", "skills/a/SKILL.md"):
        assert run("validate", f"many/good/{part}", "--strict").stdout.endswith(
            "\n1 plugin checked: 0 errors, 0 warnings\n"
        )
    assert "no plugin.json" in run("validate", "many/good/tests/empty", code=1).stdout
    run("validate", "absent", code=2)
    write(site / "many/good", {"dist/good-1.tar.gz": ""})
    assert "only a wheel" in run("validate", "many/good/dist/good-1.tar.gz", code=1).stderr


def test_validate_checks_a_bare_skill_as_it_would_in_a_plugin(site):
    body = "[a](pages/a.md) [b](../other/SKILL.md)\n"
    files = {"SKILL.md": skill_text("tides", body), "pages/a.md": "[x](gone.md)", "requirements.txt": "httpx"}
    files |= {"scripts/a.py": "import httpx, numpy, own", "scripts/own.py": "", "tests/a.py": "import pytest"}
    write(site / "tides", files | {"evals/fixture/plugin.json": "{"})
    for path in ("tides", "tides/SKILL.md"):
        assert [line.partition(". ")[0] for line in run("validate", path).stdout.splitlines()] == [
            "tides/SKILL.md:5: warning: the link to ../other/SKILL.md leads outside the skill, so it would not ship",
            "tides/pages/a.md:1: warning: the link to gone.md is broken: the file is missing",
            "tides/scripts/a.py:1: warning: it imports numpy, which nothing declares",
            "tides costs about 7 tokens in every request, and 10 when a skill loads",
            "1 skill checked: 0 errors, 3 warnings",
        ]


def test_validate_checks_the_skills_below_a_folder_that_has_no_plugin(site):
    files = {f"{name}/SKILL.md": skill_text("good") for name in ("good", "renamed", "good/examples/inner")}
    skills = write(site / "project/.claude/skills", files | {"lower/skill.md": "", "plain/SKILL.md": "No fields."})
    write(site, {"project/docs/skill.md": "A page.", "elsewhere/SKILL.md": skill_text("linked")})
    (skills / "linked").symlink_to(site / "elsewhere")
    (skills / "good/away").symlink_to(site / "elsewhere")
    report = json.loads(run("validate", "project", "--json", code=1).stdout)
    assert [Path(folder).name for folder in report["plugins"]] == ["good", "linked", "lower", "plain", "renamed"]
    faulty = ["good/away", "lower/skill.md", "plain/SKILL.md", "renamed/SKILL.md"]
    assert [(each["file"], each["severity"]) for each in report["findings"]] == [
        (str(skills / name), "error") for name in faulty
    ]
    write_plugin(site / "project")
    assert "does not match" in run("validate", skills / "renamed", code=1).stdout
    write(site / "servers", {"mcp.json": "{}", "skills/a/SKILL.md": skill_text("a")})
    assert "no plugin.json" in run("validate", "servers", code=1).stdout


def test_validate_gives_the_cost_and_warns_of_an_oversized_skill(site):
    def skill(name, length, more=""):
        return {f"skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: {'d' * 34}\n{more}---\n{'w' * length}\n"}

    command = "metadata: {disable-model-invocation: 'true'}\n"
    write_plugin(site / "long", files=skill("a", 20_000) | skill("b", 20_001) | skill("c", 40, command))
    warning, cost, _ = run("validate", "long").stdout.splitlines()
    assert warning.startswith("long/skills/b/SKILL.md: warning: this skill takes about 5,001 tokens when it loads")
    assert cost == "long costs about 20 tokens in every request, and up to 5,001 when a skill loads"
    (tokens,) = json.loads(run("validate", "long", "--json").stdout)["tokens"].values()
    assert tokens["skills"]["c"] == {"every_request": 0, "when_loaded": 10}


def test_validate_as_json_points_other_dialects_to_convert(site):
    write(site, {"theirs/.claude-plugin/plugin.json": {"name": "theirs"}})
    report = json.loads(run("validate", "--json", code=1).stdout)
    (finding,) = report.pop("findings")
    assert report == {"ok": False, "errors": 1, "warnings": 0, "plugins": [str(site / "theirs")], "tokens": {}}
    assert list(finding) == ["plugin", "severity", "file", "line", "message", "fix"]
    assert "agent-plugins convert" in finding["fix"]


@pytest.mark.parametrize(
    ("name", "skill", "package"),
    [("tide.tables", "tide-tables", "tide_tables"), ("2048", "2048", "plugin_2048"), ("json", "json", "plugin_json")],
)
def test_new_makes_a_valid_project(site, name, skill, package):
    run("new", f"my projects/{name}")
    project = site / "my projects" / name
    run("validate", project, "--strict")
    assert (project / "src" / package / "__init__.py").is_file()
    targets = ["plugin.json", f"skills/{skill}/SKILL.md", f"skills/{skill}/scripts/version.py"]
    assert run("plan", project).stdout == f"root\t{project}\n" + "".join(f"{t}\t{project / t}\n" for t in targets)
    assert json.loads(run("plan", project, "--json").stdout) == {
        "project": str(project),
        "root": str(project),
        "files": [{"source": str(project / target), "target": target} for target in targets],
    }


def test_new_takes_a_name_as_python_spells_it(site):
    run("new", "My_Lib")
    assert ap.load("My_Lib").name == "my-lib"
    assert (site / "My_Lib/src/my_lib/__init__.py").is_file()


def test_new_overwrites_nothing(site):
    write(site, {"tides/notes.txt": "mine"})
    assert "already exists" in run("new", "tides", code=1).stderr
    assert "not a valid plugin name" in run("new", "My Plugin", code=2).stderr
    assert sorted(site.rglob("*")) == [site / "tides", site / "tides/notes.txt"]


@needs_build
def test_a_new_project_builds_as_it_is(site):
    pytest.importorskip("hatchling")
    run("new", "tides")
    code = "from agent_plugins.build.hatchling import build_wheel; build_wheel('..')"
    write(Path("tides"), {"src/tides/.env.production": "KEY=1"})
    subprocess.run([sys.executable, "-c", code], cwd="tides", check=True)
    with zipfile.ZipFile("tides-0.1.0-py3-none-any.whl") as wheel:
        assert [name for name in wheel.namelist() if name.startswith("tides/")] == ["tides/__init__.py"]
    run("validate", "tides-0.1.0-py3-none-any.whl", "--strict")
    assert "## Agent Skill: `tides`" in run("read", "tides-0.1.0-py3-none-any.whl").stdout


@needs_build
def test_attach_wheel_takes_several_and_makes_the_output_folder(site):
    run("new", "tides")
    wheels = [f"tides-0.1.0-{python}-none-any.whl" for python in ("py2", "py3")]
    for wheel in wheels:
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr("tides-0.1.0.dist-info/METADATA", "Name: tides\nVersion: 0.1.0\n")
            for name in ("WHEEL", "RECORD", "RECORD.jws"):
                archive.writestr(f"tides-0.1.0.dist-info/{name}", "")
    result = run("attach-wheel", *wheels, "--project", "tides", "--output-dir", "out/new")
    assert result.stdout.splitlines() == [str(site / "out/new" / wheel) for wheel in wheels]
    assert result.stderr.count("agent-plugins: warning: removed the signature") == 2
    assert json.loads(run("attach-wheel", site / "out/new" / wheels[0], "--project", "tides", "--json").stdout) == {
        "source": str(site / "out/new" / wheels[0]),
        "output": str(site / "out/new" / wheels[0]),
        "dist_info": "tides-0.1.0.dist-info",
        "plugin_root": "tides-0.1.0.agent-plugin",
        "files": ["plugin.json", "skills/tides/SKILL.md", "skills/tides/scripts/version.py"],
        "replaced_existing_plugin": True,
        "removed_signatures": [],
    }
