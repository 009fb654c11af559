"""Pin a plugin's environments, build them in a temporary folder, and move them into place."""

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

from splox.guard import Environment, LockEditor, environment_faults, environment_files, environments_folder
from splox.machine import InputError, Machine, SploxError

from .._base.download import file_digest
from .._intake.candidate import Candidate
from .build_sandbox import BuildSandbox, NoBuildSandbox
from .detect import OWN_WHEEL
from .launchers import BIN, Need
from .node import build_node, node_variables, own_command, pin_node
from .python import build_python, is_own, pin_python
from .scripts import SCRIPTS

_log = logging.getLogger(__name__)


def pin(needs: Mapping[str, Need], sandbox: BuildSandbox) -> dict[str, Environment]:
    """Resolve each need to an environment. Needs that differ only in their command share one folder."""

    @cache
    def pins(need: Need) -> list[str]:
        _log.info("Pinning %s", ", ".join(described([need], sandbox.candidate)) or "an empty environment")
        return pin_node(need, sandbox) if need.kind == "node" else pin_python(need, sandbox)

    environments = {}
    for name, need in needs.items():
        try:
            shared = replace(need, command=(), node_options="", variables=(), optional=False)
            environments[name] = _environment(need, pins(shared), sandbox)
        except SploxError:
            if not need.optional:
                raise
            folder = name.split("/", 2)[2]
            sandbox.skipped.append(f"The scripts of {folder} need packages that conflict, so a model's code gets none.")
    return environments


def _environment(need: Need, pins: list[str], sandbox: BuildSandbox) -> Environment:
    command, candidate = need.command, sandbox.candidate
    if command and not command[0]:
        command = (BIN + own_command(pins, need.packages[0]), *command[1:])
    is_built_from_plugin = need.kind == "python" and any(map(is_own, pins))
    identity: list[object] = [pins, [candidate.files, candidate.fetched.details] if is_built_from_plugin else None]
    if OWN_WHEEL in pins and not candidate.fetched.wheel:  # an editable install changes without a new version
        identity += [file_digest(sandbox.wheels[0].path), *(wheel.path.name for wheel in sandbox.wheels)]
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    variables = node_variables(need) if need.kind == "node" else {"PYTHONPATH": need.import_path}
    variables = {name: value for name, value in (*variables.items(), *need.variables) if value}
    return Environment(f"{need.kind}-{digest[:16]}", tuple(pins), command, variables)


def described(needs: Iterable[Need], candidate: Candidate) -> tuple[str, ...]:
    """Return the packages and listings of these needs, as a person is shown them."""
    own = wheel.path.name if (wheel := candidate.fetched.wheel) else candidate.fetched.source
    named = (each for need in needs for each in (*need.packages, *need.listings))
    return tuple(dict.fromkeys(own if each == OWN_WHEEL else each for each in named))


def unbuilt(environments: Iterable[Environment], machine: Machine, plugin: str) -> list[Environment]:
    """Return the environments that are missing, fail their seal, or have lost their Python."""
    return [
        each
        for each in environments
        if not (each.path(machine, plugin) / ("bin/python" if _is_python(each) else "")).exists()
        or environment_faults(machine, plugin, each)
    ]


@dataclass(frozen=True)
class Built:
    environment: Environment
    folder: Path
    files: Mapping[str, str]


def build(environments: Iterable[Environment], sandbox: BuildSandbox) -> dict[str, Built]:
    """Build the environments that are `unbuilt`, and return them by folder name."""
    built: dict[str, Built] = {}
    for environment in environments:
        name = environment.folder
        if name not in built and unbuilt([environment], sandbox.machine, sandbox.name):
            _log.info("Building the environment %s of %s", name, sandbox.name)
            folder = sandbox.new_folder()
            (build_python if _is_python(environment) else build_node)(environment.pins, folder, sandbox)
            built[name] = Built(environment, folder, environment_files(folder))
        place = built[name].folder if name in built else environment.path(sandbox.machine, sandbox.name)
        _check_command(environment, place)
    return built


def pin_and_build(needs: Mapping[str, Need], sandbox: BuildSandbox) -> tuple[dict[str, Environment], dict[str, Built]]:
    """Return the environments by lock key, and those that had to be built."""
    with _scripts_optional(needs, sandbox):
        environments = pin(needs, sandbox)
        return environments, build(environments.values(), sandbox)
    return {}, {}


def rebuild(environments: Mapping[str, Environment], sandbox: BuildSandbox) -> dict[str, Built]:
    """Build those of a lock entry's environments that are `unbuilt`."""
    wanted = {key: each for key, each in environments.items() if unbuilt([each], sandbox.machine, sandbox.name)}
    with _scripts_optional(wanted, sandbox):
        return build(wanted.values(), sandbox)
    return {}


@contextmanager
def _scripts_optional(keys: Iterable[str], sandbox: BuildSandbox) -> Iterator[None]:
    """Turn a missing sandbox into a warning if only scripts need the build: the skills can still be read."""
    try:
        yield
    except NoBuildSandbox as error:
        if not all(key.startswith(SCRIPTS) for key in keys):
            raise
        sandbox.skipped.append(f"{error} Until then its skills can be read, and their scripts do not run.")


def place(built: Mapping[str, Built], lock: LockEditor, machine: Machine, plugin: str, scratch: Path) -> None:
    for each in built.values():
        if os.path.lexists(old := each.environment.path(machine, plugin)):
            _discard(old, scratch)
        lock.place_environment(plugin, each.environment, each.folder, each.files)


def prune(keep: Iterable[Environment], lock: LockEditor, machine: Machine, plugin: str, scratch: Path) -> None:
    names = {environment.folder for environment in keep}
    for path in environments_folder(machine, plugin).glob("*"):
        if path.name not in names:
            _discard(path, scratch)
    lock.drop_unused_seals(plugin)


def _discard(folder: Path, scratch: Path) -> None:
    """Move an environment away in one step, since a half-deleted one would pass for a whole one."""
    folder.rename(Path(mkdtemp(dir=scratch)) / folder.name)


def _is_python(environment: Environment) -> bool:
    return environment.folder.startswith("python-")


def _check_command(environment: Environment, folder: Path) -> None:
    if environment.command and environment.command[0].startswith(BIN):
        command = environment.command[0].removeprefix(BIN)
        if not (folder / "bin" / command).exists():
            raise InputError(
                f"The packages of a server hold no command {command!r}. Name package and command apart in mcp.json: "
                f"{'uvx --from' if _is_python(environment) else 'npx -p'} PACKAGE COMMAND"
            )
