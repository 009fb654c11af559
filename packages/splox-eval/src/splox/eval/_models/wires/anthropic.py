"""Anthropic's Messages API."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from .base import Call, Json, Reply, Request, Result, Unfinished, Wire
from .content import arguments_in, last_said, refers_elsewhere, texts_in


class Messages(Wire):
    path = "/v1/messages"
    counting = "/v1/messages/count_tokens"

    def request(self, path: str, body: Json) -> Request:
        messages, tools = body["messages"], body.get("tools", [])
        blocks = (block for one in messages if isinstance(one["content"], list) for block in one["content"])
        results = [
            Result(block["tool_use_id"], "\n".join(texts_in(block.get("content"))), bool(block.get("is_error")))
            for block in blocks
            if block["type"] == "tool_result"
        ]
        by_provider = any(not (one.get("type") or "custom").startswith(("custom", "tool_search")) for one in tools)
        reaches_out = by_provider or refers_elsewhere(body)
        names = [one["name"] for one in tools if "name" in one]
        return Request(body["model"], bool(body.get("stream")), names, results, last_said(messages), reaches_out)

    def reply(self, whole: Json) -> Reply:
        parts = [
            block["text"] if block["type"] == "text" else Call(block["id"], block["name"], block["input"])
            for block in whole["content"]
            if block["type"] in ("text", "tool_use")
        ]
        reason = whole.get("stop_reason")
        return Reply(parts, whole.get("model"), reason == "max_tokens", reason == "refusal")

    def assemble(self, events: Iterable[Json]) -> Json:
        whole: Json = {}
        blocks: dict[int, Json] = {}
        pieces = defaultdict[int, list[str]](list)
        for event in events:
            match event:
                case {"type": "message_start"}:
                    whole = event["message"]
                case {"type": "content_block_start", "content_block": {"type": "text" | "tool_use"} as block}:
                    blocks[event["index"]] = block
                case {"type": "content_block_delta", "delta": {"text": piece} | {"partial_json": piece}}:
                    pieces[event["index"]].append(piece)
                case {"type": "message_delta"}:
                    counts = {name: count for name, count in event.get("usage", {}).items() if count is not None}
                    whole |= {**event["delta"], "usage": whole.get("usage", {}) | counts}
                case {"type": "message_stop"}:
                    return whole | {"content": [_filled(one, "".join(pieces[index])) for index, one in blocks.items()]}
        raise Unfinished

    def events(self, whole: Json) -> Iterator[Json]:
        yield {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}
        for index, block in enumerate(whole["content"]):
            empty: Json = {"text": ""} if block["type"] == "text" else {"input": {}}
            if "text" in empty:
                delta = {"type": "text_delta", "text": block["text"]}
            else:
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": whole.get("stop_reason")}, "usage": whole["usage"]}
        yield {"type": "message_stop"}


def _filled(block: Json, streamed: str) -> Json:
    if block["type"] == "text":
        return block | {"text": block["text"] + streamed}
    return block | {"input": arguments_in(streamed)} if streamed else block
