"""Each distribution, built from its sdist and installed alone. `scripts/check-wheels` runs this; the tests do not."""

import json
import os
import subprocess
import sys
import tomllib

import pytest
from filelock import FileLock
from packaging.utils import canonicalize_name

from splox.machine import current
from tests.e2e.imports import declared, imported, members, wheel_name
from tests.splox_runtime.daemon.rig import Process, rigged
from tests.support.corpus import REPOSITORY
from tests.support.manual import sample
from tests.support.model import ScriptedModel, by_step, call
from tests.support.tree import plain_server, write_package, write_plugin

UV = REPOSITORY / "scripts" / "uv"
WHEELS = sorted(path.name for path in (REPOSITORY / "packages").iterdir())
LOWEST = os.environ.get("CHECK_WHEELS_RESOLUTION") == "lowest-direct"

# Needed without being imported by us, and why.
LOADED_BY_OTHERS = {
    "splox-agents": {"pydantic-monty"},  # it has no modules: it pairs a client with the interpreter
    "splox-runtime": {"httptools", "uvloop"},  # uvicorn picks them up, for speed
}
# Imported without being declared, and why.
BROUGHT_BY_OTHERS = {
    "agent-plugins-core": {"agent-plugins-build"},  # attach_wheel is offered when that is installed
    "splox-agents": {"pydantic-monty-client"},  # the half of pydantic-monty that has the modules
}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def wheels(tmp_path_factory, worker_id):
    shared = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent
    with FileLock(shared / "dist.lock"):
        if not (shared / "dist").exists():
            run(UV, "build", "--all-packages", "--out-dir", shared / "dist", cwd=REPOSITORY)
    return {wheel_name(path): path for path in (shared / "dist").glob("*.whl")}


class Venv:
    """A fresh environment, whose commands see nothing of the checkout's."""

    def __init__(self, folder, wheels):
        self.folder, self.wheels = folder, wheels
        run(UV, "venv", "--no-project", "--python", sys.executable, folder / "venv")

    def install(self, name):
        """Our wheels go by file, since an index may have strangers under their names."""
        ours = self.closure(name)
        lowest = [str(need) for each in ours for need in self.needs(each) if need.name not in self.wheels]
        options = ["--resolution", "lowest-direct", *lowest] if LOWEST else []
        self.uv_install(*(self.wheels[each] for each in sorted(ours)), *options)

    def uv_install(self, *arguments):
        run(UV, "pip", "install", "--python", self.folder / "venv", *arguments, cwd=self.folder)

    @property
    def megabytes(self):
        """Of what was installed, without the bytecode that running it adds."""
        files = (path for path in (self.folder / "venv").rglob("*") if path.is_file() and not path.is_symlink())
        return sum(path.stat().st_size for path in files if path.suffix != ".pyc") / 1e6

    def needs(self, name):
        return [need for need in declared(self.wheels[name]) if not need.marker or need.marker.evaluate({"extra": ""})]

    def closure(self, name):
        return {name}.union(*(self.closure(need.name) for need in self.needs(name) if need.name in self.wheels))

    def __call__(self, *command, env=None):
        environ = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}
        environ["PATH"] = f"{self.folder}/venv/bin{os.pathsep}{os.defpath}"
        return run(*command, cwd=self.folder, env=environ | (env or {}))


@pytest.fixture
def venv(tmp_path, wheels):
    return Venv(tmp_path, wheels)


@pytest.mark.parametrize("name", WHEELS)
def test_a_wheel_declares_exactly_what_it_imports(name, wheels):
    needs = {canonicalize_name(need.name) for need in declared(wheels[name])} - {name}
    sources = imported(wheels[name], wheels.values())
    allowed = needs | BROUGHT_BY_OTHERS.get(name, set())
    undeclared = [set(source) for source in sources if not source & allowed]
    unused = needs - set().union(*sources) - LOADED_BY_OTHERS.get(name, set())
    assert not undeclared and not unused, (
        f"imported but not declared: {undeclared}; declared but not imported: {unused}"
    )


@pytest.mark.parametrize("name", WHEELS)
def test_a_wheel_is_typed_and_shares_no_file_with_another(name, wheels):
    assert any(path.endswith("/py.typed") for path in members(wheels[name]))
    others = {path for other, wheel in wheels.items() if other != name for path in members(wheel)}
    assert not others & set(members(wheels[name]))


def test_the_root_pins_every_wheel_at_its_own_version(wheels):
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    assert {need.name: str(need.specifier) for need in declared(wheels["splox"])} == dict.fromkeys(
        WHEELS, f"=={version}"
    )
    assert {wheel.name.split("-")[1] for wheel in wheels.values()} == {version}


def validate_a_new_plugin(venv):
    venv("agent-plugins", "new", "tides")
    assert "tides" in venv("agent-plugins", "plan", "tides")
    venv("agent-plugins", "validate", "tides", "--strict")


def build_and_find_a_plugin(venv):
    venv.uv_install("hatchling")
    venv("agent-plugins", "new", "tides")
    venv.uv_install("--no-build-isolation", "--no-cache", "./tides")
    assert venv("agent-plugins", "list").startswith("tides\t")


def call_a_tool(venv):
    write_package("demo", servers={"srv": plain_server()})
    assert venv("splox", "mcp", "call", "demo/srv", "echo", '{"a": 1}') == '{"a": 1}\n'


def run_an_agent(venv):
    venv("splox", "init")
    write_package("demo", servers={"srv": plain_server()})
    with ScriptedModel(by_step(call("demo__echo", a=1), lambda request: request.results[0])) as model:
        assert json.loads(venv("splox", "run", "--json", "Echo.", env=model.env))["output"] == '{"a": 1}'


def play_an_episode(venv):
    (venv.folder / "counter.py").write_text(sample("a2e.md", "class Counter"))
    (venv.folder / "host.yaml").write_text(sample("a2e.md", "db_path"))
    assert venv("python", "-c", sample("a2e.md", "env.reset(")) == "{'count': 4}\n"


def evaluate_a_plugin(venv):
    files = {
        "evals/tide/prompt.md": "When is high tide?",
        "evals/tide/graders/says-noon.md": "---\ntype: regex\npattern: noon\n---\n",
    }
    write_plugin(venv.folder / "tides", skills=["tide-table"], files=files)
    with ScriptedModel(lambda request: "At noon." if "tide-table" in request.system else "No idea.") as model:
        result = json.loads(venv("splox", "plugin", "eval", "tides", "--json", env=model.env))
    assert result["aggregates"]["meanDelta"] == 1
    assert "<style>:root" in next(venv.folder.glob("tides/evals/results/*/report.html")).read_text()


def install_a_plugin(venv):
    current().tree.mkdir()
    write_plugin(venv.folder / "tides", skills=["tide-table"])
    venv("splox", "plugin", "install", "./tides", "--yes")
    venv("splox", "lock", "verify", "--strict")
    assert (current().tree / "plugins/tides/skills/tide-table/SKILL.md").is_file()


def run_a_turn_for_a_platform(venv):
    with rigged(venv.folder) as rig:
        rig.platform()  # from the checkout: the daemon must do without the platform's dependencies
        daemon = Process(
            ["-m", "splox.runtime"], rig.env | rig.enrolment, venv.folder / "log", venv.folder / "venv/bin/python"
        )
        try:
            daemon.ready()
            assert rig.output(rig.say("Hello?", "Hello.")) == "Hello."
        finally:
            daemon.kill()
    assert "fastapi" not in run(UV, "pip", "list", "--python", venv.folder / "venv")


MAIN_JOBS = {
    "splox-runtime": run_a_turn_for_a_platform,
    "agent-plugins-core": validate_a_new_plugin,
    "agent-plugins-build": build_and_find_a_plugin,
    "splox-mcp": call_a_tool,
    "splox-agents": run_an_agent,
    "splox-a2e": play_an_episode,
    "splox-eval": evaluate_a_plugin,
    "splox-registry": install_a_plugin,
}


@pytest.mark.parametrize("name", WHEELS)
def test_a_wheel_does_its_main_job_alone(name, venv):
    venv.install(name)
    print(f"{name} installs {venv.megabytes:.0f} MB")
    MAIN_JOBS[name](venv)


@pytest.mark.skipif(LOWEST, reason="the peer would have other versions")
def test_the_eval_wheel_is_hardly_larger_than_pydantic_ai(venv, wheels, tmp_path_factory):
    peer = Venv(tmp_path_factory.mktemp("peer"), wheels)
    peer.uv_install("pydantic-ai-slim[anthropic,google,openai]", "mcp")
    venv.install("splox-eval")
    ratio = venv.megabytes / peer.megabytes
    print(f"splox-eval installs {ratio:.2f} times the {peer.megabytes:.0f} MB of Pydantic AI, its providers and mcp")
    assert ratio <= 1.15


def test_the_whole_installs_from_its_wheels_with_pip(venv, wheels):
    venv.install("splox")  # uv fetches the other people's packages, which takes pip minutes
    run(UV, "pip", "uninstall", "--python", venv.folder / "venv", *wheels)
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", venv.folder / "venv/bin/python"]
    run(*pip, "install", "--no-index", "--find-links", wheels["splox"].parent, wheels["splox"])
    run_an_agent(venv)


def test_the_whole_installs_from_a_git_url_with_uv(venv):
    revision = run("git", "rev-parse", "HEAD", cwd=REPOSITORY).strip()
    venv.uv_install(f"git+{REPOSITORY.as_uri()}@{revision}")
    run_an_agent(venv)


@pytest.mark.parametrize("name", WHEELS)
def test_a_wheel_installs_from_its_folder_of_a_git_url(name, venv):
    revision = run("git", "rev-parse", "HEAD", cwd=REPOSITORY).strip()
    venv.uv_install(f"git+{REPOSITORY.as_uri()}@{revision}#subdirectory=packages/{name}")
    MAIN_JOBS[name](venv)
