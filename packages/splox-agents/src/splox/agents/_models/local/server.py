"""A GGUF model, served by llama.cpp inside this process."""

import os
import secrets
import threading
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from pydantic_ai.models import Model

from splox.machine import InputError, Machine, SploxError, not_installed

from .download import DEFAULT_REPOSITORY, weights
from .small import SmallModel

CONTEXT_TOKENS = 16_384
REPLY_TOKENS = 2_048  # a small model can repeat itself without end

_starting = threading.Lock()
_found: dict[tuple[str, Path], Path] = {}


@dataclass(frozen=True)
class _Served:
    server: object  # llama.cpp stops when this is collected
    url: str
    key: str
    name: str


def start_local(source: str, machine: Machine) -> _Served | None:
    """Fetch and load `source`, or the default model, once per process. The first time can take minutes."""
    return None if machine.is_relayed else _start(source, machine)  # a script in the shell uses the one outside


def _start(source: str, machine: Machine) -> _Served:
    if not all(find_spec(module) for module in ("xllamacpp", "huggingface_hub", "gguf")):
        missing = not_installed("A local model", "splox-agents[local]")
        raise SploxError(f"{missing}\nFor another model, set SPLOX_MODEL or a provider's key.")

    with _starting:
        key = source, machine.workspace
        if key not in _found:  # finding a repository's file asks the hub
            _found[key] = weights(source, machine)
        return _serve(_found[key])


def local_model(source: str, machine: Machine) -> Model:
    model = _client(_start(source, machine), threading.get_ident())
    return SmallModel(model) if source in ("", DEFAULT_REPOSITORY) else model


@cache
def _serve(path: Path) -> _Served:
    # OpenMP's threads spin while they wait, which makes answers four times slower as soon as a core is busy.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    import xllamacpp  # type: ignore[import-untyped]

    key = secrets.token_urlsafe()  # other users of this host can reach loopback too
    parameters = xllamacpp.CommonParams()
    parameters.model.path = str(path)
    parameters.n_ctx = CONTEXT_TOKENS
    parameters.hostnames = ["127.0.0.1"]
    parameters.api_keys = [key]
    parameters.cache_ram_mib = 512
    parameters.verbosity = 0
    parameters.ui = parameters.warmup = parameters.fit_params = False
    try:
        server = xllamacpp.Server(parameters)
    except RuntimeError as error:
        raise InputError(f"llama.cpp cannot load {path}. Is it a whole GGUF file that fits in memory?") from error
    return _Served(server, f"{server.listening_address}/v1", key, path.stem)


@cache
def _client(served: _Served, _thread: int) -> Model:
    from openai import AsyncOpenAI, DefaultAsyncHttpxClient
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    # No proxy for loopback, and no kept connections: a script may use a new event loop for each run.
    http = DefaultAsyncHttpxClient(trust_env=False, headers={"Connection": "close"})
    client = AsyncOpenAI(base_url=served.url, api_key=served.key, http_client=http)
    profile = OpenAIModelProfile(
        context_window=CONTEXT_TOKENS,
        supports_image_input=False,
        openai_supports_strict_tool_definition=False,
        openai_chat_supports_multiple_system_messages=False,
    )
    return OpenAIChatModel(
        served.name,
        provider=OpenAIProvider(openai_client=client),
        profile=profile,
        settings={"temperature": 0, "max_tokens": REPLY_TOKENS},
    )
