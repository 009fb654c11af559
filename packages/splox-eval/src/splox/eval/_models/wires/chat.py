"""OpenAI's Chat Completions API, which many other servers speak too."""

from collections.abc import Iterable, Iterator

from .base import Call, Json, Reply, Request, Result, Unfinished, Wire
from .content import arguments_in, last_said, refers_elsewhere, texts_in


class ChatCompletions(Wire):
    path = "/chat/completions"
    flavor = "chat"

    def request(self, path: str, body: Json) -> Request:
        messages, names = body["messages"], [tool["function"]["name"] for tool in body.get("tools") or ()]
        results = [
            Result(one["tool_call_id"], "\n".join(texts_in(one["content"])))
            for one in messages
            if one["role"] == "tool"
        ]
        streams, reaches_out = bool(body.get("stream")), refers_elsewhere(body)
        return Request(body["model"], streams, names, results, last_said(messages), reaches_out)

    def reply(self, whole: Json) -> Reply:
        message, reason = (choice := whole["choices"][0])["message"], choice.get("finish_reason")
        calls = [
            Call(call.get("id"), call["function"]["name"], arguments_in(call["function"]["arguments"]))
            for call in message.get("tool_calls") or ()
        ]
        parts: list[str | Call] = [*texts_in(message.get("content")), *calls]
        return Reply(parts, whole.get("model"), reason == "length", reason == "content_filter")

    def assemble(self, events: Iterable[Json]) -> Json:
        whole: Json = {}
        calls: dict[int, Json] = {}
        text, reason = "", None
        for event in events:
            whole |= {key: event[key] for key in ("id", "created", "model", "usage") if event.get(key)}
            for choice in event.get("choices") or ():
                delta, reason = choice.get("delta") or {}, choice.get("finish_reason") or reason
                text += delta.get("content") or ""
                for piece in delta.get("tool_calls") or ():
                    new = {"id": piece.get("id"), "type": "function", "function": {"name": "", "arguments": ""}}
                    function = calls.setdefault(piece.get("index", len(calls)), new)["function"]
                    function["name"] = function["name"] or piece["function"].get("name")
                    function["arguments"] += piece["function"].get("arguments") or ""
        if reason is None:
            raise Unfinished
        message = {"role": "assistant", "content": text, "tool_calls": [*calls.values()]}
        return whole | {"choices": [{"index": 0, "message": message, "finish_reason": reason}]}

    def events(self, whole: Json) -> Iterator[Json]:
        message, reason = (choice := whole["choices"][0])["message"], choice["finish_reason"]
        calls = [{"index": index, **call} for index, call in enumerate(message["tool_calls"])]
        yield whole | {"choices": [{"index": 0, "delta": message | {"tool_calls": calls}, "finish_reason": reason}]}
