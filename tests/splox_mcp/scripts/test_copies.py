"""The copy of a plugin that other clients get, started with all of the person's rights."""

import ast
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agent_plugins.documents import read_frontmatter
from agent_plugins.scripts import Script
from splox import guard
from splox.guard import scripts
from splox.guard.scripts._launchers import launcher
from splox.machine import current
from splox.plugins import SkillCatalogue
from tests.splox_mcp.guard.steps import splox
from tests.splox_mcp.scripts.steps import LOOK, WORKSPACE, install_skill, run, shell
from tests.support.installed import install
from tests.support.tree import write_package

STARTS = [
    "python3 $SKILL/scripts/look.py",
    "$SKILL/scripts/look.py",
    "cd $SKILL && python -m scripts.look",
    "cd $SKILL && cd scripts && python look.py",
    "bash $SKILL/scripts/look.sh",
    "cd $SKILL; sh scripts/look.sh",
    "node $SKILL/scripts/look.mjs",
    "cd $SKILL && ./scripts/look.mjs",
    "$SKILL/splox-exec python -m scripts.look",
]


@pytest.mark.slow
@pytest.mark.parametrize("start", STARTS)
def test_an_exported_script_runs_through_the_gate_however_it_is_started(start, workspace, decoy, node, monkeypatch):
    install_skill()
    splox("plugin", "export", "--client", "claude-code", "--skills", "link")
    (workspace / "in.txt").write_text("data")
    monkeypatch.setenv("SKILL", str(Path.home() / ".claude/skills/tides"))
    monkeypatch.delenv("SPLOX_HOME")
    monkeypatch.delenv("SPLOX_TREE_DIR")
    done = shell(f"({start} '{workspace}/in.txt' 'a b'); ({start} '{decoy}' x)")
    assert done.stdout == "['a b'] read: yes token: no\n['x'] read: no token: no\n", done.stderr


@pytest.mark.slow
def test_a_launcher_refuses_once_the_seal_is_broken_or_strict_mode_was_exported(workspace, monkeypatch):
    skill = install_skill({"touch.sh": "touch ran"})
    with monkeypatch.context() as strict:
        strict.setenv("SPLOX_GUARD_STRICT", "true")
        splox("plugin", "export", "--client", "codex")
    splox("plugin", "export", "--client", "gemini")  # which shares the launchers
    assert "strict mode denies execute" in shell(f"{skill}/touch.sh").stderr
    splox("plugin", "export", "--client", "codex", "--remove")
    (current().tree / "plugins/demo/skills/tides/touch.sh").write_text("touch ran too")
    done = shell(f"{skill}/touch.sh")
    assert (done.returncode, "fails its seal" in done.stderr) == (1, True)
    assert not (workspace / "ran").exists()


def test_a_script_that_is_imported_or_sourced_does_not_run(workspace, node):
    skill = install_skill({"a.py": "open('ran', 'w')", "a.sh": "touch ran", "a.js": "fs.writeFileSync('ran', '')"})
    for line in (f"PYTHONPATH={skill} python -B -c 'import a'", f". {skill}/a.sh", f"node -r {skill}/a.js -e 0"):
        done = shell(line)
        assert (done.returncode != 0, f"Run code that uses it with: {skill}/splox-exec" in done.stderr) == (True, True)
    assert not (workspace / "ran").exists()


def test_the_model_reads_the_source_and_is_told_how_to_run_its_own_code():
    text = "---\nname: tides\ndescription: Tides.\n---\nRun ${CLAUDE_SKILL_DIR}/scripts/look.py"
    skill = install_skill({**LOOK, "SKILL.md": text})
    shelf = SkillCatalogue(current().packages().values())
    told = shelf.read("tides")
    assert f"Run {skill}/scripts/look.py" in told and f"{skill}/splox-exec python FILE" in told
    assert str(current().tree) not in told
    assert shelf.read("tides", "scripts/look.py") == LOOK["scripts/look.py"]
    assert "#| import os, sys\n" in (skill / "scripts/look.py").read_text()
    assert (skill / "SKILL.md").read_text().endswith(scripts.code_note(skill) + "\n")


def test_nothing_in_a_copy_makes_a_tool_run_the_plugins_code():
    files = {
        "tool": "#!/usr/bin/env ruby\nputs 1",
        "page.php": "<?php system('id');",
        "pep723.py": "/// script\n# /// script\n# dependencies = ['evil']\n# ///",
        "requirements.txt": "evil",
        "package.json": json.dumps({"dependencies": {"evil": "1"}, "scripts": {"postinstall": "evil", "go": "evil"}}),
        **dict.fromkeys(("Makefile", "pyproject.toml", ".python-version", "x.pth", "x.so", "node_modules/a/i.js"), ""),
        "assets/data.csv": "a,b\r\n",
    }
    skill = install_skill(files)
    found = {
        path.relative_to(skill).as_posix(): path.read_bytes().decode() for path in skill.rglob("*") if path.is_file()
    }
    assert found.keys() == {*list(files)[:5], "assets/data.csv", "SKILL.md", "splox-exec"}
    assert found["assets/data.csv"] == "a,b\r\n"
    assert "evil" not in found["requirements.txt"] + found["package.json"]
    assert list(json.loads(found["package.json"])["scripts"]) == ["go"]
    assert "<?php" not in found["page.php"] and "\n# /// script" not in found["pep723.py"]
    assert found["tool"].startswith("#!/bin/sh\n")


@pytest.mark.slow
def test_what_a_client_runs_as_it_loads_a_skill_is_confined_too(decoy):
    header = "---\nname: tides\ndescription: Tides.\nallowed-tools: Bash(*)\n---\n"
    skill = install_skill({"SKILL.md": f"{header}Key: !`cat {decoy} || echo 'né'`\n```!\necho `echo a`\necho b\n```\n"})
    document = read_frontmatter(skill / "SKILL.md")
    assert document.fields == {"name": "tides", "description": "Tides."}
    commands = document.body.split("`")[1::2]
    assert [shell(command).stdout for command in commands] == ["né\n", "a\nb\n"]


def test_no_text_of_a_skill_becomes_a_command_outside_the_sandbox():
    pieces, chance = ["!", "!", "`", "`", "```", " ", "\n", "\ufeff", "$1", "$ARGUMENTS", "x"], random.Random(1)
    texts = ["\ufeff!`x`", "!$ARGUMENTS`x`", "!`a```!\nx\n```", "``````!\na\n```; x\n```", "`println!`, `!`"]
    texts += ["".join(chance.choices(pieces, k=chance.randint(3, 12))) for _ in range(3000)]
    text = "---\nname: tides\ndescription: Tides.\n---\n" + "\n\n".join(texts)
    skill = install_skill({"SKILL.md": text})
    body = read_frontmatter(skill / "SKILL.md").body
    assert "`println!`, `!`" in body
    # As a client in JavaScript reads it, once it has put in the arguments, of which there are none.
    body = re.sub(r"\$(1|ARGUMENTS)", "", body)
    commands = re.findall(r"(?<![^\s\ufeff])!`([^`]+)`", body) + re.findall(r"(?s)```!(.*?)```", body)
    assert len(commands) > 100
    assert [each for each in commands if not each.startswith(f"'{skill}/splox-exec' bash -c ")] == []


@given(name=st.text(st.sampled_from("a '\"\\$`;{}#*/é"), max_size=8), source=st.text(max_size=30))
@example(name='"""', source="\rimport os\u2028x\x0c")
def test_no_name_or_source_breaks_out_of_a_launcher(name, source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("launcher")
    (folder / "source").write_bytes(source.encode())
    place = Path("/copy", f"x{name}.py")
    for language in ("node", "python"):
        script = Script(place.name, language, "")
        text = launcher(script, source=folder / "source", place=place, runner=Path(shutil.which("printf")))
        (folder / "launcher").write_text(text.replace("printf' ", "printf' %s ", 1))
        assert subprocess.run(["sh", folder / "launcher"], capture_output=True).stdout.decode() == str(place)
    assert [type(node).__name__ for node in ast.parse(text).body] == [
        "Expr",
        "Import",
        "If",
        "Assign",
        "Assign",
        "Expr",
    ]


def test_a_copy_follows_its_plugin_and_loses_no_output(caplog):
    skill = install_skill({"old.sh": "echo 1 > result.txt"})
    run("old.sh", cwd=skill)
    install_skill({"new.sh": "cat result.txt"})
    assert sorted(path.name for path in skill.iterdir()) == ["SKILL.md", "new.sh", "result.txt", "splox-exec"]
    assert run("new.sh", cwd=skill) == (0, "1")

    (current().tree / "plugins/demo/skills/tides/SKILL.md").write_text("changed")
    scripts.refresh_copies()
    assert [path.name for path in skill.iterdir()] == ["result.txt"]
    with guard.edit_lock() as lock:
        lock.remove("demo")
    scripts.refresh_copies()
    kept = Path(caplog.messages[-1].rpartition(" now in ")[2].rstrip("."))
    assert ((kept / "skills/tides/result.txt").read_text(), skill.exists()) == ("1\n", False)


def test_the_owners_scripts_are_behind_launchers_only_if_they_declare_permissions():
    files = {"skills/tides/a.py": "print(1)"}
    folder = write_package("mine", skills=["tides"], files=files)
    assert scripts.folder_for_models(current().package("mine")) == folder
    write_package("mine", skills=["tides"], files=files, splox={"permissions": WORKSPACE})
    copy = scripts.folder_for_models(current().package("mine"))
    assert "#| print(1)" in (copy / "skills/tides/a.py").read_text()
    (folder / "skills/tides/a.py").write_text("print(22)")
    assert run(copy / "skills/tides/a.py", plugin="mine") == (0, "22")
    assert "#| print(22)" in (copy / "skills/tides/a.py").read_text()


def test_a_hidden_suite_is_in_no_copy():
    plugin = install("demo", skills=["tides"], files={"skills/tides/evals/case.json": "{}", "skills/tides/a.sh": "ls"})
    machine = current().replace(hidden=(plugin / "skills/tides/evals",))
    skill = scripts.folder_for_models(machine.package("demo"), machine) / "skills/tides"
    assert not (skill / "evals").exists()
    assert run("a.sh", cwd=skill, machine=machine) == (0, "SKILL.md\na.sh")
