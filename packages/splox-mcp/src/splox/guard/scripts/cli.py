"""`splox plugin exec`."""

import os

import click

from splox.cli import complete_plugin, print_text
from splox.machine import Machine, SploxError, current

from .._base.errors import NoSandbox
from ._command import Outcome, PluginCommand
from ._workspace import callers_workspace

_IN_A_CLIENT = "If a client's own sandbox is the cause, use the `exec` tool of its MCP server splox."

# What each client sets for the commands of its shell. All clients share the launchers, which so cannot name one.
_CLIENT_MARKS = {
    "CLAUDECODE": "claude-code",
    "CODEX_THREAD_ID": "codex",
    "GEMINI_CLI": "gemini",
    "OPENCODE": "opencode",
    "CURSOR_AGENT": "cursor",
}


class _Exec(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Our options end at the command's first word, with or without `--`."""
        words = [n for n, word in enumerate(args) if not word.startswith("-") and args[n - 1 : n] != ["--skill"]]
        if len(words) > 1 and "--" not in args[: words[1]]:
            args = [*args[: words[1]], "--", *args[words[1] :]]
        return super().parse_args(ctx, args)


@click.command("exec", cls=_Exec)
@click.argument("plugin", shell_complete=complete_plugin)
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@click.option("--skill", help="The skill whose libraries and modules to use, if no script says which.")
def exec_command(plugin: str, command: tuple[str, ...], skill: str | None) -> None:
    """Run a command in a plugin's sandbox, with its dependencies and grants.

    It starts in this folder, with your standard streams and signals, and its exit code is passed on. Only the plugin's
    own scripts get its secrets.

    \b
    Examples:
      splox plugin exec pdf -- python scripts/extract.py report.pdf
      splox plugin exec pdf -- python my_code.py
    """
    machine = current()
    if machine.is_relayed:
        from ._relayed import run_outside

        outcome = run_outside(machine, plugin, command, skill)
    else:
        outcome = _run_here(machine, plugin, command, skill)
    for note in outcome.notes:
        print_text(f"splox: {note}", err=True)
    raise SystemExit(outcome.exit_code)


def _run_here(machine: Machine, plugin: str, command: tuple[str, ...], skill: str | None) -> Outcome:
    if machine.home.exists() and not os.access(machine.home, os.W_OK):
        raise SploxError(f"Nothing was run, since {machine.home} cannot be written. {_IN_A_CLIENT}")
    client = machine.client or next((name for mark, name in _CLIENT_MARKS.items() if machine.environ.get(mark)), None)
    cwd, machine = machine.workspace, machine.replace(workspace=callers_workspace(machine), client=client)
    try:
        return PluginCommand(plugin, command, skill=skill, cwd=cwd, machine=machine).run()
    except NoSandbox as error:
        raise NoSandbox(f"{error}\n{_IN_A_CLIENT}") from error
