"""The hooks, called as a frontend calls them."""

import dataclasses
import os
import sys
import tarfile
import types
import zipfile

import pytest

from agent_plugins import AgentPluginError
from agent_plugins.build import BuildBackend, hatchling
from tests.agent_plugins_build.projects import READY, SHIPPED, WITHHELD, make_project, make_wheel, run, write


@pytest.fixture
def delegate(project, monkeypatch):
    module = types.ModuleType("delegate")
    monkeypatch.setitem(sys.modules, "delegate", module)
    monkeypatch.chdir(project)
    return module


def test_a_backend_is_a_frozen_value():
    assert dataclasses.asdict(BuildBackend("a.b")) == {"module": "a.b"}
    assert {BuildBackend("a.b")} == {BuildBackend("a.b")}


@pytest.mark.parametrize("hook", ["build_wheel", "build_editable"])
def test_arguments_and_the_filename_pass_through(delegate, tmp_path, hook):
    calls = []
    setattr(delegate, hook, lambda *arguments: calls.append(arguments) or make_wheel(tmp_path).name)
    assert getattr(BuildBackend("delegate"), hook)(str(tmp_path), {"a": 1}, "meta") == "demo-1.0-py3-none-any.whl"
    assert calls == [(str(tmp_path), {"a": 1}, "meta")]


@pytest.mark.parametrize("kind", ["wheel", "sdist", "editable"])
def test_requirements_come_as_a_list_also_from_an_object(delegate, kind):
    hook = f"get_requires_for_build_{kind}"
    delegate.legacy = types.SimpleNamespace(**{hook: lambda settings: (settings["needs"],)})
    assert getattr(BuildBackend("delegate:legacy"), hook)({"needs": "cmake"}) == ["cmake"]


@pytest.mark.parametrize("kind", ["wheel", "sdist", "editable"])
def test_a_delegate_without_the_optional_hooks_requires_nothing(delegate, kind):
    assert getattr(BuildBackend("delegate"), f"get_requires_for_build_{kind}")() == []


def test_the_delegate_s_failures_stay_its_own(delegate):
    with pytest.raises(ModuleNotFoundError):
        BuildBackend("delegate_that_is_not_installed").build_wheel("dist")
    with pytest.raises(AttributeError):
        BuildBackend("delegate").build_wheel("dist")
    delegate.build_sdist = lambda *_: 1 / 0
    with pytest.raises(ZeroDivisionError):
        BuildBackend("delegate").build_sdist("dist")


@pytest.mark.parametrize(
    ("hook", "name", "cause"),
    [
        ("build_wheel", "demo.whl", "not a valid wheel"),
        ("build_sdist", "demo.tar.gz", "not a valid sdist"),
        ("build_sdist", "demo.zip", "only a .tar.gz"),
    ],
)
def test_a_failed_rewrite_keeps_the_delegate_s_bytes(delegate, tmp_path, hook, name, cause):
    dist = write(tmp_path / "dist", {name: "as built"})
    setattr(delegate, hook, lambda *_: name)
    with pytest.raises(AgentPluginError, match=cause):
        getattr(BuildBackend("delegate"), hook)(str(dist))
    assert [path.read_text() for path in dist.iterdir()] == ["as built"]


@pytest.mark.parametrize("member", ["demo-1.0/../evil", "second/top"])
def test_an_sdist_member_outside_the_top_folder_is_refused(delegate, tmp_path, member):
    with tarfile.open(tmp_path / "demo.tar.gz", "w:gz") as sdist:
        sdist.addfile(tarfile.TarInfo("demo-1.0/PKG-INFO"))
        sdist.addfile(tarfile.TarInfo(member))
    delegate.build_sdist = lambda *_: "demo.tar.gz"
    with pytest.raises(AgentPluginError, match="not a plain path below one top folder"):
        BuildBackend("delegate").build_sdist(str(tmp_path))


@pytest.mark.parametrize("hook", [hatchling.build_wheel, hatchling.build_sdist, hatchling.build_editable])
def test_an_invalid_plugin_stops_the_build_before_it_starts(project, monkeypatch, hook):
    monkeypatch.chdir(write(project, {"plugin.json": "{", "skills/demo/SKILL.md": ""}))
    with pytest.raises(AgentPluginError, match=r"(?s)plugin\.json:1: error.*SKILL\.md:1: error"):
        hook("dist")
    assert not (project / "dist").exists()


def test_an_sdist_holds_no_secret_though_hatchling_packs_the_whole_project(project, monkeypatch, tmp_path):
    private = {".env": "KEY=1", "evals/results/first/runs.jsonl": "{}"}
    private |= dict.fromkeys([".claude/settings.local.json", "skills/demo/CLAUDE.local.md"], "{}")
    monkeypatch.chdir(write(project, private | {"tests/data/.env": "", ".agent-plugin/stale.md": ""}))
    with tarfile.open(tmp_path / hatchling.build_sdist(str(tmp_path))) as sdist:
        names = [name.removeprefix("demo-1.0/") for name in sdist.getnames()]
    assert [name for name in names if name.startswith(".agent-plugin")] == [f".agent-plugin/{x}" for x in SHIPPED]
    assert set(names).isdisjoint([*private, *WITHHELD])
    assert "tests/data/.env" in names  # the package's own affair


@pytest.mark.parametrize("backend", READY)
@pytest.mark.slow
def test_builds_do_not_depend_on_place_time_or_umask(tmp_path, backend):
    script = f"import agent_plugins.build.{backend} as b; b.build_sdist('../dist'); b.build_wheel('../dist')"
    built = []
    for name, time, umask in [("one", 1_000_000_000, 0o022), ("other", 1_700_000_000, 0o002)]:
        project = make_project(tmp_path / name / "demo", backend)
        for path in project.rglob("*"):
            path.chmod((0o777 if path.stat().st_mode & 0o100 else 0o666) & ~umask)
            os.utime(path, (time, time))
        dist = project.with_name("dist")
        dist.mkdir()
        run(sys.executable, "-c", f"import os; os.umask({umask}); {script}", cwd=project)
        built.append({path.name: path.read_bytes() for path in dist.iterdir()})
    assert len(built[0]) == 2
    assert built[0] == built[1]


def test_source_date_epoch(project, monkeypatch, tmp_path):
    monkeypatch.chdir(project)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    with tarfile.open(tmp_path / hatchling.build_sdist(str(tmp_path))) as sdist:
        assert {(member.mtime, member.uid, member.uname) for member in sdist} == {(1700000000, 0, "")}
    with zipfile.ZipFile(tmp_path / hatchling.build_wheel(str(tmp_path))) as wheel:
        assert wheel.getinfo("demo/__init__.py").date_time == (2023, 11, 14, 22, 13, 20)


def test_settings_in_the_hook_s_table_are_not_ignored(tmp_path):
    file = make_project(tmp_path, "hook") / "pyproject.toml"
    file.write_text(file.read_text().replace("hooks.agent-plugins]", "hooks.agent-plugins]\nexclude = []"))
    done = run(sys.executable, "-m", "hatchling", "build", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert "move exclude from the hook's table to [tool.agent-plugins]" in done.stderr
