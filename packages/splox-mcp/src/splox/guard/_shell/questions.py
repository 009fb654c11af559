"""Ask the user to let an agent's shell or file tools past their boundary."""

import os
import shlex
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import copy_context
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar
from urllib.parse import urlsplit

from splox.machine import InputError, Machine, current

from .._audit.log import record
from .._base.errors import Refused
from .._base.strict import is_strict
from .._network.hosts import WEB_PORTS, allows, canonical, grant_for, split
from .._paths.code_watch import Watch, watching
from .._permissions.actions import BUILTIN
from .._permissions.model import Permissions, as_flags
from .._policy.decide import Verdict, must_ask
from .._policy.prompt import Question, ask_async
from ..sandbox import Blocked
from .boundary import Boundary
from .grants import ShellGrants, denies_network, grant_shell, is_isolated, shell_grants

T = TypeVar("T")

SHELL = "compute_exec"


def grant_command(wanted: Permissions) -> str:
    return shlex.join(["splox", "guard", "shell", "grant", *as_flags(wanted.to_json())])


async def ask_beyond(tool: str, wanted: Permissions, *, why: str = "", under_way: bool = False) -> None:
    """Return if the person lets `tool` have `wanted`. "Always" is stored. Raises `Refused`."""
    machine, what = current(), " and ".join(wanted.describe())
    if wanted.network and denies_network(machine):
        record("boundary", machine, tool=f"{BUILTIN}/{tool}", decision="deny", reason=f"to {what}")
        raise Refused(f"{tool} may not {what}: the policy denies network_egress.", "boundary")
    wording = f"Allow {BUILTIN}/{tool} to {what}? {why or 'That is beyond its workspace.'}"
    verdict = _verdict(tool, fix=grant_command(wanted), strict=is_strict(machine))
    always = f"the agent's shell and file tools may {what}, in every chat and workspace on this machine"
    question = Question(verdict, wanted.to_json(), under_way, wording, always=always)
    answer = None if is_isolated(machine) else await ask_async(question, machine)
    allowed = answer in ("once", "always")
    outcome = {"decision": "allow" if allowed else "deny", "answer": answer or "nobody"}
    record("boundary", machine, tool=question.tool, source="boundary", reason=f"to {what}", **outcome)
    if answer == "always" and answer in question.choices:
        grant_shell(machine, ShellGrants(wanted))
    if allowed:
        return
    start = f"{tool} may not {what}"
    if answer:
        raise Refused(f"{start}: the person was asked, and refused.", "boundary")
    if is_isolated(machine):
        raise Refused(f"{start}: this run cannot reach beyond its workspace.", "boundary")
    fix = f"A person can allow it with: {question.command}"
    raise Refused(f"{start}: that needs a grant, and nobody is there to ask. {fix}", "boundary", needs_answer=True)


async def ask_for_command(read: Sequence[Path], write: Sequence[Path], hosts: Sequence[str]) -> Permissions:
    """Ask one question about all that a command needs beyond the boundary, and return that. Raises `Refused`."""
    machine = current()
    boundary, why = Boundary(machine), ""
    if machine.is_relayed:
        if read or write:
            raise Refused("A script's agent has the reach of the command that started it, and no more.", "boundary")
        return Permissions()
    for place in (*read, *write):
        if not os.path.lexists(place) and place not in boundary.frozen_code:
            raise InputError(f"{place} does not exist. To create it, name the folder that it will be in.")
    if code := [place for place in write if boundary.is_frozen(place)]:
        why = "Splox loads code from there, which runs with all your rights."
    if not boundary.holds(boundary.workspace):
        write, why = [*write, boundary.workspace], "The workspace holds your whole home folder."
    granted = boundary.grants
    wanted = Permissions(
        read=[str(place) for place in read if place not in write and not boundary.allows(place)],
        write=[str(place) for place in write if place in code or not boundary.allows(place, write=True)],
        network=[host for host in Permissions(network=hosts).network if not is_granted(granted, host)],
    )
    if wanted:
        await ask_beyond(SHELL, wanted, why=why)
    return wanted


def watch_command(machine: Machine) -> AbstractContextManager[Watch]:
    """Undo what a command does to files that make other programs run code."""
    boundary = Boundary(machine)
    if boundary.grants.everything or machine.is_relayed:  # in a script, the command around it is watched
        return nullcontext(Watch(machine, ""))
    return watching(machine, boundary.writable, "The command")


async def ask_to_keep(watch: Watch) -> str:
    """Ask whether what was undone should be done after all. Returns what the model must know, if anything."""
    import asyncio

    machine, paths = current(), [str(change.path) for change in watch.changes if not change.failure]
    if paths and not is_isolated(machine):
        kept = os.path.commonpath([str(change.kept) for change in watch.changes if change.kept] or [""])
        wording = f"A command changed {', '.join(paths)}, by which other programs run code. That was undone"
        wording += f"{f', and the new version is in {kept}' if kept else ''}. Make the change after all?"
        question = Question(_verdict(SHELL), {"changed": paths}, under_way=True, wording=wording)
        if await ask_async(question, machine) in ("once", "always"):
            await asyncio.to_thread(watch.keep)
    watch.warn()
    return watch.notice()


class HostQuestions:
    """Asks about each host that a running command wants to reach, in the task context and loop that enter it.

    Leaving waits for open questions, so that an answer counts even after the program has given up.
    """

    def __init__(self) -> None:
        self.notes: list[str] = []
        """What the model should be told."""
        self._questions: list[Future[bool]] = []
        self._answers: dict[str, Refused | None] = {}
        self._is_late = False

    async def __aenter__(self) -> "HostQuestions":
        import asyncio

        self._loop, self._context, self._turn = asyncio.get_running_loop(), copy_context(), asyncio.Lock()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        import asyncio

        self._is_late = True
        try:
            for question in () if error else self._questions:
                await asyncio.wrap_future(question)
        finally:
            for question in self._questions:
                question.cancel()

    def ask(self, blocked: Blocked) -> Future[bool]:
        """For the proxy, which calls it from its own thread."""
        self._questions.append(question := self._submit(self._admits(blocked)))
        return question

    async def require_url(self, url: str, why: str) -> None:
        """For what we would fetch on the command's behalf, past its proxy. Raises `Refused`."""
        if not is_granted(shell_grants(current()), grant := url_grant(url)):
            await self._require(grant, why)

    def require_url_blocking(self, url: str, why: str) -> None:
        self._submit(self.require_url(url, why)).result()

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        import asyncio

        return self._context.copy().run(lambda: asyncio.run_coroutine_threadsafe(work, self._loop))

    async def _admits(self, blocked: Blocked) -> bool:
        try:
            is_plain = split(blocked.grant)[0] == blocked.host
            await self._require(blocked.grant, "A command is waiting for it." if is_plain else blocked.reason)
        except Refused as refusal:
            self.notes.append(str(refusal))
            return False
        if self._is_late:
            self.notes.append(f"{blocked.grant} was allowed only after the command had ended. Name it in `hosts`.")
        return True

    async def _require(self, grant: str, why: str) -> None:
        """One answer lasts for the whole command."""
        async with self._turn:
            if grant not in self._answers and grant not in shell_grants(current()).permissions.network:
                try:
                    await ask_beyond(SHELL, Permissions(network=[grant]), why=why, under_way=True)
                    self._answers[grant] = None
                except Refused as refusal:
                    self._answers[grant] = refusal
        if refused := self._answers.get(grant):
            raise refused


def url_grant(url: str) -> str:
    """The grant that covers a URL, or `*`, which stands for any."""
    if url == "*":
        return url
    with suppress(ValueError):
        if (parts := urlsplit(url)).scheme in ("http", "https") and url.isprintable() and "\\" not in parts.netloc:
            host, port = split(parts.netloc.rpartition("@")[2])
            return grant_for(canonical(host), port or (443 if parts.scheme == "https" else 80))
    raise Refused(f"{url!r} is no plain http or https URL, so a script cannot have it fetched.", "boundary")


def is_granted(grants: ShellGrants, grant: str) -> bool:
    host, port = split(grant)
    held = grants.permissions.network
    ports = [port] if port else WEB_PORTS
    return grants.open_network or grant in held or all(allows(held, host, one) for one in ports)


def _verdict(tool: str, *, fix: str = "", strict: bool = True) -> Verdict:
    return must_ask(
        f"{BUILTIN}/{tool}", "boundary", "it is beyond the boundary", rule="boundary", fix=fix, strict=strict
    )
