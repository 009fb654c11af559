"""What only Linux's own backend does. `conformance` has what all must do."""

import ctypes
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from splox.guard.sandbox import Confinement, Gap, confine, support
from splox.guard.sandbox._linux import launch as _launch
from splox.guard.sandbox._linux import seccomp as _seccomp
from splox.guard.sandbox._supervisor.linux.config import Config
from tests.splox_mcp.sandbox.boxes import LINUX, boxes
from tests.support.sandbox import on_linux, use_mechanism

pytestmark = [on_linux, pytest.mark.slow]


@boxes(LINUX, abis=[1])
def test_a_placeholder_goes_with_its_run(box):
    folders = [box.root / "used", box.root / "never/used"]
    box.check(
        write=[box.root, *folders],
        folders=folders,
        frozen=[box.root / "splox.lock"],
        fails=[("write", box.root / "splox.lock")],
        works=[("write", box.root / "used/file")],
    )
    assert [path.name for path in box.root.iterdir()] == ["used"]


@boxes(LINUX)
def test_it_reads_its_own_part_of_proc_and_changes_nothing_that_it_only_reads(box):
    book = box.file("read/book")
    os.mkfifo(pipe := book.with_name("pipe"))
    work = box.file("work/file").parent
    box.check(
        read=[book.parent],
        write=[work],
        frozen=[work / "splox.lock"],
        fails=[
            ("read", f"/proc/{box.driver.process.pid}/cmdline"),
            ("run", "sh", "-c", f"cd /proc/{box.driver.process.pid} && cat cmdline"),
            ("utime", book),
            ("open", pipe, os.O_RDWR),
        ],
        works=[
            ("read", "/proc/meminfo"),
            ("read", "/proc/mounts"),
            ("run", "sh", "-c", "grep -q '^Name:.grep' /proc/self/status && cd /proc/$$ && cat cmdline"),
            ("utime", work / "file"),
        ],
    )


@boxes(["landlock"])
def test_on_the_machines_own_network_a_server_listens_on_loopback_only(box):
    script = "import socket; print(socket.create_server(('', 0)).getsockname()[0])"
    script += "; idle = socket.socket(); idle.listen(); print(idle.getsockname()[1])"
    assert box.run(box.driver.python, "-S", "-c", script, listen=True).out == "127.0.0.1\n0\n"


def test_without_the_supervisors_help_a_program_ends_when_a_frozen_file_is_replaced(tmp_path):
    if support().mechanism != "bubblewrap":
        pytest.skip("only mounts can be lost")
    (lock := tmp_path / "splox.lock").write_text("old")
    confinement = Confinement(write=[tmp_path], frozen=[lock])
    with _launch.launch(
        ["sh", "-c", "echo ready; sleep 1000"], {}, tmp_path, confinement, bwrap=shutil.which("bwrap"), abi=0
    ) as launch:
        process = subprocess.Popen(launch.argv, env=launch.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert process.stdout.readline() == b"ready\n"
        (tmp_path / "new").write_text("new")
        (tmp_path / "new").replace(lock)
        assert f"{lock} was replaced" in process.communicate(timeout=60)[1].decode()


@pytest.mark.parametrize("mechanism", LINUX)
def test_a_kernel_that_will_not_ask_the_supervisor_opens_nothing(mechanism, monkeypatch, serve):
    use_mechanism(monkeypatch, mechanism)
    program, granted, private = _seccomp.program, serve(), serve()
    monkeypatch.setattr(_seccomp, "program", lambda **how: b"rejected" if how["notify"] else program(**how))
    actions = {
        "proxied": ("fetch", f"http://127.0.0.1:{granted.port}/"),
        "direct": ("tcp", "127.0.0.1", private.port),
    }
    script = Path(__file__).with_name("misbehave.py")
    confinement = Confinement(read=[script], network=[f"127.0.0.1:{granted.port}"])
    with confine([sys.executable, "-S", script, json.dumps(actions)], {}, Path("/"), confinement) as launch:
        done = subprocess.run(launch.argv, env=launch.env, capture_output=True)
    expected = (0, ["/"]) if mechanism == "bubblewrap" else (126, [])
    assert (done.returncode, granted.seen, private.seen) == (*expected, [])


def test_the_supervisor_does_not_act_for_a_caller_that_is_gone(tmp_path):
    from splox.guard.sandbox._supervisor.linux.caller import Caller
    from splox.guard.sandbox._supervisor.linux.files import Files
    from splox.guard.sandbox._supervisor.linux.rights import Rights

    (file := tmp_path / "file").touch(0o600)
    path = ctypes.create_string_buffer(bytes(file))
    with Path(os.devnull).open() as listener:  # which knows of no call
        config = Config(writable={str(tmp_path.resolve()): True}, code_files=([], []), code_inodes=[], mediated=True)
        files, caller = (
            Files(config, Rights(config, listener.fileno()), listener.fileno()),
            Caller(listener.fileno(), 1, os.getpid()),
        )
        with caller, pytest.raises(OSError, match="ioctl"):
            files.answer(caller, "chmod", [ctypes.addressof(path), 0o777, 0, 0, 0, 0], False)
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("kind", ["path", "abstract"])
def test_an_open_network_does_not_lead_to_the_keychains_bus(kind, monkeypatch, tmp_path):
    use_mechanism(monkeypatch, "bubblewrap")
    if kind == "abstract" and Gap.KEYCHAIN in support().gaps:
        pytest.skip(f"declared gap: {Gap.KEYCHAIN}")
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:{kind}={tmp_path}/bus,guid=1")
    addresses = {"bus": ("\0" if kind == "abstract" else "") + f"{tmp_path}/bus", "other": f"{tmp_path}/other"}
    with socket.socket(socket.AF_UNIX) as bus, socket.socket(socket.AF_UNIX) as other:
        for listener, address in zip((bus, other), addresses.values(), strict=True):
            listener.bind(address)
            listener.listen()
        actions = json.dumps({name: ("unix", address) for name, address in addresses.items()})
        command = [sys.executable, "-S", Path(__file__).with_name("misbehave.py"), actions]
        with confine(command, {}, Path("/"), Confinement(write=[Path("/")], open_network=True)) as launch:
            results = json.loads(subprocess.run(launch.argv, env=launch.env, capture_output=True).stdout)
    assert ("error" in results["bus"], results["other"]) == (True, None)


@boxes(["bubblewrap"])
def test_the_proxy_does_not_take_the_port_of_a_server_outside(box):
    def proxy_port(*network):
        return int(box.run("/bin/sh", "-c", "echo $http_proxy", network=network).out.rpartition(":")[2])

    usual = proxy_port()
    assert usual > 60999  # the highest that Linux gives to a server which takes any port
    assert proxy_port(f"localhost:{usual}", f"127.0.0.1:{usual + 1}", "example.com") == usual + 2
