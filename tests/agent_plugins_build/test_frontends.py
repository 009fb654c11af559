"""Real builds and real installs. Each backend meets each kind of build, and each kind meets each frontend."""

import itertools
import json
import shutil
import sys
import tarfile

import pytest

import agent_plugins
from tests.agent_plugins_build.projects import (
    BUILD_SYSTEMS,
    PAYLOAD,
    SHIPPED,
    UV,
    WITHHELD,
    make_project,
    payload_of,
    read_wheel,
    run,
    skill,
    write,
)

pytestmark = pytest.mark.slow

PIP = [sys.executable, "-m", "pip"]
BUILD = [sys.executable, "-m", "build"]
UV_BUILD = [*UV, "build", "--python", sys.executable]

# Without isolation the backends come from this environment, which is several times quicker.
BUILDERS = {
    "build": [*BUILD, "--no-isolation", "--outdir"],
    "uv": [*UV_BUILD, "--no-build-isolation", "--out-dir"],
}
INSTALLERS = {
    "pip": [*PIP, "install", "--no-build-isolation", "--no-index", "--no-cache-dir", "--no-compile", "--target"],
    "uv": [*UV, "pip", "install", "--python", sys.executable, "--no-build-isolation", "--no-cache", "--target"],
}


def covering(*frontends):
    return pytest.mark.parametrize(("backend", "frontend"), list(zip(BUILD_SYSTEMS, itertools.cycle(frontends))))


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(installer, *what):
        site = tmp_path / "site"
        run(*INSTALLERS[installer], site, *what)
        monkeypatch.syspath_prepend(site)
        return site

    return install


def shipped():
    plugin = agent_plugins.locate("demo")
    return sorted(file.relative_to(plugin.path).as_posix() for file in plugin.files)


def check_installed(site):
    assert shipped() == SHIPPED
    assert (site / "demo/__init__.py").is_file()
    plugin = agent_plugins.locate("demo")
    assert plugin.path == site / PAYLOAD
    assert run(plugin.mcp.resolve_stdio("tides", data_dir=site).command).stdout == "served\n"


@covering("pip", "build", "uv")
def test_wheel(tmp_path, install, backend, frontend):
    project, dist = make_project(tmp_path / "a project", backend), tmp_path / "dist"
    if frontend == "pip":
        run(*PIP, "wheel", "--no-build-isolation", "--no-index", "--wheel-dir", dist, project)
    else:
        run(*BUILDERS[frontend], dist, "--wheel", project)
    [wheel] = dist.glob("*.whl")
    assert payload_of(read_wheel(wheel)) == SHIPPED
    check_installed(install("pip" if frontend == "uv" else "uv", wheel))


@covering("build", "uv", "pip")
def test_wheel_from_an_sdist_whose_plugin_lay_outside_the_project(tmp_path, install, backend, frontend):
    project, dist = make_project(tmp_path / "checkout/python", backend, root=".."), tmp_path / "dist"
    if frontend == "pip":
        run(*BUILDERS["uv"], dist, "--sdist", project)
    else:
        run(*BUILDERS[frontend], dist, project)  # builds the sdist, then the wheel from it
    shutil.rmtree(project.parent)

    [sdist] = dist.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if name.endswith(tuple(WITHHELD))]
    check_installed(install("pip", sdist) if frontend == "pip" else install("uv", *dist.glob("*.whl")))


@covering("pip", "uv")
def test_editable_install_follows_the_sources(tmp_path, install, backend, frontend):
    project = make_project(tmp_path / "a project", backend)
    site = install(frontend, "--editable", project)
    assert not (site / PAYLOAD).exists()
    assert agent_plugins.locate("demo").path == project
    assert shipped() == SHIPPED
    assert (
        run(
            sys.executable, "-c", f"import site; site.addsitedir({str(site)!r}); import demo; print(demo.ANSWER)"
        ).stdout
        == "42\n"
    )

    write(project, {"skills/later/SKILL.md": skill("later"), "skills/later/.env": ""})
    (project / SHIPPED[-1]).unlink()
    assert shipped() == [*SHIPPED[:-1], "skills/later/SKILL.md"]


@pytest.mark.parametrize("frontend", ["pip", "build"])
@pytest.mark.network
def test_an_isolated_build_finds_the_backend_in_a_folder_of_wheels(tmp_path, wheelhouse, frontend):
    project, dist = make_project(tmp_path / "demo", "flit_core"), tmp_path / "dist"
    if frontend == "pip":
        run(*PIP, "wheel", "--find-links", wheelhouse, "--wheel-dir", dist, project)
    else:
        run(*BUILD, "--wheel", "--outdir", dist, project, PIP_FIND_LINKS=str(wheelhouse))
    assert payload_of(read_wheel(*dist.glob("*.whl"))) == SHIPPED


@pytest.mark.network
def test_a_fresh_environment_gets_the_plugin_through_an_isolated_build(tmp_path, wheelhouse):
    project, venv = make_project(tmp_path / "demo", "hook"), tmp_path / "venv"
    run(*UV, "venv", "--python", sys.executable, venv)
    run(*UV, "pip", "install", "--python", venv, "--find-links", wheelhouse, project, *wheelhouse.glob("*_core-*.whl"))
    found = json.loads(run(venv / "bin/agent-plugins", "list", "--json").stdout)[-1]
    assert found["distribution"] == "demo"
    assert found["skills"] == [f"{found['root']}/skills/demo/SKILL.md"]


@pytest.mark.parametrize("backend", ["flit_core", "hook"])
def test_an_invalid_plugin_fails_the_build_with_the_cause_and_no_traceback(tmp_path, backend):
    project = write(make_project(tmp_path, backend), {"skills/demo/SKILL.md": "No frontmatter."})
    done = run(*BUILDERS["uv"], tmp_path / "dist", project, check=False)
    assert done.returncode != 0
    assert "agent-plugins: error: the plugin is not valid" in done.stderr
    assert "SKILL.md:1: error" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.glob("dist/demo*"))
