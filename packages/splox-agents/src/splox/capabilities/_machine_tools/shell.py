"""The tool `compute_exec`."""

import asyncio
import re
import shutil
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from subprocess import DEVNULL, STDOUT
from typing import Any

from pydantic import PositiveFloat
from pydantic_ai import RunContext
from pydantic_ai.exceptions import ToolFailed

from splox import guard
from splox.agents._models.default import default_model
from splox.agents._models.for_scripts import answer_model
from splox.agents._run.context import confined_to
from splox.agents._run.host import Command, host, runtime_part
from splox.agents._spec.usable import python_trust
from splox.agents._store.relayed import answer_store
from splox.guard import scripts
from splox.guard.sandbox import Launch
from splox.guard.shell import (
    Boundary,
    HostQuestions,
    ask_for_command,
    ask_to_keep,
    enclosing_repository,
    grantable_place,
    granted_once,
    watch_command,
)
from splox.hooks._python.run import answer_python_hook
from splox.hooks._shell.process import answer_hook
from splox.machine import KeptOutput, Machine, Package, SploxError, current, in_thread, open_process
from splox.plugins import answer_mcp

from .files import as_path

KEPT_BYTES = 2 * 2**20
"""Of a command's output, this much is kept from the start and as much from the end."""

_MAY_BE_THE_BOUNDARY = re.compile(r"(?i)no such file|permission denied|read-only file system|not a git repository")
_JUDGED_CHARACTERS = 4000


@dataclass(frozen=True)
class Shell:
    timeout: float
    max_timeout: float

    async def compute_exec(
        self,
        ctx: RunContext[Any],
        command: str,
        timeout: PositiveFloat | None = None,
        background: bool = False,
        read: Sequence[str] = (),
        write: Sequence[str] = (),
        hosts: Sequence[str] = (),
    ) -> str:
        """Run a shell command in the working directory, and get its output. It can write there and in $TMPDIR.

        Args:
            command: The command.
            timeout: Seconds after which it is ended.
            background: Go on while it runs. Its output comes in a later message.
            read: Other paths that it must read. The person is asked.
            write: Other paths that it must write.
            hosts: Hosts that it must reach.
        """
        plugin = confined_to(ctx)
        await guard.authorize("compute_exec", "execute", {"command": command}, package=plugin)
        if any("\0" in text for text in (command, *read, *write)):
            raise ToolFailed("A command cannot hold a NUL character.")
        seconds = min(timeout or self.timeout, self.max_timeout)
        job, machine = Command(command, seconds, ctx.tool_call_id, plugin.name if plugin else None), current()
        machine = machine.replace(chat_id=machine.chat_id or ctx.conversation_id, turn_id=machine.turn_id or ctx.run_id)
        with granted_once(await _beyond_boundary(plugin, read, write, hosts)):
            return await (_start(ctx, job, machine) if background else run_command(job, machine, plugin))


async def _beyond_boundary(
    plugin: Package | None, read: Sequence[str], write: Sequence[str], hosts: Sequence[str]
) -> guard.Permissions:
    """A plugin's agent has its plugin's grants. Without a sandbox there is nothing to widen."""
    if plugin or not (current().is_relayed or await asyncio.to_thread(guard.shell_is_confined)):
        return guard.Permissions()
    readable = [grantable_place(as_path(path)) for path in read]
    return await ask_for_command(readable, [grantable_place(as_path(path), write=True) for path in write], hosts)


async def _start(ctx: RunContext[Any], job: Command, machine: Machine) -> str:
    """Start a command in the background. Under the daemon it outlives the turn."""

    async def run_and_report() -> None:
        ctx.enqueue(f"The background command `{job.text}` has ended:\n{await run_in_background(job, machine)}")

    if hosting := host():
        await hosting.start(job)
        return f"Started. The chat is told when it ends, in {job.seconds:g} seconds at the latest. Do not wait for it."
    ctx.in_flight.start(run_and_report, kind="command", name=job.text, id=f"{ctx.run_step}:{ctx.tool_call_id}")
    return f"Started. You will be told when it ends, in {job.seconds:g} seconds at the latest."


async def run_in_background(command: Command, machine: Machine) -> str:
    """Run the command on `machine`, and return the report of its end for the model. A failure is part of it."""
    try:
        told = await run_command(command, machine, machine.package(command.plugin) if command.plugin else None)
    except (ToolFailed, SploxError, OSError) as error:
        told = str(error)
    return guard.mask_result(told)  # it is no tool's result, so nothing else masks it


async def run_command(command: Command, machine: Machine, plugin: Package | None) -> str:
    """Return the command's output with notes for the model, or raise that text as `ToolFailed` if it failed.

    When this ends, or is cancelled, nothing that the command started is left.
    """
    shell = [shutil.which("bash") or "/bin/sh", "-c", command.text]
    turn = machine.replace(tool_call_id=command.call_id).variables()
    del turn["SPLOX_HOME"]  # which the shell cannot see
    output, hosts, exit_code = KeptOutput(KEPT_BYTES), HostQuestions(), None
    of_plugin = scripts.Outcome()
    if plugin:  # its agent's shell is one of its programs, with its grants and its scripts' libraries
        program = await asyncio.to_thread(scripts.PluginCommand, plugin.name, shell, machine=machine)
        await program.admit_async()
        confinement: AbstractContextManager[Launch] = program.confined(of_plugin)
    else:
        answers = _for_scripts(machine, hosts)
        confinement = guard.confine_shell(shell, turn, machine.workspace, hosts=hosts, answers=answers)
    async with in_thread(nullcontext() if plugin else watch_command(machine)) as watch:
        with suppress(TimeoutError):
            async with (
                guard.WorkClock(command.seconds).timeout(),
                hosts,
                in_thread(confinement) as (argv, env),
                open_process(argv, env=env, cwd=machine.workspace, stdin=DEVNULL, stderr=STDOUT) as process,
            ):
                assert process.stdout is not None
                async for chunk in process.stdout:
                    output.add(chunk)
                exit_code = of_plugin.exit_code = await process.wait()
    text = str(output)
    advice = _advice(text, machine) if exit_code and plugin is None else ""
    notes = [*hosts.notes, *of_plugin.notes, await ask_to_keep(watch) if watch else "", advice]
    if exit_code != 0:
        notes.insert(0, f"ended after {command.seconds:g} seconds" if exit_code is None else f"exit code {exit_code}")
    if any(notes):
        text = "\n".join([text.rstrip(), *(f"[{note}]" for note in notes if note)]).lstrip()
    if exit_code != 0:
        raise ToolFailed(text)
    return text or "[no output]"


def _for_scripts(machine: Machine, hosts: HostQuestions) -> dict[str, Callable[[dict[str, Any]], Any]]:
    """Return the handlers for a script's requests, as it has no key, network or store. They run in threads."""
    loop = asyncio.get_running_loop()

    def on_loop(work: Coroutine[Any, Any, Any]) -> Any:  # a model's client belongs to one loop
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    return {
        **scripts.answers(),
        "default_model": lambda _: default_model(current()),
        "hook": lambda request: on_loop(answer_hook(request)),
        "mcp": partial(answer_mcp, hosts=hosts),
        "model": lambda request: on_loop(answer_model(hosts, request)),
        "python_hook": lambda request: on_loop(answer_python_hook(request)),
        "python_trust": lambda request: python_trust(current().package(request["package"])),
        "report": lambda request: on_loop(runtime_part("script_host").post(request)),
        "store": partial(answer_store, machine),
    }


def _advice(output: str, machine: Machine) -> str:
    """Return a hint for the model if the error may come from the boundary, and not from a missing file."""
    if not _MAY_BE_THE_BOUNDARY.search(output[-_JUDGED_CHARACTERS:]) or not Boundary(machine).can_be_widened:
        return ""
    if not guard.shell_is_confined():
        return ""
    advice = (
        "The shell sees only the workspace, $TMPDIR and the toolchains, and cannot change the agents' own code. "
        "If it needs another path, run it again with that path in `read` or `write`."
    )
    top = enclosing_repository(machine.workspace)
    return f"{advice} The workspace is a part of the git repository {top}." if top else advice
