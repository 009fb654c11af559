"""Make way for tool search, whose name Pydantic AI fixes, in an agent that has a tool of that name."""

from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import ToolSearch
from pydantic_ai.toolsets import RenamedToolset, ToolsetTool

from splox.machine import warn_once

_SEARCH = ToolSearch.function_tool_name


class NamesakeRenamed(RenamedToolset[Any]):
    """The tool keeps its name as long as no tool is hidden."""

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        if not self.name_map:
            tools = await self.wrapped.get_tools(ctx)
            if _SEARCH not in tools or not any(tool.tool_def.defer_loading for tool in tools.values()):
                return tools
            name = f"own_{_SEARCH}"
            while name in tools:
                name += "_"
            warn_once(f"The agent's tool {_SEARCH} goes by {name}, as the search for its hidden tools has that name.")
            self.name_map[name] = _SEARCH
        return await super().get_tools(ctx)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        call = super().call_tool if self.name_map else self.wrapped.call_tool  # renaming copies the context
        return await call(name, tool_args, ctx, tool)
