"""`splox plugin list` and `inspect`."""

import shlex
from collections.abc import Iterator
from typing import Any

import click

from splox import registry
from splox.cli import complete_plugin, json_option, print_json, print_table, print_text
from splox.guard import Abilities, Permissions, describe_counts
from splox.machine import current


@click.command("list")
@json_option
def list_plugins(as_json: bool) -> None:
    """List the installed plugins, and those that came with wheels and are available.

    TOKENS is about what a plugin adds to every request, with + if a server of it has not listed its tools yet. ON LOAD
    is what its longest skill adds once it is read.
    """
    plugins = [*registry.installed(), *registry.available()]
    if as_json:
        print_json(plugins)
        return
    rows = (
        [
            each["name"],
            each["version"],
            each.get("state", "available"),
            describe_counts(each.get("contents", {})) or "-",
            *_token_cells(each.get("tokens")),
            each["source"],
        ]
        for each in plugins
    )
    print_table(
        ["NAME", "VERSION", "STATUS", "CONTENTS", "TOKENS", "ON LOAD", "SOURCE"],
        rows,
        empty="No plugin is installed. See `splox plugin install -h`.",
    )


def _token_cells(tokens: dict[str, Any] | None) -> list[str]:
    if not tokens:
        return ["-", "-"]
    longest = max((skill["when_loaded"] for skill in tokens["skills"].values()), default=None)
    return [
        f"{tokens['every_request']:,}" + "+" * (None in tokens["servers"].values()),
        "-" if longest is None else f"{longest:,}",
    ]


def _token_lines(name: str, tokens: dict[str, Any] | None) -> Iterator[str]:
    if not tokens:
        return
    yield f"about {tokens['every_request']:,} in every request"
    for skill, cost in tokens["skills"].items():
        yield f"skill {skill}: {cost['every_request']:,}, and {cost['when_loaded']:,} when it loads"
    for server, count in tokens["servers"].items():
        unknown = f"not counted until it has listed its tools: splox mcp tools {shlex.quote(f'{name}/{server}')}"
        yield f"server {server}: {unknown if count is None else f'{count:,}'}"


@click.command()
@click.argument("name", metavar="PLUGIN", shell_complete=complete_plugin)
@json_option
def inspect(name: str, as_json: bool) -> None:
    """Show where a plugin came from, what it holds and what it may do."""
    from .._install.inspection import inspection

    plugin, abilities = inspection(name, current())
    if as_json:
        print_json(plugin)
    else:
        print_plugin(plugin, abilities)


def print_plugin(plugin: dict[str, Any], abilities: Abilities, **more: str) -> None:
    name, risk, key = plugin["name"], plugin["risk"], plugin["publisher_key"]
    sections = {
        **{field.capitalize(): [plugin[field]] for field in ("name", "version", "description", "source", "revision")},
        "Status": [plugin["state"], plugin["problem"]],
        "Integrity": [plugin["integrity"], *plugin["faults"]],
        "Signature": [plugin["signature"] + (f" (key {key})" if key else "")],
        "Trust": [
            plugin["trust"] + " (only in that you chose its source)" * (plugin["trust"] == "verified" and not key)
        ],
        "Risk": [f"{risk['risk_level']} ({risk['risk_score']})", *risk["signals"], *risk["risk_flags"]] if risk else [],
        "Not accepted": Permissions(**plugin["unaccepted"]).describe(),
        "Servers": [f"{name}/{server}" for server in plugin["servers"]],
        "Agents": [f"{name}:{agent}" for agent in plugin["agents"]],
        "Tokens": [*_token_lines(name, plugin["tokens"])],
        **{title: [text] for title, text in more.items()},
        "Dependencies": [
            f"{'its programs' if server == '*' else server}: {each['folder']}, {len(each.get('pins', ()))} pins"
            for server, each in plugin["environments"].items()
        ],
        "Added": [", ".join(map(str, plugin["with"]))],
        "Missing": plugin["advice"],
    }
    for title, lines in sections.items():
        for index, line in enumerate(filter(None, lines)):
            print_text(f"{'' if index else title:<16}{' '.join(line.split())}")
    if lines := abilities.lines(full=True):
        print_text("\n".join(["\nIt may:", *lines]))
