"""`server.json`, in which the official MCP registry describes a server: as packages, and as remote addresses."""

import re
from typing import Any
from urllib.parse import urlsplit

from splox.machine import InputError

from ..._base.download import download
from ..._base.types import Fetched, Request
from .bundle import open_bundle
from .fields import Fields
from .inputs import Inputs
from .npm import PACKAGE, own_name
from .plugin import server_plugin

_PUBLIC_INDEXES = {"npm": "registry.npmjs.org", "pypi": "pypi.org"}


def is_server_json(data: object) -> bool:
    return isinstance(data, dict) and "name" in data and not data.keys().isdisjoint(("packages", "remotes"))


def open_server_json(server: Fields, request: Request) -> Fetched:
    """Take the first package that can run confined, or else a remote address."""
    namespace, _, name = server.text("name", required=True).rpartition("/")
    name = own_name(namespace.rpartition(".")[2], name)
    inputs, packages = Inputs(name, request), server.tables("packages")
    remotes = sorted(server.tables("remotes"), key=lambda remote: remote.text("type") == "sse")
    if package := next((each for each in packages if not _obstacle(each)), None):
        if package.text("registryType") == "mcpb":
            url, digest = package.text("identifier"), package.text("fileSha256", required=True)
            file = download(url, request.scratch / "download" / "server.mcpb", digest, request.source)
            return open_bundle(file, request, name)
        entry = _local(package, inputs)
    elif remotes:
        address = _filled(remotes[0].text("url", required=True), remotes[0], inputs, is_required=True)
        entry = {
            "type": remotes[0].text("type", required=True),
            "url": address,
            "headers": _pairs(remotes[0], "headers", inputs),
        }
    else:
        causes = "; ".join(dict.fromkeys(map(_obstacle, packages))) or "it names no package and no address"
        raise InputError(f"{server.text('name')} cannot be installed: {causes}.")
    return server_plugin(name, entry, inputs.finish(), server.data)


def _obstacle(package: Fields) -> str:
    kind, identifier = package.text("registryType", required=True), package.text("identifier", required=True)
    if (transport := package.table("transport").text("type")) not in ("", "stdio"):
        return f"its {kind} package listens on a port ({transport}), which a confined server cannot"
    if kind == "mcpb":
        return "" if identifier.startswith(("https://", "http://")) else "its bundle has no https address"
    if kind not in _PUBLIC_INDEXES:
        return f"its package is of the kind {kind}, and only npm, pypi and mcpb run confined"
    if not (PACKAGE.fullmatch(identifier) and re.fullmatch(r"(?:\w[\w.!+-]*)?", package.text("version"))):
        return f"its {kind} package has no valid name and exact version"
    # The same name on the public index could be anybody's.
    if (base := package.text("registryBaseUrl")) and urlsplit(re.sub(r"[][]", "", base)).hostname != _PUBLIC_INDEXES[
        kind
    ]:
        return f"its package is on another index, {base}. Set that index, and install {kind}:{identifier}"
    return f"the fileSha256 of its {kind} package cannot be checked" if package.text("fileSha256") else ""


def _local(package: Fields, inputs: Inputs) -> dict[str, Any]:
    launcher, *options = ("npx", "-y") if package.text("registryType") == "npm" else ("uvx",)
    wanted = "@".join(filter(None, [package.text("identifier"), package.text("version")]))
    before, after = (_arguments(package, key, inputs) for key in ("runtimeArguments", "packageArguments"))
    env = _pairs(package, "environmentVariables", inputs)
    return {"command": launcher, "args": [*options, *before, wanted, *after], "env": env}


def _arguments(package: Fields, key: str, inputs: Inputs) -> list[str]:
    words = []
    for argument in package.tables(key):
        flag = argument.text("name", required=True) if argument.text("type") == "named" else ""
        value = _input(flag or argument.text("valueHint") or "argument", argument, inputs)
        if value is not None:
            words += [flag, value] if flag else [value]
    return words


def _pairs(owner: Fields, key: str, inputs: Inputs) -> dict[str, str]:
    named = ((each.text("name", required=True), each) for each in owner.tables(key))
    return {name: value for name, each in named if (value := _input(name, each, inputs)) is not None}


def _input(
    name: str, described: Fields, inputs: Inputs, *, is_required: bool = False, is_secret: bool = False
) -> str | None:
    is_required, is_secret = is_required or described.flag("isRequired"), is_secret or described.flag("isSecret")
    if written := described.text("value"):
        return _filled(written, described, inputs, is_required=is_required, is_secret=is_secret)
    default = described.text("default") or None
    return inputs.value(name, default, described.text("description"), is_secret=is_secret, is_required=is_required)


def _filled(text: str, owner: Fields, inputs: Inputs, *, is_required: bool, is_secret: bool = False) -> str | None:
    """Fill in each `{name}` that `variables` describes. In a secret, publishers often leave that description out."""
    variables = owner.table("variables")
    for name in dict.fromkeys(re.findall(r"(?<!\$)\{([\w-]+)\}", text)):
        if name in variables.data or is_secret:
            is_bare = name not in variables.data
            if (
                value := _input(name, variables.table(name), inputs, is_required=is_required, is_secret=is_bare)
            ) is None:
                return None
            text = text.replace(f"{{{name}}}", value)
    return text
