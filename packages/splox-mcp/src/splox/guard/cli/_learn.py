"""`splox guard learn`."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from agent_plugins.documents import printable
from splox.cli import complete_plugin, json_option, print_json, print_text
from splox.machine import Machine, current

from .._base.errors import NoSandbox, Reason, Refused, require_person
from .._paths.code_watch import runs_code
from .._paths.places import granted_places, real, secret_places, within
from .._permissions.model import WORKSPACE, Permissions
from .._policy.prompt import has_terminal
from ..sandbox import support

_say = partial(print_text, err=True)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("plugin", shell_complete=complete_plugin)
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@click.option("--rounds", type=click.IntRange(1), default=10, show_default=True, help="The most runs to make.")
@click.option("--allow-effects", multiple=True, metavar="TOOL", help="For a suite: as in an evaluation.")
@click.option("--yes", "-y", is_flag=True, help="Accept each permission, but for keys, start-up files and all of ~.")
@json_option
def learn(
    plugin: str, command: tuple[str, ...], rounds: int, allow_effects: tuple[str, ...], yes: bool, as_json: bool
) -> None:
    """Find the least permissions that PLUGIN needs, from what its sandbox denies.

    It runs COMMAND as `splox plugin exec` does, or else the plugin's eval suite, and asks about each path and host that
    was denied. Then it runs again, until nothing new is denied. What you accept is granted to an installed plugin, and
    written into the plugin.json of your own. PLUGIN is a name in the tree, or the path of a folder.

    \b
    Examples:
      splox guard learn pdf -- python scripts/extract.py ~/papers/a.pdf
      splox guard learn ./my-plugin
    """
    from .._learn.rounds import learn
    from .._learn.subject import Subject

    machine, found = current(), support()
    require_person(machine, "grant permissions")
    if found.mechanism is None or not found.mediates:
        lack = "has no sandbox" if found.mechanism is None else "cannot tell which paths its sandbox denies"
        raise NoSandbox(f"Nothing was run, since this machine {lack}. `splox doctor` says why.")
    subject = replace(Subject.find(machine, plugin), allow_effects=allow_effects)
    manifest, is_installed = subject.package.path / "plugin.json", subject.package.kind == "installed"
    if not subject.is_in_tree:
        declared = ", ".join((subject.permissions or Permissions()).describe())
        question = (
            f"Run {subject.package.path} confined, as your own plugin{f', and let it {declared}' if declared else ''}?"
        )
        if not _confirm(question, yes):
            raise Refused("Nothing was run.", Reason.CONSENT)

    def accepts(need: Permissions) -> bool:
        writable = granted_places(machine, subject.package, subject.permissions or Permissions())[1]
        question, caution = f"Let {subject.name} {need.describe()[0]}?", _caution(machine, need, writable)
        if caution and yes and not has_terminal():
            _say(f"{question} No: {caution} --yes does not cover that.")
            return False
        return _confirm(f"{question} {caution}".strip(), yes and not caution)

    def show(output: bytes) -> None:
        click.echo(output, err=True, nl=False)

    with subject.with_dependencies() if command else nullcontext(subject) as ready:
        result = learn(ready, command, rounds=rounds, accepts=accepts, say=_say, show=show)
    undeclared = result.succeeded and subject.permissions is None
    if undeclared and _confirm(f"Declare in {manifest} that it needs no permission?", yes):
        subject.change(Permissions(), Permissions())

    if as_json:
        sets = {name: value.to_json() for name, value in vars(result).items() if isinstance(value, Permissions)}
        print_json({"plugin": subject.name, **vars(result), **sets})
    else:
        titles = {
            f"{'Granted' if is_installed else f'Written into {manifest}'}. It may now also:": result.learned,
            "Not accepted:": result.declined,
            "Granted, but still denied in these runs:": result.ineffective,
        }
        for title, permissions in titles.items():
            if permissions:
                print_text("\n  ".join([title, *permissions.describe()]))
        if not result.finished:
            print_text(f"Round {rounds} was the last, so its grants were not tried. Run this command again.")
        elif not result.succeeded:
            print_text(f"The {'command' if command else 'suite'} still fails, and nothing new was denied.")
        elif not result.learned:
            print_text(f"{subject.name} needs no further permission for that.")
    sys.exit(0 if result.finished and result.succeeded else 1)


def _confirm(question: str, yes: bool) -> bool:
    if yes:
        _say(f"{question} Yes.")
        return True
    if not has_terminal():
        message = f"{question} Nobody is there to answer. To accept it, run the command again with --yes."
        raise Refused(message, Reason.CONSENT, needs_answer=True)
    return click.confirm(printable(question), err=True)


def _caution(machine: Machine, need: Permissions, writable: list[Path]) -> str:
    """Return a warning for a grant that --yes does not cover, or "". A plugin could get itself denied on purpose."""
    for grant in (*need.read, *need.write):
        path = real(machine.path(grant.replace(WORKSPACE, ".")))
        if within(path, secret_places(machine)):
            return "That is a place for your keys and logins."
        if real(Path.home()).is_relative_to(path):
            return "That holds your whole home folder."
        if need.write and runs_code(machine, path, [machine.workspace, *writable], anywhere=True):
            return "That makes other programs run code."
    return ""
