"""`agent-plugins convert`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from .._errors import AgentPluginError
from ..convert import ConvertedPlugin, Report, convert, parse_variables
from .output import counted, echo, json_option, print_json, warn


@click.command("convert")
@click.argument("src", type=click.Path(path_type=Path))
@click.argument("dest", type=click.Path(path_type=Path))
@click.option("--only", metavar="NAME", help="Convert one plugin of a marketplace or folder, or one skill.")
@click.option("--default-name", metavar="NAME", help="Name for skills without a manifest. [default: SRC's name]")
@click.option("--force", is_flag=True, help="Replace folders in DEST that have other content.")
@click.option(
    "--set",
    "pairs",
    metavar="NAME=VALUE",
    multiple=True,
    help="Write VALUE in place of a server's ${NAME}. Not for secrets.",
)
@json_option
def command(
    src: Path,
    dest: Path,
    only: str | None,
    default_name: str | None,
    force: bool,
    pairs: tuple[str, ...],
    as_json: bool,
) -> None:
    """Convert other clients' plugins to the Agent Plugins format.

    Each plugin is written to DEST/<name>/, whole or not at all, and with the same bytes on any machine. Of two with
    one name, a standard one keeps it, and the other gets a suffix. SRC is one of these, or a zip or tar archive of one:

    A plugin: a folder with plugin.json, .CLIENT-plugin/plugin.json, .plugin/plugin.json, .github/plugin/plugin.json or
    gemini-extension.json.

    A marketplace: a folder with marketplace.json in .claude-plugin, .codex-plugin, .cursor-plugin, .plugin,
    .agents/plugins or .github/plugin. Each local entry becomes a plugin, and so does each unlisted folder with a
    manifest. Other skills go into one more. Entries that share a folder each get the files that they refer to. Remote
    entries are only reported.

    A folder of plugins, at any depth. Test fixtures are skipped.

    Skills without a manifest, also in a project's .claude/skills or the like. They become one plugin.

    The exit code is 1 if a plugin or a marketplace failed while the others were written, and 2 if SRC cannot be read
    or holds no such plugin. --json prints the Report of agent_plugins.convert, with "version" and "ok".

    \b
    Examples:
      agent-plugins convert ./my-claude-plugin out
      agent-plugins convert marketplace.zip out --only github
    """
    try:
        report = convert(src, dest, only=only, default_name=default_name, force=force, variables=parse_variables(pairs))
    except AgentPluginError as error:
        echo(f"agent-plugins: error: {error}", err=True)
        raise click.exceptions.Exit(2) from error
    if as_json:
        print_json({"version": 1, "ok": report.ok, **asdict(report)})
    else:
        for line in _lines(report, dest):
            echo(line)
        if notes := len(report.left_behind) + sum(len(plugin.left_behind) for plugin in report.plugins):
            warn(f"not everything carried over: see the {counted(notes, 'line')} marked 'left behind'")
    for failure in report.failed:
        echo(f"agent-plugins: error: {failure}", err=True)
    if not report.ok:
        raise click.exceptions.Exit(1)


def _lines(report: Report, dest: Path) -> Iterator[str]:
    for plugin in report.plugins:
        yield f"{dest / plugin.name} (from {', '.join(plugin.dialects)}): {_contents(plugin)}"
        yield from (f"  repaired     {note}" for note in plugin.repairs)
        yield from (f"  left behind  {note}" for note in plugin.left_behind)
    for remote in report.remote:
        parts = (remote.url or remote.kind, remote.package, remote.subfolder, remote.sha or remote.ref)
        where = " ".join(filter(None, parts))
        yield f"remote, not fetched: {remote.name} ({where})"
    yield from (f"left behind: {note}" for note in report.left_behind)
    others = {"failed": len(report.failed), "remote": len(report.remote)}
    tail = "".join(f", {count} {label}" for label, count in others.items() if count)
    yield f"{counted(len(report.plugins), 'plugin')} written{tail}"


def _contents(plugin: ConvertedPlugin) -> str:
    parts = {"skill": plugin.skills, "server": plugin.servers, "agent": plugin.agents}
    return (
        ", ".join(counted(len(names), noun) for noun, names in parts.items() if names) or "no skills, servers or agents"
    )
