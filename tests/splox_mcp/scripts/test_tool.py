"""The `exec` tool of `splox mcp serve`."""

import pytest

from splox import guard
from tests.splox_mcp.plugins.serve.test_serve import client, names, text
from tests.splox_mcp.scripts.steps import LOOK, install_skill
from tests.support.installed import install

pytestmark = pytest.mark.anyio


async def test_a_client_runs_scripts_and_its_own_code(workspace, decoy):
    install("prose", skills=["knots"])
    async with client() as connected:
        assert await names(connected) == ["skill"]
        install_skill()
        assert await names(connected) == ["skill", "exec"]
        (workspace / "in.txt").write_text("data")
        look = ["python", "scripts/look.py"]
        assert await text(connected, "exec", plugin="tides", command=[*look, "in.txt"]) == "[] read: yes token: no"
        assert "read: no" in await text(connected, "exec", plugin="demo", command=[*look, str(decoy)])
        for cwd in ("missing", "a\0"):
            assert "'cwd' must name a folder" in await text(connected, "exec", plugin="demo", command=look, cwd=cwd)
        code = "from helper import yes_no\nprint(yes_no(1))\nraise SystemExit(3)"
        told = await text(connected, "exec", plugin="demo:tides", command=["python", "-"], stdin=code)
        assert told == "failed: yes\n[exit code 3]"
        assert "prose has no scripts" in await text(connected, "exec", plugin="prose", command=["ls"])
        assert "must be a list" in await text(connected, "exec", plugin="demo", command="ls")


@pytest.mark.slow
async def test_time_and_output_are_bounded():
    install_skill({**LOOK, "long.sh": "seq 100000; sleep 100"})
    async with client() as connected:
        told = await text(connected, "exec", plugin="demo", command=["long.sh"], timeout=2)
    assert told.startswith("failed: 1\n2\n") and told.endswith("100000\n[ended after 2 seconds]")
    assert len(told) < 50_000


async def test_a_prompt_of_the_policy_is_put_to_the_person():
    install_skill()
    guard.set_policy("execute", "prompt", tool="demo/exec")
    async with client(answers=["no", "once"], asked=(asked := [])) as connected:
        assert "the person was asked, and refused" in await text(
            connected, "exec", plugin="demo", command=["echo", "a"]
        )
        assert await text(connected, "exec", plugin="demo", command=["echo", "b"]) == "b"
    assert len(asked) == 2
