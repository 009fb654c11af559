"""Run a command that the hook stored, inside the boundary, and say what that stopped."""

import gc
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent_plugins import AgentPluginError
from agent_plugins.documents import printable
from splox.machine import Machine, SploxError, bind, parent_command

from .._audit.log import record
from .._base.errors import Reason
from .._base.redact import mask_known
from .._base.safe_open import open_place
from .._gate.shell import confine_shell
from .._network.hosts import LOOPBACK, split
from .._paths.places import hidden_places, real, sealed_places, within
from .._permissions.model import Permissions
from .._shell.boundary import Boundary
from .._shell.grants import granted_once
from .._shell.questions import grant_command, watch_command
from ..sandbox import Denial, support
from ..sandbox._denials import MAX_SHOWN, shortened
from ..scripts import answers

# The client's PATH, without our Python in front, and what it sets so that no program waits for a key.
_PASSED_ON = ("PATH", "PAGER", "GIT_PAGER", "GH_PAGER", "GIT_EDITOR", "GIT_TERMINAL_PROMPT")
_NOT_RUN = 126
_LEFT_RUNNING = "What a command starts with `&` ends with it."
_OWN_SERVER = "Start a server in the same command that uses it."
_AFTERWARDS = (
    "; { code=$?; set +eux; } 2>/dev/null; "
    f"[[ $! && $(jobs -pr) ]] && echo {shlex.quote(f'splox: {_LEFT_RUNNING}')} >&2; exit $code"
)


def main(folder: str, name: str) -> int:
    gc.freeze()
    gc.enable()  # see `_START`
    stored = Path(folder, f"{name}.json")
    try:
        if not (name.isalnum() and stored.exists()):
            raise SploxError("It has run already, or waited for over a day. Give the command again.")
        if not os.access(folder, os.W_OK):
            raise SploxError(
                "Splox's sandbox cannot start inside this client's own. Ask to run the command outside of the client's "
                "sandbox, where Splox still confines it."
            )
        job = json.loads(stored.read_bytes())
        stored.unlink()
        machine = Machine.from_environment({**os.environ, **job["variables"]})
        with bind(machine.replace(workspace=Path(job["workspace"]), client=job["client"])) as bound:
            return _run(bound, job, cwd=machine.workspace)
    except (SploxError, AgentPluginError, OSError) as error:
        _tell(f"The command failed to run confined. {error}")
        return _NOT_RUN


def _run(machine: Machine, job: dict[str, Any], cwd: Path) -> int:
    if support().mechanism is None:
        raise SploxError("This machine has no sandbox: see `splox doctor`.")
    arguments = {"command": job["command"], "cwd": str(cwd)}
    record("call", machine, tool=f"{machine.client}/shell", decision="allow", source="client", arguments=arguments)
    skills = Permissions(read=[str(real(folder)) for folder in map(Path, job["skills"]) if folder.is_dir()])
    steps = [["export", f"{name}={machine.environ[name]}"] for name in _PASSED_ON if name in machine.environ]
    script = "; ".join(map(shlex.join, [*steps, ["eval", "--", job["command"]]]))
    with granted_once(skills), watch_command(machine) as watch, _tracking_cd(machine) as ending:
        argv = [shutil.which("bash") or "/bin/bash", "-c", script + ending + _AFTERWARDS]
        with confine_shell(argv, {}, cwd, answers=answers(), report_paths=True) as launch:
            code = launch.run()
            denials = [denial for denial in launch.denials.take() if code or not denial.tentative]
    undone = [str(change.path) for change in watch.changes]
    _tell(*watch.notice().splitlines(), *_explained(machine, denials, undone[:MAX_SHOWN]))
    return code


@contextmanager
def _tracking_cd(machine: Machine) -> Iterator[str]:
    """Yield an ending for the script that notes its last folder, and pass that on to Claude Code.

    Claude Code follows a `cd` by ending its own line with `pwd -P >| FILE`, which our `exit` skips.
    """
    words = parent_command() if machine.client == "claude-code" else []
    if not (found := words and re.search(r"&& pwd -P >\| (/[^\s'\"]+|'/[^']+')\Z", words[-1])):
        yield ""
        return
    inside = Boundary(machine).temporary / f".cwd-{os.urandom(8).hex()}"
    yield f" && pwd -P >| {shlex.quote(str(inside))}"
    with suppress(OSError):  # the command failed, or has put something else there
        with open_place(real(inside.parent) / inside.name) as file:
            Path(found[1].strip("'")).write_bytes(file.read(4096))
        inside.unlink()


def _explained(machine: Machine, denials: Sequence[Denial], undone: Sequence[str]) -> list[str]:
    """Log each denial. Return the lines to show, the last with the command that allows those shown and the `undone`."""
    lines: list[str] = []
    grants = [("write", path) for path in undone]
    for denial in denials:
        if denial.permission == "read" and denial.target == str(real(machine.user_home) / ".gitconfig"):
            continue  # npm always tries it. It may hold tokens, and git has a copy
        if denial.permission == "network" and _is_unserved(denial.target):
            lines.append(f"Nothing listens at {denial.target} outside this command. {_OWN_SERVER}")
            continue
        closed = [*hidden_places(machine), *(sealed_places(machine) if denial.permission == "write" else ())]
        if denial.permission != "network" and within(real(Path(denial.target)), closed):
            denial = replace(denial, grant=None, reason="It belongs to Splox, and no grant opens it.")
        lines.append(line := denial.describe("The command"))
        record("boundary", machine, tool=f"{machine.client}/shell", decision="deny", source=Reason.SANDBOX, reason=line)
        if denial.grant and len(lines) <= MAX_SHOWN:
            grants.append((denial.permission, denial.grant))
    wanted = Permissions()
    for permission, grant in grants:
        with suppress(SploxError):  # its name cannot be written as a grant
            wanted |= Permissions(**{permission: [grant]})
    fix = [f"A person can allow it, in their own terminal: {grant_command(wanted)}"] if wanted else []
    return [*shortened(lines), *fix]


def _is_unserved(target: str) -> bool:
    """Whether it is a port of this machine that no grant would open: another command's server may have its own."""
    host, port = split(target)
    if host != LOOPBACK or sys.platform != "linux":
        return False
    from ..sandbox._supervisor.linux.sockets import listeners  # it loads ctypes

    return not listeners(port or 0)


def _tell(*lines: str) -> None:
    for line in lines:
        print(f"splox: {printable(mask_known(line))}", file=sys.stderr)
