"""Turn a model's name into a Pydantic AI model: at its provider, behind the platform, or on this machine."""

import inspect
import json
import os
import re
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any
from urllib.parse import urlsplit

from pydantic_ai import UserError
from pydantic_ai.models import Model, infer_model, known_model_names
from pydantic_ai.providers import Provider, infer_provider_class

from agent_plugins.documents import did_you_mean
from splox.machine import InputError, current, importing, require_usable_proxy

from .clients import tuned
from .default import DEFAULT, LOCAL, default_model, is_local
from .local.download import model_file
from .local.server import local_model
from .relayed import RelayedModel
from .settings import unstored

PROVIDER_APIS = "SPLOX_PROVIDER_APIS"
"""A turn's variable: the API of each of the platform's providers, in JSON. An operator can give one any name."""


def resolve_model(name: str = DEFAULT, *, allow_local: bool = False) -> Model:
    """Return the model for `splox:default`, `local`, `local:<GGUF>` or any `provider:model` that Pydantic AI knows.

    When nothing is set, `splox:default` is the small local model with `allow_local`, and an error without.
    Raises `InputError` for an unknown provider, or a missing or malformed key.
    """
    machine = current()
    name, origin = name.strip(), ""
    if machine.is_relayed:
        return RelayedModel(name, machine, allow_local=allow_local)
    if name == DEFAULT:
        name, reason, asked_for = default_model(machine)
        origin = f" ({reason})"
        if not (asked_for or allow_local):
            raise InputError(
                "No model is set. Set SPLOX_MODEL, or ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY; "
                "or ask for the small local one with `--model local`."
            )
    if is_local(name):
        return local_model(name.partition(":")[2], machine)
    with _blamed_on(name + origin), importing():
        provider, _, model = name.partition(":")
        route = provider.removesuffix("-chat").removesuffix("-responses")
        api = json.loads(machine.environ.get(PROVIDER_APIS, "{}")).get(provider) if machine.api_url else None
        if api and not _has_client_for(provider, api):
            name, route = f"{'openai-chat' if api == 'openai' else api}:{model}", provider
        _check_provider(name)
        gateway = machine.api_url and f"{machine.api_url}/v1/llm/{route}"
        # A client takes tens of milliseconds to make. It serves one thread's loop, with the keys that it was made with.
        return _remote_model(name, gateway, machine.grant, (threading.get_ident(), tuple(os.environ.items())))


def _has_client_for(provider: str, api: str) -> bool:
    """Whether Pydantic AI knows a provider of this name, with a client that speaks `api`."""
    try:
        parameters = inspect.signature(infer_provider_class(provider)).parameters
    except (ValueError, ImportError):
        return False
    return provider == api or (api == "openai" and "openai_client" in parameters)


def checked_name(name: str) -> str | None:
    """A model's name as it can be kept for later and for any folder, without touching the model."""
    name = name.strip()
    if name == DEFAULT:
        return None
    if is_local(name):
        source = name.partition(":")[2]
        return f"{LOCAL}:{path}" if source and (path := model_file(source, current())) else name
    with _blamed_on(name):
        _check_provider(name)
    return name


@contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except (UserError, ValueError, ImportError) as error:
        cause = " ".join(str(error).split()).partition(" To try Pydantic AI")[0]
        cause = re.sub(r" or pass it via `[^`]*`", "", cause)  # advice for those who make the provider themselves
        raise InputError(f"The model {name or repr(name)} cannot be used. {cause}") from error


def _check_provider(name: str) -> None:
    if name == "test":  # Pydantic AI's canned model
        return
    provider, _, model = name.partition(":")
    if not model:
        raise ValueError("A model is named `provider:model`, or `local`.")
    if provider == DEFAULT.partition(":")[0]:
        raise ValueError(f"Did you mean {DEFAULT!r}?")
    try:
        infer_provider_class(provider)
    except ValueError:
        known = {LOCAL, *(one.partition(":")[0] for one in known_model_names())}
        raise ValueError(f"There is no provider {provider!r}. {did_you_mean(provider, known)}") from None


@lru_cache(maxsize=64)
def _remote_model(name: str, gateway: str | None, grant: str | None, _valid_for: Hashable) -> Model:
    require_usable_proxy()
    if gateway is None:
        if ":" in name:
            _check_variables(name.partition(":")[0])
        model = infer_model(name)
    elif grant is None:
        raise ValueError("SPLOX_API_URL is set, but SPLOX_GRANT is not. Unset it to reach the provider directly.")
    else:
        model = infer_model(name, partial(_through_platform, gateway, grant))
    return tuned(model, unstored(name))


def _check_variables(provider: str) -> None:
    """A client reports what a paste or a CRLF file left in a key or an address as a lost connection, or crashes.

    It reads the variables of the process, whatever machine is bound.
    """
    for variable in infer_provider_class(provider).credential_env_vars:
        if stray := re.search(r"[^ -~]|^ | $", os.environ.get(variable, "")):
            raise ValueError(f"{variable} holds the character {stray[0]!r}, which is no part of a key. Set it again.")
    prefix = f"{provider.partition('-')[0].upper()}_"
    for variable, value in os.environ.items():
        if variable.startswith(prefix) and variable.endswith("_BASE_URL") and value and not _is_address(value):
            raise ValueError(f"{variable} is not a URL such as http://localhost:8000/v1, or has a stray character.")


def _is_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        return text.isprintable() and url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _through_platform(base_url: str, grant: str, provider: str) -> Provider[Any]:
    """The provider's own client, aimed at the platform's gateway, with the turn's grant for a key."""
    kind: Callable[..., Provider[Any]] = infer_provider_class(provider)
    parameters = inspect.signature(kind).parameters
    if "base_url" in parameters:
        return kind(base_url=base_url, api_key=grant)
    if "openai_client" in parameters:
        from openai import AsyncOpenAI

        return kind(openai_client=AsyncOpenAI(base_url=base_url, api_key=grant))
    raise ValueError(f"The provider {provider} cannot be reached through the platform.")
