"""Convert any client's shell hooks to Claude Code's shape, in `io.splox/command-hooks.json`."""

import re
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...documents import DocumentError
from .._draft.draft import SPLOX, Draft
from .._draft.scripts import with_project_dir
from .._draft.variables import as_text, standard_placeholders
from .._files.names import inside
from .._find.dialects import CLAUDE, DRAFT, DRAFT_SCHEMAS, GEMINI, Dialect, as_list

HOOKS = f"{SPLOX}/command-hooks.json"
DEFAULT_FILES = ("hooks/hooks.json", "hooks.json")

_SAME_BUT_FOR_CASE = (
    "sessionStart sessionEnd preToolUse postToolUse postToolUseFailure subagentStart subagentStop preCompact stop"
    " permissionRequest notification"
)
# Other clients' events, as Claude Code's event and the tools that it is then limited to.
_EVENTS: dict[str, tuple[str, str | None]] = {
    **{event: (event[0].upper() + event[1:], None) for event in _SAME_BUT_FOR_CASE.split()},
    "beforeSubmitPrompt": ("UserPromptSubmit", None),
    "userPromptSubmitted": ("UserPromptSubmit", None),
    "agentStop": ("Stop", None),
    "beforeShellExecution": ("PreToolUse", "Bash"),
    "afterShellExecution": ("PostToolUse", "Bash"),
    "beforeMCPExecution": ("PreToolUse", "mcp__.*"),
    "afterMCPExecution": ("PostToolUse", "mcp__.*"),
    "beforeReadFile": ("PreToolUse", "Read"),
    "afterFileEdit": ("PostToolUse", "Edit|Write"),
    "BeforeTool": ("PreToolUse", None),
    "AfterTool": ("PostToolUse", None),
    "BeforeAgent": ("UserPromptSubmit", None),
    "AfterAgent": ("Stop", None),
    "PreCompress": ("PreCompact", None),
}
# The draft of Agent Plugins 1.1.0 has had both spellings. Its PostToolUse also follows a call that failed.
_OF_THE_DRAFT = {
    **{event: [event] for event in ("SessionStart", "UserPromptSubmit", "PreToolUse", "Stop")},
    "PostToolUse": ["PostToolUse", "PostToolUseFailure"],
    "tool.before": ["PreToolUse"],
}
_ONLY_IN_GEMINI = ("BeforeModel", "AfterModel", "BeforeToolSelection")
# Claude Code's tools, and the names that Cursor, Gemini CLI and Copilot have for them.
_TOOLS = {
    "Bash": "Shell run_shell_command bash",
    "Read": "read_file view",
    "Write": "write_file create",
    "Edit": "replace edit",
    "Grep": "grep_search search_file_content grep",
    "Glob": "glob",
}
_TOOL_NAMES = {name: ours for ours, theirs in _TOOLS.items() for name in theirs.split()}
_HANDLER_KEYS = ("args", "shell", "async", "asyncRewake", "statusMessage", "if", "timeout")
_TRANSLATED_KEYS = ("type", "command", "bash", "matcher", "timeoutSec")
_LIST_OF_NAMES = re.compile(r"\^?(?:\((?:\?:)?)?[\w|]+\)?\$?")
_RELATIVE_PATH = re.compile(r"""(?<![^\s;&|(])(["']?)([\w.@+-]+(?:/[\w.@+-]+)+)\1(?![^\s;&|)])""")


class _Source(NamedTuple):
    path: str
    dialect: Dialect
    inline: dict[str, Any] | None = None


def convert_hooks(draft: Draft) -> None:
    """Convert only the first client's hooks: a plugin for several has the same hooks in several forms."""
    events: dict[str, dict[str, Any]] = {}  # the groups of each, keyed by their text so that none runs twice
    about: dict[str, Any] = {}
    taken_from: Dialect | None = None
    for source in _sources(draft):
        if HOOKS in draft.source.files or taken_from not in (None, source.dialect):
            draft.leave(source.path, f"these hooks are not converted: {HOOKS} has the plugin's hooks already")
            continue
        try:
            data = draft.read_object(source.path) if source.inline is None else source.inline
        except DocumentError as error:
            draft.unreadable(source.path, "hooks", error)
            continue
        if isinstance(data.get("description"), str):
            about.setdefault("description", data["description"])
        converter = _Converter(draft, source)
        for event, group in converter.groups(data):
            events.setdefault(event, {})[repr(group)] = group
            taken_from = source.dialect
            draft.repaired(source.path, f"wrote the hooks to {HOOKS}")
        if source.inline is None and converter.is_complete:
            draft.files.pop(source.path, None)
        elif source.inline is None:
            draft.set_aside(source.path, source.dialect)
        elif not converter.is_complete:
            draft.extension(source.dialect.namespace)["hooks"] = source.inline
    if events:
        draft.add_json(HOOKS, about | {"hooks": {event: list(groups.values()) for event, groups in events.items()}})


def has_hooks(draft: Draft) -> bool:
    return any(draft.declaring("hooks")) or any(path in draft.source.files for path in (HOOKS, *DEFAULT_FILES))


def _sources(draft: Draft) -> list[_Source]:
    sources: list[_Source] = []
    for declaration in draft.declaring("hooks"):
        for value in as_list(declaration.data["hooks"]):
            if isinstance(value, dict):
                sources += [_Source(declaration.path, declaration.dialect, value)] if value else []
                continue
            for path in draft.resolve(declaration, "hooks", value):
                path = path if path in draft.source.files else f"{path}/hooks.json".lstrip("/")
                if path in draft.source.files and all(source.path != path for source in sources):
                    sources.append(_Source(path, declaration.dialect))
    declared = {source.path for source in sources}
    defaults = [path for path in DEFAULT_FILES if path in draft.files and path not in declared]
    defaults = defaults[::-1] if draft.dialect == DRAFT else defaults
    sources += [_Source(path, draft.dialect) for path in defaults[:1]]
    if len(defaults) > 1:
        draft.leave(defaults[1], f"these hooks are not converted: {defaults[0]} takes precedence")
    return sorted(sources, key=lambda source: source.dialect != draft.dialect)


class _Converter:
    def __init__(self, draft: Draft, source: _Source) -> None:
        self.is_complete = True
        self._draft = draft
        self._source = source

    def groups(self, data: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
        table = data.get("hooks", {key: value for key, value in data.items() if isinstance(value, list)})
        if not isinstance(table, dict):
            if table:
                self._leave('hooks not converted: "hooks" does not map events to lists')
            return []
        if data.get("$schema") == f"{DRAFT_SCHEMAS}hooks.schema.json":
            return [group for written, entries in table.items() for group in self._draft_groups(written, entries)]
        groups = []
        for written, entries in table.items():
            if written not in _EVENTS and (not written[:1].isupper() or written in _ONLY_IN_GEMINI):
                self._leave(f"the event {written!r} has no counterpart")
                continue
            event, tools = _EVENTS.get(written, (written, None))
            groups += [(event, group) for entry in as_list(entries) if (group := self._group(written, tools, entry))]
        if groups and not _EVENTS.keys().isdisjoint(table):
            message = "the hooks now get Claude Code's JSON on stdin and must answer in it; their scripts are unchanged"
            self._draft.leave(self._source.path, message)
        return groups

    def _draft_groups(self, written: str, entries: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        """The marker on each handler tells Splox to keep the draft's input, output and working folder."""
        if written not in _OF_THE_DRAFT:
            self._leave(f"the event {written!r} has no counterpart")
            return
        for entry in as_list(entries):
            match {"args": [], **entry} if isinstance(entry, dict) else None:
                case {"command": str(command), "args": list(args)} if re.fullmatch(r"\./.+|[^/\s]+", command):
                    program = self._draft.follow_moves(re.sub(r"^\./", "${PLUGIN_ROOT}/", command))
                    handler = {"type": "command", "command": program, "args": [*map(as_text, args)]}
                    group = {"hooks": [{**handler, "agentPluginsEvent": written}]}
                    yield from ((event, group) for event in _OF_THE_DRAFT[written])
                    if dropped := [key for key in entry if key not in ("command", "args")]:
                        self._leave(f"keys of a {written} hook without a counterpart: {', '.join(dropped)}")
                case _:
                    self._leave(f"a {written} hook is not converted: its command is no program's name or ./path")

    def _group(self, event: str, tools: str | None, entry: Any) -> dict[str, Any] | None:
        entry = entry if isinstance(entry, dict) else {"command": entry}
        matcher = entry.get("matcher")
        if matcher is not None and (tools or not isinstance(matcher, str)):
            self._leave(f"the matcher {matcher!r} of a {event} hook has no counterpart, so the hook runs more often")
            matcher = None
        if matcher and event in _EVENTS:
            matcher = self._matcher(event, matcher)
        if "hooks" in entry and (dropped := [key for key in entry if key not in ("matcher", "hooks")]):
            self._leave(f"keys of a {event} entry without a counterpart: {', '.join(dropped)}")
        handlers = [self._handler(event, handler) for handler in as_list(entry.get("hooks", entry))]
        if not any(handlers):
            return None
        matcher = tools or matcher
        return {**({} if matcher is None else {"matcher": matcher}), "hooks": list(filter(None, handlers))}

    def _matcher(self, event: str, written: str) -> str:
        """Give each tool in a list such as `a|b` or `^(a|b)$` Claude Code's name. Other patterns are listed."""
        if _LIST_OF_NAMES.fullmatch(written):
            return re.sub(r"\w+", lambda name: _TOOL_NAMES.get(name[0], name[0]), written)
        if written not in ("*", ".*"):
            message = f"the matcher {written!r} of a {event} hook now meets Claude Code's names, and may miss its tools"
            self._draft.leave(self._source.path, message)
        return "|".join(_TOOL_NAMES.get(name, name) for name in written.split("|"))

    def _handler(self, event: str, written: Any) -> dict[str, Any] | None:
        written = written if isinstance(written, dict) else {"command": written}
        kind, command = written.get("type", "command"), written.get("bash", written.get("command"))
        if kind != "command" or not isinstance(command, str) or not command.strip():
            reason = f"it is of type {kind!r}, not a shell command" if kind != "command" else "it has no command for sh"
            self._leave(f"a {event} hook is not converted: {reason}")
            return None
        handler: dict[str, Any] = {"type": "command", "command": self._command(command, written)}
        handler |= {key: written[key] for key in _HANDLER_KEYS if key in written}
        if isinstance(handler.get("args"), list):
            handler["args"] = [self._placeholders(as_text(argument)) for argument in handler["args"]]
        if "timeoutSec" in written:
            handler["timeout"] = written["timeoutSec"]
        elif self._source.dialect == GEMINI and isinstance(written.get("timeout"), int | float):
            handler["timeout"] = -(-written["timeout"] // 1000)  # from milliseconds
        for_the_shell = () if "args" in written else ("cwd", "env")
        if dropped := [key for key in written if key not in (*_HANDLER_KEYS, *_TRANSLATED_KEYS, *for_the_shell)]:
            self._leave(f"keys of a {event} hook without a counterpart: {', '.join(dropped)}")
        return handler

    def _command(self, command: str, written: dict[str, Any]) -> str:
        command = self._placeholders(command)
        if "args" in written:
            return command
        if "${user_config." in command:
            message = "a hook for the shell uses ${user_config.*}, which only $CLAUDE_PLUGIN_OPTION_* gives it"
            self._draft.leave(self._source.path, message)
        if self._source.dialect != CLAUDE:
            command = _RELATIVE_PATH.sub(self._anchored, command)
        if isinstance(env := written.get("env"), dict) and env:
            pairs = [f"{name}={as_text(value)}" for name, value in env.items()]
            words = (self._expanded(pair) if "$" in pair else shlex.quote(pair) for pair in pairs)
            command = f"export {' '.join(words)}; {command}"
        if isinstance(cwd := written.get("cwd"), str) and inside(cwd) != "":
            command = f"cd {self._expanded(cwd)} || exit 1; {command}"
        return command

    def _expanded(self, text: str) -> str:
        """Quote `text` as one word, in which the shell expands variables and nothing else."""
        return '"' + re.sub(r'["`\\]|\$(?!\{\w+\}|[A-Za-z_])', r"\\\g<0>", self._placeholders(text)) + '"'

    def _anchored(self, found: re.Match[str]) -> str:
        """Start a path to one of the plugin's files at its root, since hooks run in the user's project."""
        path = inside(found[2])
        return f'"${{PLUGIN_ROOT}}/{self._draft.new_place(path)}"' if path in self._draft.source.files else found[0]

    def _placeholders(self, text: str) -> str:
        """Standardise placeholders, except Claude Code's: they work as they are, and scripts may need them."""
        pieces = re.split(r"(\$\{?CLAUDE_PLUGIN_\w+)", text)
        pieces[::2] = map(standard_placeholders, pieces[::2])
        return self._draft.follow_moves(with_project_dir("".join(pieces)))

    def _leave(self, message: str) -> None:
        self.is_complete = False
        self._draft.leave(self._source.path, message)
