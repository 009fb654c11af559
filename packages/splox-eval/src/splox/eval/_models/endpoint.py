"""A provider's endpoint, to which a relay passes a client's requests on. Only this has the key."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import httpx2
from pydantic_ai import ModelHTTPError, ModelResponse, RequestUsage
from pydantic_ai import exceptions as faults

from splox import guard
from splox.capabilities import Gateway
from splox.machine import InputError

from .wires.anthropic import Messages
from .wires.base import Json, Request, Unfinished, Wire
from .wires.chat import ChatCompletions
from .wires.google import GenerateContent
from .wires.responses import Responses

KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")
FIRST_WAIT_SECONDS = 0.5
HEARTBEAT_SECONDS = 5

_NOT_PASSED_ON = re.compile("host|connection|keep-alive|te|upgrade|proxy-.*|.*-encoding|content-length")
_SHORTEST_KEY = 12  # a shorter one is a placeholder such as "none", which any reply may well contain


@dataclass(frozen=True)
class Provider:
    name: str
    wire: Wire
    url_variable: str
    url: str
    keys: Mapping[str, str]
    """The variables that may hold the key, each with the header that takes it."""


_OPENAI = ("OPENAI_BASE_URL", "https://api.openai.com/v1", {"OPENAI_API_KEY": "authorization"})
PROVIDERS = {
    "anthropic": Provider(
        "anthropic",
        Messages(),
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        {"ANTHROPIC_AUTH_TOKEN": "authorization", "ANTHROPIC_API_KEY": "x-api-key"},
    ),
    "openai": Provider("openai", Responses(), *_OPENAI),
    "openai-responses": Provider("openai", Responses(), *_OPENAI),
    "openai-chat": Provider("openai", ChatCompletions(), *_OPENAI),
    "google": Provider(
        "google",
        GenerateContent(),
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        dict.fromkeys(["GEMINI_API_KEY", "GOOGLE_API_KEY"], "x-goog-api-key"),
    ),
}
"""By the prefix of a model's name."""


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    url: str
    key_variable: str
    key_header: str
    key: str = field(repr=False)

    @classmethod
    def find(
        cls, provider: Provider, environ: Mapping[str, str], client: str, own_keys: Sequence[str] = ()
    ) -> "Endpoint":
        """Read the usual variables. `own_keys` are further ones of this client, with a bearer token."""
        headers = {**provider.keys, **dict.fromkeys(own_keys, "authorization")}
        if (variable := next((name for name in headers if environ.get(name)), None)) is None:
            raise InputError(
                f"{client} is not signed in: set {' or '.join(headers)}. A login that it has stored is not used, as "
                "nothing of your own set-up enters a run."
            )
        if not re.fullmatch("[!-~]+", key := environ[variable]):
            raise InputError(f"{variable} holds a character that is no part of a key. Set it again.")
        url = environ.get(provider.url_variable) or provider.url
        if not _is_address(url):
            raise InputError(f"{provider.url_variable} is not a URL such as {provider.url}, or has a stray character.")
        guard.remember_secret(key)
        return cls(provider, url.rstrip("/"), variable, headers[variable], key)

    async def ask(
        self,
        http: httpx2.AsyncClient,
        target: str,
        headers: Mapping[str, str],
        body: bytes,
        request: Request,
        on_life: Callable[[], Awaitable[None]],
        on_fault: Callable[[faults.ModelAPIError], None],
    ) -> tuple[bytes, Json]:
        """Return the reply as it came, and assembled. Faults are retried as for our own agent, and then raised.

        `on_life` is called every few seconds while a stream comes in.
        """
        wire, attempt = self.provider.wire, 0
        while True:
            try:
                reply = await self._post(http, target, headers, body, request.model, on_life)
                try:
                    whole = wire.read_stream(reply) if request.streams else json.loads(reply)
                    wire.reply(whole)
                except (Unfinished, LookupError, TypeError, ValueError, AttributeError) as error:
                    said = error.args[0] if isinstance(error, Unfinished) and error.args else None
                    raise faults.ModelConnectionError(request.model, "no whole reply", body=said) from None
                return reply, whole
            except faults.ModelAPIError as fault:
                on_fault(fault)
                wait = FIRST_WAIT_SECONDS * 2**attempt if fault.retry_after is None else fault.retry_after
                is_final = isinstance(fault, faults.ModelRequestRejectedError) or attempt == Gateway.retries
                if is_final or wait > Gateway.max_wait:
                    raise
            attempt += 1
            await asyncio.sleep(wait)

    async def _post(
        self,
        http: httpx2.AsyncClient,
        target: str,
        headers: Mapping[str, str],
        body: bytes,
        model: str,
        on_life: Callable[[], Awaitable[None]],
    ) -> bytes:
        """Send one request. `target` is its path and query. Raises `ModelAPIError`."""
        sent = {
            key: value for key, value in headers.items() if not (key in KEY_HEADERS or _NOT_PASSED_ON.fullmatch(key))
        }
        sent[self.key_header] = f"Bearer {self.key}" if self.key_header == "authorization" else self.key
        chunks, next_beat = [], 0.0
        try:
            async with http.stream("POST", self.url + target, headers=sent, content=body) as response:
                async for chunk in response.aiter_bytes():
                    chunks.append(chunk)
                    if response.is_success and time.monotonic() >= next_beat:
                        next_beat = time.monotonic() + HEARTBEAT_SECONDS
                        await on_life()
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            message = f"{urlsplit(self.url).netloc.rpartition('@')[2]}: {error or 'no answer'}"
            raise faults.ModelConnectionError(model, message, phase="connect") from None
        except httpx2.RequestError as error:
            raise faults.ModelConnectionError(model, str(error) or type(error).__name__) from None
        reply = b"".join(chunks)
        if len(self.key) >= _SHORTEST_KEY:  # an error may quote it
            reply = reply.replace(self.key.encode(), b"[key]")
        if not response.is_success:
            raise _http_error(response, reply, model)
        return reply


def _is_address(text: str) -> bool:
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL:
        return False
    return text.isprintable() and url.scheme in ("http", "https") and bool(url.host)


def _http_error(response: httpx2.Response, reply: bytes, model: str) -> ModelHTTPError:
    status, body = response.status_code, reply.decode(errors="replace")
    with suppress(ValueError):
        body = json.loads(body)
    category: type[faults.ModelRateLimitError | faults.ModelServerError | faults.ModelRequestRejectedError]
    match status, body:
        case (401 | 403, _) | (400, {"error": {"details": [{"reason": "API_KEY_INVALID"}, *_]}}):
            category = faults.ModelAuthenticationError
        case 404, _:
            category = faults.ModelNotFoundError
        case 429, _:
            category = faults.ModelRateLimitError
        case _:
            category = faults.ModelServerError if status >= 500 or status == 408 else faults.ModelRequestRejectedError
    return ModelHTTPError.for_category(
        category, status_code=status, model_name=model, body=body, headers=dict(response.headers)
    )


def as_counted(provider: Provider, whole: Json, model: str) -> ModelResponse:
    """A reply's usage and model, for a meter."""
    usage = RequestUsage()
    if whole.get("usage") or whole.get("usageMetadata"):
        name, flavor, named = provider.name, provider.wire.flavor, {"model": model, "modelVersion": model, **whole}
        usage = RequestUsage.extract(named, provider=name, provider_url="", provider_fallback=name, api_flavor=flavor)
    return ModelResponse([], usage=usage, model_name=model, provider_name=provider.name)
