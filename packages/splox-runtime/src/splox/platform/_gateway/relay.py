"""The route: check the budget, pass the request on, pass the reply back, and record what it cost."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlencode

import httpx2
from fastapi import APIRouter, FastAPI, Request
from starlette.background import BackgroundTask
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from .._context import Platform, caller_of, platform_of
from .._database import Transaction
from .._errors import Problem, no_answer
from .._settings import Provider
from .._store import usage
from .._store.credentials import Caller
from . import apis
from .meter import Meter, has_price

_PASSED_ON = frozenset({"accept", "anthropic-beta", "anthropic-version", "openai-beta", "user-agent"})
_PASSED_BACK = ("content-type", "request-id", "retry-after", "retry-after-ms", "x-request-id", "x-should-retry")
_SHORTEST_KEY = 12  # a shorter one is a placeholder such as "none", which any error may well contain


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    # Loading the prices takes most of a second, for which the first bill would hold its transaction open.
    if provider := next(iter(app.state.platform.settings.providers.values()), None):
        asyncio.get_running_loop().run_in_executor(None, has_price, provider, "")
    yield


router = APIRouter(tags=["gateway"], lifespan=_lifespan)


@router.post("/llm/{provider}/{path:path}", response_class=Response, operation_id="call_model")
@router.get("/llm/{provider}/{path:path}", response_class=Response, operation_id="list_provider_models")
async def relay(provider: str, path: str, request: Request) -> Response:
    """The provider's own API. Give its SDK `/v1/llm/{provider}` as base URL, and a token or a grant as key.

    Besides the list of models, it serves:

    - `openai`: `chat/completions`, `completions`, `embeddings`, and `responses` with `compact` and `input_tokens`, but
      without `background`, `previous_response_id`, `conversation` or item references.
    - `anthropic`: `v1/messages`, and its `count_tokens`.
    - `google`: `generateContent`, `streamGenerateContent`, `countTokens`, `embedContent`, `batchEmbedContents`.
    """
    here, caller = platform_of(request), caller_of(request)
    call = apis.plan(_provider(here, provider), request.method, path, await request.body())
    budgeted = bool(call.flavor) and (caller.budget_usd is not None or caller.budget_tokens is not None)
    if budgeted:
        await here.database.read(_check_budget, caller, call)
    try:
        reply = await here.http.send(_upstream(call, request), stream=True)
        headers = {name: reply.headers[name] for name in _PASSED_BACK if name in reply.headers}
        if reply.is_success and call.flavor and headers.get("content-type", "").startswith("text/event-stream"):
            return _Stream(reply, headers, _Bill(here, caller, call), call.provider)
        try:
            body = await reply.aread()
        finally:
            await reply.aclose()
    except httpx2.RequestError as error:
        raise no_answer(provider, error) from None

    if reply.status_code == 401:  # the provider's own words would quote a part of the key
        raise Problem(401, f"{provider} refused the platform's key. The operator must set another.")
    body = _without_key(body, call.provider)
    if not reply.is_success or not call.flavor:
        return Response(body, reply.status_code, headers)
    bill = _Bill(here, caller, call)
    bill.meter.read_whole(body)
    if budgeted:  # or the caller's next request could pass the check before this one counts
        await bill.settle()
    return Response(body, reply.status_code, headers, background=BackgroundTask(bill.settle))


def _without_key(reply: bytes, provider: Provider) -> bytes:
    """An error may quote the key, whole or with stars in the middle, and may come under the status 200."""
    key = (provider.key or "").encode()
    if len(key) < _SHORTEST_KEY or key[:4].partition(b"/")[0] not in reply:
        return reply
    reply = reply.replace(key, b"[key]").replace(key.replace(b"/", b"\\/"), b"[key]")
    if re.search(rb'"error" ?: ?[{"]|"type" ?: ?"error"', reply):
        return re.sub(re.escape(key[:4]) + rb"[\w-]{0,200}\*{3,}[\w-]*", b"[key]", reply)
    return reply


def _provider(here: Platform, name: str) -> Provider:
    if provider := here.settings.providers.get(name):
        return provider
    known = ", ".join(here.settings.providers) or "none"
    fix = "Its operator adds others under `providers` in platform.yaml."
    raise Problem(404, f"The platform has no key for the provider {name[:50]!r}. It has: {known}. {fix}")


def _check_budget(db: Transaction, caller: Caller, call: apis.Call) -> None:
    usage.check_budget(db, caller)
    if caller.budget_usd is not None and not has_price(call.provider, call.model):
        raise Problem(
            402,
            f"{call.model} has no known price, so it cannot count against a budget in dollars. Pick another model, "
            f"or have the operator add it to `providers.{call.provider.name}.prices`.",
        )


def _upstream(call: apis.Call, request: Request) -> httpx2.Request:
    headers = [(name, value) for name, value in request.headers.raw if name.decode("latin-1") in _PASSED_ON]
    ours = {"content-type": "application/json", "accept-encoding": "identity", **apis.key_header(call.provider)}
    headers += [(name.encode(), value.encode()) for name, value in ours.items()]
    query = urlencode([(name, value) for name, value in request.query_params.multi_items() if name != "key"])
    url = f"{call.provider.base_url}/{call.path}{'?' if query else ''}{query}"
    return httpx2.Request(request.method, url, headers=headers, content=call.body)


class _Bill:
    def __init__(self, here: Platform, caller: Caller, call: apis.Call) -> None:
        self.meter = Meter(call)
        self._database = here.database
        self._caller = caller
        self._settled = False

    async def settle(self) -> None:
        if not self._settled:
            self._settled = True
            await self._database.write(self._record)

    def _record(self, db: Transaction) -> None:
        for charge in self.meter.charges():
            usage.record(db, self._caller, charge)


class _Stream(StreamingResponse):
    def __init__(self, reply: httpx2.Response, headers: dict[str, str], bill: _Bill, provider: Provider) -> None:
        self._provider = provider
        self._reply = reply
        self._bill = bill
        super().__init__(self._events(), reply.status_code, {**headers, "x-accel-buffering": "no"})

    async def _events(self) -> AsyncIterator[bytes]:
        async for chunk in self._reply.aiter_bytes():
            if events := self._bill.meter.read_stream(chunk):
                yield _without_key(events, self._provider)  # whole events, so no key is cut in two
        if rest := self._bill.meter.end_stream():
            yield _without_key(rest, self._provider)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        except httpx2.RequestError:
            pass  # the response stays unfinished, so the client's connection breaks as ours did, and it tries again
        finally:
            await asyncio.gather(self._bill.settle(), self._reply.aclose())
