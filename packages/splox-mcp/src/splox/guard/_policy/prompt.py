"""Ask the person, or the program that answers for them, when the policy says "prompt"."""

import json
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from agent_plugins.documents import printable
from splox.machine import Machine

from .._base.clock import clocks_stopped
from .._base.errors import Refused, started_for_turn
from .._base.redact import mask_known, mask_text, without_named_secrets
from .card import Card, Edit, current_edit, details_of
from .decide import Verdict

Answer = Literal["once", "prefix", "always", "no"]

MAX_SHOWN_CHARACTERS = 500_000
"""A call whose question is longer is refused, since nobody can agree to what they are not shown."""


@dataclass(frozen=True)
class Question:
    """A request to approve one call."""

    verdict: Verdict
    arguments: Mapping[str, Any]
    under_way: bool = False
    """The call has begun and may have had effects, so it must not begin again after a restart."""
    wording: str = ""
    """Replaces the usual text, where the tool and its arguments would not say what is asked."""
    caution: str = ""
    always: str = ""
    """What "always" allows, where that is not every call of the tool."""
    prefix: str = ""
    """What the answer "prefix" allows. Only a plain shell command offers it."""
    edit: Edit | None = field(default_factory=current_edit)

    @property
    def tool(self) -> str:
        return self.verdict.tool

    @property
    def actions(self) -> tuple[str, ...]:
        """The action types, or the risk flag, that need an answer."""
        return self.verdict.rules

    @property
    def command(self) -> str:
        """What a person would type to allow this tool for good."""
        return " && ".join(self.verdict.mitigations)

    @property
    def choices(self) -> tuple[Answer, ...]:
        """The possible answers."""
        return ("once", *self._reach, "no")

    @property
    def _reach(self) -> dict[Answer, str]:
        always = self.always or f"every call of {mask_text(self.tool)}, with any arguments, in every chat"
        offered: dict[Answer, str] = {"prefix": self.prefix, "always": always} if self.verdict.takes_always else {}
        return {answer: _one_line(reach) for answer, reach in offered.items() if reach}

    @cached_property
    def text(self) -> str:
        """The whole question for a person: one line, safe for a terminal, without the secrets that Splox knows."""
        arguments = json.dumps(without_named_secrets(self.arguments), ensure_ascii=False, default=str)
        return self._sentence(f" with {arguments}")

    @cached_property
    def card(self) -> Card:
        """The same laid out on several lines, with a file's edit, and with how far each lasting answer reaches."""
        details = [*details_of({} if self.wording else self.arguments), *([self.edit.detail()] if self.edit else [])]
        return Card(self._sentence(""), details, {str(answer): reach for answer, reach in self._reach.items()})

    def _sentence(self, arguments: str) -> str:
        asked = self.wording or f"Allow {mask_text(self.tool)} ({', '.join(self.actions)}){arguments}?"
        return _one_line(f"{asked} {self.caution}".rstrip())


def _one_line(text: str) -> str:
    return printable(mask_known(text))


Asker = Callable[[Question], Answer | Awaitable[Answer | None] | None]
"""Answers a question, or gives None when nobody can. It runs in the caller's task or thread, and may raise.

A no holds whatever the policy says by then, and a yes does not outweigh a later denial.
"""

_asker: ContextVar[Asker | None] = ContextVar("asker", default=None)
_terminal = threading.Lock()  # parallel calls ask one after another


@contextmanager
def asking(asker: Asker) -> Iterator[None]:
    """Let `asker` answer the gate's questions in this thread or task, and in the tasks that it starts."""
    token = _asker.set(asker)
    try:
        yield
    finally:
        _asker.reset(token)


def nobody(question: Question) -> None:
    """An `Asker` that answers nothing, so that every question becomes a refusal."""


def has_terminal() -> bool:
    """Return whether stdin and stderr are terminals, so that a person can be asked."""
    return all(stream is not None and not stream.closed and stream.isatty() for stream in (sys.stdin, sys.stderr))


def ask(question: Question, machine: Machine) -> Answer | None:
    """Ask the current `Asker`, or else the terminal. Return None if nobody can answer."""
    if started_for_turn(machine):
        return None  # or a model's script could answer for itself
    _require_showable(question)
    with clocks_stopped():
        if (asker := _asker.get()) is not None:
            answer = asker(question)
            return _wait_for(answer) if isinstance(answer, Awaitable) else answer
        if not has_terminal():
            return None
        with _terminal:
            _show(question)
            return typed_answer()


async def ask_async(question: Question, machine: Machine) -> Answer | None:
    if started_for_turn(machine):
        return None
    _require_showable(question)
    with clocks_stopped():
        if asker := _asker.get():
            answer = asker(question)
            return await answer if isinstance(answer, Awaitable) else answer
        if not has_terminal():
            return None
        async with terminal_held():
            _show(question)
            await line_typed()
            return typed_answer()


def _require_showable(question: Question) -> None:
    size = max(len(question.text), sum(len(detail.text) for detail in question.card.details))
    if size > MAX_SHOWN_CHARACTERS:
        raise Refused(
            f"{question.tool} was not run: it needs a person's answer, and a question can show "
            f"{MAX_SHOWN_CHARACTERS:,} characters of arguments, not {size:,}. Pass a file's path.",
            question.verdict.source,
        )


def asks_at_terminal(machine: Machine) -> bool:
    """Return whether a question would now go to a person at the terminal."""
    return _asker.get() is None and has_terminal() and not started_for_turn(machine)


@asynccontextmanager
async def terminal_held() -> AsyncIterator[None]:
    import anyio

    while not _terminal.acquire(blocking=False):
        await anyio.sleep(0.05)
    try:
        yield
    finally:
        _terminal.release()


async def line_typed() -> None:
    """Wait until a line can be read. Unlike a read in a thread, this can be cancelled."""
    import anyio

    await anyio.wait_readable(sys.stdin.fileno())


def _wait_for(answer: Awaitable[Answer | None]) -> Answer | None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:  # this one may be running a loop already
        return thread.submit(copy_context().run, lambda: asyncio.run(asyncio.wait_for(answer, None))).result()


def _show(question: Question) -> None:
    print(f"\n{question.card.for_terminal()}", end="", file=sys.stderr, flush=True)


def typed_answer() -> Answer:
    """Read an answer from the terminal. Anything but a clear yes is a no."""
    typed = sys.stdin.readline().strip().lower()
    if typed in ("a", "always"):
        return "always"
    if typed in ("p", "prefix"):
        return "prefix"
    return "once" if typed in ("y", "yes", "o", "once") else "no"
