import os
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from splox.guard._paths import code_scan
from splox.guard._paths.code_scan import find_code_files, scan
from splox.guard.sandbox._supervisor.code_files import CodeFiles
from splox.machine import current

NAMES = ["a", ".git", "hooks", "config", "HEAD", ".claude", "Settings.json", ".husky", "x.sample", ".MCP.json", "own"]


@given(st.lists(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4), max_size=12))
def test_the_scan_finds_every_file_that_the_table_names(files):
    with tempfile.TemporaryDirectory() as name:
        top = Path(name).resolve()
        for path in (top.joinpath(*parts) for parts in files):
            if not any(map(Path.is_file, path.parents)):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
        folders, places = [str(top)], [f"{top}/own", f"{top}/a/own"]
        named = [str(path) for path in top.rglob("*") if path.is_file() and CodeFiles(folders, places).name(str(path))]
        assert scan(current(), folders, places) == sorted(named)


def test_each_folder_is_listed_once_and_the_table_is_not_asked_about_plain_ones(workspace, monkeypatch):
    for name in (".git/HEAD", "tools/hooks/pre-push", "a/b/c/d.py", "a/b/e/f.py"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).touch()
    (workspace / ".git/config").write_text("[core]\nhooksPath = tools/hooks\n")
    listed, asked, scandir, name = [], [], os.scandir, CodeFiles.name
    monkeypatch.setattr(code_scan, "SETTLED_NS", -(10**12))
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(str(folder)) or scandir(folder))
    monkeypatch.setattr(CodeFiles, "name", lambda self, path, **more: asked.append(path) or name(self, path, **more))
    places, found = find_code_files(current(), [workspace])
    assert found == scan(current(), [str(workspace)], places)
    assert found == [f"{workspace}/.git/config", f"{workspace}/tools/hooks/pre-push"]
    assert listed.count(f"{workspace}/a/b/c") == 1
    assert [path for path in asked if path.startswith(f"{workspace}/a")] == []
