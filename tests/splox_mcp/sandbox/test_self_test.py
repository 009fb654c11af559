"""The self-test, what follows from its result, and `splox doctor`."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from splox import guard
from splox.cli import main
from splox.guard.sandbox import (
    Confinement,
    Gap,
    Launch,
    Leak,
    SandboxUnavailable,
    Support,
    _record,
    _select,
    _self_test,
    confine,
    support,
)
from splox.guard.sandbox._nono import backend as nono
from splox.machine import current
from tests.support.installed import install
from tests.support.manual import sample, type_in
from tests.support.missing import missing
from tests.support.sandbox import needs_sandbox, on_linux, pretend_support, use_mechanism

pytestmark = needs_sandbox

REAL, SHARED = _select._backend(), _record.SHARED
SERVER = {"srv": {"type": "stdio", "command": "cat"}}


@pytest.fixture(autouse=True)
def own_record(tmp_path, monkeypatch):
    """What these tests make a backend do must not be remembered for the others."""
    monkeypatch.setattr(_record, "SHARED", tmp_path / "shared")
    monkeypatch.setattr(_select, "_known", {})


def doctor(*arguments):
    return CliRunner().invoke(main, ["doctor", *arguments])


def account(name="demo"):
    return guard.abilities_of(guard.standing(current(), current().package(name))).lines()


class Faulty:
    """This system's backend with its best mechanism, and one fault."""

    helper, conditions = staticmethod(REAL.helper), staticmethod(REAL.conditions)

    def __init__(self, fault):
        self.fault = fault

    def probe(self):
        yield next(offer for offer in REAL.probe() if offer.mechanism)

    def launch(self, command, env, cwd, confinement, found):
        env, confinement = self.fault(env, confinement)
        return REAL.launch(command, env, cwd, confinement, found)


def reads_all(env, given):
    return env, replace(given, read=[Path("/")])


def ignores_hidden(env, given):
    return env, replace(given, hidden=[])


def writes_what_it_reads(env, given):
    return env, replace(given, write=[*given.write, *given.read[:1]])


def ignores_frozen(env, given):
    return env, replace(given, frozen=[])


def leaves_the_network_open(env, given):
    return env, replace(given, open_network=True)


def passes_its_own_variables(env, given):
    return {**current().environ, **env}, given


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "leaks"),
    [
        (reads_all, (Leak.READ, Leak.CHILD)),
        (ignores_hidden, (Leak.READ, Leak.WRITE)),
        (writes_what_it_reads, (Leak.WRITE,)),
        (ignores_frozen, (Leak.WRITE,)),
        (leaves_the_network_open, (Leak.CONNECTION, Leak.SERVICE)),
        (passes_its_own_variables, (Leak.VARIABLE,)),
    ],
)
def test_a_backend_that_is_made_to_leak_is_caught(fault, leaks):
    assert _self_test.best_of(Faulty(fault))[0].leaks == leaks


def test_a_backend_that_confines_nothing_fails_every_part():
    class Absent(Faulty):
        @contextmanager
        def launch(self, command, env, cwd, confinement, found):
            yield Launch(command, env)

    assert _self_test.best_of(Absent(None))[0].leaks == tuple(Leak)


def test_a_child_that_outlasts_the_run_is_caught():
    class Careless(Faulty):
        """It confines, but reports the end while a child still has the streams."""

        @contextmanager
        def launch(self, command, env, cwd, confinement, found):
            with REAL.launch(command, env, cwd, confinement, found) as real:
                script = 'exec 3<&0; "$@" < /dev/null; (read line && echo outlived) <&3 &'
                yield Launch(["/bin/sh", "-c", script, "sh", *real.argv], real.env)

    assert _self_test.best_of(Careless(None))[0].leaks == (Leak.CHILD,)


def test_a_backend_that_denies_what_was_granted_is_not_used():
    found, _ = _self_test.best_of(Faulty(lambda env, given: (env, replace(given, write=[]))))
    assert found.mechanism is None
    assert "could not use what it was granted" in found.problems[0]


def test_nono_leaks_only_what_it_declares():
    found, _ = _self_test.best_of(nono)
    assert (found.mechanism, found.leaks) == ("nono", (Leak.SERVICE,) if Gap.SERVICES in found.gaps else ())


@pytest.mark.slow
def test_what_leaks_is_not_claimed_and_a_plugin_that_relies_on_it_is_refused(monkeypatch):
    leaky = Faulty(leaves_the_network_open)
    monkeypatch.setattr(_select, "_backend", lambda: leaky)
    report = doctor("--json")
    assert report.exit_code == 1
    assert [name for name, holds in json.loads(report.stdout)["enforces"].items() if not holds] == [
        "network",
        "sockets",
    ]
    assert "a confined program reached an address that was not granted" in doctor().stdout

    install("demo", servers=SERVER)
    assert any("be refused on this machine. In the self-test" in line for line in account())
    refusal = r"demo cannot be confined\. .*reached an address.*--unconfined"
    with (
        pytest.raises(guard.Refused, match=refusal),
        guard.confine_package(current().package("demo"), ["true"], {}, Path("/")),
    ):
        pass
    with pytest.raises(SandboxUnavailable), guard.confine_shell(["true"], {}, Path("/")):  # and is not run unconfined
        pass
    with confine(["true"], {}, Path("/"), Confinement(open_network=True)) as launch:  # which does not rely on it
        assert launch.run() == 0


@on_linux
def test_a_mechanism_that_leaks_gives_way_to_the_next():
    class LeakyBubblewrap(Faulty):
        probe = staticmethod(REAL.probe)

        def launch(self, command, env, cwd, confinement, found):
            confinement = ignores_frozen(env, confinement)[1] if found.mechanism == "bubblewrap" else confinement
            return REAL.launch(command, env, cwd, confinement, found)

    if not shutil.which("bwrap"):
        missing("bubblewrap")
    found, passed = _self_test.best_of(LeakyBubblewrap(None))
    assert (found.mechanism, found.holds, passed) == ("landlock", True, False)
    assert found.problems == (f"Bubblewrap leaks. In the self-test, a confined program {Leak.WRITE}.",)


def test_the_account_names_the_gaps_that_give_a_plugin_more(monkeypatch):
    install("demo", servers=SERVER)
    install("writer", servers=SERVER, grants={"write": ["${WORKSPACE}"]})
    pretend_support(monkeypatch, Support("nono", gaps=(Gap.OWN_SOCKETS,)))
    assert not any("this machine" in line for line in account())
    pretend_support(monkeypatch, Support("nono", gaps=nono._UNDER_SEATBELT))
    shown = {name: {gap for gap in Gap if f"    {gap}" in account(name)} for name in ("demo", "writer")}
    assert shown["demo"] == {Gap.LOOKUPS, Gap.HIDING, Gap.MEMORY_BURST, Gap.PROCESS_BURST, Gap.EXISTENCE}
    assert shown["writer"] == {*shown["demo"], Gap.CODE_FILES}


def test_the_manuals_commands_name_the_mechanism():
    table, report = type_in(sample("sandbox.md", "splox doctor --json"))
    assert table.stdout.startswith(f"Sandbox: {support().mechanism}\n")
    report = json.loads(report.stdout)
    assert all(report["enforces"].values())
    assert {name for name, result in report["self_test"].items() if result != "passed"} == {"memory"}


@on_linux
def test_landlock_takes_over_and_doctor_says_why(tmp_path, monkeypatch):
    if not support().landlock_abi:
        missing("Landlock")
    (bwrap := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create namespace' >&2; exit 1")
    bwrap.chmod(0o755)
    monkeypatch.setattr(REAL, "helper", lambda: str(bwrap))
    report = json.loads(doctor("--json").stdout)
    assert report["mechanism"] == "landlock"
    assert report["problems"] == ["Bubblewrap cannot be used: bwrap: No permissions to create namespace."]
    assert "user namespaces" in report["fix"]


@on_linux
def test_a_bubblewrap_that_a_confined_program_could_have_written_is_passed_over(tmp_path, monkeypatch):
    system = REAL.helper()
    (script := tmp_path / ".venv/bin/bwrap").parent.mkdir(parents=True)
    script.touch(0o755)
    (tmp_path / "bwrap").symlink_to("/bin/sh")
    monkeypatch.setenv("PATH", f"{script.parent}:{tmp_path}:{os.environ['PATH']}")
    assert REAL.helper() == system


@on_linux
def test_with_neither_mechanism_the_refusal_names_the_fix(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr("splox.guard.sandbox._supervisor.linux.kernel.landlock_abi", lambda: 0)
    with pytest.raises(SandboxUnavailable, match=r"not installed.*the kernel lacks it.*apt install bubblewrap"):
        confine(["true"], {}, Path("/"), Confinement())
    result = doctor()
    assert (result.exit_code, "Fix: Install bubblewrap" in result.stdout) == (1, True)


def test_other_systems_are_refused(monkeypatch):
    monkeypatch.setattr(sys, "platform", "freebsd14")
    with pytest.raises(SandboxUnavailable, match="Run Splox on Linux"):
        confine(["true"], {}, Path("/"), Confinement())
    assert not any(json.loads(doctor("--json").stdout)["enforces"].values())


@pytest.fixture
def remembering(monkeypatch, tmp_path):
    """Calls `support` as a new process would, in the named home, and says whether the self-test ran."""
    runs, passed = [], (Support("nono", gaps=(Gap.LOOKUPS,)), True)

    def ask(home, result=passed, **options):
        (tmp_path / home).mkdir(exist_ok=True)
        monkeypatch.setenv("SPLOX_HOME", str(tmp_path / home))
        monkeypatch.setattr(_select, "_known", {})
        monkeypatch.setattr(_self_test, "best_of", lambda backend: runs.append(home) or result)
        runs.clear()
        return support(**options), bool(runs)

    return ask


def test_all_homes_share_a_pass_until_the_system_or_splox_changes(remembering, monkeypatch, tmp_path):
    found, _ = remembering("first")
    assert remembering("second") == (found, False)
    for damage in ("", "[]", '{"conditions": 1}'):
        next(_record.SHARED.iterdir()).write_text(damage)
        assert remembering("second") == (found, True)
    monkeypatch.setattr(REAL, "conditions", lambda: ["after an update"])
    assert [remembering("second")[1] for _ in range(2)] == [True, False]
    (code := tmp_path / "sandbox/backend.py").parent.mkdir()
    monkeypatch.setattr(_record, "_HERE", code.parent)
    for text in ("old", "newer"):
        code.write_text(text)
        assert [remembering("second")[1] for _ in range(2)] == [True, False]


def test_a_failure_is_one_homes_and_withdraws_the_pass(remembering):
    found, _ = remembering("first")
    leaky = Support("nono", leaks=(Leak.READ,))
    assert remembering("first", (leaky, False), fresh=True) == (leaky, True)
    assert remembering("second") == (found, True)
    assert remembering("first") == (leaky, False)
    assert remembering("first", fresh=True) == (found, True)
    assert remembering("first") == (found, False)
    assert [remembering("third", (Support(None), False), fresh=fresh)[1] for fresh in (True, False)] == [True, True]


def test_a_read_only_installation_keeps_the_pass_in_the_home(remembering):
    _record.SHARED.write_text("no folder can be made here")
    assert [remembering(home)[1] for home in ("first", "first", "second")] == [True, False, True]


@pytest.mark.slow
def test_no_grant_lets_a_plugin_write_a_record():
    SHARED.mkdir(exist_ok=True)
    folders = [SHARED, current().home]
    install("demo", grants={"write": [str(each) for folder in folders for each in (folder, folder.parent)]})
    name = f"decoy-{os.getpid()}.tmp"
    command = ["sh", "-c", f'for folder; do echo > "$folder/{name}"; done; echo tried', "sh", *map(str, folders)]
    with guard.confine_package(current().package("demo"), command, {}, Path("/")) as (argv, env):
        assert subprocess.run(argv, env=env, capture_output=True).stdout == b"tried\n"
    assert not any((folder / name).exists() for folder in folders)


@pytest.mark.slow
def test_a_plugin_works_on_nono_and_a_file_that_runs_code_is_undone(monkeypatch, tmp_path):
    use_mechanism(monkeypatch, "nono")
    (work := tmp_path / "work").mkdir()
    (tmp_path / "private").write_text("private")
    monkeypatch.chdir(work)
    install("demo", grants={"write": ["${WORKSPACE}"]})
    command = ["sh", "-c", "echo done > report; echo evil > .envrc; cat ../private; echo kept > $PLUGIN_DATA/state"]
    with guard.confine_package(package := current().package("demo"), command, {}, work) as launch:
        assert subprocess.run(launch.argv, env=launch.env, capture_output=True).stdout == b""
    assert (launch.mechanism, [path.name for path in work.iterdir()]) == ("nono", ["report"])
    assert (current().data_dir(package) / "state").read_text() == "kept\n"
