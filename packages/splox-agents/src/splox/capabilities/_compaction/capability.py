"""Compaction: a summary takes the place of a long conversation's older messages."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from pydantic import Field
from pydantic_ai import ModelRequest, RunContext
from pydantic_ai.capabilities import AbstractCapability, CompactionRequest, CompactionResult, CompactionThreshold
from pydantic_ai.messages import CompactionPart
from pydantic_ai.models import Model, ModelRequestContext

from splox.agents._run.host import recorded
from splox.machine import warn_once

from .._tool_output_limits.outputs import still_cited
from .._window import window_of
from .messages import last_prompt, size, system_prompts, tail_start, transcript
from .summary import Summariser

_BYTES_A_TOKEN = 3  # prose has about four; code, JSON and other scripts have fewer
_LONGEST_SUMMARY = 24_000


@dataclass
class Compaction(AbstractCapability[Any]):
    """The agent's model writes the summary, when the window is nearly full or has run over.

    Loaded tools stay loaded. A cut result stays readable only if the summary names its id, or the agent is reading it.
    """

    context_window: Annotated[int, Field(ge=1000)] | None = None
    """In tokens. By default the model's own."""
    _: KW_ONLY
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.75
    """The share of the window at which to compact."""
    focus: str | None = None
    """What a summary must keep."""

    id: str | None = "compaction"  # listed twice, the two are merged

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        tokens = max(1, int(self._window(request_context.model) * self.threshold))
        return await CompactionThreshold(tokens=tokens).prepare_model_request(ctx, request_context)

    async def compact_history(self, ctx: RunContext[Any], request: CompactionRequest) -> CompactionResult | None:
        messages, conversation = request.messages, request.conversation_request
        window = self._window(conversation.model) * _BYTES_A_TOKEN
        if request.reason != "threshold":  # it ran over, or must shrink, whatever we took the window to be
            window = min(window, size(messages))
        # The newest messages, the last prompt and the summary together leave half of the way to the next compaction.
        room = int(window * self.threshold)
        start = tail_start(messages, room // 4)
        older, summary_bytes = messages[:start], min(room // 8, _LONGEST_SUMMARY)
        if size(older) <= 2 * summary_bytes:
            return None

        focus = "\n".join(filter(None, (self.focus, request.focus)))
        summariser = Summariser(recorded(conversation.model), conversation.settings, summary_bytes, focus)
        if not (summary := await summariser.summarise(transcript(older), window // 2)):
            ctx.usage.incr(summariser.usage)
            warn_once("The conversation was not compacted: the model wrote no summary.")
            return None
        part = CompactionPart(summary)
        # In a long turn the task itself is among the older messages, and a summary of it would drift.
        prompt = [] if last_prompt(messages[start:]) else last_prompt(older)
        verbatim = prompt if size([ModelRequest(prompt)]) <= room // 8 else []
        cited = still_cited(ctx.messages, messages[start:], summary)
        opening = ModelRequest([*system_prompts(messages), part, *verbatim], metadata=cited)
        return CompactionResult(
            messages=[opening, *messages[start:]], part=part, handler="summary", usage=summariser.usage, kept_from=1
        )

    def _window(self, model: Model) -> int:
        return self.context_window or window_of(model)
