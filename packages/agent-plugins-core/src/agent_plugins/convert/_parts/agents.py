"""Make a Splox agent file of each `agents/*.md`."""

import posixpath
import re
from typing import Any

from ...documents import Frontmatter
from .._draft import markdown
from .._draft.client_features import report_agent_features
from .._draft.draft import SPLOX, Draft
from .._files.names import slug, unused
from .._find.dialects import as_list
from .hooks import has_hooks
from .server_entry import Server

AGENTS = f"{SPLOX}/agents"

_PLUGINS = "Plugins"  # the capability that brings skills and MCP servers
# Our tools, and the names that Claude Code, Copilot, Cursor and Gemini CLI have for them.
_TOOLS = {
    "compute_exec": "bash shell execute runcommands runinterminal run_shell_command bashoutput killshell",
    "read_file": "read view readfile read_file read_many_files notebookread",
    "write_file": "write create createfile write_file editfiles",
    "edit_file": "edit multiedit notebookedit editfiles replace strreplace",
    "search_files": "grep glob ls search codebase grep_search search_file_content list_directory",
    _PLUGINS: "skill activate_skill",
}
_READ_ONLY = {"read_file", "search_files", _PLUGINS}
_CARRIED = {"name", "description", "tools", "allowed-tools", "disallowedTools", "readonly", "mcp-servers", "mcpServers"}


def convert_agents(draft: Draft) -> list[Server]:
    """Convert each agent, and return the MCP servers that agents define for themselves."""
    taken = {slug(posixpath.basename(path).rpartition(".")[0]) for path in draft.files if path.startswith(f"{AGENTS}/")}
    written_for_splox = frozenset(taken)
    servers: list[Server] = []
    for path, relative, document in markdown.read_all(draft, "agent"):
        title = markdown.text_of(document, "name").strip()
        wanted = slug(title) or slug(posixpath.basename(relative).rpartition(".")[0].removesuffix(".agent")) or "agent"
        if wanted in written_for_splox:
            draft.leave(path, f"not converted: {AGENTS} already has the agent {wanted!r}")
            continue
        stem = unused(wanted, taken)
        taken.add(stem)
        name = title if title and stem == wanted and not re.search(r"[:/\n]", title) else stem
        draft.add(f"{AGENTS}/{stem}.yaml", markdown.to_yaml(_agent(draft, path, name, document)))
        draft.repaired(path, f"wrote the agent {name!r} to {AGENTS}/{stem}.yaml")
        draft.converted.add(path)
        for table in [*as_list(document.fields.get("mcp-servers")), *as_list(document.fields.get("mcpServers"))]:
            if isinstance(table, dict):
                servers += [Server(key, entry, path, draft.dialect) for key, entry in table.items()]
    return servers


def _agent(draft: Draft, path: str, name: str, document: Frontmatter) -> dict[str, Any]:
    for warning in document.warnings:
        draft.repaired(path, f"read the frontmatter as its client does: {warning.message}")
    description = markdown.text_of(document, "description").strip()
    if not description:
        description = markdown.summary(document.body) or name
        draft.repaired(path, "added a description, taken from the start of the text")
    dropped = [key for key, value in document.fields.items() if key not in _CARRIED and value != "inherit"]
    if dropped:
        values = ", ".join(f"{key} ({markdown.shorten(markdown.text_of(document, key), 60)})" for key in dropped)
        draft.leave(path, f"settings that an agent file does not take: {values}")
    report_agent_features(draft, path, document.body)
    tools = _tools(draft, path, document.fields)
    capabilities: list[Any] = ["Gateway"]
    if _PLUGINS in tools:
        capabilities.append(_PLUGINS)
    if machine_tools := [tool for tool in _TOOLS if tool in tools and tool != _PLUGINS]:
        capabilities.append({"MachineTools": {"include": machine_tools}})
    if has_hooks(draft):
        capabilities.append("CommandHooks")
    return {
        "name": name,
        "description": description,
        "model": "splox:default",
        "capabilities": capabilities,
        "instructions": draft.follow_moves(document.body.strip()),
    }


def _tools(draft: Draft, path: str, fields: dict[str, Any]) -> set[str]:
    """Map an agent's tools to ours. An agent that names none has them all, as in every client."""
    written = fields.get("tools", fields.get("allowed-tools"))
    denied = _names(fields.get("disallowedTools"))
    if isinstance(written, dict):  # switches, where `*` stands for those that go unmentioned
        denied += [name for name, on in written.items() if not on and name != "*"]
        written = [name for name, on in {"*": True, **written}.items() if on]
    if written is None or "*" in _names(written):
        tools = set(_TOOLS)
    else:
        tools = set().union(*map(_splox_tools, _names(written)))
        if "edit" in _names(written):  # Copilot's `edit` also makes files; Claude Code's `Edit` does not
            tools.add("write_file")
        if missing := [name for name in _names(written) if not _splox_tools(name)]:
            draft.leave(path, f"tools without a counterpart: {', '.join(missing)}")
        if parts := _parts_of_tools(_names(written)):
            draft.leave(path, f"the agent gets the whole tool, or all skills and servers, in place of: {parts}")
    if any(fields.get(key) for key in ("skills", "mcp-servers", "mcpServers")):
        tools.add(_PLUGINS)
    if parts := _parts_of_tools(denied):
        draft.leave(path, f"the agent loses the whole tool, or all skills and servers, in place of: {parts}")
    if missing := [name for name in denied if not _splox_tools(name)]:
        draft.leave(path, f"disallowed tools without a counterpart: {', '.join(missing)}")
    tools.difference_update(*map(_splox_tools, denied))
    return tools & _READ_ONLY if str(fields.get("readonly")).lower() in ("true", "yes") else tools


def _parts_of_tools(names: list[str]) -> str:
    """List the names that stand for only a part of what one of our tools does."""
    return ", ".join(name for name in names if (ours := _splox_tools(name)) and ("(" in name or ours == {_PLUGINS}))


def _names(value: Any) -> list[str]:
    """Split a list of tools, or a string such as `Read, Bash(git add:*)`, into names."""
    return [name for item in as_list(value) for name in re.findall(r"[^\s,()]+(?:\([^()]*\))?", str(item))]


def _splox_tools(name: str) -> set[str]:
    bare = name.partition("(")[0].lower()
    group, slash, tool = bare.partition("/")
    for word in (tool, group) if group in ("read", "edit", "search", "execute") else (bare,):
        if found := {ours for ours, theirs in _TOOLS.items() if word in theirs.split()}:
            return found
    return {_PLUGINS} if bare.startswith("mcp__") or (slash and group not in ("web", "vscode", "agent")) else set()
