"""Store a run step by step, so that however its process ends, the conversation can go on from where it was."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from datetime import UTC, datetime
from itertools import count
from typing import Any, TypeVar
from uuid import uuid4

from pydantic_ai import CallToolsNode, ModelRequestNode, RunContext, RunUsage, ToolReturn
from pydantic_ai.capabilities import AgentNode, CapabilityOrdering, WrapToolExecuteHandler
from pydantic_ai.exceptions import ToolFailed, ToolFailedError
from pydantic_ai.messages import (
    CompactionRecord,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from splox.guard import mask_result
from splox.machine import Machine, SploxError

from .._run.streams import WholeAnswers
from .conversations import TOP_LEVEL, Change, Conversations, conversations, encoded, stamp
from .relayed import RelayedStore

T = TypeVar("T")

log = logging.getLogger("splox")


unstored: ContextVar[dict[str, str]] = ContextVar("unstored")
"""A caller may set this to learn which conversations lost a turn: their ids, each with the reason."""


class Recorder:
    """Appends a run's new messages, so a step costs the same however long the conversation is.

    A request is stored first as a draft: the prompt, or the results that are in so far. The request that is sent in
    the end takes over the draft's entry.
    """

    def __init__(self, machine: Machine, agent: str, parent: str | None) -> None:
        self._machine, self._agent, self._parent = machine, agent, parent
        self._open = ExitStack()
        self._store: Conversations | RelayedStore | None = None
        self._unsaved: dict[str, tuple[str, str | None, str]] = {}
        self._stamps: set[str | None] = set()
        self._ids = map(f"{uuid4().hex}/{{}}".format, count())
        self._last: str | None = None
        self._draft: str | None = None
        self._title: str | None = None
        self._compactions_seen = 0
        self._fault: Exception | None = None

    def begin(self, conversation_id: str, run_id: str, history: Sequence[ModelMessage]) -> None:
        """Find where `history` leaves the stored conversation. The rest of it is stored with the first step."""
        self._key, self._run_id = conversation_id, run_id
        stamps = [stamp(message) for message in history]
        found = self._attempt(lambda store: store.locate(conversation_id, stamps)) if history else None
        self._last, shared = found or (None, 0)
        self._append(history[shared:])

    def add(self, history: Sequence[ModelMessage], compactions: Sequence[CompactionRecord]) -> None:
        """Take in what is new in the run's history."""
        if fresh := compactions[self._compactions_seen :]:
            for record in fresh:
                self._append(self._new_in(record.replaced or ()))
            self._compactions_seen, self._last, self._draft = len(compactions), None, None
            self._append(history)  # a new chain, which starts with the summary
        else:
            self._append(self._new_in(history))

    def draft(self, parts: Sequence[ModelRequestPart]) -> None:
        now = datetime.now(UTC)
        request = ModelRequest(
            parts, timestamp=now, run_id=self._run_id, conversation_id=self._key, state="interrupted"
        )
        self._draft = self._put(request)

    def save(self, spent: RunUsage | None = None) -> None:
        if (head := self._draft or self._last) and (self._unsaved or spent):
            scope = TOP_LEVEL if self._parent in (None, self._key) else str(self._parent)
            change = Change(self._key, [*self._unsaved.values()], head, self._agent, scope, self._title, spent)

            def write(store: Conversations | RelayedStore) -> None:
                store.save(change)
                self._unsaved.clear()

            self._attempt(write)

    def finish(self, spent: RunUsage) -> None:
        """Save for the last time, and report it if a part of the run is still not stored."""
        self.save(spent)
        self._open.close()
        losses = unstored.get({})
        losses.pop(self._key, None)  # an earlier turn that was lost is stored with this one
        if self._unsaved:
            losses[self._key] = f"The conversation was not stored: {self._fault}"
            log.warning("%s", losses[self._key])

    def _new_in(self, history: Sequence[ModelMessage]) -> Sequence[ModelMessage]:
        start = len(history)
        while start and history[start - 1].run_id == self._run_id and stamp(history[start - 1]) not in self._stamps:
            start -= 1
        return history[start:]

    def _append(self, messages: Sequence[ModelMessage]) -> None:
        for message in messages:
            self._last, self._draft = self._put(message), None
            self._stamps.add(stamp(message))

    def _put(self, message: ModelMessage) -> str:
        entry, message = self._draft or next(self._ids), mask_result(message)
        self._unsaved[entry] = entry, self._last, encoded(message)
        self._title = self._title or _title(message)
        return entry

    def _attempt(self, use: Callable[[Conversations | RelayedStore], T]) -> T | None:
        """A store that fails is no reason to end the run. What it did not take is offered again at the next step."""
        store, self._store = self._store, None
        try:
            with self._open:  # an error passes through the store's context, which closes it and names the cause
                if self._machine.is_relayed:
                    store = RelayedStore(self._machine)
                store = store or self._open.enter_context(conversations(self._machine))
                result, self._store, self._open = use(store), store, self._open.pop_all()
            return result
        except (SploxError, OSError) as error:
            self._fault = error
            return None


class Recording(WholeAnswers):
    """Saves before the model is asked, before tools run, and when a call ends while others still run.

    It is also the run's `WholeAnswers`, because each capability of a run is consulted dozens of times a step.
    """

    def __init__(self, recorder: Recorder, compactions: Callable[[], Sequence[CompactionRecord]]) -> None:
        self._recorder, self._compactions = recorder, compactions
        self._running: set[str] = set()
        self._results: list[ModelRequestPart] = []

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")  # so that it has results as hooks and limits leave them

    async def before_node_run(self, ctx: RunContext[Any], *, node: "AgentNode[Any]") -> "AgentNode[Any]":
        if isinstance(node, CallToolsNode | ModelRequestNode):
            self._recorder.add(ctx.messages, self._compactions())
            if isinstance(node, CallToolsNode):
                self._running, self._results = {call.tool_call_id for call in node.model_response.tool_calls}, []
            elif not node.is_resuming_without_prompt:
                self._recorder.draft(node.request.parts)
            self._recorder.save()
        return node

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
        **_: Any,
    ) -> Any:
        try:
            result = await handler(args)
        except (ToolFailed, ToolFailedError) as error:
            self._ended(ToolReturnPart(call.tool_name, str(error), call.tool_call_id, outcome="failed"))
            raise
        value = result.return_value if isinstance(result, ToolReturn) else result
        self._ended(ToolReturnPart(call.tool_name, value, call.tool_call_id))
        return result

    def _ended(self, result: ToolReturnPart) -> None:
        if result.tool_call_id not in self._running:  # a call that a tool made, as code mode does
            return
        self._running.remove(result.tool_call_id)
        if self._running:  # the last result is saved a moment later, with the next request
            self._results.append(result)
            self._recorder.draft(self._results)
            self._recorder.save()


def _title(message: ModelMessage) -> str | None:
    prompts = (part.content for part in message.parts if isinstance(part, UserPromptPart))
    texts = (prompt[:400].encode(errors="replace").decode() for prompt in prompts if isinstance(prompt, str))
    return next((" ".join(text.split())[:80] for text in texts), None)
