"""Commands that hand a plugin's parts to a client that does not read Agent Plugins."""

import shutil
from pathlib import Path

import click

from .._discover.source import open_source
from .._errors import AgentPluginError
from .._format.values import StdioServer
from .._read.loader import LoadedPlugin, load
from .inspect import Environment, on_disk, python_option, report
from .output import echo, json_option, print_json, warn

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("distribution")
@click.argument("directory", type=_FOLDER, default=".agents/skills")
@python_option
@json_option
def link(distribution: str, directory: Path, environment: Environment, as_json: bool) -> None:
    """Link a plugin's skills into a client's folder of skills.

    Most clients read .agents/skills, the default. Claude Code reads .claude/skills. Run it again after an upgrade:
    it replaces only dead links.
    """
    plugin, _ = _load(distribution, environment)
    if not plugin.skills:
        raise AgentPluginError(f"the plugin {plugin.name!r} has no usable skills")
    links = {directory / name: skill.path for name, skill in plugin.skills.items()}
    for path, target in links.items():
        if path.exists() and not path.samefile(target):
            raise AgentPluginError(
                f"{path} is another skill, so nothing was linked. Remove it, or name another folder."
            )
    directory.mkdir(parents=True, exist_ok=True)
    for path, target in links.items():
        if not path.exists():
            path.unlink(missing_ok=True)  # a link to a version that is no longer installed
            path.symlink_to(target, target_is_directory=True)
        if not as_json:
            echo(path, target)
    if as_json:
        print_json([{"link": path.absolute(), "target": target} for path, target in links.items()])


@click.command("mcp-config")
@click.argument("distribution")
@click.option("--data-dir", type=_FOLDER, required=True, help="Where the servers keep their data. It is created.")
@python_option
def mcp_config(distribution: str, data_dir: Path, environment: Environment) -> None:
    """Print a plugin's servers as most clients configure them.

    Paths, placeholders and the programs of the plugin's Python environment are resolved for this machine.
    """
    plugin, is_installed = _load(distribution, environment)
    if plugin.mcp is None or not plugin.servers:
        raise AgentPluginError(f"the plugin {plugin.name!r} has no usable MCP servers")
    data_dir.mkdir(parents=True, exist_ok=True)
    servers: dict[str, dict[str, object]] = {}
    for name, server in plugin.servers.items():
        if isinstance(server, StdioServer):
            start = plugin.mcp.resolve_stdio(name, data_dir=data_dir)
            # The client will not have the environment on its PATH, and the server's library is there.
            own = is_installed and shutil.which(start.command, path=Path(environment.python).absolute().parent)
            servers[name] = {
                "command": own or start.command,
                "args": start.args,
                "env": dict(start.env),
                "cwd": start.cwd,
            }
        else:
            kind = "sse" if server.type == "sse" else "http"
            servers[name] = {"type": kind, "url": server.url, "headers": dict(server.headers)}
    secrets = plugin.extension("io.splox").get("secrets")
    if isinstance(secrets, dict) and (needy := ", ".join(filter(secrets.__contains__, servers))):
        warn(f"add by hand what these servers get from extensions['io.splox'].secrets in plugin.json: {needy}")
    print_json({"mcpServers": servers})


def _load(distribution: str, environment: Environment) -> tuple[LoadedPlugin, bool]:
    """Load the plugin, and tell whether it came with a distribution of the environment."""
    with open_source(distribution, report, environment.path) as source:
        plugin = load(on_disk(source).plugin)
    for finding in plugin.findings:
        if finding.severity == "error":
            report(finding)
    return plugin, source.distribution is not None
