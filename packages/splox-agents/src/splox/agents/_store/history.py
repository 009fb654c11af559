"""A conversation's messages: with what compaction took out put back, or made ready for another turn."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic_ai import AgentRunResult
from pydantic_ai.messages import CompactionPart, ModelMessage, ModelRequest, ToolReturnPart

from splox.machine import current

from .conversations import conversations, unknown_conversation

_UNKNOWN_OUTCOME = (
    "The outcome is unknown: the turn ended during this call, which may or may not have taken effect. "
    "Check before you try it again."
)


def run_messages(result: AgentRunResult[Any]) -> list[ModelMessage]:
    """Return a run's new messages, with the originals in place of any summary."""
    summarised = [message for record in result.compactions for message in record.summarized or ()]
    return _originals([*(one for one in summarised if one.run_id == result.run_id), *result.new_messages()])


async def whole_history(conversation_id: str) -> list[ModelMessage]:
    """Return every message of a stored conversation, also summarised ones. Raises `InputError` for an unknown id.

    If a script went on twice from one point, this has both branches, and `--continue` takes the later.
    """
    with conversations(current()) as store:
        if store.record(conversation_id) is None:
            raise unknown_conversation(conversation_id)
        messages = store.every_message(conversation_id)
    # The messages that a compaction keeps are stored before it and after, and only these fields stay the same.
    return _originals({(one.run_id, one.timestamp, repr(one.parts)): one for one in messages}.values())


def resumable(messages: Sequence[ModelMessage]) -> list[ModelMessage]:
    """Return a history that can take a new prompt: calls that were in flight at its end are answered as unknown."""
    answered: set[str] = set()
    for message in reversed(messages):
        if isinstance(message, ModelRequest):
            answered.update(part.tool_call_id for part in message.parts if isinstance(part, ToolReturnPart))
            continue
        # The calls of an interrupted response never started, which Pydantic AI tells the model itself.
        calls = [] if message.state == "interrupted" else message.tool_calls
        unknown = [
            ToolReturnPart(call.tool_name, _UNKNOWN_OUTCOME, call.tool_call_id, outcome="interrupted")
            for call in calls
            if call.tool_call_id not in answered
        ]
        if unknown:
            return [*messages, ModelRequest(unknown, timestamp=datetime.now(UTC), run_id=message.run_id)]
        break
    return list(messages)


def _originals(messages: Iterable[ModelMessage]) -> list[ModelMessage]:
    return [message for message in messages if not any(isinstance(part, CompactionPart) for part in message.parts)]
