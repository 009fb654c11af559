"""ToolOutputLimits: a request shows a bounded part of the tools' output, and the agent pages through the rest."""

import asyncio
from contextlib import suppress
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from math import inf
from typing import Any

from pydantic import NonNegativeInt, PositiveInt
from pydantic_ai import BinaryContent, ModelRequest, ModelRequestNode, RunContext
from pydantic_ai.capabilities import AbstractCapability, AgentNode, CapabilityOrdering
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models import AbstractModel, ModelRequestContext
from pydantic_ai.tools import ToolAnnotations
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from splox import guard
from splox.agents._run.context import confined_to
from splox.agents._run.host import step
from splox.agents._run.overrides import overrides
from splox.machine import SploxError, current

from .._toolset import Offer, OfferedTools, Offering, offer_function
from .._window import Characters, Unlimited, bound, window_of
from .outputs import ID, PROMPT_IS_OUTPUT, Budget, Outputs

MAX_CHARACTERS = 20_000
MAX_IMAGES = 20

_OTHER = "server__read_output"
_LEAD = 200  # characters before a find, so that it is seen in its context
_RESERVED_TOKENS = 8192  # of the window, for the instructions, the tools and the answer


@dataclass
class ToolOutputLimits(AbstractCapability[Any]):
    """Shows the start and the end of a long result. The tool `read_output` gives the rest. Every agent has this.

    An agent that does not list it gets `read_output` once something is cut, or a step later if that is the note of a
    `before_model` hook.
    """

    max_characters: Characters | None = None
    """Of one result. By default 20,000, or less for a model with a small window."""
    _: KW_ONLY
    max_step_characters: Characters | None = None
    """Of all results of one step."""
    max_history_characters: Characters | None = None
    """Of all results in a request. Past it, the oldest shrink to a note."""
    max_images: PositiveInt | Unlimited = MAX_IMAGES
    """In a request. With `unlimited`, images are not scaled either."""

    id: str | None = "tool_output_limits"  # listed twice, the two are merged

    _listed: bool = field(default=True, init=False, repr=False, compare=False)
    _outputs: Outputs = field(default_factory=Outputs, init=False, repr=False, compare=False)

    @classmethod
    def _unlisted(cls) -> "ToolOutputLimits":
        """Make the default instance, which adds `read_output` only once there is something to read."""
        limits = cls()
        limits._listed = False
        return limits

    async def for_run(self, ctx: RunContext[Any]) -> "ToolOutputLimits":
        if not self._listed:  # that one is made for a single run
            return self
        limits = copy(self)
        limits._outputs = Outputs()
        return limits

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")  # so that Compaction measures what is sent

    def get_toolset(self) -> OfferedTools | None:
        return OfferedTools("tool_output_limits", self._gather) if self._listed else None

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        return None if self._listed else _Paging(toolset, self)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        budget = self._budget(ctx, request_context.model)
        messages = await self._outputs.shown(request_context.messages, budget)
        return request_context if messages is request_context.messages else replace(request_context, messages=messages)

    async def read_output(
        self, ctx: RunContext[Any], id: str, offset: NonNegativeInt = 0, find: str = ""
    ) -> str | BinaryContent:
        """Read more of a tool's result that was cut.

        Args:
            id: The id in the note that says it was cut.
            offset: How many characters to skip.
            find: Go on to the next place that has this exact text.
        """

        async def admit() -> None:
            await guard.authorize("read_output", "read", {"id": id, "offset": offset}, package=confined_to(ctx))

        try:
            await step("read_output", admit, repeatable=True)
        except SploxError as error:
            raise ToolFailed(str(error)) from error
        text = self._outputs.find(id) or await asyncio.to_thread(_stored, id)
        if not isinstance(text, str):
            return text
        if find:
            if (place := text.find(find, offset)) < 0:
                return f"[that text is not there, from offset {offset} on]"
            offset = max(offset, place - _LEAD)
        if offset >= len(text):
            return f"[the result ends at offset {len(text)}]"
        budget = self._budget(ctx, ctx.model)
        end = int(min(offset + min(budget.result, budget.step), len(text)))
        ending = f"read on at offset {end}" if end < len(text) else "this is the end"
        return f"{text[offset:end]}\n[from offset {offset} of {len(text)}: {ending}]"

    async def _gather(self, ctx: RunContext[Any]) -> Offering:
        return Offering([self._offer()])

    def _offer(self, **definition: Any) -> Offer:
        hints = ToolAnnotations(read_only=True, model_facing=True)
        return offer_function(self.read_output, annotations=hints, **definition)

    def _is_needed(self, ctx: RunContext[Any]) -> bool:
        """Tools are chosen before the waiting messages join the request, so those are counted in here."""
        messages = ctx.messages
        if ctx.pending_messages and messages and isinstance(last := messages[-1], ModelRequest):
            waiting = [message for pending in ctx.pending_messages for message in pending.messages]
            parts = [part for message in waiting if isinstance(message, ModelRequest) for part in message.parts]
            messages = [*messages[:-1], replace(last, parts=[*last.parts, *parts])]
        self._outputs.plan(messages, self._budget(ctx, ctx.model))
        return self._outputs.is_partial

    def _budget(self, ctx: RunContext[Any], model: AbstractModel) -> Budget:
        if not overrides().bounded:
            return Budget(bound(self.max_characters, MAX_CHARACTERS), inf, inf, inf, roomy=("read_output",), slack=0)
        window = window_of(model)
        result = bound(self.max_characters, min(MAX_CHARACTERS, window // 2))
        per_step = bound(self.max_step_characters, max(result, min(3 * MAX_CHARACTERS, window * 3 // 4)))
        # A summary keeps more of old results than a note does, so an agent that can compact is left to do that.
        history = inf if "compaction" in ctx.capabilities else max(per_step, window, 2 * (window - _RESERVED_TOKENS))
        history = bound(self.max_history_characters, history)
        return Budget(result, per_step, history, bound(self.max_images, MAX_IMAGES))


@dataclass
class PromptIsOutput(AbstractCapability[Any]):
    """For a run that a command's output starts, and not the person: its prompt is bounded like a tool's result."""

    async def before_node_run(self, ctx: RunContext[Any], *, node: "AgentNode[Any]") -> "AgentNode[Any]":
        if isinstance(node, ModelRequestNode) and not ctx.run_step:
            node.request.metadata = {**(node.request.metadata or {}), PROMPT_IS_OUTPUT: True}
        return node


@dataclass
class _Paging(WrapperToolset[Any]):
    """Adds `read_output` once it is needed. A toolset of its own would cost every step of every run several tasks."""

    limits: ToolOutputLimits

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        if not self.limits._is_needed(ctx):
            return tools
        offer = self.limits._offer(metadata={"bounds": True})
        if theirs := tools.get(name := offer.definition.name):  # the notes name ours, so the other makes way
            tools = tools | {_OTHER: replace(theirs, tool_def=replace(theirs.tool_def, name=_OTHER))}
        ours = ToolsetTool(
            toolset=self, tool_def=offer.definition, max_retries=ctx.max_retries, args_validator=offer.validator
        )
        return tools | {name: ours}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if tool.toolset is self:
            return await self.limits.read_output(ctx, **tool_args)
        return await self.wrapped.call_tool("read_output" if name == _OTHER else name, tool_args, ctx, tool)


def _stored(key: str) -> str:
    """Version 0.1.0 stored a conversation with its results cut, and kept the whole of each in a file."""
    if ID.fullmatch(key):
        with suppress(OSError):
            return (current().state_dir() / "outputs" / f"{key}.txt").read_bytes().decode(errors="replace")
    raise ToolFailed("No result has that id in this conversation. Call the tool again.")
