"""Keep secrets out of what is logged, stored, shown and sent to a model."""

import base64
import json
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus, unquote

from agent_plugins.secrets import PRIVATE_KEY, SECRET_WORDS, TOKEN_SHAPES, TOKEN_STARTS

T = TypeVar("T")
Replacements = tuple[tuple[str, str], ...]

MASK = "***"
MAX_TEXT = 500
MAX_ITEMS = 20
MAX_DEPTH = 4

_MIN_SECRET = 4  # masking a shorter value would garble every line, and hide nothing
_MIN_IN_RESULTS = 6  # a shorter one turns up by chance in numbers and in base64
_MIN_DISTINCT = 12  # from here on, not even a part of a value turns up by chance
_MIN_CLOUD_KEY = 32  # a shorter `AWS_*` or the like that is not named as a secret is a region, a profile or a model
_LONGEST_SECRET = 8192
_LONGEST_SHAPE = 256
_SECRET_NAME = re.compile(rf"{SECRET_WORDS}|passw|[_-](?:key|pat|pass)$|^database_url", re.IGNORECASE)
_CLOUD_PREFIXES = ("AWS_", "OPENAI_", "STRIPE_", "GCP_", "AZURE_", "ANTHROPIC_")
_URL_PASSWORD = re.compile(r"://[^\s/:@]{0,200}:([^\s/@]+)@")
# The first group of each is what stays. It is compiled on first use, which most commands never come to.
_SHAPES = (
    r"(?P<advice>splox guard grant [a-z0-9.-]{1,64}(?: --secret [A-Za-z_]\w{0,63}\b)+)"  # which takes a secret's name
    r"|(\b(?i:bearer|basic) )(?![a-z]+\b)[\w.~+/=-]{8,}"
    r"|(://[^\s/:@]{0,200}:)[^\s/@]+(?=@)"
    rf"|(--[\w-]{{0,20}}(?i:{SECRET_WORDS})\w{{0,10}} )[^\s-]\S*"
    rf"""|((?i:{SECRET_WORDS}|[?&]key|[?&]sig)\w{{0,40}}["']?(?:=|: ?)["']?)(?!(?i:bearer|basic) )[^\s"'&]+"""
    rf"|{TOKEN_SHAPES}|({PRIVATE_KEY})[^-]*"
)
# Each of those shapes has one of these, which are much quicker to look for in text that is in lower case.
_MARKERS = re.compile(
    rf"@|bearer |basic |secret|token|pass|credential|authorization|cookie|key|sig|{TOKEN_STARTS.lower()}"
)
# Values that a result may well hold for reasons of its own: a word, a number, a region, a folder, a service's address.
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]*(?:[-.][a-z]+)*(?:-\d)?|\d+")
_PLAIN_PLACE = re.compile(r"(?:~|\.{1,2}|/[a-z]+)(?:/[\w. -]*)*|\w[\w+]*://[\w.:-]*(?:/[a-z_.-]{0,20}\d?)*")

_in_logs: Replacements = ()
_in_results: Replacements = ()
_remembering = threading.Lock()


def remember_secret(value: str, name: str = "") -> None:
    """Mask `value` from now on, in all that this process logs and in what tools give back.

    `name` is what it is stored as. Any setting of a server can be stored, so a folder, or a plain word under a name
    that is no secret's, is masked in logs only: in a result it would be taken out of the person's own data.
    """
    is_setting = name and not _names_secret(name) and _is_plain(value)
    _remember(value, in_results=not is_setting)


def remember_variables(environ: Mapping[str, str]) -> None:
    """Remember the variables that are named or shaped like a secret, and the passwords in any URL."""
    for name, value in environ.items():
        for secret, in_results in _secrets_in(name, value):
            _remember(secret, in_results=in_results)


@lru_cache(maxsize=4096)
def _secrets_in(name: str, value: str) -> list[tuple[str, bool]]:
    found = [*re.findall(TOKEN_SHAPES, value), *_URL_PASSWORD.findall(value)]
    if len(value) >= 2 * _MIN_SECRET and (_names_secret(name) or name == "SPLOX_GRANT"):
        found.append(value)
    return [(each, not _is_plain(each)) for each in found]


def _is_plain(value: str) -> bool:
    """As in POSTGRES_PASSWORD=postgres, and TOKEN_FILE=/run/token."""
    return bool((len(value) < _MIN_DISTINCT and _PLAIN_WORD.fullmatch(value)) or _PLAIN_PLACE.fullmatch(value))


def _remember(value: str, *, in_results: bool) -> None:
    global _in_logs, _in_results
    in_results = in_results and len(value) >= _MIN_IN_RESULTS
    if len(value) < _MIN_SECRET or (value, MASK) in (_in_results if in_results else _in_logs):
        return
    new = set(_replacements(value))
    with _remembering:
        _in_logs = _longest_first({*_in_logs, *new})
        if in_results:
            _in_results = _longest_first({*_in_results, *new})


def _longest_first(replacements: set[tuple[str, str]]) -> Replacements:
    return tuple(sorted(replacements, key=lambda pair: (-len(pair[0]), pair)))


def _replacements(value: str) -> Iterator[tuple[str, str]]:
    """Yield each encoding in which a program may quote a secret, with its replacement."""
    import html

    lines = [line.strip() for line in value.splitlines() if not line.startswith("-----")]
    passwords = [spelled for password in _URL_PASSWORD.findall(value) for spelled in (password, unquote(password))]
    parts = [part for part in (*lines, *passwords) if len(part) >= _MIN_DISTINCT]
    for text in {value, *parts}:
        data, escaped = text.encode(errors="surrogatepass"), json.dumps(text)[1:-1]
        in_json = escaped, escaped.replace("/", r"\/"), json.dumps(text, ensure_ascii=False)[1:-1]
        for spelled in (text, *in_json, quote(data), quote(data, safe=""), quote_plus(data), html.escape(text)):
            yield spelled, MASK
    data = value.encode(errors="surrogatepass")
    for start in range(3 if len(data) >= _MIN_DISTINCT else 0):  # base64 takes three bytes at a time
        middle = data[start : len(data) - (len(data) - start) % 3]
        for encoded in (base64.b64encode(middle), base64.urlsafe_b64encode(middle)):
            yield encoded.decode(), "x" * len(encoded)  # what holds it still decodes


def granted_variables(environ: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    """Return those of the named variables that are set, and mask the secret ones from now on."""
    granted = {name: environ[name] for name in names if name in environ}
    for name in filter(is_secret_variable, granted):
        if _names_secret(name) or len(granted[name]) >= _MIN_CLOUD_KEY:
            _remember(granted[name], in_results=not _is_plain(granted[name]))
    return granted


def is_secret_variable(name: str) -> bool:
    """Return whether a variable's name suggests a secret, as `AWS_*` and `*_TOKEN` do."""
    return name.upper().startswith(_CLOUD_PREFIXES) or _names_secret(name)


@lru_cache(maxsize=4096)
def _names_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def mask_known(text: str) -> str:
    """Return `text` with the remembered secrets masked. Use it for logs and errors."""
    for secret, mask in _in_logs:
        text = text.replace(secret, mask)
    return text


def mask_result(value: T) -> T:
    """Mask the remembered secrets in text, JSON or dataclasses of those, for a model to read.

    A value that holds no secret is returned as the same object.
    """
    return cast(T, _masked_result(value)) if _in_results else value


def _masked_result(value: Any) -> Any:
    if isinstance(value, str):
        if len(value) >= _MIN_IN_RESULTS:
            for secret, mask in _in_results:
                if secret in value:
                    value = value.replace(secret, mask)
        return value
    if isinstance(value, (list, tuple)):
        items = [_masked_result(item) for item in value]
        return items if any(new is not old for new, old in zip(items, value, strict=True)) else value
    if isinstance(value, dict):
        pairs = list(value.items())
        return value if (new := _masked_result(pairs)) is pairs else dict(new)
    if is_dataclass(value) and not isinstance(value, type):
        old = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        changes = {name: new for name, each in old.items() if (new := _masked_result(each)) is not each}
        return replace(value, **changes) if changes else value
    if hasattr(value, "model_dump") and not isinstance(value, type):
        data = value.model_dump()
        return value if (new := _masked_result(data)) is data else new
    return value


def mask_text(text: str, limit: int = MAX_TEXT) -> str:
    """Mask the remembered secrets and anything shaped like one, and cut the text to `limit` characters."""
    if len(text) <= limit and not _MARKERS.search(text.lower()):  # as most are, and each call pays for this
        return mask_known(text)
    # Each cut leaves room for the next step to recognise a secret that starts before the limit.
    known = mask_known(text[: limit + _LONGEST_SECRET])
    head = known[: limit + _LONGEST_SHAPE]
    if _MARKERS.search(head.lower()):
        head = re.sub(_SHAPES, _without_secret, head)
    is_whole = len(head) <= limit and len(known) <= limit + _LONGEST_SHAPE and len(text) <= limit + _LONGEST_SECRET
    return head if is_whole else f"{head[:limit]}... ({len(text):,} characters)"


def _without_secret(match: re.Match[str]) -> str:
    return match["advice"] or (match[match.lastindex] if match.lastindex else "") + MASK


def without_named_secrets(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Mask the arguments that are named like a secret, for the person who must approve the call.

    Masking by shape would let a model hide a command by making it look like a secret.
    """
    return {str(name): MASK if _names_secret(str(name)) else value for name, value in arguments.items()}


def masked(value: Any, depth: int = 0) -> Any:
    """Return a shortened copy of a JSON value with its secrets masked, for the audit log."""
    if isinstance(value, str):
        return mask_text(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if value - value == 0 else str(value)  # JSON has no infinity
    if not isinstance(value, (dict, list, tuple, Mapping)):  # the abstract class last, as it is slow
        return mask_text(str(value))
    if depth >= MAX_DEPTH:
        return "..."
    more = f"{len(value) - MAX_ITEMS:,} more" if len(value) > MAX_ITEMS else None
    if isinstance(value, (list, tuple)):
        return [masked(item, depth + 1) for item in value[:MAX_ITEMS]] + ([f"... {more}"] if more else [])
    short = {}
    for key, item in islice(value.items(), MAX_ITEMS):
        name = mask_text(str(key))
        short[name] = MASK if _names_secret(name) else masked(item, depth + 1)
    return short | {"...": more} if more else short
