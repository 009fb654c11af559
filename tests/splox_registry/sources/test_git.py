"""Repositories as people keep them: branches with slashes, submodules, large files and converted line ends."""

import shlex
import shutil
import socket
from pathlib import Path

import pytest

from splox import guard, registry
from splox.machine import InputError, SploxError, current
from splox.registry._base import urls
from splox.registry._base.types import Request
from splox.registry._intake.candidate import prepare
from splox.registry._sources.git.credentials import has_same_owner, public_url
from tests.splox_registry.making import commit, entry, git, installed, marketplace, plugin, serving_files, snapshot, yes
from tests.support.missing import missing

SKILL = "---\nname: knots\ndescription: Tie them.\n---\n"


@pytest.fixture(autouse=True)
def github(workspace, monkeypatch):
    """The forges' repositories `acme/NAME` are the folders here."""
    forges = "insteadOf = https://github.com/acme/\ninsteadOf = https://git.example.com/sea/acme/"
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(workspace / "config"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with socket.socket() as deaf:  # git without credentials keeps only the proxy, and must not reach the real forge
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Path("config").write_text(f'[url "{workspace.as_uri()}/"]\n{forges}\n')
        yield


def save(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def add_submodule(repository, path, url, head):
    git(repository, "init", "--initial-branch=main")
    git(repository, "config", "--file=.gitmodules", f"submodule.{path}.path", path)
    git(repository, "config", "--file=.gitmodules", f"submodule.{path}.url", url)
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{head},{path}")
    Path(repository, path).mkdir(parents=True)
    return commit(repository)


def as_first_released(source, head):
    """The plugin for a lock entry that says nothing of submodules or large files."""
    Path("scratch").mkdir()
    return prepare(Request(source, current(), Path("scratch").absolute(), head)).folder


def test_a_page_names_a_branch_with_slashes():
    first = commit(plugin("tools/tide").parent)
    git("tools", "tag", "fix")
    git("tools", "switch", "--create", "fix/ABC-1")
    commit(plugin("tools/tide", "two").parent)
    for page, note, source in [
        ("github.com/acme/tools/tree/fix/ABC-1/tide", "two", "github.com/acme/tools@fix/ABC-1"),
        ("github.com/acme/tools/blob/fix%2FABC-1/tide/plugin.json", "two", "github.com/acme/tools@fix/ABC-1"),
        ("github.com/acme/tools/tree/fix/tide", "one", "github.com/acme/tools@fix"),
        (f"github.com/acme/tools/tree/{first}/tide", "one", f"github.com/acme/tools@{first}"),
        ("git.example.com/sea/acme/tools/-/tree/fix/ABC-1/tide?a=b", "two", "git.example.com/sea/acme/tools@fix/ABC-1"),
    ]:
        registry.install(f"https://{page}", yes)
        assert installed(name="tide").read_text() == note
        assert entry("tide").source == f"git+https://{source}#subdirectory=tide"


@pytest.mark.slow
def test_submodules_are_fetched_at_their_commits(another_machine):
    save("rope/length.txt", "ten"), save("knots/SKILL.md", SKILL)
    knots = add_submodule("knots", "rope", "https://github.com/acme/rope", commit("rope"))
    save("knots/SKILL.md", SKILL + "Later."), commit("knots")
    plugin("tools/demo")
    add_submodule("tools", "unrelated", "../gone", knots)
    head = add_submodule("tools", "demo/skills/knots", "../knots", knots)
    source = "https://github.com/acme/tools#subdirectory=demo"
    assert [each for each in registry.install(source, yes).warnings if "submodule" in each] == []
    assert installed("skills/knots/SKILL.md").read_text() == SKILL
    assert installed("skills/knots/rope/length.txt").read_text() == "ten"
    before = snapshot()
    another_machine()
    assert (registry.sync("demo").status, snapshot()) == ("restored", before)
    assert not (as_first_released(source, head) / "skills/knots/SKILL.md").exists()
    registry.install(f"{source}/skills/knots", yes)
    assert installed("skills/knots/SKILL.md", "knots").read_text() == SKILL


def test_a_submodule_that_is_missing_is_named(workspace):
    save("knots/SKILL.md", SKILL), plugin("tools/demo")
    add_submodule("tools", "demo/skills/gone", "../gone", head := commit("knots"))
    add_submodule("tools", "demo/skills/knots", (workspace / "knots").as_uri(), head)
    gone, local, *_ = registry.install("acme/tools#subdirectory=demo", yes).warnings
    assert "The submodule demo/skills/gone was not fetched" in gone and "Cannot fetch" in gone
    assert "demo/skills/knots was not fetched" in local and "points at a file, which is on this machine" in local
    with pytest.raises(SploxError, match="demo/skills/gone was not fetched"):
        registry.install("acme/tools#subdirectory=demo/skills/gone", yes)
    archive = shutil.make_archive("tools-main", "zip", "tools")
    for source, empty in (("tools/demo", "skills/knots"), (archive, "demo/skills/knots")):
        assert f"The submodule {empty} is empty" in str(registry.install(source, yes).warnings)


@pytest.mark.slow
def test_only_a_submodule_of_the_same_owner_gets_credentials(workspace, monkeypatch):
    def publish(name, place):
        git(".", "clone", "--bare", name, place), git(place, "update-server-info")

    save("secret/key.txt", "private"), save("library/code.txt", "public")
    secret, refs = commit("secret"), "info/refs?service=git-upload-pack"
    publish("secret", "closed/ada/secret")
    with serving_files("closed", login="Basic YTpi") as (closed, _):
        with serving_files("open", {f"/eve/moved/{refs}": f"{closed}/ada/secret/{refs}"}) as (public, _):
            git(".", "config", "--global", "credential.helper", "!f() { echo username=a; echo password=b; }; f")
            save("home/.netrc", "machine 127.0.0.1 login a password b")
            monkeypatch.setenv("HOME", str(workspace / "home"))
            library = add_submodule("library", "nested", f"{closed}/ada/secret", secret)
            publish("library", "open/ada/library")
            add_submodule(plugin("tools/demo").parent, "demo/library", f"{public}/ada/library", library)
            add_submodule("tools", "demo/moved", "../moved", secret)
            add_submodule("tools", "demo/secret", f"{closed}/ada/secret", secret)
            publish("tools", "open/eve/tools")
            warnings = str(registry.install(f"git+{public}/eve/tools#subdirectory=demo", yes).warnings)
        assert installed("library/code.txt").read_text() == "public"
        assert not [*current().tree.rglob("key.txt")]
        assert all(f"demo/{name} was not fetched" in warnings for name in ("library/nested", "moved", "secret"))
        assert "Your credentials are not used" in warnings

        add_submodule(plugin("own/mine").parent, "mine/secret", "../secret", secret)
        publish("own", "closed/ada/own")
        registry.install(f"git+{closed}/ada/own#subdirectory=mine", yes)
        assert installed("secret/key.txt", "mine").read_text() == "private"


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1", "2130706433", "%31%32%37.0.0.1", "a.localhost", "localhost."])
def test_a_remote_source_cannot_point_at_a_private_address(host, monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *given, **more: resolve(*given, **more, flags=socket.AI_NUMERICHOST)
    )
    with serving_files(".") as (url, _):
        url = url.replace("http://127.0.0.1", f"https://{host}")
        add_submodule(plugin("tools/demo").parent, "demo/inside", f"{url}/a.git", "a" * 40)
        assert "or a private network" in registry.install("acme/tools#subdirectory=demo", yes).warnings[0]
        entries = {kind: {"source": kind, "url": f"{url}/a.git"} for kind in ("url", "archive")}
        commit(marketplace("market", **entries, npm={"source": "npm", "package": "a", "registry": url}))
        for name in (*entries, "npm"):
            with pytest.raises(InputError, match="or a private network"):
                registry.install("acme/market", yes, only=name)


@pytest.mark.slow
def test_a_submodule_is_redirected_only_to_a_public_address(monkeypatch):
    monkeypatch.setattr(urls, "_is_public", "localhost".__eq__)
    save("library/code.txt", "moved")
    head, refs = commit("library"), "info/refs?service=git-upload-pack"
    git(".", "clone", "--bare", "library", "site/new"), git("site/new", "update-server-info")
    with serving_files("site") as (private, asked):
        redirects = {f"/renamed/{refs}": f"/new/{refs}", f"/inside/{refs}": f"{private}/new/{refs}"}
        with serving_files("site", redirects) as (public, _):
            for name in ("renamed", "inside"):
                url = f"{public.replace('127.0.0.1', 'localhost')}/{name}"
                add_submodule(plugin("tools/demo").parent, f"demo/{name}", url, head)
            warnings = registry.install("acme/tools#subdirectory=demo", yes).warnings
    assert installed("renamed/code.txt").read_text() == "moved"
    assert "demo/inside was not fetched" in warnings[0] and "private network" in warnings[0] and not asked


def test_whose_a_submodule_is():
    parent = "https://github.com/eve/tools.git"
    for url in ("git@github.com:Eve/a.git", "ssh://git@github.com:22/eve/a", "https://github.com/eve/a/"):
        assert has_same_owner(url, parent), url
    for path in ("ada/a", "evening/a", "eve/../ada/a", "eve/%2e%2e/ada/a", "eve/..\\ada/a"):
        assert not has_same_owner(f"https://github.com/{path}", parent), path
    assert not has_same_owner("https://gitlab.com/eve/a", parent)
    for url in ("git@github.com:ada/a.git", "ssh://git@github.com:22/ada/a.git", "https://github.com/ada/a.git"):
        assert public_url(url) == "https://github.com/ada/a.git"


@pytest.mark.slow
def test_large_files_are_fetched_or_named(workspace, another_machine):
    if not shutil.which("git-lfs"):
        missing("git-lfs")
    chart = "depth " * 100
    plugin("tools/demo", files={"chart.bin": chart, ".gitattributes": "*.bin filter=lfs -text\n"})
    git("tools", "init", "--initial-branch=main"), git("tools", "lfs", "install", "--local")
    head, source = commit("tools"), f"{(workspace / 'tools').as_uri()}#subdirectory=demo"
    assert "LFS" not in str(registry.install(source, yes).warnings)
    another_machine()
    assert (registry.sync("demo").status, installed("chart.bin").read_text()) == ("restored", chart)
    assert (as_first_released(source, head) / "chart.bin").read_text().startswith("version https://git-lfs")
    shutil.rmtree("tools/.git/lfs/objects"), Path("tools/demo/chart.bin").unlink()
    cause, pointers, *_ = registry.install(source, yes).warnings
    assert "Cannot fetch the Git LFS files" in cause
    assert "only Git LFS pointers, without their content: chart.bin" in pointers


@pytest.mark.slow
def test_a_repository_cannot_send_git_lfs_to_this_machine():
    if not shutil.which("git-lfs"):
        missing("git-lfs")
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 5\n"
    plugin("tools/demo", files={"chart.bin": pointer})
    with serving_files(".") as (url, _):
        save("tools/more", f'[remote "origin"]\nlfsurl = {url}/decoy\n')
        for settings in (f"[lfs]\nurl = {url}/decoy\n", "[include]\npath = more\n"):
            save("tools/.lfsconfig", settings), commit("tools")
            assert "on another host" in registry.install("acme/tools#subdirectory=demo", yes).warnings[0]


def test_a_clone_of_the_tree_verifies_whatever_git_does_to_line_ends(workspace, monkeypatch):
    folder = plugin(files={".gitattributes": "* text=auto\n*.txt eol=crlf\n"})
    (folder / "windows.md").write_bytes(b"a\r\nb\r\n"), (folder / "note.txt").write_bytes(b"a\nb\n")
    assert "gitattributes" not in str(registry.install(folder, yes).warnings)
    git(".", "config", "--global", "core.autocrlf", "true")
    commit(current().tree), git(".", "clone", current().tree, "clone")
    monkeypatch.setenv("SPLOX_TREE_DIR", str(workspace / "clone"))
    assert b"\r\n" in Path("clone/splox.lock").read_bytes()
    assert [check.status for check in guard.verify_lock()] == ["verified"]
    shutil.rmtree("clone/plugins")
    assert registry.sync("demo").status == "restored"


@pytest.mark.parametrize("is_repository", [True, False])
def test_files_that_git_would_leave_out_of_a_clone_are_named(workspace, monkeypatch, is_repository):
    tree = current().tree
    if is_repository:
        git(".", "init", tree)
        (tree / ".gitignore").write_text("plugins/.*\n")  # as the first release wrote it
    outcome = registry.install(plugin(files={".gitignore": "dist/\n", "dist/out.txt": "built"}), yes)
    (warning,) = (each for each in outcome.warnings if "plugins/demo/dist/out.txt" in each)
    assert ("plugins/.gitattributes" in warning) == is_repository
    git(".", "init", tree), git(".", *shlex.split(warning.partition("prevent that: git ")[2]))
    commit(tree), git(".", "clone", tree, "clone")
    monkeypatch.setenv("SPLOX_TREE_DIR", str(workspace / "clone"))
    assert [check.status for check in guard.verify_lock()] == ["verified"]


def test_attributes_that_must_stay_are_named():
    outcome = registry.install(plugin(files={"skills/tides/template/.gitattributes": "* text=auto\n"}), yes)
    assert "skills/tides/template/.gitattributes lets git convert" in str(outcome.warnings)


def test_a_marketplace_may_point_at_a_page():
    commit(plugin("tools/demo").parent), git("tools", "branch", "release/2")
    registry.install(marketplace("market", demo="https://github.com/acme/tools/tree/release/2/demo"), yes)
    assert installed().read_text() == "one"
