"""Read the parts of a request or a reply that the wire formats write alike."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress

from .base import Json

# Keys without underscores and in lower case, as Google takes two spellings.
_STORED = ("previousresponseid", "conversation", "prompt", "cachedcontent", "container", "fileid")
_ELSEWHERE = (*_STORED, "mcpservers", "websearchoptions")
_FREE_FORM = re.compile("input|args|response|parameters|.*schema|.*metadata")


def refers_elsewhere(value: object) -> bool:
    """Whether a request names a URL or a stored object, outside the schemas, arguments and results of its tools."""
    if isinstance(value, list):
        return any(map(refers_elsewhere, value))
    for key, inner in value.items() if isinstance(value, dict) else ():
        name = key.replace("_", "").lower()
        if name.endswith(("url", "uri")) and isinstance(inner, str) and not inner.startswith("data:"):
            return True
        if (name in _ELSEWHERE and inner not in (None, [])) or (name, inner) == ("type", "item_reference"):
            return True
        if not (isinstance(inner, dict) and _FREE_FORM.fullmatch(name)) and refers_elsewhere(inner):
            return True
    return False


def arguments_in(text: str) -> Json:
    """A model's arguments. Text that is no JSON object goes under `input`."""
    with suppress(ValueError):
        if isinstance(parsed := json.loads(text or "{}"), dict):
            return parsed
    return {"input": text}


def texts_in(content: str | list[Json] | None) -> list[str]:
    return [content] if isinstance(content, str) else [part["text"] for part in content or () if "text" in part]


def last_said(messages: Iterable[Json], key: str = "content") -> str:
    texts = [text for message in messages if message.get("role") == "user" for text in texts_in(message[key])]
    return texts[-1] if texts else ""
