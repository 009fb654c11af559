"""The command `splox program`."""

import click

from splox.cli import json_option, print_json, print_table
from splox.programs._find import find_program, programs
from splox.programs._run import run_program

from .._spec.find import completions


@click.group()
def program() -> None:
    """List and run the programs of this machine's packages."""


@program.command("list")
@json_option
def list_programs(as_json: bool) -> None:
    """List each io.splox/programs/<name>/main.py, with the first line of its docstring."""
    found = [{"name": one.address, "description": one.summary, "path": str(one.main)} for one in programs()]
    if as_json:
        print_json(found)
    else:
        rows = [(one["name"], one["description"]) for one in found]
        print_table(["PROGRAM", "DESCRIPTION"], rows, empty="There are no programs.")


def _program_names(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return completions(typed, lambda: [one.address for one in programs()])


@program.command(context_settings={"allow_interspersed_args": False})
@click.argument("name", shell_complete=_program_names)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(name: str, arguments: tuple[str, ...]) -> None:
    """Run the program NAME, or PACKAGE:NAME, and exit as it does. All that follows NAME is the program's.

    It starts as __main__ in your working directory. An uncaught error of Splox, such as an unknown agent, is one line
    and exit code 1. The program's own bugs keep their traceback.

    Case and punctuation do not count in NAME. The root's program comes first, then one in packages/, then an
    installed plugin's. A tie is an error.

    An installed plugin's program is confined to that plugin's grants, unless you have run `splox guard trust`.
    """
    raise SystemExit(run_program(find_program(name), arguments))
