"""One round of a tool loop with each provider's client library."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..models import ToolSpec

ANTHROPIC_MAX_TOKENS = 4096


@dataclass(frozen=True)
class Conversation:
    client: Any
    model: str
    messages: list[Any]
    system_prompt: str
    specs: Sequence[ToolSpec]
    handle: Callable[[str, Any], dict[str, Any]]

    def split(self) -> tuple[str, list[Any]]:
        """Split the messages into the system prompt, with ours added, and the rest. `messages` is not changed."""
        own = [_text(each["content"]) for each in self.messages if _is_system(each)]
        ours = [] if any(self.system_prompt in text for text in own) else [self.system_prompt]
        return "\n\n".join(filter(None, own + ours)), [each for each in self.messages if not _is_system(each)]


def openai_tools(specs: Sequence[ToolSpec]) -> list[dict[str, Any]]:
    functions = ({"name": s.name, "description": s.description, "parameters": s.input_schema} for s in specs)
    return [{"type": "function", "function": function} for function in functions]


def generic_tools(specs: Sequence[ToolSpec]) -> list[dict[str, Any]]:
    return [asdict(spec) for spec in specs]


def gemini_tools(specs: Sequence[ToolSpec]) -> list[Any]:
    from google.genai import types

    functions = [
        types.FunctionDeclaration(
            name=spec.name, description=spec.description, parameters_json_schema=spec.input_schema
        )
        for spec in specs
    ]
    return [types.Tool(function_declarations=functions)]


def openai_round(conversation: Conversation) -> Any:
    """Return the model's answer, or None after running its tool calls and appending their results."""
    system, said = conversation.split()
    messages = [{"role": "system", "content": system}] * bool(system) + said
    response = conversation.client.chat.completions.create(
        model=conversation.model, messages=messages, tools=openai_tools(conversation.specs)
    )
    if not response.choices:  # how gateways such as OpenRouter report a provider's failure
        raise ValueError(f"The response has no choices: {getattr(response, 'error', None) or 'no cause was given'}")
    message = response.choices[0].message
    if not message.tool_calls:
        return message
    results = [
        (call.id, conversation.handle(call.function.name, call.function.arguments)) for call in message.tool_calls
    ]
    conversation.messages.append(message.model_dump(exclude_none=True) if hasattr(message, "model_dump") else message)
    conversation.messages.extend(
        {"role": "tool", "tool_call_id": id, "content": _json(result)} for id, result in results
    )
    return None


def anthropic_round(conversation: Conversation) -> Any:
    system, said = conversation.split()
    response = conversation.client.messages.create(
        model=conversation.model,
        max_tokens=ANTHROPIC_MAX_TOKENS,
        messages=said,
        tools=generic_tools(conversation.specs),
        **({"system": system} if system else {}),
    )
    calls = [block for block in response.content if block.type == "tool_use"]
    if not calls or response.stop_reason == "max_tokens":  # a call that was cut off must not run
        return response
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": _json(result), "is_error": not result["success"]}
        for call in calls
        for result in [conversation.handle(call.name, call.input)]
    ]
    conversation.messages.extend(
        [{"role": "assistant", "content": response.content}, {"role": "user", "content": results}]
    )
    return None


def gemini_round(conversation: Conversation) -> Any:
    from google.genai import types

    system, said = conversation.split()
    config = types.GenerateContentConfig(
        tools=gemini_tools(conversation.specs),
        system_instruction=system or None,
        automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
    )
    response = conversation.client.models.generate_content(
        model=conversation.model, contents=[*map(_for_gemini, said)], config=config
    )
    if not response.function_calls:
        return response
    results = [
        types.FunctionResponse(id=call.id, name=call.name, response=conversation.handle(call.name, call.args))
        for call in response.function_calls
    ]
    parts = [types.Part(function_response=result) for result in results]
    # The model's turn goes back as it came, since it holds signatures of its thoughts.
    conversation.messages.extend([response.candidates[0].content, types.Content(role="user", parts=parts)])
    return None


ROUNDS: Mapping[str, Callable[[Conversation], Any]] = {
    "openai": openai_round,
    "anthropic": anthropic_round,
    "gemini": gemini_round,
}


def error_code(error: Exception) -> str:
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    if isinstance(error, TimeoutError) or "Timeout" in type(error).__name__ or status in (408, 504):
        return "timeout_error"
    if status in (401, 403) or "API_KEY_INVALID" in _google_reasons(error):
        return "authentication_error"
    return "model_not_found" if status == 404 else "rate_limit_error" if status == 429 else "loop_error"


def _google_reasons(error: Exception) -> list[object]:
    """Gemini refuses a key with HTTP 400. The body is `details` to its own client, and `body` to OpenAI's."""
    match getattr(error, "details", None) or getattr(error, "body", None):
        case {"error": {"details": [*details]}} | [{"error": {"details": [*details]}}] | {"details": [*details]}:
            return [one.get("reason") for one in details if isinstance(one, dict)]
    return []


def _for_gemini(message: Any) -> Any:
    if not isinstance(message, dict) or "parts" in message:
        return message
    role = "model" if message["role"] in ("assistant", "model") else "user"
    return {"role": role, "parts": [{"text": _text(message["content"])}]}


def _is_system(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") == "system"


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


def _json(result: Mapping[str, Any]) -> str:
    return json.dumps(result, ensure_ascii=False, default=str)
