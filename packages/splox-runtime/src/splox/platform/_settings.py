"""The operator's settings: the database, the providers and their keys, and the limits."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    HttpUrl,
    NonNegativeFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from agent_plugins.documents import Document, did_you_mean, read_yaml
from splox.machine import InputError, Machine, current, refuse_newer
from splox.runtime.protocol import Build

VERSION = 1

Api = Literal["openai", "anthropic", "google"]

# The variables are those that each provider's own SDK reads: for the key, then for the address.
_KNOWN: dict[Api, tuple[tuple[str, ...], str, str]] = {
    "anthropic": (("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "openai": (("OPENAI_API_KEY",), "OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "google": (
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
    ),
}


def _checked_url(url: str) -> str:
    try:
        return str(HttpUrl(url)).rstrip("/")
    except ValidationError:
        raise ValueError("it must be an http:// or https:// URL") from None


Url = Annotated[str, AfterValidator(_checked_url)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, data: object) -> object:
        """A key is left empty when all that was under it is commented out."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


S = TypeVar("S", bound=Section)


class Price(Section):
    """US dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat


class ProviderConfig(Section):
    api: Api | None = None
    base_url: Url | None = None
    key_variable: str | None = None
    prices: dict[str, Price] = {}


class Limits(Section):
    body_bytes: PositiveInt = 4 * 2**20
    file_bytes: PositiveInt = 10 * 2**20
    file_bytes_per_person: PositiveInt = 2**30
    gateway_body_bytes: PositiveInt = 32 * 2**20
    requests_per_minute: PositiveInt = 6000
    sign_ins_per_minute: PositiveInt = 120
    open_turns_per_chat: PositiveInt = 100
    grant_seconds: PositiveInt = 3600


class Config(Section):
    """The file `platform.yaml`."""

    version: Literal[1] = 1
    url: Url | None = None
    models: list[str] = []
    providers: dict[str, ProviderConfig] = {}
    limits: Limits = Limits()
    repository: str | None = None
    build: Build | None = None


@dataclass(frozen=True)
class Provider:
    name: str
    api: Api
    base_url: str
    key: str | None = field(repr=False)
    prices: dict[str, Price]


@dataclass(frozen=True)
class Settings:
    machine: Machine
    """The platform's own home and environment."""
    database: str = field(repr=False)
    """A `postgresql://` URL, or the path of an SQLite file."""
    config: Config
    providers: dict[str, Provider]
    own_machine: str | None = None
    """The id of the machine that `splox up` runs beside the platform."""


def load_settings(
    machine: Machine | None = None, *, database: str | None = None, config: Path | None = None
) -> Settings:
    """Settings from `platform.yaml` in the machine's home, if there is one, and from its environment."""
    machine = machine or current()
    path = config or machine.home / "platform.yaml"
    document = read_yaml(path) if config or path.exists() else None
    chosen = parsed(document, Config) if document else Config()
    found = (_provider(name, chosen, machine, path) for name in dict.fromkeys([*_KNOWN, *chosen.providers]))
    providers = {provider.name: provider for provider in found if provider}
    if document:
        _check_models(document, chosen.models, providers)
    return Settings(machine, database_of(machine, database), chosen, providers)


def database_of(machine: Machine, named: str | None) -> str:
    """A URL, or the full path of an SQLite file."""
    location = (named or machine.environ.get("SPLOX_PLATFORM_DATABASE", "")).strip().removeprefix("sqlite:///")
    return location if "://" in location else str(machine.path(location or machine.home / "platform.db"))


def parsed(document: Document, shape: type[S]) -> S:
    refuse_newer(document, VERSION)
    try:
        return shape.model_validate(document.data or {})
    except ValidationError as error:
        # A misspelt key is also a missing one, and its spelling is what the operator needs to hear of.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    place = tuple(part for part in fault["loc"] if part != "[key]")
    key = ".".join(map(str, place))
    match fault["type"]:
        case "extra_forbidden":
            hint = did_you_mean(str(place[-1]), _keys(shape)) if place[-1] not in _keys(shape) else ""
            raise document.error(place, f"unknown key `{key}`", hint or "Check its spelling and indentation.")
        case "missing":
            raise document.error(place, f"`{key}` is missing")
        case "string_type" if document.as_written(*place):
            raise document.error(place, f"`{key}` must be text", "Put it in quotes.")
        case "model_type" | "dict_type":
            cause = "it must be a mapping"
        case _:
            cause = fault["msg"].removeprefix("Value error, ")
    raise document.error(place, f"`{key or 'the file'}` is not valid: {cause}")


def _keys(shape: type[Section]) -> set[str]:
    schema = shape.model_json_schema()
    return {key for section in (schema, *schema["$defs"].values()) for key in section["properties"]}


def _check_models(document: Document, models: list[str], providers: dict[str, Provider]) -> None:
    for index, name in enumerate(models):
        provider, _, model = name.partition(":")
        served = provider.removesuffix("-chat").removesuffix("-responses")  # two APIs of one provider
        if provider == "local" or name == "splox:default":
            continue
        if not (provider and model.strip()):
            raise document.error(("models", index), f"`{name}` is not a model's name", "Write `provider:model`.")
        if providers.keys().isdisjoint((provider, served)):
            keys = [variables[0] for known, (variables, *_) in _KNOWN.items() if known == served]
            hint = f"Set {keys[0]}." if keys else did_you_mean(provider, providers) or "Add it under `providers`."
            raise document.error(("models", index), f"the provider of `{name}` is not set up", hint)


def _provider(name: str, config: Config, machine: Machine, path: Path) -> Provider | None:
    entry = config.providers.get(name, ProviderConfig())
    api: Api = next((known for known in _KNOWN if known == name), "openai")
    key_variables, url_variable, default_url = _KNOWN[api] if api == name else ((), "", "")
    if entry.key_variable:
        key_variables = (entry.key_variable,)
    key = next(filter(None, (machine.environ.get(variable, "").strip() for variable in key_variables)), None)
    if entry.key_variable and not key:
        raise InputError(f"{path}: the key of the provider {name} is to be in {entry.key_variable}, which is not set.")
    if key and not (key.isascii() and key.isprintable()):
        raise InputError(f"{' or '.join(key_variables)} holds a character that no key has. Copy the key again.")
    base_url = entry.base_url or machine.environ.get(url_variable, "").strip()
    if not base_url and not default_url:
        raise InputError(f"{path}: the provider {name} needs a `base_url`.")
    if not key and not base_url:
        return None
    try:
        return Provider(name, entry.api or api, _checked_url(base_url or default_url), key, entry.prices)
    except ValueError as error:
        raise InputError(f"{url_variable} is not valid: {error}.") from None
