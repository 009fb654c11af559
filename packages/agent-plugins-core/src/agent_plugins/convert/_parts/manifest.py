"""Merge all the manifests and marketplace entries of a plugin into one `plugin.json`."""

import re
from collections.abc import Callable
from typing import Any

from ..._format.faults import schema_url
from .._draft.client_features import options_of
from .._draft.draft import Draft
from .._find.dialects import COMPONENT_KEYS, NATIVE, Declaration

_OF_THE_ENTRY = ("source", "strict")
_WITHOUT_EFFECT = {
    "apps": "hosted connectors",
    "lspServers": "language servers",
    "outputStyles": "output styles",
    "rules": "rules",
    "workflows": "workflows",
    "monitors": "monitors",
    "themes": "themes",
    "experimental": "experimental components",
    "channels": "channels",
    "dependencies": "dependencies on other plugins",
    "variables": "questions to the user",
    "settings": "settings",
    "contextFileName": "context files",
    "excludeTools": "rules that deny tools",
    "sessionStart": "start-up skills",
}


def _text(value: Any) -> str | None:
    if isinstance(value, dict):  # npm's {"type": "git", "url": ...}
        value = value.get("url", value.get("type"))
    return str(value) if isinstance(value, str | int | float) and not isinstance(value, bool) else None


def _author(value: Any) -> dict[str, str] | None:
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, str):  # npm's "Name <email> (url)"
        email, url = re.search(r"<([^<>@]+@[^<>]+)>", value), re.search(r"\((https?://[^()]+)\)", value)
        name = value[: min(found.start() for found in (email, url) if found)] if email or url else value
        value = {"name": name.strip() or None, "email": email and email[1], "url": url and url[1]}
    if not isinstance(value, dict):
        return None
    return {key: value[key] for key in ("name", "email", "url") if isinstance(value.get(key), str)}


def _keywords(value: Any) -> list[str] | None:
    if isinstance(value, str):
        return [word.strip() for word in value.split(",") if word.strip()]
    return [text for item in value if (text := _text(item))] if isinstance(value, list) else None


_FIELDS: dict[str, Callable[[Any], Any]] = {
    "version": _text,
    "description": _text,
    "author": _author,
    "homepage": _text,
    "repository": _text,
    "license": _text,
    "keywords": _keywords,
}


def merge_manifests(draft: Draft) -> dict[str, Any]:
    """Take each standard field from the first declaration that has it. The rest goes to `draft.extensions`."""
    manifest: dict[str, Any] = {"$schema": schema_url("plugin"), "name": draft.name}
    for key, coerce in _FIELDS.items():
        for declaration in draft.declarations:
            if (written := declaration.data.get(key)) is None:
                continue
            value = coerce(written)
            if value is not None and manifest.setdefault(key, value) == written:
                continue
            draft.extension(declaration.dialect.namespace).setdefault(key, written)
            if value is None or manifest[key] == value:
                draft.repaired(declaration.path, f'"{key}" is not of the standard\'s type; extensions has the original')
            elif key == "version":
                draft.repaired(declaration.path, f"took the version {manifest[key]!r} over this file's {value!r}")
    for declaration in draft.declarations:
        _keep_the_rest(draft, declaration)
    _report_options(draft)
    return manifest


def _report_options(draft: Draft) -> None:
    """Nobody is asked for the options of `userConfig`. The installer keeps what `--set` gives them."""
    for name, option in options_of(draft).items():
        path = draft.declaring("userConfig")[0].path
        if option.get("sensitive"):
            draft.leave(path, f"the option {name!r} is sensitive, so only servers get it, as a stored secret")
        elif not draft.given.take(name) and "default" not in option:
            draft.leave(path, f"the option {name!r} has no value until you install the plugin with --set {name}=VALUE")


def _keep_the_rest(draft: Draft, declaration: Declaration) -> None:
    handled = {"$schema", "name", *_FIELDS, *COMPONENT_KEYS, *(_OF_THE_ENTRY if declaration.is_entry else ())}
    rest = {key: value for key, value in declaration.data.items() if key not in handled}
    if isinstance(extensions := rest.get("extensions"), dict):
        for namespace, table in extensions.items():
            if isinstance(table, dict):
                draft.extensions[namespace] = table | draft.extensions.get(namespace, {})
        rest["extensions"] = {key: value for key, value in extensions.items() if not isinstance(value, dict)}
        if not rest["extensions"]:
            del rest["extensions"]
    for key, value in rest.items():
        draft.extension(declaration.dialect.namespace).setdefault(key, value)
        if value and key in _WITHOUT_EFFECT:
            draft.leave(declaration.path, f'"{key}" has no effect: the standard has no {_WITHOUT_EFFECT[key]}')
    if rest:
        draft.repaired(declaration.path, f"moved to extensions[{declaration.dialect.namespace!r}]: {', '.join(rest)}")
    elif declaration.dialect != NATIVE and not declaration.is_entry:
        draft.repaired(declaration.path, "wrote the fields to plugin.json")
