"""Translate one MCP server's entry from any client's form to the standard's."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..._format.faults import Faults
from ..._format.server_rules import RESERVED, check_server
from ...documents import Document
from .._draft.draft import Draft
from .._draft.scripts import PROJECT_DIR, SHELL, interpreter_of, outer_variables, with_project_dir
from .._draft.variables import WORKSPACE, UserValues, Value, as_text, read_value, standard_placeholders, users_variables
from .._files.names import inside, slug
from .._find.dialects import Dialect, as_list

_URL_KEYS = ("url", "httpUrl", "serverUrl")
_TYPES = {"stdio": "stdio", "local": "stdio", "sse": "sse"} | dict.fromkeys(
    ("http", "https", "streamablehttp", "remote", "url"), "streamable-http"
)
_CONTAINERS = ("docker", "podman")
_ABSOLUTE = re.compile(r"(?:~|[A-Za-z]:|\$\{?(?:env:)?(?:HOME|userHome)\}?)?/")
_PROGRAM = re.compile(r".*?/(?:\.?s?bin/[^/\s]+|(?:node|npx|python[\d.]*|uvx?|bun|deno|java)(?:\.exe)?)(?=\s|$)")
_SECRET_KEY = re.compile(r"[\w.-]+", re.ASCII)
_PLACES = re.compile(rf"\$\{{(?:PLUGIN_ROOT|PLUGIN_DATA|{WORKSPACE})\}}")


class Server(NamedTuple):
    """A server as the file at `path` defines it."""

    name: str
    entry: Any
    path: str
    dialect: Dialect


class Untranslatable(Exception):
    """The standard cannot express this server. The message says why."""


def is_server(entry: dict[str, Any]) -> bool:
    return any(isinstance(entry.get(key), str | list) for key in ("command", *_URL_KEYS))


class Translation:
    """The standard's `entry` for a server, the `secrets` that go with it, and what changed or was lost on the way."""

    def __init__(self, draft: Draft, server: Server, defaults: Mapping[str, str]) -> None:
        if not isinstance(server.entry, dict) or not is_server(server.entry):
            raise Untranslatable("it has neither a command nor a URL")
        self.secrets: dict[str, Any] = {}
        self.repairs: list[str] = []
        self.losses: list[str] = []
        self._draft = draft
        self._defaults = defaults
        self._rest = draft.given.fill({key: value for key, value in server.entry.items() if value is not None})
        if self._rest.pop("disabled", False) is True or self._rest.pop("enabled", True) is False:
            raise Untranslatable("it is switched off")
        kind = self._type()
        self.entry: dict[str, Any] = {"type": kind, **(self._stdio() if kind == "stdio" else self._remote())}
        if self._rest:
            self.losses.append(f"keys without a counterpart: {', '.join(self._rest)}")
        faults = Faults(Document(Path(server.path), None))
        if check_server(faults, server.name, self.entry, draft.boundary) is None:
            raise Untranslatable(faults.causes[0])

    def _type(self) -> str:
        written = self._rest.pop("type", None) or self._rest.pop("transport", None)
        if written is None:
            if self._rest.get("command"):
                return "stdio"
            return "sse" if re.search(r"/sse/?(\?|$)", str(self._rest.get("url"))) else "streamable-http"
        if kind := _TYPES.get(re.sub(r"[-_\s]", "", str(written).lower())):
            return kind
        raise Untranslatable(f"the standard has no transport {written!r}")

    def _stdio(self) -> dict[str, Any]:
        written, args = self._rest.pop("command", None), [as_text(arg) for arg in as_list(self._rest.pop("args", None))]
        words = (
            [as_text(word) for word in written]
            if isinstance(written, list)
            else self._words(as_text(written or "").strip())
        )
        if not words:
            raise Untranslatable("it has no command")
        env = self._mapping("environment") | self._mapping("env")
        env |= {
            name: f"${{{name}:-}}" for name in map(str, as_list(self._rest.pop("env_vars", None))) if name not in env
        }
        command, *before = self._command(words[0])
        args = [*words[1:], *args]
        if command in _CONTAINERS:
            args = self._pass_by_name(args, env)
        args = list(self._arguments(command, args, env))
        entry = {
            "command": command,
            "args": [*before, *args],
            "env": self._without_secrets("env", {name: value for name, value in env.items() if name not in RESERVED}),
            "cwd": self._cwd(),
        }
        self.losses += [
            f"the client sets {name}, not the plugin"
            for name in RESERVED
            if name in env and not env[name].startswith("$")
        ]
        return {key: value for key, value in entry.items() if value}

    def _words(self, command: str) -> list[str]:
        """Split a command line into words, unless it is the path of a program that has spaces in it."""
        path = inside(standard_placeholders(command).replace("${PLUGIN_ROOT}", "."))
        if not re.search(r"\s", command) or path in self._draft.source.files or re.match(r"[A-Za-z]:\\", command):
            return [command] if command else []
        if re.search(r"[|&;<>`]|\$\(|^\w+=", command):
            raise Untranslatable("its command is a shell script, not a program; move it into a file")
        program = _absolute_program(command)
        if program != command:
            self.repairs.append("split the command into a program and its arguments")
        try:
            return [*filter(None, [program]), *shlex.split(command.removeprefix(program))]
        except ValueError as error:
            raise Untranslatable("its command has a quote that is not closed") from error

    def _command(self, written: str) -> list[str]:
        """Return the standard's command, followed by any arguments that must come first."""
        value = self._value(written)
        program = value.text.replace("\\", "/")
        if (own := program.removeprefix(f"${{{WORKSPACE}}}/")) != program and own in self._draft.files:
            return [f"./{own}"]  # its author's project is the plugin
        if program.startswith("${PLUGIN_DATA}/"):
            self.repairs.append("it starts through `env`, since placeholders work in arguments only")
            return ["env", program]
        if "/" not in program and not value.unresolved:
            return [program]
        path = inside(program.replace("${PLUGIN_ROOT}", "."))
        if path is None and ".." in program.split("/"):
            raise Untranslatable(f"its command {written!r} lies outside the plugin")
        if path is None or value.unresolved or program.startswith("~"):
            name = posixpath.basename(program)
            if "$" in name:
                raise Untranslatable(f"its command {written!r} is a variable, which the standard does not expand")
            self.losses.append(f"the standard allows no command such as {written!r}, so {name!r} is looked up on PATH")
            return [name]
        if (place := self._draft.new_place(path)) in self._draft.files:
            return [f"./{place}"]
        self.losses.append(f"its program {path} is not among the plugin's files, so it cannot start until it is added")
        return ["env", f"${{PLUGIN_ROOT}}/{place}"]

    def _pass_by_name(self, args: list[str], env: dict[str, str]) -> list[str]:
        """`-e TOKEN=${TOKEN}` becomes `-e TOKEN`, which takes the value from the environment, where secrets work."""
        result = []
        for option, argument in zip(["", *args], args, strict=False):
            name, _, value = argument.partition("=")
            if option in ("-e", "--env") and self._value(value).as_secret and env.setdefault(name, value) == value:
                argument = name
            result.append(argument)
        return result

    def _arguments(self, program: str, args: list[str], env: dict[str, str]) -> Iterator[str]:
        for index, written in enumerate(args):
            interpreter = interpreter_of([program, *args[max(index - 4, 0) : index]])
            if re.fullmatch(SHELL, interpreter) and program not in _CONTAINERS:  # whose shell does not see `env`
                yield self._script(written, env)
            else:
                yield self._argument(written, env, is_code=bool(interpreter))

    def _script(self, written: str, env: dict[str, str]) -> str:
        """Translate a shell script. It looks its variables up itself, so they are added to `env`."""
        with_defaults = UserValues(self._defaults).fill(with_project_dir(written))
        script = standard_placeholders(self._draft.follow_moves(with_defaults))
        for name in outer_variables(script):
            env.setdefault(name, f"${{{name}}}" if name == PROJECT_DIR else f"${{{name}:-}}")
        if re.search(r"\$\{(?:env:|input:|user_config\.|\{)", script):
            self.losses.append(f"the script {written!r} has a reference that no shell expands")
        return script

    def _argument(self, written: str, env: Mapping[str, str], *, is_code: bool) -> str:
        value = self._value(written)
        if value.names and all(name in env and name not in self._value(env[name]).names for name in value.names):
            return standard_placeholders(written)  # the program looks them up itself, as mcp-remote does
        if value.names != value.unresolved:
            self.repairs.append(f"used the default in the argument {written!r}")
        if not value.unresolved:
            return value.text
        if not is_code and (template := read_value(value.text, {}).as_secret):
            self.secrets.setdefault("args", []).append(template)
            self.repairs.append(f"the argument {written!r} {_origin(template)}")
            return template
        self.losses.append(f"the argument {written!r} is passed as it stands: the standard expands no variable")
        return standard_placeholders(written) if is_code else value.text

    def _cwd(self) -> str | None:
        if (written := self._rest.pop("cwd", None)) is None:
            return None
        cwd = self._value(as_text(written)).text
        if cwd.startswith("${PLUGIN_DATA}"):
            return cwd
        path = inside(cwd.replace("${PLUGIN_ROOT}", "."))
        if path == "":
            return None
        if path is not None and path in self._draft.source_folders:
            return cwd if cwd.startswith("${PLUGIN_ROOT}") else f"./{self._draft.new_place(path)}"
        self.losses.append(f"the cwd {written!r} is no folder of the plugin, so the server starts in the plugin's root")
        return None

    def _remote(self) -> dict[str, Any]:
        key = next((key for key in _URL_KEYS if key in self._rest), None)
        if key is None:
            raise Untranslatable("it has no URL")
        headers = self._mapping("http_headers") | self._mapping("headers")
        headers |= {header: f"${{{name}:-}}" for header, name in self._mapping("env_http_headers").items()}
        if token := self._rest.pop("bearer_token_env_var", None):
            headers["Authorization"] = f"Bearer ${{{token}}}"
        entry = {
            "url": self._url(as_text(self._rest.pop(key)).strip()),
            "headers": self._without_secrets("headers", headers),
        }
        return {key: value for key, value in entry.items() if value}

    def _url(self, written: str) -> str:
        """Translate a URL. One that only the user knows gets a `.invalid` host, so that nothing is misdirected."""
        value = self._value(self._without_secret_parameters(written))
        if value.names and (value.unresolved or not value.text):
            names = value.unresolved or value.names
            url = f"https://{slug(names[0])[:63].rstrip('-') or 'url'}.invalid/"
            options = " ".join(f"--set {name}=VALUE" for name in dict.fromkeys(names))
            self.losses.append(f"its URL is {url} until you convert or install the original with {options}")
            return url
        if value.names:
            self.repairs.append(f"used the default in the URL {written!r}")
        return value.text

    def _without_secret_parameters(self, url: str) -> str:
        """`?key=${KEY}` goes to `secrets`, unless a default gives it a value."""
        address, _, query = url.partition("?")
        if address.count("{") != address.count("}"):  # the question mark is part of a default
            return url
        kept = []
        for parameter in filter(None, query.split("&")):
            name, _, written = map(unquote, parameter.partition("="))
            value = self._value(written)
            if "$" not in name and (value.unresolved or not value.text) and self._to_secrets("query", name, value):
                continue
            kept.append(parameter)
        return "?".join(filter(None, [address, "&".join(kept)])) if "query" in self.secrets else url

    def _without_secrets(self, key: str, table: dict[str, str]) -> dict[str, str]:
        """Move the values of `env` or `headers` that name a variable to `secrets`, and return the rest."""
        plain = {}
        for name, written in table.items():
            value = self._value(written)
            if self._to_secrets(key, name, value):
                if value.unresolved or ":-}" in str(value.as_secret):
                    continue
            elif value.unresolved:
                self.losses.append(f"{key}.{name} is left out: the standard does not expand {written!r}")
                continue
            elif value.names:
                self.repairs.append(f"used the default in {key}.{name}")
            plain[name] = value.text
        return plain

    def _to_secrets(self, key: str, name: str, value: Value) -> bool:
        """Move `value` to `secrets` if it can go there. A remote server is never sent a local path."""
        template = value.as_secret
        if template is None or not _SECRET_KEY.fullmatch(name) or (key != "env" and _PLACES.search(template)):
            return False
        self.secrets.setdefault(key, {})[name] = template
        self.repairs.append(f"{key}.{name} {_origin(template)}")
        return True

    def _mapping(self, key: str) -> dict[str, str]:
        if not isinstance(self._rest.get(key), dict):
            return {}
        return {name: as_text(value) for name, value in self._rest.pop(key).items() if value is not None}

    def _value(self, written: str) -> Value:
        return read_value(self._draft.follow_moves(written), self._defaults)


def _absolute_program(command: str) -> str:
    """Return the path that starts a command line, if it is absolute and has spaces that nothing quotes, or else "".

    The text alone decides, not this machine's files, so that every machine converts alike.
    """
    head = re.split(r"""\s+(?=--?\w|[/.~$@"']|\w+:[/\\])""", command)[0]
    path = found[0] if (found := _PROGRAM.match(head)) else head
    return path if _ABSOLUTE.match(path) and "/" in path.partition(" ")[2] and "\\" not in path else ""


def _origin(template: str) -> str:
    origins = [f"the stored secret {', '.join(names)}"] if (names := users_variables(template)) else []
    if f"${{{WORKSPACE}}}" in template:
        origins.append("the caller's folder, which the plugin must be granted")
    return f"now comes from {' and '.join(origins)}"
