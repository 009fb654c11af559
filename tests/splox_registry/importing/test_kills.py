"""Killed before any one of its changes, an import or an undo leaves a client that works, and can be run again."""

import json
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from splox import guard, plugins
from splox.machine import current
from tests.splox_registry.importing.setups import TOKEN, files_of, holders, local, servers, set_servers, skill
from tests.splox_registry.making import call
from tests.support.sandbox import needs_sandbox

pytestmark = [needs_sandbox, pytest.mark.slow]

IMPORT = ["plugin", "import", "--client", "claude-code", "--yes"]
LOADED = ("splox.guard.", "splox.plugins.", "splox.registry.", "mcp.client", "anyio._backends")


@pytest.fixture
def kill(tmp_path_factory):
    script = Path(__file__).with_name("killer.py")
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver:

        def kill(arguments, moment):
            root = str(tmp_path_factory.getbasetemp())
            order = {"arguments": arguments, "kill_at": moment, "environ": dict(os.environ), "root": root}
            order["modules"] = [name for name in [*sys.modules] if name.startswith(LOADED)]
            print(json.dumps(order), file=driver.stdin, flush=True)
            return json.loads(driver.stdout.readline())

        yield kill


def check_that_it_works(home, original):
    if (now := servers("claude-code")).get("notes") != original:
        assert [*now] == ["splox"] and json.loads(call("notes/notes", "about"))["env"]["GH"] == TOKEN
        plugins.stop_servers()
    assert "High water." in (home / ".claude/skills/tides/SKILL.md").read_text()


@pytest.mark.parametrize("undoing", [False, True])
def test_killed_before_each_change(undoing, kill, splox, home, own_machine, unmasked):
    set_servers("claude-code", {"notes": (original := local(home, env={"GH": TOKEN}))})
    skill(home / ".claude/skills/tides")
    before = files_of(home)
    if undoing:
        splox(*IMPORT)
    saved = {folder: shutil.copytree(folder, folder.name, symlinks=True) for folder in (home, own_machine)}
    for moment in count():
        for folder, copy in saved.items():
            guard.remove_folder(folder)
            shutil.copytree(copy, folder, symlinks=True)
        if (outcome := kill([*IMPORT, *["--undo"] * undoing], moment)) != "killed":
            break
        check_that_it_works(home, original)
        assert not [path for path in current().tree.rglob("*") if path.is_file() and TOKEN in path.read_text()]
        if moment % 2 or not any(guard.tree_state(current()).glob("imports/*.json")):
            splox(*IMPORT)
            assert [*servers("claude-code")] == ["splox"] and (home / ".claude/skills/tides").is_symlink()
            check_that_it_works(home, original)
        splox(*IMPORT, "--undo")
        assert files_of(home) == before and not guard.read_lock(), moment
        assert not [name for name in holders(TOKEN) if not name.endswith(".tmp")], moment
    assert outcome == moment > 15
