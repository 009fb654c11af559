"""A long step of an install says at a terminal that it is still going on."""

import os
import shutil
import sys
from functools import partial

from splox import registry
from splox.registry._base import progress
from splox.registry._base.programs import run, side_by_side
from splox.registry.cli._dialogue import dialogue
from tests.splox_registry.making import plugin, serving_files, yes


def test_a_download_and_a_program_show_how_far_they_are_only_at_a_terminal(workspace, monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS", 0)
    shutil.make_archive("demo", "zip", plugin())
    with serving_files(".") as (url, _), dialogue(yes=True):
        registry.install(f"{url}/demo.zip", yes)
        assert capsys.readouterr().err == "Downloading demo.zip\n"
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
        registry.install(f"{url}/demo.zip", yes)
        shown = capsys.readouterr().err
        assert " s  0.0 of 0.0 MB\x1b[K" in shown and shown.endswith("\r\x1b[K")

        # The program goes on until its last line has been shown.
        monkeypatch.setattr(progress, "SECONDS", 0.01)
        monkeypatch.setattr(sys.stderr, "write", lambda text: "numpy" in text and (workspace / "seen").write_text(text))
        script = "printf 'Resolved\\nDownloading numpy\\n' >&2; until [ -e seen ]; do sleep 0.01; done; echo done"
        assert run(["sh", "-c", script], os.environ, workspace, "It failed") == "done\n"
    assert (workspace / "seen").read_text().endswith(" s  Downloading numpy\x1b[K")


def test_jobs_run_side_by_side_and_end_with_their_block(workspace, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS", 0.01)
    scripts = ("until [ -e second ]; do sleep 0.01; done", "touch second; exec sleep 3600")
    with side_by_side(partial(run, ["sh", "-c", each], os.environ, workspace, "It failed") for each in scripts) as jobs:
        jobs[0].result(timeout=60)
    assert "It failed" in str(jobs[1].exception(timeout=0))
