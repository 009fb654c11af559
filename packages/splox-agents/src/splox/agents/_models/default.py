"""Choose the model behind `splox:default`."""

import json
from pathlib import Path
from typing import NamedTuple

from agent_plugins.documents import read_json, write_atomic
from splox.guard.relay import relay
from splox.machine import Machine, refuse_newer

DEFAULT = "splox:default"
LOCAL = "local"
VERSION = 1

_KEYS = {
    "anthropic": ("ANTHROPIC_API_KEY",),
    "openai": ("OPENAI_API_KEY",),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
}


class Choice(NamedTuple):
    model: str
    reason: str
    asked_for: bool = True


def default_model(machine: Machine) -> Choice:
    """Return the `model` behind `splox:default` on `machine`, the `reason`, and whether somebody `asked_for` it."""
    if machine.is_relayed:  # neither the setting nor the keys can be seen from an agent's shell
        return Choice(*relay(machine, do="default_model"))
    if machine.model not in (None, "", DEFAULT):
        return Choice(str(machine.model), "picked on the platform")
    if (named := machine.environ.get("SPLOX_MODEL", "").strip()) not in ("", DEFAULT):
        return Choice(named, "named by SPLOX_MODEL")
    if configured := _configured(machine):
        return Choice(configured, "set with `splox model use`")
    for provider, variables in _KEYS.items():
        if variable := next((name for name in variables if machine.environ.get(name)), None):
            return Choice(_recommended(provider), f"{variable} is set")
    return Choice(LOCAL, "no model or key is set", asked_for=False)


def configure(machine: Machine, model: str | None) -> None:
    machine.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomic(_setting(machine), json.dumps({"version": VERSION, "model": model}) + "\n")


def is_local(model: str) -> bool:
    return model.partition(":")[0] == LOCAL


def _configured(machine: Machine) -> str | None:
    if not _setting(machine).exists():
        return None
    document = read_json(_setting(machine))
    refuse_newer(document, VERSION)
    match document.data:
        case {"version": int(), "model": str() | None as model}:
            return model
    raise document.error((), "this names no model", "Write it again with `splox model use MODEL`.")


def _recommended(provider: str) -> str:
    """Pydantic AI keeps its pick for each provider current, which a name written here would not stay."""
    from pydantic_ai.capabilities import ModelFromCredentials

    return next(model for model in ModelFromCredentials.default_models if model.startswith(f"{provider}:"))


def _setting(machine: Machine) -> Path:
    return machine.home / "model.json"
