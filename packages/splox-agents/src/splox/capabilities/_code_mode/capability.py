"""CodeMode: the model writes Python that calls its tools."""

import keyword
import re
from dataclasses import KW_ONLY, dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from pydantic import PositiveFloat, PositiveInt
from pydantic_ai import RunContext, Tool, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.function_signature import FunctionSignature
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from splox.agents._run.context import as_list, file_error
from splox.machine import require_extra

NAME = "run_code"

_DESCRIPTION = """\
Run Python that calls your tools. You get what it prints, and the value of its last line.
- Each function below is async and takes keyword arguments: `await name(x=1)`. `asyncio.gather` runs calls side by side.
- So does any tool that you load later, with `_` for each `-` in its name. A call that fails raises RuntimeError.
- It is a subset of Python, with json, re, math, datetime, collections and itertools, and with no files or network.
- Nothing is kept from one run to the next."""


@dataclass
class CodeMode(AbstractCapability[Any]):
    """One tool, `run_code`, takes the place of the others, which become its functions.

    `skill`, `read_output` and the tools of `Catalogue` stay direct. A function returns an MCP tool's structured result,
    else its text, and an image goes to the model. A refusal or failure raises `RuntimeError`, and a limit ends the
    turn. The code sees no environment variables, keeps nothing between runs, and its clock stands still, in UTC.
    """

    exclude: str | list[str] | None = None
    """Tools that the model goes on calling directly. `*` matches anything."""
    _: KW_ONLY
    timeout: PositiveFloat = 30
    """Seconds that the code may compute. Waiting for tools does not count."""
    memory: PositiveInt = 256
    """In MB."""
    max_calls: PositiveInt = 1000
    """Tool calls in one run of code."""

    id: str | None = "code_mode"  # listed twice, the two are merged

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        require_extra("CodeMode", "splox-agents[code]", "pydantic_monty")
        return _CodeTools(toolset, self)

    def folds(self, tool: ToolDefinition) -> bool:
        """Some tools only work when the model itself makes the call, or sees the result."""
        for_the_model = tool.tool_kind or tool.name == "skill" or (tool.annotations and tool.annotations.model_facing)
        excluded = any(fnmatchcase(tool.name, pattern) for pattern in as_list(self.exclude))
        return tool.kind == "function" and not (for_the_model or tool.unless_native or excluded)


def run_code(code: str) -> None:
    """Gives the tool its schema.

    Args:
        code: The Python to run.
    """


_TOOL = Tool(run_code)


@dataclass(kw_only=True)
class _RunCode(ToolsetTool[Any]):
    functions: dict[str, ToolsetTool[Any]]


@dataclass
class _CodeTools(WrapperToolset[Any]):
    settings: CodeMode
    _described: tuple[dict[str, ToolDefinition], str] | None = field(default=None, init=False, repr=False)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        if NAME in tools:
            raise file_error(ctx, "CodeMode", f"CodeMode needs the name {NAME}, which a tool has. Exclude that tool.")
        functions: dict[str, ToolsetTool[Any]] = {}
        for name in sorted(tools, key=lambda name: not name.isidentifier()):  # those keep their names
            if self.settings.folds(tools[name].tool_def):
                identifier = re.sub(r"\W|^(?=\d)", "_", name)
                while identifier in functions or keyword.iskeyword(identifier):
                    identifier += "_"
                functions[identifier] = tools[name]
        # A tool that loads on demand stays a tool too: that is how the model finds it, and learns its arguments.
        listed = {name: tool.tool_def for name, tool in functions.items() if not tool.tool_def.defer_loading}
        if self._described is None or self._described[0] != listed:
            self._described = listed, _description(listed)
        # Run again after a crash, the code makes the same calls, and each is answered from its own record.
        definition = replace(_TOOL.tool_def, description=self._described[1], metadata={"replays": True})
        folded = {tool.name for tool in listed.values()}
        runner = _RunCode(
            toolset=self,
            tool_def=definition,
            max_retries=ctx.max_retries,
            args_validator=_TOOL.function_schema.validator,
            functions=functions,
        )
        return {NAME: runner} | {name: tool for name, tool in tools.items() if name not in folded}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if not isinstance(tool, _RunCode):
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        from .interpreter import CodeRun

        settings = self.settings
        run = CodeRun(ctx, self.wrapped, tool.functions, settings.max_calls)
        return await run.execute(tool_args["code"], seconds=settings.timeout, megabytes=settings.memory)


def _description(tools: dict[str, ToolDefinition]) -> str:
    signatures = [
        FunctionSignature.from_schema(
            name=name, parameters_schema=tool.parameters_json_schema, return_schema=_returns(tool)
        )
        for name, tool in tools.items()
    ]
    clashes = FunctionSignature.get_conflicting_type_names(signatures)
    definitions = FunctionSignature.render_type_definitions(signatures, clashes) + [
        signature.render("...", description=tool.description, is_async=True, conflicting_type_names=clashes)
        for signature, tool in zip(signatures, tools.values(), strict=True)
    ]
    return _DESCRIPTION + ("\n\n```python\n" + "\n\n".join(definitions) + "\n```" if definitions else "")


def _returns(tool: ToolDefinition) -> dict[str, Any] | None:
    """An MCP tool that declares no output gives its text."""
    return tool.return_schema or ({"type": "string"} if "address" in (tool.metadata or {}) else None)
