"""Google's Gemini API."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from .base import Call, Json, Reply, Request, Result, Unfinished, Wire
from .content import last_said, refers_elsewhere

_MODEL = r"/v1beta/models/(\w[\w.-]*)"
_FILTERS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")


class GenerateContent(Wire):
    path = f"{_MODEL}:(generateContent|streamGenerateContent)"
    counting = f"{_MODEL}:countTokens"

    def request(self, path: str, body: Json) -> Request:
        ((model, method),) = re.findall(self.path, path)
        contents, tools = body["contents"], body.get("tools") or []
        latest = [*takewhile(lambda one: one.get("role") != "model", reversed(contents))][::-1]
        results = [
            _result(part["functionResponse"]) for one in latest for part in one["parts"] if "functionResponse" in part
        ]
        names = [one["name"] for tool in tools for one in tool.get("functionDeclarations", ())]
        reaches_out = any(tool.keys() - {"functionDeclarations"} for tool in tools) or refers_elsewhere(body)
        return Request(model, method.startswith("stream"), names, results, last_said(contents, "parts"), reaches_out)

    def reply(self, whole: Json) -> Reply:
        candidate, parts = _candidate(whole), list[str | Call]()
        for part in _parts(candidate):
            if call := part.get("functionCall"):
                parts.append(Call(call.get("id"), call["name"], call.get("args") or {}))
            elif "text" in part:
                parts.append(part["text"])
        reason = candidate.get("finishReason")
        return Reply(parts, whole.get("modelVersion"), reason == "MAX_TOKENS", reason in _FILTERS or _blocked(whole))

    def assemble(self, events: Iterable[Json]) -> Json:
        whole: Json = {}
        parts: list[Json] = []
        reason = None
        for event in events:
            whole, reason = whole | event, _candidate(event).get("finishReason") or reason
            for part in _parts(_candidate(event)):
                if "functionCall" in part:
                    parts.append({"functionCall": part["functionCall"]})
                elif parts and "text" in parts[-1]:
                    parts[-1]["text"] += part.get("text", "")
                elif part.get("text"):
                    parts.append({"text": part["text"]})
        if reason is None and not _blocked(whole):
            raise Unfinished
        return whole | {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}]}

    def events(self, whole: Json) -> Iterator[Json]:
        yield whole


def _result(answer: Json) -> Result:
    response = answer["response"]
    said = next((response[key] for key in ("error", "output", "content") if key in response), response)
    text = said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
    return Result(answer.get("id"), text, "error" in response, answer["name"])


def _candidate(response: Json) -> Json:
    return next(iter(response.get("candidates") or ()), {})


def _parts(candidate: Json) -> list[Json]:
    return [part for part in candidate.get("content", {}).get("parts", ()) if not part.get("thought")]


def _blocked(whole: Json) -> bool:
    return "blockReason" in whole.get("promptFeedback", {})
