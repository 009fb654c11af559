"""`splox guard learn`, with real scripts."""

import json
import socket

import pytest

from splox import guard
from splox.guard.sandbox import Support
from tests.splox_mcp.guard.steps import splox
from tests.support.installed import install
from tests.support.sandbox import pretend_support, use_mechanism
from tests.support.tree import write_package, write_plugin

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sandbox_present")]

# It stops at each denial, so each takes a round.
SCRIPT = """
import socket, sys
text = open("in/a.txt").read() + open("out/old.txt").read()
socket.create_connection(("127.0.0.1", int(sys.argv[1]))).close()
open("out/new.txt", "w").write(text)
"""
CONTENTS = {"skills": ["copy"], "files": {"skills/copy/scripts/copy_it.py": SCRIPT}}


@pytest.fixture
def job(workspace):
    """The command, and the least permissions for it."""
    for name in ("in/a.txt", "in/other.txt", "out/old.txt"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(name[0])
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        least = {"network": [f"127.0.0.1:{port}"], "read": ["${WORKSPACE}/in/a.txt"], "write": ["${WORKSPACE}/out"]}
        yield ["--", "python", "scripts/copy_it.py", port], least


def learn(plugin, *arguments, code=0):
    return json.loads(splox("guard", "learn", plugin, "--json", *arguments, code=code).stdout)


def granted():
    return guard.read_lock()["demo"].permissions.to_json()


def declared(folder):
    return json.loads((folder / "plugin.json").read_text())["extensions"]["io.splox"]["permissions"]


@pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
def test_an_installed_plugin_is_granted_the_least_that_works(job, workspace, mechanism, monkeypatch):
    use_mechanism(monkeypatch, mechanism)
    install("demo", **CONTENTS, grants={})
    result = learn("demo", "--yes", *job[0])
    assert (result["learned"], granted(), result["rounds"]) == (job[1], job[1], 5)
    assert (workspace / "out/new.txt").read_text() == "io"
    assert "needs no further permission" in splox("guard", "learn", "demo", *job[0]).stdout


def test_an_authors_manifest_gets_them_and_keeps_its_form(job, tmp_path):
    folder = write_plugin(tmp_path / "demo", **CONTENTS, splox={"permissions": {"env": ["TZ", "LANG"]}})
    manifest = folder / "plugin.json"
    manifest.write_bytes(json.dumps(json.loads(manifest.read_text()), indent=4).replace("\n", "\r\n").encode())
    assert "see the variable TZ? Nobody is there" in splox("guard", "learn", folder, *job[0], code=1).stderr
    learn(folder, "--yes", *job[0])
    assert declared(folder) == {"env": ["TZ", "LANG"], **job[1]}
    assert manifest.read_bytes().startswith(b'{\r\n    "$schema"')


def test_the_owners_package_starts_with_nothing(job, workspace):
    folder = write_package("demo", **CONTENTS)
    learn("demo", "--yes", "--", "true")
    assert declared(folder) == {}
    folder = write_package("demo", **CONTENTS)
    result = learn("demo", "--yes", "--rounds", 1, *job[0], code=1)
    assert (result["finished"], declared(folder)) == (False, {"read": job[1]["read"]})


def test_nothing_is_granted_without_an_answer(job, monkeypatch):
    install("demo", **CONTENTS, grants={})
    assert "read ${WORKSPACE}/in/a.txt? Nobody is there" in splox("guard", "learn", "demo", *job[0], code=1).stderr
    assert granted() == {}

    answers, asked = iter([True, True, False]), []
    monkeypatch.setattr("splox.guard.cli._learn.has_terminal", lambda: True)
    monkeypatch.setattr("click.confirm", lambda question, err: asked.append(question) or next(answers))
    result = learn("demo", *job[0], code=1)
    assert (result["declined"], len(asked)) == ({"network": job[1]["network"]}, 3)
    assert granted() == {"read": ["${WORKSPACE}/in/a.txt", "${WORKSPACE}/out/old.txt"]}


def test_yes_does_not_cover_keys_start_up_files_or_the_home_folder(tmp_path, workspace, monkeypatch):
    (key := tmp_path / "person/.ssh/key").parent.mkdir(parents=True)
    for path in (key, start_up := key.parents[1] / ".bashrc"):
        path.write_text("decoy")
    monkeypatch.setenv("HOME", str(home := key.parents[1]))
    install("demo", grants={})
    (workspace / ".git").mkdir()
    (workspace / ".git/config").write_text("[core]\nhooksPath = tools\n")
    (workspace / "tools").mkdir()
    script = f"cat '{key}'; echo > '{start_up}'; echo > '{home}/new'; echo > '{workspace}/tools/pre-commit'"
    result = learn("demo", "--yes", "--", "sh", "-c", script, code=1)
    written = ["${WORKSPACE}/tools", "~", "~/.bashrc"]
    assert (result["declined"], granted()) == ({"read": ["~/.ssh/key"], "write": written}, {})


def test_it_never_runs_unconfined_or_for_an_agent(workspace, monkeypatch):
    install("demo", grants={})
    splox("guard", "grant", "demo", "--unconfined")
    command = ("guard", "learn", "demo", "--yes", "--", "touch", workspace / "ran")
    with monkeypatch.context() as patched:
        pretend_support(patched, Support(None))
        assert "has no sandbox" in splox(*command, code=1).stderr
    monkeypatch.setenv("SPLOX_TURN_ID", "turn")
    assert "A person must" in splox(*command, code=1).stderr
    assert not (workspace / "ran").exists()
