"""The `splox mcp` commands that list a server's tools, resources and prompts, and use one."""

import json
import shlex
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import click

from agent_plugins import SSEServer, StdioServer, StreamableHTTPServer
from agent_plugins.documents import DocumentError, parse_json
from splox.cli import json_option, print_json, print_result, print_table, print_text
from splox.cli._completion import complete_address
from splox.guard import Asker, asking, nobody
from splox.machine import InputError, current

from .. import (
    AsyncConnection,
    Connector,
    Endpoint,
    connect,
    endpoints,
    prompt_text,
    resolve,
    result_text,
    terminal_caller,
)
from .._proxy.start import loading_quickly

_seconds = click.FloatRange(0, min_open=True)
_start_timeout = click.option(
    "--start-timeout",
    type=_seconds,
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="Wait this long for a start.",
)


@click.command("list")
@json_option
def list_servers(as_json: bool) -> None:
    """List this machine's MCP servers, without starting them."""
    rows = [{"address": each.address, "type": each.server.type, "target": _target(each)} for each in endpoints()]
    if as_json:
        print_json(rows)
    else:
        print_table(
            ["ADDRESS", "TYPE", "TARGET"], [row.values() for row in rows], empty="No package declares a server."
        )


@click.command()
@click.argument("address", shell_complete=complete_address)
@_start_timeout
@json_option
def tools(address: str, start_timeout: float, as_json: bool) -> None:
    """List the tools of the server at ADDRESS.

    ADDRESS is <package>/<server>, system:<server>, app:<name> or an https:// URL.
    """
    with _connect(address, start_timeout=start_timeout) as server:
        listed = server.list_tools()
    if as_json:
        print_json(listed)
    else:
        rows = [(_signature(tool), _summary(tool)) for tool in listed]
        print_table(["TOOL", "DESCRIPTION"], rows, empty=f"{address} has no tools.")


@click.command()
@click.argument("address", shell_complete=complete_address)
@click.argument("tool")
@click.argument("arguments", default="{}", metavar="[ARGUMENTS_JSON]")
@_start_timeout
@click.option(
    "--timeout", type=_seconds, default=600, show_default=True, metavar="SECONDS", help="Wait this long for the result."
)
@json_option
def call(address: str, tool: str, arguments: str, start_timeout: float, timeout: float, as_json: bool) -> None:
    """Call TOOL on the server at ADDRESS. Exits 1 when the tool reports an error.

    \b
    Example:
      splox mcp call system:search search '{"query": "invoices"}'
    """
    values = _parse_arguments(arguments)
    endpoint = resolve(address)
    result = _request(endpoint, lambda server: server.call_tool(tool, values), start_timeout, timeout)
    print_result(as_json, result, result_text(result))
    if result["isError"]:
        from .._client.explain import explain_failure  # imports mcp

        with _connect(endpoint, start_timeout=start_timeout) as server:
            if cause := explain_failure(endpoint, tool, server.list_tools()):
                print_text(cause, err=True)
        raise SystemExit(1)


@click.command()
@click.argument("address", shell_complete=complete_address)
@_start_timeout
@json_option
def resources(address: str, start_timeout: float, as_json: bool) -> None:
    """List the resources of the server at ADDRESS, and the templates of further ones."""
    with _connect(address, start_timeout=start_timeout) as server:
        listed, templates = server.list_resources(), server.list_resource_templates()
    if as_json:
        print_json({"resources": listed, "resourceTemplates": templates})
    else:
        rows = [(one.get("uri") or one["uriTemplate"], _summary(one) or one["name"]) for one in (*listed, *templates)]
        print_table(["URI", "DESCRIPTION"], rows, empty=f"{address} has no resources.")


@click.command()
@click.argument("address", shell_complete=complete_address)
@click.argument("uri")
@_start_timeout
@json_option
def read(address: str, uri: str, start_timeout: float, as_json: bool) -> None:
    """Print the resource at URI, from the server at ADDRESS. Only --json has the parts that are not text."""
    result = _request(resolve(address), lambda server: server.read_resource(uri), start_timeout)
    print_result(as_json, result, result_text(result))


@click.command()
@click.argument("address", shell_complete=complete_address)
@_start_timeout
@json_option
def prompts(address: str, start_timeout: float, as_json: bool) -> None:
    """List the prompts of the server at ADDRESS."""
    with _connect(address, start_timeout=start_timeout) as server:
        listed = server.list_prompts()
    if as_json:
        print_json(listed)
        return
    rows = []
    for each in listed:
        names = [one["name"] + "?" * (not one.get("required")) for one in each.get("arguments", ())]
        rows.append((f"{each['name']}({', '.join(names)})", _summary(each)))
    print_table(["PROMPT", "DESCRIPTION"], rows, empty=f"{address} has no prompts.")


@click.command()
@click.argument("address", shell_complete=complete_address)
@click.argument("name")
@click.argument("arguments", default="{}", metavar="[ARGUMENTS_JSON]")
@_start_timeout
@json_option
def prompt(address: str, name: str, arguments: str, start_timeout: float, as_json: bool) -> None:
    """Print the prompt NAME of the server at ADDRESS, filled in with the arguments."""
    given = _parse_arguments(arguments).items()  # of which MCP takes only text
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in given}
    result = _request(resolve(address), lambda server: server.get_prompt(name, values), start_timeout)
    print_result(as_json, result, prompt_text(result))


def _request(
    endpoint: Endpoint,
    make: Callable[[AsyncConnection], Awaitable[dict[str, Any]]],
    start_timeout: float,
    timeout: float = 600,
) -> dict[str, Any]:
    """At a terminal, the server's progress and log go to stderr, and the person answers its questions."""
    import asyncio

    caller = terminal_caller(endpoint.machine, verbose=True)

    async def made() -> dict[str, Any]:
        async with _connect(endpoint, start_timeout=start_timeout, call_timeout=timeout, caller=caller) as server:
            return await make(server)

    # Typing the command is the person's answer to the gate. In a turn, a model typed it.
    answer: Asker = nobody if current().turn_id else lambda question: "once"
    with asking(answer):
        return asyncio.run(made())


def _summary(item: dict[str, Any]) -> str:
    return str(item.get("description", "")).strip().partition("\n")[0]


def _parse_arguments(text: str) -> dict[str, Any]:
    example = """Quote it for the shell, as in '{"city": "Oslo"}'."""
    try:
        values = parse_json(text, "ARGUMENTS_JSON").data
    except DocumentError as error:
        raise InputError(f"ARGUMENTS_JSON: {error.message}. {example}") from error
    if not isinstance(values, dict):
        raise InputError(f"The arguments must be a JSON object. {example}")
    return values


def _target(endpoint: Endpoint) -> str:
    match server := endpoint.server:
        case StdioServer():
            return shlex.join([server.command, *server.args])
        case StreamableHTTPServer() | SSEServer():
            return server.url
        case _:
            return "-"


def _signature(tool: dict[str, Any]) -> str:
    schema = tool["inputSchema"]
    required = schema.get("required") or ()  # servers written in Go send null for an empty list
    names = [name if name in required else f"{name}?" for name in schema.get("properties") or ()]
    return f"{tool['name']}({', '.join(names)})"


def _connect(address: str | Endpoint, **options: Any) -> Connector:
    """`connect` imports `mcp`, which takes most of these commands' time. An agent's shell does without it."""
    if "mcp" in sys.modules or current().is_relayed:
        return connect(address, **options)
    with loading_quickly():
        return connect(address, **options)
