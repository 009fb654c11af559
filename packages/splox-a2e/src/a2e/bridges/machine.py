"""Plugins that serve the MCP tools and the skills of a Splox machine. They need the extra `splox`."""

import asyncio
import logging
from typing import Any

from a2e._errors import PluginError
from a2e.caps.skills._plugin import SkillPlugin
from a2e.caps.skills.protocol import SkillDefinition
from a2e.caps.tools._plugin import ToolPlugin
from a2e.caps.tools.protocol import ToolDefinition, ToolParameter
from a2e.core.plugins.interface import PluginHost
from splox import guard, plugins
from splox.machine import Machine, SploxError, bind

__all__ = ["MachineSkills", "MachineTools"]

logger = logging.getLogger("a2e")


class MachineTools(ToolPlugin):
    """Serves each MCP tool as `<server's address>/<tool>`, calls it through the gate, and gives its result as `data`.

    The metadata key `servers` lists the addresses to serve. The default is every package's servers. A `system:`
    server is served only if it is listed.
    """

    def setup(self, host: PluginHost, config: dict[str, Any]) -> None:
        super().setup(host, config)
        machine, chosen = Machine.from_environment(), config.get("servers")
        if chosen is None:
            found = [endpoint for endpoint in plugins.endpoints(machine) if endpoint.package]
        elif isinstance(chosen, list):
            found = [plugins.resolve(str(address), machine) for address in chosen]
        else:
            raise PluginError("runtime_error", "metadata.servers must be a list of addresses.")
        self._endpoints = {endpoint.address: endpoint for endpoint in found}

    async def list_tools(self) -> list[ToolDefinition]:
        listings = await asyncio.gather(*map(_tools_of, self._endpoints.values()))
        return [tool for listing in listings for tool in listing]

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        address = self._address_of(name)
        try:
            async with plugins.connect(self._endpoints[address]) as server:
                result = await server.call_tool(name.removeprefix(f"{address}/"), arguments)
        except guard.Refused as refusal:
            raise PluginError("tool_denied", str(refusal)) from None
        if result.get("isError"):
            raise RuntimeError(plugins.result_text(result))
        return result

    def _has_tool(self, name: str) -> bool:
        return bool(self._address_of(name))  # asking every server for its list would start them all

    def _address_of(self, name: str) -> str:
        return max((address for address in self._endpoints if name.startswith(f"{address}/")), key=len, default="")


class MachineSkills(SkillPlugin):
    """Serves each skill that a model may start as `<package>/<skill>`, in the words that our own agent gets.

    A call passes the gate, and returns the skill's instructions and file names, or the file that `file` names.
    """

    def setup(self, host: PluginHost, config: dict[str, Any]) -> None:
        super().setup(host, config)
        self._machine = Machine.from_environment()

    def list_skills(self) -> list[SkillDefinition]:
        file = {"type": "string", "description": "One of the skill's files, to read instead of its instructions."}
        return [
            SkillDefinition(
                name=f"{package}/{name}",
                description=skill.description,
                source=package,
                category=package,
                input_schema={"type": "object", "properties": {"file": file}},
            )
            for package, skills in self._catalogues().items()
            for name, skill in skills.listed.items()
        ]

    async def call_skill(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        file = str(arguments.get("file") or "")
        with bind(self._machine):
            await guard.authorize("skill", "read", {"skill": name, "file": file})
            return await asyncio.to_thread(self._read, name, file)

    def _read(self, full_name: str, file: str) -> dict[str, Any]:
        package, _, name = full_name.partition("/")
        skills = self._catalogues()[package]
        text, skill = skills.read(name, file), skills.listed[name]
        if skills.is_file(name, file):
            return {"file": file, "text": text}
        return {"instructions": text, "files": [path.relative_to(skill.path).as_posix() for path in skill.files]}

    def _catalogues(self) -> dict[str, plugins.SkillCatalogue]:
        """By package. They are read anew, since a seal may have broken."""
        with bind(self._machine.replace()):
            return {name: plugins.SkillCatalogue([package]) for name, package in guard.usable_packages().items()}


async def _tools_of(endpoint: plugins.Endpoint) -> list[ToolDefinition]:
    try:
        async with plugins.connect(endpoint) as server:
            tools = await server.list_tools()
    except SploxError as error:
        logger.warning("The tools of %s are left out: %s", endpoint.address, error)
        return []
    return [
        ToolDefinition(
            name=f"{endpoint.address}/{tool['name']}",
            description=tool.get("description") or "",
            input_parameters=_parameters(tool["inputSchema"]),
            output_parameters=_parameters(tool.get("outputSchema") or {}),
            input_schema=tool["inputSchema"],
            idempotent=bool((tool.get("annotations") or {}).get("idempotentHint")),
            toolkit=endpoint.address,
        )
        for tool in tools
    ]


def _parameters(schema: dict[str, Any]) -> list[ToolParameter]:
    """Convert the top level of a JSON Schema to the protocol's flat list of parameters."""
    parameters = []
    for name, shape in (schema.get("properties") or {}).items():
        shape = shape if isinstance(shape, dict) else {}
        kind, choices = shape.get("type"), shape.get("enum")
        parameter = ToolParameter(
            name=name,
            type=kind if isinstance(kind, str) else "any",
            description=str(shape.get("description", "")),
            required=name in (schema.get("required") or ()),
            enum=choices if isinstance(choices, list) else None,
        )
        parameters.append(parameter)
    return parameters
