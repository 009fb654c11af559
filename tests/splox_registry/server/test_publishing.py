"""From a publisher's folder to another's machine."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from splox import registry
from splox.machine import current
from splox.registry._client import key_pins as _pins
from splox.registry._client.starters import STARTERS
from splox.registry._protocol import signed_response as _answers
from splox.registry._signing.keys import load_key
from splox.registry._signing.signature import signature_text
from tests.splox_registry.making import call, entry, installed, manifest, marketplace
from tests.splox_registry.server.team import write
from tests.support.corpus import REPOSITORY
from tests.support.manual import sample, type_in
from tests.support.tree import write_plugin

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.slow
def test_a_name_installs_updates_and_syncs(team, splox, another_machine, monkeypatch):
    for version in ("1.9.0", "1.10.0", "2.0.0-beta.1", "1.10.0-1", "1.2.0"):
        team.publish(write(version=version))
    shutil.rmtree("tides")
    splox("plugin", "install", "Tides", "--yes")
    locked = entry("tides")
    assert (locked.version, locked.signature, locked.publisher_key) == ("1.10.0", "valid", team.keys["ada"])
    assert (locked.digest, 1) == (team.search()[0]["digest"], team.search()[0]["downloads"])

    team.publish(write(version="1.11.0"))
    splox("plugin", "update", "tides")
    assert entry("tides").version == "1.11.0"

    team.publish(write(version="1.12.0"))
    team.admin("trust", "tides", "curated")
    another_machine()
    monkeypatch.delenv("SPLOX_REGISTRY_URL")  # the lock says where it came from
    splox("plugin", "sync", "--yes")
    assert json.loads(installed("plugin.json", "tides").read_text())["version"] == "1.11.0"
    splox("plugin", "update", "tides")
    assert (entry("tides").version, entry("tides").trust) == ("1.12.0", "verified")


def test_a_version_never_changes(team):
    team.publish(write())
    team.publish(write())
    assert "cannot change" in team.publish(write(description="Another."), code=1).stderr
    assert team.search()[0]["summary"] == "Tide tables."


def test_a_yanked_version_installs_only_when_it_is_named(team, splox):
    for version in ("1.0.0", "1.1.0"):
        team.publish(write(version=version))
    splox("plugin", "yank", "tides@1.1.0", "--reason", "wrong times")
    assert team.search()[0]["version"] == "1.0.0"
    team.admin("yank", "tides@1.0.0")
    assert team.names() == []
    assert "Every version of tides was withdrawn" in team.install(code=1).stderr
    assert "yanked: wrong times" in team.install("tides@1.1.0").stderr
    splox("plugin", "yank", "tides@1.0.0", "--undo")
    assert team.search()[0]["version"] == "1.0.0"
    assert json.loads(team.admin("yank", "tides@1.1.0", "--undo", "--json").stdout)["yanked"] == ""
    assert team.search()[0]["version"] == "1.1.0"


def test_trust_comes_from_the_registry(team):
    team.publish(write())
    for command, level in [
        (("publisher", "trust", "ada", "unverified"), "unverified"),
        (("trust", "tides", "curated"), "curated"),
        (("publisher", "trust", "ada", "trusted"), "curated"),
        (("trust", "tides", "publisher"), "trusted"),
    ]:
        team.admin(*command)
        team.install()
        assert (team.search()[0]["trust"], entry("tides").trust) == (level, level)


def test_what_cannot_be_published_says_why(team, monkeypatch):
    assert "has no version" in team.publish(write_plugin(Path("bare"), skills=["one"]), code=2).stderr
    shutil.copy(load_key("ada").path, write() / "key.txt")
    assert "private key" in team.publish("tides", code=2).stderr
    monkeypatch.setenv("SPLOX_TURN_ID", "turn")
    assert "A person must do it" in team.publish(write("other"), code=1).stderr
    assert team.names() == []


def test_a_marketplace_is_imported(team):
    write_plugin(Path("market/one"), skills=["first"])
    write_plugin(Path("market/tides"), skills=["second"], files={"plugin.json": manifest("tides", version="2")})
    marketplace("market", one="./one", tides="./tides", far={"source": "github", "repo": "example/far"})
    team.publish(write())

    assert "Give a folder" in team.admin("import", "nowhere", code=2).stderr

    def outcomes():
        report = json.loads(team.admin("import", "market", "--json", code=1).stdout)
        return {each["name"]: each["status"] for each in report}

    assert outcomes() == {"one": "imported", "tides": "failed", "far": "skipped"}
    assert outcomes()["one"] == "unchanged"
    team.install("one")
    assert (entry("one").signature, entry("one").details["publisher"]) == ("valid", "from-market")

    write_plugin(Path("other/one"), skills=["namesake"])
    marketplace("other", one="./one")
    assert "belongs to the publisher from-market" in team.admin("import", "other", code=1).stdout


@pytest.mark.slow
def test_a_folder_of_packs_is_imported_and_they_run(team):
    team.admin("import", STARTERS, "--trust", "trusted")
    assert [each.name for each in registry.open_registry().resolve(["word_counting"])] == ["word-counter-pack"]
    team.install("word-counter-pack")
    assert entry("word-counter-pack").digest == team.search("count", "words")[0]["digest"]
    assert json.loads(call("word-counter-pack/tools", "count_words", text="Hello world"))["words"] == 2


def test_the_stored_formats_still_open(splox, monkeypatch):
    pin = json.loads((SAMPLES / "pin-1.json").read_text())
    splox("registry", "pin", pin["key"], "--url", pin["url"])
    (path,) = current().home.glob("registry-pins/*")
    assert (json.loads(path.read_text()), _pins.pinned_key(current(), pin["url"])) == (pin, pin["key"])
    path.write_text('{"version": 2}')
    monkeypatch.setenv("SPLOX_REGISTRY_URL", pin["url"])
    assert "Upgrade Splox" in splox("plugin", "search", code=2).stderr

    envelope = json.loads((SAMPLES / "answer-1.json").read_text())
    monkeypatch.setattr(_answers.time, "time", lambda: envelope["answer"]["expires"] - 1)
    _, content = _answers.open_answer(envelope, envelope["answer"]["question"], pin["key"], pin["url"])
    release = registry.Release(**content | {"evidence": registry.Evidence(**content["evidence"])})
    assert release.is_signed and release.evidence.holds_for(release.digest)


@pytest.fixture
def served(monkeypatch):
    """The manual's server, on a free port, with the settings that it prints in force."""
    command = [sys.executable, "-m", "splox.cli", *sample("registry.md", "registry serve").split()[1:], "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            for _ in range(2):
                monkeypatch.setenv(*server.stdout.readline().strip().removeprefix("export ").split("="))
            yield
        finally:
            server.terminate()


@pytest.mark.slow
def test_the_manuals_first_sample():
    found, _, counted = type_in(sample("registry.md", "plugin search count words"))
    assert "word-counter-pack" in found.stdout and '"words": 2' in counted.stdout


@pytest.mark.slow
@pytest.mark.usefixtures("served")
def test_the_manual_runs_as_typed(splox, monkeypatch, capsys):
    shutil.copytree(REPOSITORY / "docs/examples/claude-plugin", "docs/examples/claude-plugin")
    first, _, rest = sample("registry.md", "plugin publish").partition("\n")
    variable, command = re.fullmatch(r"export (\w+)=\$\((.*)\)", first).groups()
    monkeypatch.setenv(variable, type_in(command)[0].stdout.strip())
    type_in(rest)
    assert entry("harbour").signature == "valid"
    exec(sample("registry.md", "open_registry"), {})
    assert capsys.readouterr().out == f"harbour {entry('harbour').version} verified None\n"
    port = registry.open_registry().url.rpartition(":")[2]
    assert "Choose another port" in splox("registry", "serve", "--port", port, code=1).stderr


@pytest.mark.parametrize("signing", ["none", "today", "earlier"])
def test_an_authors_personal_files_are_not_handed_on(signing, team, splox):
    personal = [".claude/settings.local.json", "skills/lookup/CLAUDE.local.md"]
    folder = write(files=dict.fromkeys(personal, "{}")).absolute()
    if signing == "today":
        splox("plugin", "sign", folder)
    elif signing == "earlier":  # which covers them, and must still install
        (folder / "splox.sig").write_text(signature_text(folder, "splox.sig", load_key()))
    splox("plugin", "install", folder, "--yes")
    assert [name in entry("tides").files for name in personal] == [signing == "earlier"] * 2
    splox("plugin", "remove", "tides")
    team.publish(folder), team.install()
    assert entry("tides").files.keys().isdisjoint(personal)
