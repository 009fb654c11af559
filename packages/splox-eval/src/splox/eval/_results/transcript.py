"""A run as objects for graders, and as the lines of a transcript in Claude Code's shape."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_plugins.documents import DocumentError, parse_json, read_text
from splox.agents.js_regex import encodable

Line = dict[str, Any]

_BLOCK_KEYS = {"text": ["text"], "tool_use": ["id", "name"], "tool_result": ["tool_use_id"]}
"""The blocks that a conversation is rebuilt from. Others, such as thoughts and images, are passed over."""


def compact(value: object) -> str:
    """JSON as JavaScript writes it, which is what the patterns of a suite expect."""
    return encodable(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str))


@dataclass
class ToolCall:
    """One call that the agent, or a delegate of it, made."""

    name: str
    arguments: dict[str, Any]
    result: str | None = None
    """The text that the agent got back. None if the run ended first."""
    failed: bool = False
    _spellings: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict, repr=False)
    """For each name that the tool answers to, the ways in which its input is written under that name."""


@dataclass(frozen=True)
class Run:
    """A finished run, as a grader sees it. Nothing in it says which arm it belongs to."""

    prompt: str
    output: str
    """The agent's last message."""
    tool_calls: Sequence[ToolCall]
    workspace: Path
    files: Sequence[str]
    """The files that the agent created, relative to the workspace."""
    trace: Sequence[Mapping[str, Any]]
    """The messages after the prompt, as the transcript has them."""
    mock_calls: Sequence[Mapping[str, Any]] = ()
    outcome: Mapping[str, Any] | None = None
    """What the case's environment reports of the episode, if it has one."""
    skills: Sequence[str] = ()
    """The skills that the agent loaded, in order, each as `PLUGIN:SKILL`."""


def line(role: str, blocks: Iterable[Mapping[str, Any]]) -> Line:
    return {"type": role, "message": {"role": role, "content": list(blocks)}}


def said(role: str, text: str) -> Line:
    return line(role, [{"type": "text", "text": text}])


def blocks_of(entry: Mapping[str, Any]) -> list[dict[str, Any]]:
    content = entry["message"]["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(content: object) -> str:
    """The text of a tool result, which is a string or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(str(block.get("text", "")) for block in content if isinstance(block, dict))
    return "" if content is None else str(content)


def read_transcript(path: Path) -> list[Line]:
    """The messages of a `.jsonl` transcript, ours or Claude Code's. Its other lines are bookkeeping."""
    messages = []
    for number, text in enumerate(read_text(path).split("\n"), 1):
        if not text.strip():
            continue
        try:
            entry = parse_json(text, path).data
        except DocumentError as error:
            raise DocumentError(path, number, error.message, "Write one JSON object per line.") from None
        message = entry.get("message", entry) if isinstance(entry, dict) else None
        if not isinstance(message, dict) or (role := str(message.get("role")).lower()) not in ("user", "assistant"):
            continue
        if fault := _fault_in(message):
            raise DocumentError(path, number, fault)
        messages.append(line(role, blocks_of({"message": message})))
    if not messages:
        fix = 'Write lines such as {"type": "assistant", "message": {"role": "assistant", "content": "..."}}.'
        raise DocumentError(path, 1, "this transcript has no user or assistant message", fix)
    return messages


def _fault_in(message: Mapping[str, Any]) -> str | None:
    """Return what is wrong with a message, if a part of it would be dropped unnoticed."""
    content = message.get("content")
    if not isinstance(content, str | list) or not all(isinstance(b, dict) for b in blocks_of({"message": message})):
        return "this message's content is neither text nor a list of blocks"
    for block in blocks_of({"message": message}):
        kind = str(block.get("type"))
        if kind not in _BLOCK_KEYS and ("text" in block or kind.lower() in _BLOCK_KEYS):
            return f"a block has the type {kind!r}. Write one of: {', '.join(_BLOCK_KEYS)}"
        for key in _BLOCK_KEYS.get(kind, ()):
            if not isinstance(block.get(key), str):
                return f"a block of type {kind!r} needs a string as its {key!r}"
    return None
