"""Build the command line that runs a package's program inside its grants."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from splox.machine import BuiltEnvironment, Machine, Package, SploxError, current, warn_once

from .._audit.log import record
from .._base.errors import NoSandbox, Reason, Refused
from .._base.redact import granted_variables
from .._lock.format import EVERY_COMMAND, Environment
from .._paths.code_scan import is_code_file
from .._paths.places import (
    Warn,
    frozen_places,
    granted_places,
    hidden_places,
    real,
    secret_places,
    spelled,
    unhidden_places,
    usual_spellings,
    within,
    without_secrets,
)
from .._permissions.model import Permissions
from .._permissions.secret_templates import filled
from .._shell.repository import work_tree_marks
from ..sandbox import Blocked, Confinement, Denial, Denials, Launch, SandboxUnavailable, confine
from .code_files import protecting_code_files
from .containment import contained, run_variables
from .denials import explain, log
from .file_args import prepare_copies
from .plugin import Standing, standing

_EVALUATION = "EVAL_*"  # what an evaluation's case sets for the package under test
# What the owner's unconfined programs need in order to run, find certificates and fetch packages. No keys or tokens.
_INHERITED = (
    *("HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LC_*", "XDG_*"),
    *("*_PROXY", "SSL_CERT_*", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", _EVALUATION),
)
_PLACEHOLDER = re.compile(r"\$\{(PLUGIN_ENV|PLUGIN_ROOT|PLUGIN_DATA|WORKSPACE)\}")


@contextmanager
def confine_package(
    package: Package, argv: Sequence[str], env: Mapping[str, str], cwd: Path, *, machine: Machine | None = None
) -> Iterator[Launch]:
    """Run a program of a package, such as a hook, confined like its servers. Start it once, inside the block.

    `env` is only what the program needs beyond the variables that the package may see anyway: never pass our own.
    """
    now = standing(machine or current(), package)
    now.require_sealed()
    with launch(now, None, argv, env, cwd, {}) as command:
        yield command


@contextmanager
def launch(
    now: Standing, server: str | None, argv: Sequence[str], env: Mapping[str, str], cwd: Path, values: Mapping[str, str]
) -> Iterator[Launch]:
    """`values` take the place of the references to secrets in the arguments, also in those that the lock pins."""
    locked = now.entry.environments if now.entry else {}
    environment = locked.get(server or EVERY_COMMAND) or locked.get(EVERY_COMMAND)
    built = [built_environment(now, environment)] if environment else []
    if server and environment and environment.command:
        argv = [_expanded(now, built[0], word) for word in environment.command]
    argv = [*argv[:1], *(filled(word, values) for word in argv[1:])]
    env = program_variables(now, server, built, {"PATH": now.machine.search_path, **env})
    usual = None if now.permissions is None else plugin_confinement(now, now.permissions, built, server)
    with launch_in(usual, now, server, argv, env, cwd, fallback=now.package.path) as ready:
        yield ready


@contextmanager
def launch_in(
    usual: Confinement | None,
    now: Standing,
    server: str | None,
    argv: list[str],
    env: dict[str, str],
    cwd: Path,
    *,
    fallback: Path | None = None,
) -> Iterator[Launch]:
    """Confine a command to `usual`, or to less in an evaluation. It starts in `fallback` if it may not read `cwd`."""
    machine, name = now.machine, now.package.name
    if (confinement := contained(now, server, usual)) is None:
        yield Launch(argv, env)
        return

    readable = [*confinement.read, *confinement.write, *confinement.own_read, *confinement.own_write]
    cwd = cwd if fallback is None or within(real(cwd), readable) else fallback
    started = partial(record, "start", machine, plugin=name, server=server, decision="allow")
    with ExitStack() as reporting, ExitStack() as stack:
        confinement = stack.enter_context(protecting_code_files(now, confinement, warm=server is not None))
        try:
            inside = stack.enter_context(confine(argv, env, cwd, confinement))
        except SandboxUnavailable as error:
            if not now.consent.unconfined:
                opt_out = f"splox guard grant {shlex.quote(name)} --unconfined"
                message = f"{name} cannot be confined. {error} To run it with all of your rights instead: {opt_out}"
                record("start", machine, plugin=name, decision="deny", source=Reason.SANDBOX, reason=message)
                raise NoSandbox(message) from error
            warn_once(f"{name} runs without a sandbox, as was allowed with `splox guard grant --unconfined`.")
            started(reason="unconfined")
            for folder in confinement.folders:
                with suppress(OSError):
                    folder.mkdir(parents=True, exist_ok=True)
            inside = Launch(argv, env)
        else:
            started(reason=f"confined by {inside.mechanism}")
            inside.denials.explain = partial(explain, now)
            reporting.callback(_warn_of, inside.denials)
        yield inside


def _warn_of(denials: Denials) -> None:
    """Report the denials that the caller has not."""
    for line in denials.report().splitlines():
        warn_once(line)


def built_environment(now: Standing, environment: Environment) -> BuiltEnvironment:
    if not (folder := environment.path(now.machine, now.package.name)).is_dir():
        raise SploxError(f"The dependencies of {now.package.name} are not on this machine. Run `splox plugin sync`.")
    return BuiltEnvironment(folder, environment.env)


def program_variables(
    now: Standing, server: str | None, environments: Sequence[BuiltEnvironment], env: Mapping[str, str]
) -> dict[str, str]:
    """All variables of a package's program. `env` has those that the caller adds, with the PATH to extend."""
    places = _places(now)
    variables = {**_visible(now, places["PLUGIN_DATA"]), **run_variables(now, server), **env}
    for environment in environments:
        variables["PATH"] = os.pathsep.join([str(environment.folder / "bin"), variables["PATH"]])
        variables |= {name: _expanded(now, environment, value) for name, value in environment.variables.items()}
    return variables | places


def _places(now: Standing) -> dict[str, str]:
    return {"PLUGIN_ROOT": str(real(now.package.path)), "PLUGIN_DATA": str(real(now.machine.data_dir(now.package)))}


def _expanded(now: Standing, environment: BuiltEnvironment, text: str) -> str:
    values = {**_places(now), "PLUGIN_ENV": str(environment.folder), "WORKSPACE": str(real(now.machine.workspace))}
    return _PLACEHOLDER.sub(lambda match: values[match[1]], text)


def _visible(now: Standing, data: str) -> dict[str, str]:
    """The variables that a package's programs start with."""
    environ = now.machine.environ
    if now.permissions is None:
        return {name: environ[name] for name in environ if any(fnmatchcase(name.upper(), each) for each in _INHERITED)}
    of_evaluation = [] if now.installed else [name for name in environ if fnmatchcase(name, _EVALUATION)]
    return {
        "HOME": data,
        "LANG": "C.UTF-8",
        "SPLOX_WORKSPACE": str(real(now.machine.workspace)),
        "PYTHONDONTWRITEBYTECODE": "1",  # without a sandbox, bytecode would break the seal
        **({"SPLOX_PROGRAMS": "any"} if now.permissions.programs else {}),  # for a pack's worker
        **granted_variables(environ, [*now.permissions.env, *of_evaluation]),
    }


def plugin_confinement(
    now: Standing,
    permissions: Permissions,
    environments: Sequence[BuiltEnvironment],
    server: str | None,
    warn: Warn = warn_once,
) -> Confinement:
    """`warn` is told of each grant that does not hold in this workspace."""
    machine, package = now.machine, now.package
    read, write = granted_places(machine, package, permissions, warn)
    hidden, frozen = hidden_places(machine), frozen_places(machine, package, write, warn)
    own_write = [path for path in unhidden_places(machine, write) if not within(path, frozen)]
    usable = [path for path in write if path in own_write or not within(path, [*hidden, *frozen])]
    own_read = [*unhidden_places(machine, read), *(environment.folder for environment in environments)]
    if permissions.files and server:
        own_read.append(prepare_copies(machine, package.name, server))
    # The tree's root may hold SPLOX_HOME, so a plugin's folder is only excepted from hiding when it has to be.
    root = real(package.path)
    (own_read if within(root, hidden) else read).append(root)
    aliases = (spelled(machine, grant) for grant in (*permissions.read, *permissions.write))
    confinement = Confinement(
        read=read,
        write=write,
        hidden=hidden,
        frozen=frozen,
        own_read=own_read,
        own_write=[*own_write, real(machine.data_dir(package))],
        existing=work_tree_marks(usable),
        aliases=[
            *(path for path in aliases if real(path) in (*read, *write)),
            *usual_spellings(machine, [*read, *write]),
        ],
        trusted_path=_trusted_path(now, environments) if now.installed else None,
        folders=[path for path in usable if not is_code_file(machine, path)],
        network=permissions.network,
        on_blocked=lambda blocked: log(now, Denial.of(blocked)),
        report_paths=True,
    )
    return without_secrets(confinement, [path for path in secret_places(machine) if within(path, [*read, *write])])


def _trusted_path(now: Standing, environments: Sequence[BuiltEnvironment]) -> str:
    """The user's PATH, and the plain Python that the dependencies were installed for."""
    prefixes = [real(environment.folder / "bin/python").parent.parent for environment in environments]
    plain = [each for each in prefixes if any(each.glob("lib/python3*/os.py")) and not (each / "conda-meta").exists()]
    return os.pathsep.join([*(str(prefix / "bin") for prefix in plain), now.machine.search_path])


def connection_refusal(now: Standing, blocked: Blocked) -> Refused:
    """Log that a connection which we would make for the plugin was refused, and return the error to raise."""
    log(now, denial := Denial.of(blocked))
    return Refused(explain(now, [denial]).replace("\n", " "), Reason.SANDBOX)
