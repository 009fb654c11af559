"""Each kind of source leads to the same plugin, and leads another machine to the same bytes."""

import hashlib
import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splox import registry
from splox.agents import load_agent
from splox.machine import InputError, current
from splox.registry._sources.git.address import parse_repository
from tests.splox_registry.making import (
    commit,
    entry,
    git,
    installed,
    manifest,
    marketplace,
    plugin,
    serving_files,
    snapshot,
    wheel,
    yes,
)
from tests.support.corpus import CORPUS, REPOSITORY, needs_shared


def repository():
    commit(plugin())
    return Path("demo").absolute().as_uri()


@pytest.mark.parametrize(
    "make",
    [
        lambda: plugin().name,
        lambda: f"./{plugin().name}/",
        lambda: shutil.make_archive("packed", "zip", plugin()),
        lambda: shutil.make_archive("packed", "gztar", ".", plugin().name),
        lambda: Path(shutil.make_archive("packed", "zip", plugin())).absolute().as_uri(),
        lambda: wheel(".", "tide-tools", carries=plugin()),
        repository,
        lambda: f"git+{repository()}@main",
    ],
    ids=["folder", "dotted", "zip", "tar", "url", "wheel", "git", "git-ref"],
)
def test_a_source_installs_and_syncs_to_the_same_bytes(make, splox, another_machine):
    assert splox("plugin", "install", make(), "--yes").stdout == "demo: installed\n"
    assert installed().read_text() == "one"
    assert entry().revision
    before = snapshot()
    another_machine()
    assert splox("plugin", "sync").stdout == "demo: restored\n"
    assert snapshot() == before
    assert splox("plugin", "sync").stdout == "demo: unchanged\n"
    splox("lock", "verify", "--strict")


def test_a_path_in_the_tree_is_locked_from_the_tree(monkeypatch):
    plugin(current().tree / "vendor/demo")
    monkeypatch.chdir(current().tree / "vendor")
    assert registry.install("demo", yes).entry.source == "./vendor/demo"
    monkeypatch.chdir("/")
    assert registry.update("demo", yes).status == "unchanged"


def test_a_claude_plugin_is_converted_and_its_agent_loads(splox):
    result = splox("plugin", "install", REPOSITORY / "docs/examples/claude-plugin", "--yes")
    assert "connect to tides.example.com" in result.stderr and "secret TIDES_TOKEN" in result.stderr
    assert "splox auth set TIDES_TOKEN" in result.stderr
    assert "warning: agents/navigator.md: tools without a counterpart: WebSearch" in result.stderr
    assert load_agent("harbour:navigator").name == "navigator"
    shown = json.loads(splox("plugin", "inspect", "harbour", "--json").stdout)
    assert (shown["skills"], shown["agents"]) == (["plan-passage", "tide-tables"], ["navigator"])


@pytest.mark.parametrize("spelling", ["{url}@v1", "{url}#v1", "{url}@{first}", "{url}@{first:.8}"])
def test_a_ref_picks_the_commit(spelling):
    first = commit(plugin("repo/plugins/demo").parents[1])
    git("repo", "tag", "--annotate", "--message=One", "v1")
    commit(plugin("repo/plugins/demo", "two").parents[1])
    registry.install(spelling.format(url=Path("repo").absolute().as_uri(), first=first), yes)
    assert (installed().read_text(), entry().revision) == ("one", first)


def test_sync_takes_the_locked_commit_and_update_the_newest(another_machine):
    plugin("repo/other")
    first = commit(plugin("repo/plugins/demo").parents[1])
    registry.install(f"{Path('repo').absolute().as_uri()}#subdirectory=plugins/demo/", yes)
    second = commit(plugin("repo/plugins/demo", "two").parents[1])
    another_machine()
    assert (registry.sync("demo").entry.revision, installed().read_text()) == (first, "one")
    assert (registry.update("demo", yes).entry.revision, installed().read_text()) == (second, "two")


@pytest.mark.slow
def test_a_repository_with_sha256_on_a_server_of_plain_files():
    git(plugin(), "init", "--initial-branch=main", "--object-format=sha256")
    head = commit("demo")
    git("demo", "update-server-info")
    with serving_files("demo") as (url, _):
        for source in (Path("demo").absolute().as_uri(), f"{url}/.git@main"):
            assert (registry.install(source, yes).entry.revision, installed().read_text()) == (head, "one")


def test_loopback_is_never_reached_through_a_proxy(monkeypatch):
    shutil.make_archive("demo", "zip", plugin())
    with serving_files(".") as (url, _), serving_files("demo") as (proxy, asked):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        registry.install(f"{url}/demo.zip", yes)
    assert not asked


def test_the_persons_git_settings_change_no_byte_and_run_no_filter(workspace, monkeypatch):
    commit(plugin(note="a\nb\n", files={".gitattributes": "*.txt filter=mark text eol=crlf\n"}))
    Path("config").write_text('[core]\nautocrlf = true\n[filter "mark"]\nsmudge = echo filtered\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(workspace / "config"))
    monkeypatch.setenv("GIT_DIR", str(workspace / "elsewhere"))
    registry.install((workspace / "demo").as_uri(), yes)
    assert installed().read_bytes() == b"a\nb\n"


def test_a_subdirectory_cannot_lead_out_of_the_repository(workspace):
    Path("repo").mkdir()
    Path("repo/out").symlink_to(plugin())
    commit("repo")
    with pytest.raises(InputError, match="has no folder 'out'"):
        registry.install(f"{(workspace / 'repo').as_uri()}#subdirectory=out", yes)


@pytest.mark.parametrize(
    ("source", "spelled"),
    [
        ("https://example.com/a/b", "git+https://example.com/a/b"),
        ("git@example.com:a/b.git@release/1", "git@example.com:a/b.git@release/1"),
        ("git+ssh://git@example.com/b.git#subdirectory=./c", "git+ssh://git@example.com/b.git#subdirectory=c"),
        ("https://github.com/a/b/tree/v2/plugins/c", "git+https://github.com/a/b@v2#subdirectory=plugins/c"),
        ("https://github.com/a/b/tree/v2/c?tab=readme-ov-file#use", "git+https://github.com/a/b@v2#subdirectory=c"),
        ("https://github.com/a/b?tab=readme-ov-file#use", "git+https://github.com/a/b"),
    ],
)
def test_spellings_of_a_repository(source, spelled):
    assert str(parse_repository(source)) == spelled


@given(st.lists(st.sampled_from(["a", "/", "\\", "..", "@", "#", "-", "subdirectory=", " ", ".git"])).map("".join))
def test_a_repository_is_refused_or_safe_and_spelled_for_good(tail):
    try:
        found = parse_repository(f"https://example.com/r{tail}")
    except InputError:
        return
    assert not found.ref.startswith("-") and not found.subfolder.startswith("/")
    assert ".." not in found.subfolder.split("/")
    assert parse_repository(str(found)) == found


def test_a_marketplace_needs_only(splox):
    plugin("market/demo"), plugin("market/other")
    marketplace("market", demo="./demo", other="./other")
    assert "Pick one with --only NAME: demo, other." in splox("plugin", "install", "market", "-y", code=2).stderr
    assert "Did you mean 'demo'" in splox("plugin", "install", "market", "--only", "dmeo", "-y", code=2).stderr
    splox("plugin", "install", "market", "--only", "demo", "-y")
    plugin("market/demo", "two")
    assert splox("plugin", "update").stdout == "demo: updated\n"


@pytest.mark.slow
def test_only_picks_skills_and_each_is_updated_by_itself(splox, another_machine):
    def write(name, body):
        Path("skills", name).mkdir(parents=True, exist_ok=True)
        Path("skills", name, "SKILL.md").write_text(f"---\nname: {name}\ndescription: Use it.\n---\n{body}")

    for name in ("knots", "tides", "winds"):
        write(name, "one")
    Path("skills/README.md").write_text("Skills.")
    commit("skills")
    install = "plugin", "install", f"git+{Path('skills').absolute().as_uri()}", "-y"
    assert f"{install[2]} has no plugin or skill named" in splox(*install, "--only", "knot", code=2).stderr
    assert "not copied" in splox(*install, "--only", "knots", "--only", "tides").stderr
    write("tides", "two"), write("winds", "two"), commit("skills")
    assert splox("plugin", "update").stdout == "knots: unchanged\ntides: updated\n"
    assert not re.search("warning|Converted", splox("plugin", "update").stderr)
    another_machine()
    splox("plugin", "sync", "-y")
    assert sorted(path.parent.name for path in current().tree.glob("plugins/*/skills/*/SKILL.md")) == ["knots", "tides"]


def test_two_folders_of_skills_with_one_name_are_installed_side_by_side(splox, another_machine):
    def write(owner, body):
        for name in ("knots", "tides"):
            (folder := Path(owner, "skills", name)).mkdir(parents=True, exist_ok=True)
            (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: Use it.\n---\n{body}")
        commit(f"{owner}/skills")
        return "plugin", "install", f"git+{Path(owner, 'skills').absolute().as_uri()}"

    splox(*write("one", "first"), "-y")
    install = write("two", "second")
    assert "To have both, give a folder of skills another name with --name" in splox(*install, code=1).stderr
    assert "takes a-z" in splox(*install, "--name", "Two Skills", "-y", code=2).stderr
    assert "named demo" in splox("plugin", "install", str(plugin()), "--name", "other", "-y", code=2).stderr
    splox(*install, "--name", "two-skills", "-y")
    write("two", "third")
    assert splox("plugin", "update").stdout == "skills: unchanged\ntwo-skills: updated\n"
    another_machine()
    splox("plugin", "sync", "-y")
    texts = {path.parents[2].name: path.read_text() for path in current().tree.glob("plugins/*/skills/knots/SKILL.md")}
    assert {name: text.split()[-1] for name, text in texts.items()} == {"skills": "first", "two-skills": "third"}


def test_a_marketplace_entry_is_followed_to_its_repository(another_machine):
    first = commit(plugin("repo/demo").parent)
    second = commit(plugin("repo/demo", "two").parent)
    source = {"source": "git-subdir", "url": Path("repo").absolute().as_uri(), "path": "demo"}
    registry.install(marketplace("market", tides={**source, "sha": first}, other=source), yes, only="tides")
    marketplace("market", tides={**source, "sha": second}, other=source)
    another_machine()
    assert (registry.sync("demo").entry.revision, installed().read_text()) == (first, "one")
    assert (registry.update("demo", yes).entry.revision, installed().read_text()) == (second, "two")


def test_a_marketplace_from_elsewhere_cannot_point_at_this_machine():
    archive = Path(shutil.make_archive("demo", "zip", plugin("private"))).absolute().as_uri()
    for kind, place in (("url", repository()), ("archive", archive), ("archive", f" {archive}")):
        shutil.make_archive("market", "zip", marketplace("market", demo={"source": kind, "url": place}))
        with serving_files(".") as (url, _), pytest.raises(InputError, match="a file, which is on this machine"):
            registry.install(f"{url}/market.zip", yes)


def test_an_archive_behind_a_url(splox, another_machine):
    digest = hashlib.sha256(Path(shutil.make_archive("demo", "zip", plugin())).read_bytes()).hexdigest()
    with serving_files(".", {"/latest.zip": "/demo.zip", "/plain.zip": "http://example.invalid/demo.zip"}) as (url, _):
        assert "HTTP 404" in splox("plugin", "install", f"{url}/none.zip", "-y", code=1).stderr
        assert "is not encrypted" in splox("plugin", "install", f"{url}/plain.zip", "-y", code=2).stderr
        assert digest in splox("plugin", "install", f"{url}/demo.zip#sha256={'0' * 64}", "-y", code=1).stderr
        splox("plugin", "install", f"{url}/demo.zip#sha256={digest}", "-y")
        splox("plugin", "install", f"{url}/latest.zip", "-y")
        assert entry().revision == f"sha256:{digest}"
        shutil.make_archive("demo", "zip", plugin(note="two"))
        another_machine()
        assert "note.txt was changed" in splox("plugin", "sync", code=1).stderr
    assert not installed().exists()


def test_a_plugin_that_came_with_a_wheel_is_available(splox, monkeypatch):
    source = plugin(files={"plugin.json": manifest("demo", version="2.0", description="Tables of tides.")})
    with zipfile.ZipFile(wheel(".", "Tide-Tools", "2.0", carries=source)) as archive:
        archive.extractall("site")
    monkeypatch.syspath_prepend(Path("site").absolute())

    def listed():
        rows = [line.split() for line in splox("plugin", "list").stdout.splitlines() if line.startswith("demo")]
        return [[*row[:3], row[-1]] for row in rows]

    assert listed() == [["demo", "2.0", "available", "dist:tide-tools"]]
    assert [hit["source"] for hit in registry.search("Tides today")] == ["dist:tide-tools"]
    splox("plugin", "install", "dist:Tide_Tools", "-y")
    assert listed() == [["demo", "2.0", "installed", "dist:tide-tools"]]
    assert (entry().revision, installed().read_text()) == ("2.0", "one")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "The source is empty"),
        ("pdf-reader-pak", "Did you mean 'pdf-reader-pack'"),
        ("pdf-reader-pack@9", "and not 9"),
        ("./nowhere", "There is no file or folder"),
        ("~nobody-at-all/x", "There is no file or folder"),
        ("demo/plugin.json", "only a part of a plugin"),
        ("demo/note.txt", "not a zip or tar archive"),
        ("empty", "holds no plugin"),
        ("bad.whl", "Give the wheel the name"),
        ("library-1.0-py3-none-any.whl", "no command that could be an MCP server"),
        ("later-1.0-py3-none-any.whl", "version 2.0 of the wheel format"),
        ("dist:nothing-like-it", "is not installed"),
        ("dist:pytest", "has no Agent Plugin"),
        ("pypi:-e .", "After pypi: comes a name"),
        ("pypi:x @ https://example.invalid/x.tar.gz", "After pypi: comes a name"),
        ("http://example.invalid/repo.git", "is not encrypted"),
        ("https://me:hunter2@example.invalid/repo.git", "would end up in splox.lock"),
        ("https://example.invalid/a.zip?token=hunter2", "would end up in splox.lock"),
        ("https://example.invalid/repo.git?token=hunter2", "would end up in splox.lock"),
        ("https://example.invalid/repo.git@--upload-pack=x", "is not a branch"),
        ("https://example.invalid/repo.git#subdirectory=../x", "not among the repository's files"),
        ("https://[/a.zip", "is not a URL"),
        ("splox", "keeps for itself"),
    ],
)
def test_a_bad_source_gets_one_message_and_changes_nothing(source, message, splox):
    plugin(), plugin("splox"), Path("empty").mkdir(), Path("bad.whl").touch(), wheel(".", "library")
    wheel(".", "later", files={"later-1.0.dist-info/WHEEL": "Wheel-Version: 2.0"})
    result = splox("plugin", "install", source, "--yes", code=2)
    assert message in result.stderr and "hunter2" not in result.stderr
    assert not snapshot() and not list(current().home.glob("tmp/*"))


def test_a_folder_that_holds_the_secrets_is_refused(monkeypatch):
    monkeypatch.setenv("SPLOX_HOME", str(plugin() / "home"))
    with pytest.raises(InputError, match="holds SPLOX_HOME"):
        registry.install("demo", yes)


@needs_shared
@pytest.mark.parametrize(
    ("folder", "only"), [("claude", "github"), ("cursor", "github"), ("native/plugins/github", None)]
)
def test_real_plugins_get_their_hosts_proposed(folder, only):
    assert registry.install(CORPUS / folder, yes, only=only).entry.permissions.network == ("api.githubcopilot.com",)
