"""The tool `exec`: `splox plugin exec` for a client whose own sandbox keeps ours from starting in its shell."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from splox import guard
from splox.guard import scripts
from splox.guard.sandbox import Launch
from splox.machine import InputError, KeptOutput, Machine

from .selection import Selection

DEFAULT_SECONDS = 120
MAX_SECONDS = 3600
KEPT_BYTES = 20_000


async def run_command(
    machine: Machine, name: str, command: Sequence[str], *, cwd: Path, stdin: str, seconds: int, selection: Selection
) -> tuple[str, bool]:
    """Return what the model is told, and whether the command failed. `name` is a plugin's or a skill's."""
    if not 0 < seconds <= MAX_SECONDS:
        raise InputError(f"The argument 'timeout' must be between 1 and {MAX_SECONDS} seconds.")
    if not os.path.isdir(cwd):  # noqa: PTH112 (never raises)
        raise InputError(f"The argument 'cwd' must name a folder, and {str(cwd)!r} is none.")
    plugin, skill = _plugin_and_skill(machine, name)
    if not selection.has_tool(plugin, "exec"):
        raise InputError(f"The scripts of {plugin} are not offered to this client.")
    ready = await asyncio.to_thread(scripts.PluginCommand, plugin, command, skill=skill, cwd=cwd, machine=machine)
    ready.require_scripts()
    await ready.admit_async()
    output, launches = KeptOutput(KEPT_BYTES), list[Launch]()

    def run() -> scripts.Outcome:
        with tempfile.TemporaryFile() as file:
            file.write(stdin.encode(errors="replace"))
            file.seek(0)
            return ready.run(scripts.Streams(file.fileno(), output.add, output.add), started=launches.append)

    running = asyncio.ensure_future(asyncio.to_thread(run))
    try:
        in_time = (await asyncio.wait([running], timeout=seconds))[0]
    finally:
        stopping = asyncio.ensure_future(_stop(running, launches))  # it goes on if the client cancels the call
    outcome = await asyncio.shield(stopping)
    ending = f"exit code {outcome.exit_code}" if in_time else f"ended after {seconds} seconds"
    notes = [*([ending] if outcome.exit_code else []), *outcome.notes]
    text = "\n".join([str(output).rstrip(), *(f"[{note}]" for note in notes)]).strip() or "[no output]"
    return guard.mask_result(text), outcome.exit_code != 0


async def _stop(running: asyncio.Future[scripts.Outcome], launches: Sequence[Launch]) -> scripts.Outcome:
    while not running.done():
        with suppress(OSError):
            if launches and launches[0].send_signal:
                launches[0].send_signal(signal.SIGKILL)
        await asyncio.wait([running], timeout=0.1)
    return running.result()


def _plugin_and_skill(machine: Machine, name: str) -> tuple[str, str | None]:
    """A model knows the skills' names, as `<skill>` or `<plugin>:<skill>`, and seldom their plugins'."""
    plugin, colon, skill = name.partition(":")
    if colon:
        return plugin, skill
    owners = [package.name for package in machine.packages().values() if name in machine.skills(package)]
    if name in owners or (len(owners) == 1 and name not in machine.packages()):
        return (name if name in owners else owners[0]), name
    return name, None
