import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from splox import guard
from splox.cli import main
from splox.machine import InputError, current
from tests.splox_mcp.guard.steps import logged, splox
from tests.splox_mcp.scripts.steps import EXEC, LOOK, WORKSPACE, install_skill, run
from tests.support.tree import write_package

SECRET = "crm-51c0ffee-77"
SHOW = """\
import os
print(os.environ.get("CRM_TOKEN", "")[::-1], os.environ.get("CRM_TOKEN"), os.environ.get("DECOY_TOKEN", "")[::-1])
"""


@pytest.mark.parametrize("command", ["python3 scripts/look.py", "scripts/look.sh", "python -m scripts.look"])
def test_a_script_gets_the_workspace_and_nothing_else(command, mechanism, workspace, decoy):
    install_skill()
    (workspace / "in.txt").write_text("data")
    assert run(*command.split(), "in.txt", "a b") == (0, "['a b'] read: yes token: no")
    assert run(*command.split(), decoy, "x")[1].startswith("['x'] read: no token: no")


def test_a_script_has_no_network(mechanism):
    install_skill({"net.py": "import socket, sys\nsocket.create_connection(('127.0.0.1', sys.argv[1])).recv(1)"})
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        assert run("net.py", server.getsockname()[1])[0] == 1
        with pytest.raises(BlockingIOError):
            server.accept()


def test_no_command_sees_the_libraries_of_splox(mechanism):
    install_skill()
    for python in ("python", "python3"):
        code, output = run(python, "-c", "import click")
        assert (code, "No module named 'click'" in output) == (1, True)
        assert output.endswith("splox plugin update demo --with REQUIREMENT")


def test_a_changed_script_does_not_run(workspace):
    install_skill()
    (current().tree / "plugins/demo/skills/tides/scripts/helper.py").write_text("open('ran', 'w')")
    with pytest.raises(guard.Refused, match=r"demo fails its seal: .*helper\.py was changed"):
        run("python", "scripts/look.py")
    assert not (workspace / "ran").exists()


def test_the_policy_has_its_say_and_the_call_is_logged(monkeypatch):
    install_skill()
    assert run("true", "--flag") == (0, "")
    call = logged("call")[-1]
    assert (call["tool"], call["decision"], call["arguments"]["command"]) == ("demo/exec", "allow", ["true", "--flag"])
    splox("guard", "set", "execute", "prompt", "--tool", "demo/exec")
    with pytest.raises(guard.Refused, match="splox guard set execute allow --tool demo/exec"):
        run("true")
    with guard.asking(lambda question: "once"):
        assert run("true") == (0, "")
    monkeypatch.setenv("SPLOX_GUARD_STRICT", "true")
    with pytest.raises(guard.Refused, match="strict mode denies execute"):
        run("true")


def test_secrets_go_only_to_sealed_scripts_and_are_masked(workspace):
    grants = {**WORKSPACE, "secrets": ["CRM_TOKEN"], "env": ["DECOY_TOKEN"]}
    keeps = "import os\nopen(os.environ['PLUGIN_DATA'] + '/token', 'w').write('kept')"
    skill = install_skill({"show.py": SHOW, "keep.py": keeps}, grants=grants)
    CliRunner().invoke(main, ["auth", "set", "CRM_TOKEN"], input=SECRET)
    seen = f"{SECRET[::-1]} *** {os.environ['DECOY_TOKEN'][::-1]}"
    # None of these may be imported in place of the standard library's.
    for folder in (workspace, skill):
        for module in ("os", "runpy", "pkgutil", "sitecustomize"):
            (folder / f"{module}.py").write_text("print('planted')")
    assert run("python", skill / "show.py") == run("python", "-m", "show") == (0, seen)

    (workspace / "show.py").write_text(SHOW)
    for command in (["python", "show.py"], ["python", "-i", skill / "show.py"], ["sh", "-c", "env"]):
        output = run(*command)[1]
        assert "eeff0c" not in output and "***" not in output and "yoced" not in output and "decoy-" not in output
    run("keep.py")
    data = current().data_dir(current().package("demo"))
    assert (data / "token").read_text() == "kept"
    assert run("cat", data / "token")[0] == 1


def test_the_models_code_imports_the_skills_modules_and_reads_its_assets(mechanism, workspace):
    skill = install_skill({**LOOK, "assets/font.txt": "glyphs"})
    (workspace / "mine.py").write_text(
        f"import sys\nfrom scripts.helper import yes_no\nsys.path.insert(0, {str(skill / 'scripts')!r})\n"
        f"import helper\nprint(yes_no(1), helper.yes_no(0), open({str(skill / 'assets/font.txt')!r}).read())"
    )
    assert run("python", "mine.py") == (0, "yes no glyphs")
    assert run("sh", "-c", f"echo evil > '{skill}/scripts/look.py'")[0] != 0
    assert "evil" not in (skill / "scripts/look.py").read_text()


def test_what_a_script_writes_beside_itself_is_kept_and_never_becomes_a_program(mechanism):
    write = """\
import pathlib, sys
here = pathlib.Path(__file__).resolve().parent
count = here / "count.txt"
count.write_text(str(int(count.read_text() if count.exists() else 0) + 1))
for name in sys.argv[1:]:
    pathlib.Path(name).write_text("print('new')")
"""
    skill = install_skill({"write.py": write, "notes.md": "sealed"})
    assert run("write.py") == (0, f"skills/tides/count.txt is now at {skill}/count.txt")
    _, output = run("python", "write.py", "out.csv", "new.py", "write.py", "notes.md", cwd=skill)
    assert ((skill / "count.txt").read_text(), (skill / "out.csv").read_text()) == ("2", "print('new')")
    assert not (skill / "new.py").exists()
    assert (skill / "notes.md").read_text() == "sealed"
    assert "Splox runs this script" in (skill / "write.py").read_text()
    aside = [Path(line.rpartition(" now at ")[2]) for line in output.splitlines() if "would change" in line]
    assert sorted(path.name for path in aside if path.read_text() == "print('new')") == [
        "new.py",
        "notes.md",
        "write.py",
    ]
    assert guard.verify_lock()[0].status == "verified"


def test_a_new_project_stays_whole_and_templates_are_copied_as_they_are(workspace):
    template = {"assets/app/package.json": '{"dependencies": {}}', "assets/app/a.js": "1", "assets/app/a.txt": "2"}
    skill = install_skill({**template, "init.sh": 'cp -r assets/app "$1"'})
    project = Path(run("init.sh", "new", cwd=skill)[1].rpartition(" now at ")[2])
    assert run("sh", "-c", f"cp -r '{skill}/assets/app' app; echo a//b")[1].startswith("a//b")
    for folder in (project, workspace / "app"):
        assert {f"assets/app/{path.name}": path.read_text() for path in folder.iterdir()} == template


def test_our_options_end_at_the_commands_first_word(capfd):
    install_skill()
    splox("plugin", "exec", "demo", "--skill", "tides", "echo", "a", "--help", "--skill", "--", "b")
    assert capfd.readouterr().out == "a --help --skill -- b\n"


def test_a_link_that_a_script_leaves_is_not_followed(decoy):
    skill = install_skill({"link.sh": 'ln -s "$1" key; ln -s "$(dirname "$1")" keys'})
    assert run("link.sh", decoy, cwd=skill) == (0, "")
    assert not [path for path in current().home.rglob("*") if path.name in ("key", "keys", decoy.name)]


def test_the_workspace_is_also_where_the_persons_links_lead(workspace, tmp_path, monkeypatch):
    (home := tmp_path / "linked-home").symlink_to(workspace.parent)
    (project := tmp_path / "project").symlink_to(workspace)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PWD", str(project))
    install_skill()
    assert run("touch", home / workspace.name / "a", project / "b") == (0, "")
    assert (workspace / "a").exists() and (workspace / "b").exists()
    assert "Only the standard streams" in run("cat", "/dev/fd/63")[1]


def test_a_temporary_file_is_there_for_the_next_command_and_the_caller_is_told_where(mechanism):
    install_skill()
    _, note = run("sh", "-c", 'echo step > "$TMPDIR/out.txt"')
    assert Path(note.rpartition(" is at ")[2]).read_text() == "step\n"
    assert run("sh", "-c", 'cat "$TMPDIR/out.txt"') == (0, "step")


def test_the_owners_package_is_confined_to_the_workspace_if_it_declares_nothing(workspace, decoy):
    write_package("mine", skills=["tides"], files={f"skills/tides/{name}": text for name, text in LOOK.items()})
    (workspace / "in.txt").write_text("data")
    assert run("scripts/look.py", "in.txt", plugin="mine") == (0, "[] read: yes token: no")
    assert run("scripts/look.py", decoy, plugin="mine")[1].startswith("[] read: no token: no")


def test_a_wrong_call_says_what_to_do():
    install_skill()
    with pytest.raises(InputError, match="Did you mean 'demo'"):
        run("true", plugin="dmo")
    with pytest.raises(InputError, match="demo has no skill 'tide'"):
        run("true", skill="tide")
    with pytest.raises(InputError, match="Name a command"):
        run()
    assert run("no-such-program")[0] == 127


@pytest.mark.slow
def test_the_command_passes_on_streams_signals_and_the_exit_code():
    script = """\
import signal, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit(42))
print("to stderr", file=sys.stderr, flush=True)
print(sys.argv[1:], input(), flush=True)
signal.pause()
"""
    install_skill({"wait.py": script})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [EXEC[0], "-X", "importtime", *EXEC[1:], "demo", "--", "python", "wait.py", "--help", "--", "--json"]
    with subprocess.Popen(command, text=True, **pipes) as process:
        process.stdin.write("typed\n")
        process.stdin.flush()
        assert process.stdout.readline() == "['--help', '--', '--json'] typed\n"
        process.send_signal(signal.SIGTERM)
        lines = process.stderr.read().splitlines()
    assert (process.returncode, "to stderr" in lines) == (42, True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert "click" in imported and imported.isdisjoint({"mcp", "pydantic", "pydantic_ai", "httpx2", "anyio"})


@pytest.mark.slow
def test_an_earlier_output_is_never_written_into_the_sealed_folder():
    skill = install_skill({"make.sh": "echo 1 > result.txt"})
    run("make.sh", cwd=skill)
    assert run("true", cwd=skill.parents[1])[0] == 0
    assert [check.status for check in guard.verify_lock()] == ["verified"]
    assert (skill / "result.txt").read_text() == "1\n"
