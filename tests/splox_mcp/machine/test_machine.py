import asyncio
import os
import resource
import shutil
import stat
import time
from contextlib import ExitStack

import pytest

from splox.machine import InputError, Machine, Package, _loading, bind, current, file_lock, open_process
from tests.support.tree import write_package, write_plugin
from tests.support.waiting import is_running, wait_until


def test_defaults_lie_in_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    machine = Machine.from_environment({"SPLOX_TREE_DIR": "", "SPLOX_API_URL": "http://localhost:1/api/"})
    assert (machine.tree, machine.home) == (tmp_path / "harness", tmp_path / ".splox")
    assert machine.api_url == "http://localhost:1/api"


def test_the_root_then_own_then_installed_packages_are_found():
    tree = current().tree
    write_package("crm")
    write_plugin(tree / "plugins/analytics")
    (tree / "plugins/splox/schemas").mkdir(parents=True)
    (tree / "plugin.json").write_text('{"name": "machine", "extensions": {"io.splox": {"chat": "Assistant"}}}')
    packages = current().packages()
    assert {name: package.kind for name, package in packages.items()} == {
        "machine": "root",
        "crm": "own",
        "analytics": "installed",
    }
    assert packages["machine"].settings == {"chat": "Assistant"}


def test_a_broken_package_or_skill_is_reported_and_the_rest_loads(caplog):
    write_package("good", skills=["one"], files={"skills/two/SKILL.md": "no frontmatter"})
    write_package("bad", files={"plugin.json": "{"})
    assert {name: list(package.plugin.skills) for name, package in current().packages().items()} == {"good": ["one"]}
    assert "The package bad is skipped" in caplog.text
    assert "two/SKILL.md" in caplog.text


def test_a_link_that_leads_to_no_folder_is_no_package(tmp_path):
    packages = write_package("good").parent
    for name, target in {"linked": write_plugin(tmp_path / "linked"), "loop": "loop", "dangling": "gone"}.items():
        (packages / name).symlink_to(target)
    assert list(current().packages()) == ["good", "linked"]


def test_a_broken_root_manifest_is_an_error():
    write_plugin(current().tree, files={"plugin.json": '{"name": '})
    with pytest.raises(InputError, match=r"plugin\.json"):
        current().packages()


def test_an_installed_plugin_cannot_take_the_name_of_an_own_package(caplog):
    write_package("crm")
    write_plugin(current().tree / "plugins/crm")
    assert current().package("crm").kind == "own"
    assert "has the same name" in caplog.text


def test_a_view_refuses_packages_and_skills_and_mounts_others(tmp_path):
    write_package("crm", skills=["find", "file"])
    write_package("mail")
    outside = Package("extra", write_plugin(tmp_path / "extra"), "own")
    with bind(current().replace(refused=frozenset({"mail", "crm/file"}), mounted=(outside,))) as machine:
        assert list(current().packages()) == ["crm", "extra"]
        assert list(machine.skills(machine.package("crm"))) == ["find"]
    assert list(current().packages()) == ["crm", "mail"]


def test_the_home_is_private():
    write_package("crm")
    machine = current()
    assert machine.data_dir(machine.package("crm")).is_dir()
    assert stat.S_IMODE(machine.home.stat().st_mode) == 0o700


def test_a_missing_tree_says_how_to_make_one():
    with pytest.raises(InputError, match="splox init"):
        current().package("crm")


@pytest.mark.anyio
@pytest.mark.parametrize(("script", "code"), [("exit 7", 7), ("kill -9 $$", 137), ("sleep 600 & exit 0", 0)])
async def test_a_guarded_process_ends_with_its_code_and_leaves_no_holder_of_its_pipes(tmp_path, script, code):
    env = {"PATH": os.defpath, "BIG": "é" * 60_000}
    async with open_process(["sh", "-c", f'printf %s "$BIG"; {script}'], env=env, cwd=tmp_path) as process:
        output = b"".join([chunk async for chunk in process.stdout])
        assert (await process.wait(), output.decode()) == (code, env["BIG"])


@pytest.mark.anyio
@pytest.mark.slow
async def test_a_timeout_that_strikes_while_a_process_is_being_ended_leaves_nothing(tmp_path):
    stubborn = ["sh", "-c", "trap '' TERM; echo $$; exec sleep 100"]
    with pytest.raises(TimeoutError):  # noqa: PT012
        async with asyncio.timeout(None) as timeout, open_process(stubborn, env={}, cwd=tmp_path) as process:
            pid = int(await process.stdout.receive())
            timeout.reschedule(asyncio.get_running_loop().time() + 0.1)
    await asyncio.to_thread(wait_until, lambda: not is_running(pid), 20)


@pytest.mark.anyio
async def test_a_process_starts_while_we_hold_over_a_thousand_files(tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as held:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        held.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        for _ in range(1100):
            held.callback(os.close, os.dup(0))
        async with open_process(["sh", "-c", "sleep 0.1; exit 7"], env={"PATH": os.defpath}, cwd=tmp_path) as process:
            assert await process.wait() == 7


def test_a_tilde_is_the_home_of_the_machine_and_not_of_this_process(tmp_path):
    machine = Machine.from_environment({"HOME": str(tmp_path)}).replace(workspace=tmp_path / "work")
    assert (machine.user_home, machine.tree, machine.cache) == (
        tmp_path,
        tmp_path / "harness",
        tmp_path / ".cache/splox",
    )
    assert machine.path("~/notes") == tmp_path / "notes"
    assert machine.path("~$draft.docx") == tmp_path / "work/~$draft.docx"
    assert machine.path("notes", start=machine.tree) == tmp_path / "harness/notes"


@pytest.mark.parametrize("name", ["file", "."])
def test_a_lock_keeps_others_out_for_the_block(tmp_path, name):
    with file_lock(tmp_path / name), pytest.raises(BlockingIOError), file_lock(tmp_path / name, wait=False):
        pass
    with file_lock(tmp_path / name, wait=False) as descriptor:
        assert os.path.samestat(os.fstat(descriptor), (tmp_path / name).stat())


def seen(machine):
    plugin = machine.replace().packages()["crm"].plugin
    skills = {name: (skill.description, len(skill.files)) for name, skill in plugin.skills.items()}
    return plugin.manifest.version, skills, list(plugin.servers)


def rewrite(path, old, new):
    """With the same size and mtime, as `cp -p` or `tar` may leave it."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "the manifest": lambda root: rewrite(root / "plugin.json", '"name"', '"version": "2", "name"'),
    "a skill": lambda root: rewrite(root / "skills/find/SKILL.md", "About", "Below"),
    "a skill's files": lambda root: (root / "skills/find/deep/new.txt").touch(),
    "a folder becomes a skill": lambda root: (root / "skills/draft/SKILL.md").write_text(
        "---\nname: draft\ndescription: New.\n---\n"
    ),
    "a skill goes": lambda root: shutil.rmtree(root / "skills/find"),
    "a server": lambda root: rewrite(root / "mcp.json", "srv", "two"),
    "a command goes": lambda root: (root / "bin/here").unlink(),
    "a command comes": lambda root: (root / "bin/later").touch(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_fresh_look_reads_nothing_again_but_sees_each_change(monkeypatch, change):
    servers = {"srv": {"type": "stdio", "command": "./bin/here"}, "late": {"type": "stdio", "command": "./bin/later"}}
    files = dict.fromkeys(["bin/here", "skills/find/deep/old.txt", "skills/draft/notes.txt"], "")
    root, machine = write_package("crm", servers=servers, skills=["find"], files=files), current()
    time.sleep(0.02)  # past one tick of the file system's clock
    monkeypatch.setattr(_loading, "SETTLED_NS", 0)
    before = seen(machine)
    with monkeypatch.context() as patch:
        patch.delattr(_loading, "load")
        assert seen(machine) == before
    change(root)
    after = seen(machine)
    monkeypatch.setattr(_loading, "_kept", {})
    assert before != after == seen(machine)


def test_a_plugin_that_was_just_written_is_read_each_time(monkeypatch):
    monkeypatch.setattr(_loading, "SETTLED_NS", 600 * 10**9)
    write_package("crm")
    assert current().package("crm").plugin.manifest is not current().package("crm").plugin.manifest


def test_a_deleted_working_directory_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPLOX_HOME", "relative")
    tmp_path.rmdir()
    with pytest.raises(InputError, match="working directory has been deleted"):
        current()
