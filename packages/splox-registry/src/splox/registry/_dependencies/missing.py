"""Name the imports and programs that a plugin's scripts use and would not get."""

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from agent_plugins.documents import first_few
from agent_plugins.scripts import Need, ScriptReport
from splox.guard import Environment
from splox.machine import InputError, Machine

from .additions import NPM, checked
from .scripts import script_key


def missing(report: ScriptReport, environments: Mapping[str, Environment], name: str, machine: Machine) -> list[Need]:
    """Look in the built environments, which also hold what the declared packages brought along."""

    def is_there(need: Need) -> bool:
        path = PurePosixPath(need.path)
        for kind in ("python", "node"):
            keys = (script_key(kind, "/".join(each.parts)) for each in (path, *path.parents))
            if found := next((environments[key] for key in keys if key in environments), None):
                folder = found.path(machine, name)
                if _holds(folder, need) if folder.is_dir() else need.kind != "program":  # not known before a sync
                    return True
        return False

    # Scripts get no venv's programs.
    folders = (machine.environ.get("PATH") or os.defpath).split(os.pathsep)
    path = os.pathsep.join(each for each in folders if not (Path(each).parent / "pyvenv.cfg").exists())
    return replace(report, needs=tuple(need for need in report.needs if not is_there(need))).missing(path=path)


def _holds(folder: Path, need: Need) -> bool:
    if need.kind != "python":
        return os.path.lexists(folder / ("bin" if need.kind == "program" else "node_modules") / need.name)
    module = f"lib/*/site-packages/{need.name.replace('.', '/')}"
    return any(any(folder.glob(module + suffix)) for suffix in ("", ".py", ".so", ".*.so"))


def describe_missing(needs: Sequence[Need], name: str, command: str = "") -> list[str]:
    """Return warnings about missing imports and programs. `command` takes the `--with` flags, by default an update."""
    command = command or f"splox plugin update {shlex.quote(name)}"
    warnings = []
    for optional, subject in ((False, "scripts"), (True, "examples and optional code")):
        group = [need for need in needs if need.optional == optional]
        if imports := [need for need in group if need.kind != "program"]:
            flags = [f"--with {shlex.quote(each)}" for each in dict.fromkeys(map(suggestion, imports)) if each]
            fix = f" The packages' names are guesses. If they are right, run: {command} {' '.join(flags)}"
            warnings.append(
                f"The {subject} of {name} import {_named(imports)}, which nothing declares.{fix * bool(flags)}"
            )
        if programs := [need for need in group if need.kind == "program"]:
            fix = "Splox installs no programs: use your system's package manager."
            warnings.append(f"The {subject} of {name} run {_named(programs)}, which this machine lacks. {fix}")
    return warnings


def suggestion(need: Need) -> str:
    """Return the `--with` requirement that usually meets a need, or ""."""
    with suppress(InputError):  # a program, or a name that no package can have
        return checked(NPM * (need.kind == "node") + need.suggestion)
    return ""


def _named(needs: Sequence[Need]) -> str:
    return first_few([need.name for need in needs], 40)
