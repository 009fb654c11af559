"""The `agent-plugins` command. A subcommand's module is imported only when it is needed."""

from importlib import import_module
from typing import Any

import click

from .. import __version__
from .._errors import AgentPluginError, ValidationError
from .output import echo

_COMMANDS = {
    "list": "inspect:list_plugins",
    "locate": "inspect:locate",
    "read": "inspect:read",
    "link": "export:link",
    "mcp-config": "export:mcp_config",
    "new": "author:new",
    "validate": "author:validate",
    "convert": "convert:command",
    "plan": "author:plan",
    "attach-wheel": "author:attach_wheel",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, name = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f".{module}", __name__), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # as after `| head`: click ends quietly
        except (AgentPluginError, OSError) as error:
            echo(f"agent-plugins: error: {error}", err=True)
            for finding in error.findings[1:] if isinstance(error, ValidationError) else ():
                echo(finding, err=True)
            ctx.exit(1)


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="agent-plugins", message="%(prog)s %(version)s")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Read, check and package Agent Plugins: the skills and MCP servers that come with Python packages.

    Without a command, it prints its own briefing, which is written for an agent. The exit code is 1 for a
    failure, and 2 for a wrong call.
    """
    if ctx.invoked_subcommand is None:
        from .inspect import read

        ctx.invoke(read, distribution="agent-plugins")
