"""OpenAI's Responses API."""

from collections.abc import Iterable, Iterator

from .base import Call, Json, Reply, Request, Result, Unfinished, Wire
from .content import arguments_in, last_said, refers_elsewhere, texts_in

_CLIENTS_TOOLS = {"function", "custom", "namespace", "tool_search"}
_KEPT = ("id", "object", "created_at", "model", "status", "incomplete_details", "service_tier", "usage")


class Responses(Wire):
    """A tool in a namespace is named `NAMESPACE.NAME`."""

    path = "/responses"
    flavor = "responses"

    def request(self, path: str, body: Json) -> Request:
        items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        tools = [tool for holder in (body, *items) for tool in holder.get("tools") or ()]
        results = [
            Result(item["call_id"], "\n".join(texts_in(item["output"])))
            for item in items
            if item.get("type") in ("function_call_output", "custom_tool_call_output")
        ]
        names = [
            _name(tool["name"] if "tools" in tool else None, one["name"])
            for tool in tools
            for one in tool.get("tools", [tool])
            if "name" in one
        ]
        kinds = {one["type"] for tool in tools for one in (tool, *tool.get("tools", ()))}
        reaches_out = not kinds <= _CLIENTS_TOOLS or refers_elsewhere(body)
        return Request(body["model"], bool(body.get("stream")), names, results, last_said(items), reaches_out)

    def reply(self, whole: Json) -> Reply:
        parts: list[str | Call] = []
        for item in whole["output"]:
            match item:
                case {"type": "message"}:
                    parts += texts_in(item["content"])
                case {"type": "function_call", "arguments": text} | {"type": "custom_tool_call", "input": text}:
                    parts.append(Call(item["call_id"], _name(item.get("namespace"), item["name"]), arguments_in(text)))
        reason = (whole.get("incomplete_details") or {}).get("reason")
        return Reply(parts, whole.get("model"), reason == "max_output_tokens", reason == "content_filter")

    def assemble(self, events: Iterable[Json]) -> Json:
        items = []
        for event in events:
            match event:
                case {"type": "response.output_item.done", "item": item} if item["type"] != "reasoning":
                    items.append(item)
                case {"type": "response.completed" | "response.incomplete", "response": response}:
                    return {key: response[key] for key in _KEPT if key in response} | {"output": items}
                case {"type": "response.failed"}:
                    raise Unfinished(event["response"])
        raise Unfinished

    def events(self, whole: Json) -> Iterator[Json]:
        yield {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}}
        for index, item in enumerate(whole["output"]):
            empty: Json = {"content": []} if item["type"] == "message" else {}
            yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
            for number, text in enumerate(texts_in(item["content"]) if empty else ()):
                place = {"item_id": item.get("id"), "output_index": index, "content_index": number}
                yield {"type": "response.output_text.delta", **place, "delta": text}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": f"response.{whole.get('status') or 'completed'}", "response": whole}


def _name(namespace: str | None, name: str) -> str:
    return name if namespace in (None, "functions") else f"{namespace}.{name}"
