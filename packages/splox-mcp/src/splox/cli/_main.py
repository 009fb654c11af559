"""The root command: it loads a subcommand only when that is called, and turns faults into one message."""

import gc
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any, cast

import click

from ._commands import COMMANDS, GROUPS, WHEELS
from ._faults import reported

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # imports make many and free few, so Python's default wastes a tenth of a start

# What other tools call our commands. By spelling alone, `uninstall` would lead to `install`.
_SYNONYMS = {
    "uninstall": "remove",
    "delete": "remove",
    "rm": "remove",
    "add": "install",
    "upgrade": "update",
    "show": "inspect",
    "info": "inspect",
    "ls": "list",
}


class LazyGroup(click.Group):
    """The commands of the table that start with `prefix`."""

    prefix = ""

    def list_commands(self, ctx: click.Context) -> list[str]:
        below = (words.removeprefix(self.prefix) for words in COMMANDS if words.startswith(self.prefix))
        return list(dict.fromkeys(words.split()[0] for words in below))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        words = self.prefix + cmd_name
        if words in GROUPS:
            group = LazyGroup(cmd_name, help=GROUPS[words])
            group.prefix = f"{words} "
            return group
        return _load(words) if words in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        known = self.list_commands(ctx)
        if args[0] not in known and not ctx.resilient_parsing:
            from agent_plugins.documents import did_you_mean

            meant = _SYNONYMS[args[0]] if _SYNONYMS.get(args[0]) in known else args[0]
            below = " or ".join(repr(words) for words in COMMANDS if not self.prefix and words.endswith(f" {meant}"))
            hint = f"Did you mean {below}?" if below else did_you_mean(meant, known)
            ctx.fail(f"No such command {args[0]!r}. {hint}".rstrip())
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, _summary(self.prefix + name)) for name in self.list_commands(ctx)])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        names = [name for name in self.list_commands(ctx) if name.startswith(incomplete)]
        commands = [CompletionItem(name, help=_summary(self.prefix + name)) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)


class RootGroup(LazyGroup):
    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        try:
            import_module("splox.machine")
        except ImportError as error:  # on Windows
            sys.exit(f"error: {error}")
        with reported():
            return super().invoke(ctx)


def _summary(words: str) -> str:
    return GROUPS.get(words) or COMMANDS[words][1]


def _load(words: str) -> click.Command:
    module, _, name = COMMANDS[words][0].partition(":")
    is_new = module not in sys.modules
    try:
        command = getattr(import_module(module), name)
    except ModuleNotFoundError as error:
        if error.name not in WHEELS:
            raise
        return _missing(words, WHEELS[".".join(module.split(".")[:2])])
    if is_new:
        gc.freeze()  # what was imported stays, so no collection need look at it, not even the one at exit
    return cast(click.Command, command)


def _missing(words: str, wheel: str) -> click.Command:
    def refuse(arguments: tuple[str, ...]) -> None:
        from splox.machine import InputError, not_installed

        raise InputError(not_installed(f"`splox {words}`", wheel))

    anything = click.Argument(["arguments"], nargs=-1, type=click.UNPROCESSED)
    settings = {"ignore_unknown_options": True}
    return click.Command(words.split()[-1], settings, refuse, [anything], add_help_option=False)


@click.group("splox", cls=RootGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="splox-mcp", prog_name="splox")
def main() -> None:
    """Run agents with plugins that can do only what they declare.

    Start with: splox run "Which weekday is 2027-12-25?"

    \b
    Exit codes: 0 done, 1 the check or the work failed, 2 the call was wrong.
    For Tab in bash: eval "$(_SPLOX_COMPLETE=bash_source splox)"
    """
    from splox.machine import SploxError, current

    with suppress(OSError, SploxError):  # the command will name what is wrong with the machine, if it matters there
        machine = current()  # asked here, since the gate is slow to import
        if not machine.is_relayed and any(machine.home.glob("protected/watch-*")):
            from splox.guard._paths.code_watch import finish_abandoned

            finish_abandoned(machine)
