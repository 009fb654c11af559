"""Print a run as it happens."""

import io
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, cast

from pydantic_ai import ModelMessage, ModelSettings, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    AgentStreamEvent,
    FunctionToolCallEvent,
    FunctionToolResultEvent,
    ModelResponseRejectedEvent,
)
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestContext,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel

from .._hosting.printer import Printer
from .._run.context import run_stack
from .._run.streams import read_answer
from .._run.tool_calls import result_text

# The run sees no event before the last, so this limit passes it under another name, and `read_answer` keeps it.
_TIMEOUT, _HIDDEN_TIMEOUT = "first_event_timeout", "splox_first_event_timeout"


@dataclass(eq=False)
class Display(Printer, AbstractCapability[Any]):
    def conclude_with_data(self, text: str) -> None:
        """Print an answer that is JSON."""
        self.conclude(text)

    def get_wrapper_model(self, model: Model) -> Model:
        is_delegate = len(run_stack()) != 1  # whose answer is shown only as a tool's result
        return _Previewed(model, Printer(_stdout=io.StringIO()) if is_delegate else self)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        settings = _renamed(request_context.model_settings, _TIMEOUT, _HIDDEN_TIMEOUT)
        return replace(request_context, model_settings=settings)

    async def on_event(self, ctx: RunContext[Any], *, event: AgentStreamEvent) -> None:
        depth = len(run_stack()) - 1
        match event:
            case ModelResponseRejectedEvent() if not depth:
                self.withdraw("(The answer was refused.)")
            case FunctionToolCallEvent(part=call):
                self.called(depth, call.tool_name, json.dumps(call.args_as_dict(), ensure_ascii=False))
            case FunctionToolResultEvent(part=result):
                self.returned(depth, result_text(result), failed=result.outcome != "success")


class _Previewed(WrapperModel):
    """Prints an answer as it comes, and hands it to the run once it is whole. Only then can a broken one be retried."""

    def __init__(self, wrapped: Model, printer: Printer) -> None:
        super().__init__(wrapped)
        self._printer = printer

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        printer, parameters = self._printer, model_request_parameters
        settings = _renamed(model_settings, _HIDDEN_TIMEOUT, _TIMEOUT)
        printer.withdraw()  # what is left of an attempt that timed out
        try:
            response = await read_answer(
                self.wrapped, messages, settings, parameters, run_context, on_text=printer.write
            )
        except Exception:
            printer.withdraw("(The answer broke off.)")
            raise
        printer.break_line()
        yield CompletedStreamedResponse(response, model_request_parameters=parameters, replay_events=True)


def _renamed(settings: ModelSettings | None, old: str, new: str) -> ModelSettings:
    return cast(ModelSettings, {new if key == old else key: value for key, value in (settings or {}).items()})
