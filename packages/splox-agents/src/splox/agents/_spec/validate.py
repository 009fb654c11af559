"""Find the mistakes in an agent file. Pydantic AI alone would drop a misspelt key and accept any argument."""

import inspect
import json
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

import pydantic_ai.models
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_ai import AgentSpec, ModelSettings
from pydantic_ai.capabilities import AbstractCapability

from agent_plugins.documents import Document

from .find import Location, suggestion

CapabilityType = type[AbstractCapability[Any]]

_KEY_TYPES: dict[str, Any] = {
    **{field.alias or name: field.annotation for name, field in AgentSpec.model_fields.items()},
    "description": str | None,
    "instructions": str | list[str] | None,
    "capabilities": list[Any] | None,
    "hooks": str | None,
}


@dataclass(frozen=True)
class Entry:
    """An item of `capabilities`: a bare name, or a name with one value or with named arguments."""

    index: int
    name: str
    value: Any

    @property
    def location(self) -> Location:
        return "capabilities", self.index, self.name

    @property
    def spec(self) -> Any:
        return self.name if self.value is None else {self.name: self.value}

    @property
    def wrapped(self) -> "Entry | None":
        """For PrefixTools, the capability inside it, however deep."""
        inner = self.value.get("capability") if self.name == "PrefixTools" and isinstance(self.value, dict) else None
        if isinstance(inner, dict) and len(inner) == 1:
            entry = Entry(self.index, *next(iter(inner.items())))
            return entry.wrapped or entry
        return Entry(self.index, inner, None) if isinstance(inner, str) else None

    @property
    def fallback(self) -> Any:
        """For Gateway, the model or models to fall back on, as they are written."""
        if self.name != "Gateway":
            return None
        return self.value.get("fallback") if isinstance(self.value, dict) else self.value


def check_keys(document: Document) -> None:
    """Check all but the items of `capabilities`."""
    if not isinstance(document.data, dict):
        fix = "Start with `name:`, `model:`, `capabilities:` and `instructions:`."
        raise document.error((), "an agent file holds keys and values", fix)
    for key, value in document.data.items():
        if key not in _KEY_TYPES:
            raise document.error((key,), f"unknown key {key!r}", suggestion(key, list(_KEY_TYPES)))
        _check_value(document, (key,), value, _KEY_TYPES[key])

    common = _hints(ModelSettings)
    for key, value in (document.data.get("model_settings") or {}).items():
        if key in common:
            _check_value(document, ("model_settings", key), value, common[key])
        elif key.partition("_")[0] not in _provider_prefixes():
            raise document.error(("model_settings", key), f"unknown setting {key!r}", suggestion(key, list(common)))


def entries(document: Document) -> list[Entry]:
    found = []
    for index, item in enumerate(document.data.get("capabilities") or []):
        if isinstance(item, str):
            found.append(Entry(index, item, None))
        elif isinstance(item, dict) and len(item) == 1:
            found.append(Entry(index, *next(iter(item.items()))))
        else:
            fix = "Write `- Name`, or `- Name: {argument: value}`; indent arguments further than their name."
            raise document.error(("capabilities", index), "an item of `capabilities` names one capability", fix)
    return found


def check_arguments(document: Document, entry: Entry, capability: CapabilityType) -> None:
    overridden = inspect.getattr_static(capability, "from_spec") is not vars(AbstractCapability)["from_spec"]
    target = capability.from_spec if overridden else capability.__init__
    parameters = {name: one for name, one in inspect.signature(target).parameters.items() if name != "self"}
    named = [name for name, one in parameters.items() if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    takes_any_name = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    hints = _hints(target)

    given: dict[str, tuple[Location, Any]] = {}
    if isinstance(entry.value, dict):
        given = {name: ((*entry.location, name), value) for name, value in entry.value.items()}
    elif entry.value is not None:
        first = next(iter(parameters.values()), None)
        if first is None or first.kind is first.KEYWORD_ONLY:
            fix = f"Write `{entry.name}: {{NAME: VALUE}}`. {suggestion('', named)}"
            raise document.error(entry.location, f"{entry.name} takes only named arguments", fix)
        given = {first.name: (entry.location, entry.value)}

    for name, (location, value) in given.items():
        if name not in parameters and not takes_any_name:
            raise document.error(location, f"{entry.name} has no argument {name!r}", suggestion(name, named))
        _check_value(document, location, value, hints.get(name, Any))
    for name in named:
        if parameters[name].default is inspect.Parameter.empty and name not in given:
            fix = f"Write `{entry.name}: {{{name}: ...}}`."
            raise document.error(entry.location, f"{entry.name} needs the argument {name!r}", fix)


def _check_value(document: Document, location: Location, value: Any, hint: Any) -> None:
    try:
        adapter = _adapter(hint)
    except (PydanticUserError, TypeError):  # a type that Pydantic cannot check: left to the capability
        return
    try:
        adapter.validate_json(json.dumps(value), strict=True)
    except AttributeError:  # from a validator that takes it for an object unchecked, as NativeTool's does
        raise document.error(location, f"`{location[-1]}` takes keys and values here") from None
    except ValidationError as error:
        # A union complains once per member. The deepest complaint is of the member that came closest.
        is_word = not isinstance(value, int | float)
        fault = max(error.errors(), key=lambda one: (len(one["loc"]), (one["type"] == "literal_error") == is_word))
        key = ".".join(step for step in location if isinstance(step, str)).removeprefix("capabilities.")
        if verb := {"missing": "needs the", "extra_forbidden": "has no"}.get(fault["type"]):
            raise document.error(location, f"`{key}` {verb} key {fault['loc'][-1]!r}") from None
        shown = json.dumps(fault["input"], ensure_ascii=False)[:80]
        words = _literals(hint) if fault["type"] == "literal_error" else []
        fix = suggestion(str(fault["input"]), words) if words else f"{fault['msg']}."
        place = (*location, *(step for step in fault["loc"] if isinstance(step, int)))
        raise document.error(place, f"{shown} is not valid for `{key}`", fix) from None


def _literals(hint: Any) -> Sequence[str]:
    if get_origin(hint) is Literal:
        return [str(word) for word in get_args(hint)]
    return list(dict.fromkeys(word for argument in get_args(hint) for word in _literals(argument)))


def _adapter(hint: Any) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True))
    except PydanticUserError:  # models and dataclasses bring their own configuration
        return TypeAdapter(hint)


@cache
def _hints(target: Callable[..., Any]) -> Mapping[str, Any]:
    try:
        return get_type_hints(target, include_extras=True)
    except (NameError, TypeError):  # names that exist only for type checkers
        return {}


@cache
def _provider_prefixes() -> set[str]:
    """A provider's own settings start with its name, as in `openai_reasoning_effort`."""
    return {module.name.partition("_")[0] for module in pkgutil.iter_modules(pydantic_ai.models.__path__)}
