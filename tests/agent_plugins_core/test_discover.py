"""Installed distributions, wheels that are not installed, and briefings on both."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import agent_plugins as ap
from agent_plugins._discover import wheel as _wheel
from tests.agent_plugins_core.samples import REMOTE, STDIO, install, plugin_files, skill_text, write, write_plugin


@pytest.fixture
def site(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site")
    return tmp_path / "site"


def test_installed_is_keyed_by_the_name_in_the_metadata_and_sorted(site):
    roots = {name: install(site, name, plugin_files()) for name in ("Tide.Tables", "anchor", "zenith")}
    install(site, "plain", None)
    found = {name: plugin.path for name, plugin in ap.installed().items() if name in (*roots, "plain")}
    assert list(found.items()) == [(name, roots[name]) for name in ("anchor", "Tide.Tables", "zenith")]
    assert ap.locate("tide_TABLES") == ap.installed()["Tide.Tables"]


def test_the_first_installation_wins_even_without_a_marker(site, tmp_path, monkeypatch):
    install(site, "tide-tables", plugin_files())
    install(site, "shadowed", plugin_files())
    first = install(tmp_path / "first", "Tide_Tables", plugin_files())
    install(tmp_path / "first", "shadowed", None)
    monkeypatch.syspath_prepend(tmp_path / "first")
    assert ap.installed()["Tide_Tables"].path == ap.locate("tide-tables").path == first
    assert {"tide-tables", "shadowed"}.isdisjoint(ap.installed())
    with pytest.raises(ap.AgentPluginError, match="has no Agent Plugin"):
        ap.locate("shadowed")


def test_a_zip_file_on_the_path_is_searched_too(site, tmp_path):
    install(site, "tides", plugin_files())
    archive = shutil.make_archive(tmp_path / "zipped", "zip", site)
    assert ap.discover(path=[tmp_path, tmp_path / "absent"]) == ap.Discovery({}, ())
    assert "'tides' is unusable" in ap.discover(path=[archive]).findings[0].message


def test_the_marker_of_version_1_selects_the_files(site):
    marker = (Path(__file__).parent / "markers/version-1.json").read_bytes()
    install(site, "tides", plugin_files(skills=["marée", "unlisted"], servers={}), marker=marker)
    plugin = ap.locate("tides")
    assert ([skill.name for skill in plugin.skills], plugin.mcp) == (["marée"], None)


@pytest.mark.parametrize(("name", "cause"), [("", "empty"), ("tidez", "not installed. Did you mean 'tides'")])
def test_locate_names_the_cause(site, name, cause):
    install(site, "tides", plugin_files())
    with pytest.raises(ap.AgentPluginError, match=cause):
        ap.locate(name)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("{", "invalid JSON"),
        (b"\xff", "cannot read the marker"),
        ([], "not a JSON object"),
        ({"files": None}, "outdated"),
        ({"files": []}, "lacks plugin.json"),
        ({"files": ["plugin.json", "../x"]}, "not a relative path"),
        ({"root": 1}, "'root' must be a path"),
        ({"root": "absent"}, "no such file"),
        ({"version": 2}, "Upgrade agent-plugins-core"),
    ],
)
def test_a_bad_marker_stops_installed_but_not_discover(site, change, cause):
    good = {"root": "bad-1.0.agent-plugin", "files": ["plugin.json"]}
    install(site, "bad", plugin_files(), marker=good | change if isinstance(change, dict) else change)
    install(site, "good", plugin_files())
    with pytest.raises(ap.AgentPluginError, match=f"'bad' is unusable: .*{cause}"):
        ap.installed()
    discovery = ap.discover(path=[site])
    assert (list(discovery.plugins), [finding.severity for finding in discovery.findings]) == (["good"], ["error"])


@pytest.mark.parametrize("damage", ["removed", "linked away", "folder linked away"])
def test_one_bad_file_costs_discover_only_that_file(site, tmp_path, damage):
    root = install(site, "tides", plugin_files(skills=["a"], files={"skills/a/r/x.md": ""}))
    victim = root / ("skills/a/r" if damage == "folder linked away" else "skills/a/r/x.md")
    moved = victim.rename(tmp_path / "away")
    if damage != "removed":
        victim.symlink_to(moved)
    with pytest.raises(ap.AgentPluginError, match=r"x\.md"):
        ap.locate("tides")
    discovery = ap.discover(path=[site])
    assert discovery.plugins["tides"].skill("a").files == (root / "skills/a/SKILL.md",)
    assert [finding.severity for finding in discovery.findings] == ["warning"]


def test_an_editable_install_follows_its_project(site, tmp_path):
    project = write_plugin(tmp_path / "project", files={"pyproject.toml": '[tool.agent-plugins]\nroot = "."\n'})
    install(site, "tides", {}, marker={"root": str(project), "files": ["plugin.json"], "project": str(project)})
    write_plugin(project, skills=["later"])
    assert [skill.name for skill in ap.locate("tides").skills] == ["later"]
    write(project, {"pyproject.toml": "[half edited"})
    with pytest.raises(ap.AgentPluginError, match="TOML"):
        ap.locate("tides")
    discovery = ap.discover(path=[site])
    assert (discovery.plugins["tides"].files, len(discovery.findings)) == ((project / "plugin.json",), 1)


def test_discovery_imports_nothing_heavy(site):
    install(site, "tides", plugin_files(skills=["a"]))
    code = "import sys, agent_plugins; assert 'tides' in agent_plugins.installed(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=site, text=True).split()
    assert {"yaml", "click", "agent_plugins.build", "agent_plugins._plan"}.isdisjoint(modules)


def test_every_public_name_resolves():
    assert all(getattr(ap, name) is not None for name in ap.__all__)
    assert not hasattr(ap, "absent")


def test_a_briefing_has_its_parts_in_order(site):
    manifest = {"version": "2", "description": "One\n# Two", "author": {"name": "N", "email": "e"}, "license": "MIT"}
    manifest |= {"keywords": ["a`b"], "extensions": {"com.example": {"private": 1}}, "extra": 1}
    servers = {"api": REMOTE | {"headers": {"X-Tenant": "private"}}, "bad": STDIO | {"args": 1}}
    source = skill_text("tide-tables").replace("\n", "\r\n").rstrip()
    files = plugin_files(manifest=manifest, skills=["other"], servers=servers) | {"skills/tide-tables/SKILL.md": source}
    metadata = "Summary: Tides.\nProject-URL: Funding, https://a.b\nProject-URL: Documentation, https://docs.a.b\n"
    root = install(site, "Tide-Tables", files, metadata=metadata)
    text = ap.read("tide_tables")
    assert text.startswith(
        f"# Agent Plugin: `tides`\n\nPython distribution: `Tide-Tables==1.0`\nPython interpreter: `{sys.executable}`\n"
        f"Installed root: `{root}`\nDistribution summary: Tides.\nPlugin version: `2`\nPlugin description: One # Two\n"
        "Author: N, e\nDocumentation: https://docs.a.b\nLicense: MIT\nKeywords: `` a`b ``\n\n"
    )
    assert [line for line in text.split("\n") if line.startswith("## ")] == [
        *("## Plugin inventory", "## Client extensions", "## Manifest issues", "## MCP servers"),
        "## Agent Skill: `tide-tables`",
    ]
    assert text.endswith(f"Instruction file: `{root}/skills/tide-tables/SKILL.md`\n\n{source}\n")
    assert "- `api` (`streamable-http`)\n" in text
    assert "private" not in text


def test_which_skill_a_briefing_covers(site, tmp_path):
    install(site, "several", plugin_files(skills=["a", "b"]))
    assert "## Agent Skill: `b`" in ap.read("several", skill="b")
    with pytest.raises(ap.AgentPluginError, match="Available: a, b"):
        ap.read("several")
    text = ap.read(write_plugin(tmp_path / "folder", skills=["only"], files={".git/config": ""}))
    assert "## Agent Skill: `only`" in text
    assert len(text.replace(str(tmp_path), "")) < 450


def write_wheel(path, files, extra=(), listed=None):
    marker = {"root": "tides-1.0.agent-plugin", "files": listed or sorted(files)}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("tides-1.0.dist-info/agent_plugins.json", json.dumps(marker))
        for name, content in files.items():
            member = zipfile.ZipInfo(f"tides-1.0.agent-plugin/{name}")
            member.external_attr = (0o104755 if name.startswith("bin/") else 0o100644) << 16
            archive.writestr(member, content if isinstance(content, str) else json.dumps(content))
        for name in extra:
            archive.writestr(name, "")
    return path


def test_a_wheel_is_unpacked_read_and_validated_without_installing(tmp_path):
    wheel = write_wheel(tmp_path / "tides.whl", plugin_files(skills=["a"], files={"bin/run": ""}), ["tides.py"])
    plugin = ap.unpack_wheel(wheel, tmp_path / "out")
    assert [os.access(file, os.X_OK) for file in plugin.files] == [True, False, False]
    assert not plugin.files[0].stat().st_mode & 0o4000
    assert f"Instruction file: `{wheel}/skills/a/SKILL.md`" in ap.read(wheel)
    with pytest.raises(ap.AgentPluginError, match="already exists"):
        ap.unpack_wheel(wheel, tmp_path / "out")


DEEP = "d/" * 64 + "f"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"extra": ["../escape"]}, "would land outside"),
        ({"extra": ["/absolute"]}, "would land outside"),
        ({"listed": ["plugin.json", "../escape"]}, "not a relative path"),
        ({"listed": ["plugin.json", "absent"]}, "no file in the wheel"),
        ({"extra": [f"tides-1.0.agent-plugin/{DEEP}"], "listed": ["plugin.json", DEEP]}, "more than 64 levels"),
        (
            {"extra": ["tides-1.0.agent-plugin/plugin.json/x"], "listed": ["plugin.json", "plugin.json/x"]},
            "cannot unpack",
        ),
    ],
)
def test_a_bad_wheel_leaves_nothing_behind(tmp_path, options, cause):
    wheel = write_wheel(tmp_path / "tides.whl", plugin_files(), **options)
    with pytest.raises(ap.AgentPluginError, match=cause):
        ap.unpack_wheel(wheel, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [wheel]


def test_a_wheel_whose_compression_knows_no_bounds_is_refused(tmp_path):
    wheel = write_wheel(tmp_path / "tides.whl", plugin_files())
    with zipfile.ZipFile(wheel, "a", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("tides.py", "")
    with pytest.raises(ap.AgentPluginError, match="unusual compression"):
        ap.unpack_wheel(wheel, tmp_path / "out")


def test_what_is_too_large_or_no_archive_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(_wheel, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(ap.AgentPluginError, match="limit of 10 bytes"):
        ap.unpack_wheel(write_wheel(tmp_path / "tides.whl", plugin_files()), tmp_path / "out")
    with pytest.raises(ap.AgentPluginError, match="not a zip file"):
        ap.unpack_wheel(write(tmp_path, {"text.whl": "text"}) / "text.whl", tmp_path / "out")
