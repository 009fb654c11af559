"""One command of a plugin, taken through the gate: seal, policy, sandbox, audit."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from agent_plugins.documents import did_you_mean
from splox.machine import InputError, Machine, current, describe_os_error, temporary_folder

from .._access.launch import launch_in, plugin_confinement, program_variables
from .._access.plugin import standing
from .._access.secrets import script_secrets
from .._base.errors import Reason
from .._base.redact import is_secret_variable, remember_secret
from .._gate.verdicts import command_tool, verdict_on
from .._lock.verify import find_package
from .._paths.places import real, within
from .._permissions.model import WORKSPACE, Permissions
from .._policy.admit import Reply, admit, with_answer, with_answer_async
from ..sandbox import Confinement, Launch
from ._copies import needs_copy, runs_code, update_copy
from ._environments import environments_for, search_path
from ._streams import Streams, output
from ._target import Roots, find_target
from ._temp import entries, lasting_temp
from ._working_copy import WorkingCopy

_MAX_NOTES = 10
_OPTION = re.compile(r"^--?[\w-]+=")
_DESCRIPTOR = re.compile(r"(?:^|=)/(?:dev|proc/self)/fd/(?![012]$)[0-9]+$")
_NO_DESCRIPTORS = "Only the standard streams reach a script. In place of `<(…)`, use a pipe or a file in the workspace."


@dataclass
class Outcome:
    exit_code: int = 0
    """128 + n if signal n ended it."""
    notes: list[str] = field(default_factory=list)
    """What the caller must be told: what the sandbox stopped, and where files went."""


class PluginCommand:
    """A command to run with a plugin's dependencies and grants.

    Args:
        plugin: The name of a package of the machine.
        command: The program and its arguments. A script of the plugin may stand first, or after its interpreter.
        skill: The skill whose dependencies and modules it gets, if no script or folder says which.
        cwd: Where it starts. The default is the workspace.
        variables: The caller's, if they are not the machine's. The plugin sees only those that it was granted.
        shared_temp: The caller's temporary folder. A plugin that may write the whole workspace shares it.
        undeclared: What a package of the owner's gets if it declares nothing. The default is the workspace.

    Raises:
        Refused: The plugin fails its seal, or may not run for another reason.
        InputError: There is no such plugin or skill, or no command.
    """

    def __init__(
        self,
        plugin: str,
        command: Sequence[str],
        *,
        skill: str | None = None,
        cwd: Path | None = None,
        variables: Mapping[str, str] | None = None,
        shared_temp: Path | None = None,
        undeclared: Permissions | None = None,
        machine: Machine | None = None,
    ) -> None:
        if not command or not command[0] or any("\0" in word for word in command):
            raise InputError(f"Name a command to run, as in: splox plugin exec {plugin} -- python scripts/report.py")
        machine = self._machine = machine or current()
        package = find_package(machine, plugin)
        # Or `exec` would lead out of an agent's shell, through any package of the owner's.
        default = Permissions(write=[WORKSPACE]) if undeclared is None else undeclared
        now = self._now = replace(standing(machine, package), default_permissions=default)
        now.require_sealed()
        self._command, self._shared_temp, self._admitted = list(command), shared_temp, False
        self._cwd = real(cwd or machine.workspace)
        self._roots = Roots(real(package.path), update_copy(now) if needs_copy(now) else None)

        skills = {name: self._roots.source / "skills" / name for name in machine.skills(package)}
        if skill is not None and skill not in skills:
            hint = did_you_mean(skill, skills) or f"It has: {', '.join(skills) or 'none'}."
            raise InputError(f"{plugin} has no skill {skill!r}. {hint}")
        self._skills = [skills[skill]] if skill else list(skills.values())
        self._folders = [folder for each in self._skills for folder in (each, each / "scripts")]
        self._target = find_target(command, self._roots, self._cwd, [*self._folders, self._roots.source])
        self._secrets = script_secrets(now) if self._target else {}
        granted = self._permissions.env
        self._secret_variables = [name for name in granted if is_secret_variable(name) and name in machine.environ]
        self._variables = {name: value for name, value in (variables or {}).items() if name in granted}
        for name, value in self._secrets.items():
            remember_secret(value, name)

    @property
    def _permissions(self) -> Permissions:
        return self._now.permissions or Permissions()

    @property
    def _has_secrets(self) -> bool:
        return bool(self._target and (self._secrets or self._secret_variables))

    def require_scripts(self) -> None:
        """For a model's command: refuse a plugin without scripts, whose grants were accepted for its servers alone."""
        now = self._now
        if not runs_code(now.package, self._machine):
            message = f"{now.package.name} has no scripts, so no command runs with its grants."
            raise now.refusal(message, Reason.CONSENT)

    def admit(self) -> None:
        """Apply the policy, ask if it says so, and log the call. Raises `Refused`. `run` does this if nobody has."""
        if not self._admitted:
            with_answer(self._decide, self._machine)

    async def admit_async(self) -> None:
        """`admit`, for a caller whose way to ask needs its event loop."""

        async def attempt(reply: Reply | None) -> None:
            self._decide(reply)

        await with_answer_async(attempt, self._machine)

    def _decide(self, reply: Reply | None) -> None:
        now, machine = self._now, self._machine
        verdict = verdict_on(command_tool(now, sealed=bool(self._target)), machine)
        admit(machine, verdict, {"command": self._command, "cwd": str(self._cwd)}, reply, plugin=now.package.name)
        self._admitted = True

    def run(self, streams: Streams | None = None, *, started: Callable[[Launch], object] | None = None) -> Outcome:
        """Run it to its end. `started` gets what is about to start, so that another thread can signal it."""
        streams, outcome = streams or Streams(), Outcome()
        with (
            output(streams.stdout, 1, masked=self._has_secrets) as stdout,
            output(streams.stderr, 2, masked=self._has_secrets) as stderr,
            self.confined(outcome) as launch,
        ):
            if started:
                started(launch)
            cwd = None if launch.mechanism else launch.env["PWD"]
            outcome.exit_code = launch.run(stdin=streams.stdin, stdout=stdout, stderr=stderr, cwd=cwd)
        return outcome

    @contextmanager
    def confined(self, outcome: Outcome) -> Iterator[Launch]:
        """What to start, once and inside the block. Leaving that ends all of it, and adds notes to `outcome`."""
        self.admit()
        now, roots = self._now, self._roots
        with ExitStack() as stack:
            scratch = real(stack.enter_context(temporary_folder(self._machine)))
            working = self._working_copy(scratch / "plugin")
            root = working.root if working else roots.source
            cwd = root / name if working and (name := self._cwd_name) else self._cwd
            confinement, env = self._sandbox(scratch, outcome)
            env["PWD"] = str(cwd)
            start = self._target.start(root, env["PATH"]) if self._target else []
            arguments = self._target.arguments if self._target else self._command
            argv = [*start, *(self._argument(word, root) for word in arguments)]
            if working:
                confinement = replace(confinement, own_write=[*confinement.own_write, root])
            assert confinement.temporary
            before = entries(confinement.temporary)
            with launch_in(confinement, now, None, argv, env, cwd) as launch:
                yield launch
                outcome.notes += launch.denials.report(succeeded=outcome.exit_code == 0).splitlines()
            notes = [_NO_DESCRIPTORS] if outcome.exit_code and any(map(_DESCRIPTOR.search, arguments)) else []
            try:
                notes += working.keep_outputs() if working else []
            except OSError as error:
                notes.append(f"What it wrote in its own folder could not all be kept. {describe_os_error(error)}")
            if confinement.temporary != self._shared_temp:
                left = sorted(name for name, _ in entries(confinement.temporary) - before)
                notes += [f"Its /tmp is its own, so {name} is at {confinement.temporary / name}" for name in left]
            more = [f"{len(notes) - _MAX_NOTES:,} more files went the same ways."] if notes[_MAX_NOTES:] else []
            outcome.notes += [*notes[:_MAX_NOTES], *more]

    def _sandbox(self, scratch: Path, outcome: Outcome) -> tuple[Confinement, dict[str, str]]:
        now, machine, roots = self._now, self._machine, self._roots
        skill = self._skills[0].relative_to(roots.source).as_posix() if len(self._skills) == 1 else "."
        environments = environments_for(
            now, self._target.script.path if self._target else self._cwd_name or skill, scratch
        )
        confinement = plugin_confinement(now, self._permissions, environments, None, outcome.notes.append)
        shares = self._shared_temp and within(real(machine.workspace), confinement.write)
        temp = self._shared_temp if self._shared_temp and shares else lasting_temp(now)
        own = {"PATH": search_path(now, confinement.write), "PYTHONNOUSERSITE": "1", "PYTHONUTF8": "1"}
        env = program_variables(now, None, environments, {**self._variables, **own})
        readable = [*confinement.own_read, scratch, *filter(None, [roots.copy])]
        confinement = replace(confinement, own_read=readable, temporary=temp)
        (hook := scratch / "hook").mkdir()
        shutil.copyfile(Path(__file__).with_name("_site.py"), hook / "sitecustomize.py")
        modules = [folder for folder in self._folders if folder.is_dir()] if len(self._skills) == 1 else []
        search = [hook, *([] if self._target else modules), env.get("PYTHONPATH")]
        env["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, search)))
        env["SPLOX_ENVIRONMENTS"] = os.pathsep.join(str(each.folder) for each in reversed(environments))
        env["SPLOX_COPY"] = str(roots.copy or "")
        if now.installed and not machine.containment:
            env["SPLOX_ADD_LIBRARY"] = f"splox plugin update {shlex.quote(now.package.name)} --with REQUIREMENT"
        if self._target:
            return confinement, {**self._secrets, **env}

        env = {name: value for name, value in env.items() if name not in self._secret_variables}
        if self._permissions.secrets or self._secret_variables:
            # The plugin may keep a secret among its data, or load a file from there while it has one.
            data = Path(env.pop("PLUGIN_DATA"))
            confinement = replace(confinement, own_write=[path for path in confinement.own_write if path != data])
            env["HOME"] = str(temp)
        return confinement, env

    @property
    def _cwd_name(self) -> str | None:
        """The working folder's path in the plugin, unless that is the owner's own folder to work in."""
        roots = self._roots if self._now.installed else Roots(self._roots.copy or Path(os.devnull), None)
        return roots.name_of(self._cwd)

    def _working_copy(self, root: Path) -> WorkingCopy | None:
        """None for a command that has no file or folder of the plugin's in it."""
        roots, target = self._roots, self._target
        named = (self._name_in_copy(word) for word in (target.arguments if target else self._command))
        used = [name for name in (target and target.script.path, self._cwd_name, *named) if name]
        if not (roots.copy and used):
            return None
        hidden = {real(path) for path in self._machine.hidden}
        return WorkingCopy(root, source=roots.source, copy=roots.copy, used=used, hidden=hidden, trusted=bool(target))

    def _name_in_copy(self, word: str) -> str | None:
        """The path in the plugin that an argument names, which may lead through a client's link to the copy."""
        path = _OPTION.sub("", word)
        if self._roots.copy is None or "/" not in path or (self._cwd_name and not path.startswith("/")):
            return None
        return Roots(self._roots.copy, None).name_of(self._cwd / path)

    def _argument(self, word: str, root: Path) -> str:
        """An argument, with the plugin's real files in place of their launchers."""
        if self._roots.copy and (copy := f"{self._roots.copy}/") in word:  # it may be a whole line for a shell
            return word.replace(copy, f"{root}/")
        name = self._name_in_copy(word)
        return word.removesuffix(_OPTION.sub("", word)) + str(root / name) if name else word
