"""Find skills and servers in their fixed locations (specification, sections 6 and 7)."""

import os
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

from .._errors import AgentPluginError, DocumentError, Finding, ValidationError
from .._format.manifest import Manifest
from .._format.mcp_config import MCPConfig
from .._format.skill_rules import check_skill, text_field
from .._format.values import MCPServer, StdioServer
from .._paths import StrPath, entries, is_junk, is_link, resolve, resolve_file, resolve_folder, walk
from .._text import ordered
from ..documents import Frontmatter, did_you_mean, read_frontmatter
from .skill import SKILL_FILE, relative_name, wrong_case_error
from .skill_settings import SkillSettings


@dataclass(frozen=True)
class LoadedSkill:
    """A skill that meets the Agent Skills rules. `path` is its folder, `fields` its parsed frontmatter."""

    name: str
    description: str
    body: str = field(repr=False)
    fields: Mapping[str, Any] = field(repr=False, hash=False)
    path: Path
    _plugin_root: Path = field(repr=False)

    @cached_property
    def settings(self) -> SkillSettings:
        return SkillSettings.read({**self.fields, "description": self.description}, self.path)

    @cached_property
    def files(self) -> tuple[Path, ...]:
        """The skill's files, listed on first use. Not among them: links that leave the plugin, `.env`, caches."""
        names = walk(self.path, inside=self._plugin_root, on_refusal=lambda _: None, skip=is_junk)
        return tuple(self.path / name for name in ordered(names))

    def file(self, relative_path: StrPath) -> Path:
        """Return the path of one of the skill's files. Raises AgentPluginError if it is absent or leads outside."""
        name = relative_name(relative_path.removeprefix("./") if isinstance(relative_path, str) else relative_path)
        if not os.path.lexists(self.path / name) or any(map(is_junk, name.split("/"))):
            hint = did_you_mean(name, (file.relative_to(self.path).as_posix() for file in self.files))
            raise AgentPluginError(f"the skill {self.name!r} has no file {name!r}. {hint}".rstrip())
        resolve_file(self.path / name, inside=self._plugin_root)
        return self.path / name


class ComponentReader:
    """Reads `skills/` and `mcp.json`. With `selected`, files that are not in it count as absent."""

    def __init__(self, root: Path, top: Mapping[str, os.DirEntry[str]], selected: Container[str] | None = None) -> None:
        self.findings: list[Finding] = []
        self.skill_files: dict[str, Frontmatter] = {}  # by folder, also those that break the rules
        self._root = root
        self._top = top
        self._selected = selected
        for name, entry in top.items():
            if name.casefold() in ("skills", "mcp.json") and name.casefold() not in top:
                message = f"{name} is ignored: letter case counts"
                self.findings.append(Finding("warning", root / name, None, message, f"Rename it to {name.lower()}."))
            elif "." in name[1:] and name not in ("plugin.json", "mcp.json") and is_link(entry):
                self._check_extension_link(root / name)

    def skills(self) -> dict[str, LoadedSkill]:
        skills = {}
        try:
            found = entries(resolve_folder(self._root / "skills", inside=self._root)) if "skills" in self._top else {}
        except DocumentError as error:
            self.findings.append(error.finding)
            return {}
        for name in ordered(found):
            try:
                if skill := self._skill(found[name]):
                    skills[skill.name] = skill
            except DocumentError as error:
                self.findings.append(error.finding)
        return skills

    def servers(self, manifest: Manifest) -> tuple[MCPConfig | None, dict[str, MCPServer]]:
        if "mcp.json" not in self._top or not self._is_selected("mcp.json"):
            return None, {}
        try:
            mcp = MCPConfig(resolve_file(self._root / "mcp.json", inside=self._root), manifest)
            self.findings += mcp._own_content().faults.findings
        except DocumentError as error:
            self.findings.append(error.finding)
        except ValidationError as error:
            self.findings += error.findings
        else:
            declared = mcp._own_content().servers
            return mcp, {name: server for name, server in declared.items() if self._can_start(mcp, name, server)}
        return None, {}

    def _skill(self, entry: os.DirEntry[str]) -> LoadedSkill | None:
        folder = resolve(entry.path, inside=self._root) if is_link(entry) else Path(entry.path)
        if not folder.is_dir():
            if entry.name == SKILL_FILE:
                fix = f"Move it to skills/<name>/{SKILL_FILE}."
                self.findings.append(Finding("warning", folder, None, "a skill needs a folder of its own", fix))
            return None
        return self.skill(entry.name, folder)

    def skill(self, folder_name: str, folder: Path) -> LoadedSkill | None:
        """Read the skill in a resolved folder. Raises DocumentError if its file cannot be read."""
        listing = entries(folder)
        if SKILL_FILE not in listing:
            selected = (name for name in listing if self._is_selected(f"skills/{folder_name}/{name}"))
            if error := wrong_case_error(folder, selected):
                raise error
            return None
        if not self._is_selected(f"skills/{folder_name}/{SKILL_FILE}"):
            return None
        if is_link(listing[SKILL_FILE]):
            resolve(folder / SKILL_FILE, inside=self._root)
        document = self.skill_files[folder_name] = read_frontmatter(folder / SKILL_FILE)
        findings = check_skill(document, folder_name)
        self.findings += findings
        if any(finding.severity == "error" for finding in findings):
            return None
        name, description = text_field(document, "name") or "", text_field(document, "description") or ""
        return LoadedSkill(name, description, document.body, MappingProxyType(document.fields), folder, self._root)

    def _can_start(self, mcp: MCPConfig, name: str, server: MCPServer) -> bool:
        if not isinstance(server, StdioServer):
            return True
        key, value = "command", server.command
        try:
            mcp._command(server)
            if server.cwd is not None and "${PLUGIN_DATA}" not in server.cwd:
                key, value = "cwd", server.cwd
                mcp._cwd(server, self._root)
        except DocumentError as error:
            line = mcp._own_content().faults.document.line("mcpServers", name, key)
            message = f"$.mcpServers.{name}.{key}: {value!r} cannot be used: {error.message}"
            self.findings.append(Finding("error", mcp.path, line, message, error.fix))
            return False
        return True

    def _check_extension_link(self, link: Path) -> None:
        try:
            if os.path.isdir(link):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
                resolve(link, inside=self._root)
        except DocumentError as error:
            self.findings.append(error.finding)

    def _is_selected(self, name: str) -> bool:
        return self._selected is None or name in self._selected
