"""A conversation in the terminal: one turn of `splox run`, or many of `splox chat`."""

import asyncio
import io
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import click
from pydantic_ai import AgentRunError, ModelMessage, RunUsage, UsageLimitExceeded, UserError
from pydantic_ai.conversation import Conversation
from pydantic_ai.exceptions import FallbackExceptionGroup, ModelAPIError
from pydantic_ai.models import Model

from agent_plugins import AgentPluginError
from splox.capabilities._mcp.skills import Skills, started_skill
from splox.cli import print_json, print_text
from splox.machine import InputError, SploxError, bind, current

from .._agent.agent import MachineAgent, load_agent
from .._agent.capability_types import refresh_schema
from .._agent.scaffold import make_tree
from .._models.default import DEFAULT, default_model, is_local
from .._models.resolve import resolve_model
from .._run.errors import cut_short, explain, work_so_far
from .._run.overrides import overriding
from .._run.tool_calls import tool_calls
from .._spec.find import find_agent
from .._spec.usable import in_turn, usable_packages
from .._store.conversations import conversations, exclusive_turn, stamp, unknown_conversation
from .._store.history import resumable, run_messages, whole_history
from .._store.recorder import unstored
from .output import Display
from .prompts import filled_prompt
from .slash_commands import help_text, require_known

_SMALL_MODEL = (
    "Using a small local model. For a stronger one set ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY, "
    "or run `splox model use PROVIDER:MODEL`."
)
_LISTED = 50

Report = Callable[[object], None]


@dataclass
class Session:
    runner: asyncio.Runner
    agent_name: str | None
    model: Model | None
    conversation: Conversation = field(default_factory=Conversation)
    cut_off: bool = False
    """Whether an answer has been cut off, which makes the command fail once it is done."""
    lost: dict[str, str] = field(default_factory=dict)
    """The conversations with a turn that could not be stored, which makes it fail too."""
    _advised: bool = False

    def ask(self, prompt: str, *, as_json: bool, display: Display | None = None) -> None:
        """One turn. The tree is read afresh, so that an edit holds from the next turn."""
        display = display or Display()
        with (
            _stdout_reserved() as report,
            bind(in_turn(current())),
            exclusive_turn(current(), self.conversation.conversation_id),
            overriding(model=self.model, capabilities=[] if as_json else [display]),
        ):
            refresh_schema()
            agent = self._prepared()
            context = copy_context()
            if prompt.startswith("/"):
                skills = Skills(usable_packages().values())
                context.run(started_skill.set, skills.started_by(prompt))
                prompt = filled_prompt(prompt) or skills.as_prompt(prompt, self.conversation.conversation_id)
            try:
                self.runner.run(self._turn(agent, prompt, display, report if as_json else None), context=context)
            except UsageLimitExceeded as error:
                raise SploxError(f"{explain(error)} `splox chat --continue` goes on from there.") from error
            except (AgentRunError, FallbackExceptionGroup) as error:
                raise SploxError(explain(error)) from error
            except UserError as error:
                raise InputError(f"{agent.file.path}: {explain(error)}") from error
            finally:
                display.end_line()

    def converse(self, *, as_json: bool) -> None:
        interactive = sys.stdin.isatty()
        with _stdout_reserved():
            name = self._prepared().name
        if interactive:
            earlier = f", {len(self.conversation.messages)} messages in" if self.conversation.messages else ""
            print_text(f"Talking with {name}{earlier}. /help lists the commands, Ctrl-D leaves.", err=True)
        make_display = Display
        if interactive and sys.stdout.isatty() and _has_terminal_libraries():
            from .markdown import MarkdownDisplay

            make_display = MarkdownDisplay
        for line in _messages(interactive=interactive):
            if line in ("/exit", "/quit"):
                return
            if line == "/new":
                self.conversation = Conversation()
                continue
            try:
                if line == "/help":
                    print_text(help_text(), err=True)
                else:
                    require_known(line)
                    self.ask(line, as_json=as_json, display=make_display())
                    self.cut_off &= not interactive  # the person has read the warning
            except (KeyboardInterrupt, SploxError, AgentPluginError) as error:
                if not interactive:
                    raise
                print_text("Interrupted." if isinstance(error, KeyboardInterrupt) else f"error: {error}", err=True)

    def _prepared(self) -> MachineAgent:
        agent = load_agent(self.agent_name)
        if self.model is None and isinstance(name := agent.model, str):
            if name == DEFAULT:
                name, _, asked_for = default_model(current())
                if not asked_for and not self._advised:
                    print_text(_SMALL_MODEL, err=True)
                    self._advised = True
            if is_local(name):
                resolve_model(name)  # a download, here outside the event loop, stops at the first Ctrl-C
        return agent

    async def _turn(self, agent: MachineAgent, prompt: str, display: Display, report: Report | None) -> None:
        # Not `conversation=`, which would hold all turns together to the limits that are meant for one.
        history, key = resumable(_up_to_date(self.conversation)), self.conversation.conversation_id
        usage = RunUsage()
        unstored.set(self.lost)
        try:
            text = prompt.encode(errors="replace").decode()
            result = await agent.run(text, message_history=history, conversation_id=key, usage=usage)
        except BaseException as error:
            self.conversation = work_so_far(error) or self.conversation
            if isinstance(error, ModelAPIError | FallbackExceptionGroup):
                display.withdraw()
            if report and isinstance(error, UsageLimitExceeded):
                messages = self.conversation.messages
                with suppress(SploxError):  # unless it could not be stored, with what was summarised put back
                    messages = await whole_history(key)
                of_this_run = [message for message in messages if message.run_id == messages[-1].run_id]
                report(_report(None, of_this_run, usage, key, explain(error)))
            raise
        self.conversation = result.conversation
        reason = cut_short(result.response)
        self.cut_off |= bool(reason)
        if report:
            fault = reason or next(iter(self.lost.values()), None)
            report(_report(result.output, run_messages(result), usage, key, fault))
        elif isinstance(result.output, str):
            display.conclude(result.output)
        else:
            display.conclude_with_data(json.dumps(result.output, indent=2, ensure_ascii=False))


@contextmanager
def open_session(agent: str | None, model: str | None, latest: bool, resume: str | None) -> Iterator[Session]:
    tree = current().tree
    if not (tree / "plugin.json").exists():
        make_tree(tree)
        print_text(f"Made a machine tree at {tree}", err=True)
    with asyncio.Runner() as runner:
        conversation = Conversation()
        if latest or resume is not None:
            agent, conversation = _stored(agent, resume)
        chosen = None if model is None else resolve_model(model, allow_local=True)
        session = Session(runner, agent, chosen, conversation)
        yield session
    if session.cut_off or session.lost:
        raise SystemExit(SploxError.exit_code)


@contextmanager
def _stdout_reserved() -> Iterator[Report]:
    """Send what hooks and capabilities print to stderr. Afterwards, print the reported values as JSON."""
    reports: list[object] = []
    try:
        with redirect_stdout(sys.stderr):
            yield reports.append
    finally:
        for report in reports:
            print_json(report)


def stored_conversations() -> list[dict[str, Any]]:
    with conversations(current()) as store:
        records = store.records(limit=_LISTED)
    return [
        {
            "id": record.conversation_id,
            "updated": record.updated_at.astimezone().isoformat(timespec="seconds"),
            "agent": (record.metadata or {}).get("agent"),
            "title": record.title,
        }
        for record in records
    ]


def _stored(agent: str | None, key: str | None) -> tuple[str | None, Conversation]:
    """A conversation by its id, else the latest (with `agent`, if given), and the agent to go on with."""
    with conversations(current()) as store:
        if key is not None:
            record = store.record(key) if key.isprintable() else None
        else:
            record = next(iter(store.records(agent=find_agent(agent).address if agent else None, limit=1)), None)
        if record is None:
            raise unknown_conversation(key)
        messages = store.history(record.conversation_id)
    address = (record.metadata or {}).get("agent")
    with suppress(InputError, AgentPluginError):
        if address == find_agent().address:  # the built-in agent is found only as the default one
            address = None
    return agent or address, Conversation(messages=messages, conversation_id=record.conversation_id)


def _up_to_date(conversation: Conversation) -> list[ModelMessage]:
    """Return the conversation's messages, or the stored ones if another process has continued it since."""
    key, messages = conversation.conversation_id, conversation.messages
    if messages:
        with suppress(SploxError, OSError), conversations(current()) as store:  # the run reports a store that fails
            newest = next(store.backwards(key), None)
            if newest and stamp(newest[1]) not in map(stamp, reversed(messages)):
                return store.history(key)
    return messages


def _report(
    output: object, messages: list[ModelMessage], usage: RunUsage, key: str, fault: str | None
) -> dict[str, Any]:
    counts = ("requests", "tool_calls", "input_tokens", "output_tokens", "total_tokens")
    cost = None if usage.cost is None else float(usage.cost)
    return {
        "output": output,
        "tool_calls": tool_calls(messages),
        "usage": {**{name: getattr(usage, name) for name in counts}, "cost": cost},
        "conversation_id": key,
        **({"error": {"message": fault, "exit_code": SploxError.exit_code}} if fault else {}),
    }


def _has_terminal_libraries() -> bool:
    """They are the extra `chat`. Without it, or on a terminal that cannot move its cursor, a chat is plain text."""
    return current().environ.get("TERM") != "dumb" and all(map(find_spec, ("prompt_toolkit", "rich")))


def _messages(*, interactive: bool) -> Iterator[str]:
    if interactive and _has_terminal_libraries():
        from .line_editor import typed_messages

        typed = typed_messages()
    else:
        typed = _lines("\n> " if interactive else "")
    return filter(None, (message.removeprefix("\ufeff").strip() for message in typed))


def _lines(prompt: str) -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    if prompt:
        with suppress(ImportError):
            import readline  # noqa: F401 (importing it gives input() editing and history)
    with suppress(EOFError):
        while True:
            yield input(prompt)
    if prompt:
        click.echo()
