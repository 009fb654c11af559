"""Put a shell command inside the boundary. Another client starts this for each command, so it imports little."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from splox.machine import RELAY, Package, SploxError, current, warn_once

from .._base.json_files import make_home
from .._base.relay import PROXIED, Handler, serving, shell_grant
from .._paths.places import real
from .._shell.boundary import Boundary
from .._shell.environment import shell_environment
from .._shell.questions import HostQuestions
from ..sandbox import Launch, confine, support


@contextmanager
def confine_shell(
    argv: Sequence[str],
    env: Mapping[str, str],
    cwd: Path,
    package: Package | None = None,
    *,
    hosts: HostQuestions | None = None,
    answers: Mapping[str, Handler] | None = None,
    report_paths: bool = False,
    network: Sequence[str] = (),
) -> Iterator[Launch]:
    """Run a command of an agent's shell inside the boundary. Start it once, inside the block.

    Of `env`, what is only inherited from the machine's environment passes by the boundary's rules, and the rest as it
    is. The shell of an installed plugin's agent has that plugin's grants and variables instead, and nothing of `env`.
    `hosts` asks about connections that are not granted. `answers` serve a script's requests, by their `do`:
    for MCP, give `splox.plugins.answer_mcp` as "mcp". With `report_paths`, the launch's `denials` list paths too.
    `network` has hosts that this command may reach besides the granted ones.
    """
    machine = current()
    if package and package.kind == "installed":
        from .._access.launch import confine_package

        with confine_package(package, argv, {}, cwd) as command:
            yield command
        return
    if machine.is_relayed:  # we are inside such a shell already
        yield Launch(list(argv), {**machine.environ, **env})
        return
    make_home(machine)
    machine.state_dir()
    boundary, confined = Boundary(machine), support().mechanism is not None
    given = {name: value for name, value in env.items() if machine.environ.get(name) != value}
    env = {**shell_environment(boundary, confined=confined), **given}
    if grant := env.get("SPLOX_GRANT"):
        env["SPLOX_GRANT"] = shell_grant(grant)
    if not confined:
        warn_once("The agent's shell runs without a sandbox, since this machine has none: see `splox doctor`.")
    with serving(partial(_answer, answers or {})) as (gate, address):
        if not confined:
            yield Launch(list(argv), {**env, RELAY: address})
            return
        confinement = boundary.confinement()
        confinement = replace(confinement, report_paths=report_paths, network=[*confinement.network, *network])
        if confinement.open_network:
            confinement = replace(confinement, own_write=[*confinement.own_write, real(gate.parent)])
        else:
            address = f"{address.partition(':')[0]}:{PROXIED}"
            confinement = replace(confinement, services={PROXIED: gate}, ask=hosts.ask if hosts else None)
        with confine(argv, {**env, RELAY: address}, cwd, confinement) as inside:
            yield inside


def _answer(answers: Mapping[str, Handler], request: dict[str, Any]) -> Any:
    from .builtin import authorize_for_script

    if handler := {"authorize": authorize_for_script, **answers}.get(request["do"]):
        return handler(request)
    raise SploxError(f"The program that started this shell does not answer {request['do']!r} requests.")
