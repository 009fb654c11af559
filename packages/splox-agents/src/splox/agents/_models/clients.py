"""Spare each step of a turn the work that the providers' clients would repeat."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast

from pydantic_ai import ModelSettings, ToolDefinition
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_core import to_json


def tuned(model: Model, settings: ModelSettings) -> Model:
    """Return a model that has just been made, with these settings. Its client, which must be its own, is changed."""
    kinds = {kind.__name__ for kind in type(model).__mro__}  # by name, since importing another provider takes seconds
    if settings:
        kind: Callable[..., Model] = type(model)  # only its constructor takes settings
        model = kind(model.model_name, provider=model.provider, settings=settings)
    if name := next((name for name in _TUNINGS if name in kinds), None):
        _keep_copy(cast(Any, model).client, _TUNINGS[name])
        _keep_schemas(model)
    return model


def _keep_schemas(model: Model) -> None:
    """Pydantic AI rewrites each tool's schema for the provider at each request. Do it once, until the tool changes."""
    customize = model.customize_request_parameters
    known: dict[str, tuple[object, ToolDefinition]] = {}

    def customized(parameters: ModelRequestParameters) -> ModelRequestParameters:
        tools = [rewritten(tool) for tool in parameters.function_tools]
        return replace(customize(replace(parameters, function_tools=[])), function_tools=tools)

    def rewritten(tool: ToolDefinition) -> ToolDefinition:
        given = dict(vars(tool)), to_json(tool.parameters_json_schema, fallback=str)  # a hook may edit it in place
        if not (last := known.get(tool.name)) or last[0] != given:
            last = known[tool.name] = given, customize(ModelRequestParameters(function_tools=[tool])).function_tools[0]
        return last[1]

    vars(model)["customize_request_parameters"] = customized


def _keep_copy(client: Any, tune: Callable[[Any], None]) -> None:
    """Gateway turns the client's own retries off, for which Pydantic AI copies the client at each request."""
    copy = client.with_options
    last: tuple[object, Any] = None, None

    def with_options(**options: Any) -> Any:
        nonlocal last
        if options != last[0]:
            tune(made := copy(**options))
            last = options, made
        return last[1]

    client.with_options = with_options


def _skip_conversion(resource: Any, field: str) -> None:
    """Send the conversation and the tools, which are JSON already, in `extra_body`.

    OpenAI's client would walk all of them by their types at each step, which takes a fifth of a turn's time.
    """
    create = resource.create

    def sent(**request: Any) -> Any:
        lists = {name: request[name] for name in (field, "tools") if isinstance(request.get(name), list)}
        return create(
            **request | {name: [] for name in lists} | {"extra_body": lists | (request.get("extra_body") or {})}
        )

    resource.create = sent


_TUNINGS: Mapping[str, Callable[[Any], None]] = {
    "OpenAIChatModel": lambda client: _skip_conversion(client.chat.completions, "messages"),
    "OpenAIResponsesModel": lambda client: _skip_conversion(client.responses, "input"),
    "AnthropicModel": lambda client: None,  # its conversion also encodes images
}
