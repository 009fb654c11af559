"""`splox lock`."""

import click

from splox.cli import complete_plugin, json_option, print_json, print_text, warn
from splox.machine import current

from .._base.strict import is_strict
from .._lock.journal import read_lock
from .._lock.verify import SealCheck, verify_lock
from ._consent import confirm_abilities, yes_option

_plugins = click.argument("plugins", nargs=-1, metavar="[PLUGIN]...", shell_complete=complete_plugin)


@click.group()
def lock() -> None:
    """Check installed plugins against their seals."""


@lock.command()
@_plugins
@click.option("--strict", is_flag=True, help="Also fail for a folder in plugins/ that has no entry.")
@json_option
def verify(plugins: tuple[str, ...], strict: bool, as_json: bool) -> None:
    """Hash every installed plugin and its dependencies.

    Exits 1, saying why, when one is not as it was sealed, was changed by a pull and not accepted, or is revoked.
    """
    checks, entries, strict = verify_lock(plugins), read_lock(), strict or is_strict()
    ok = all(check.passes(strict=strict) for check in checks)
    if as_json:
        statuses = ("verified", "missing", "mismatch", "unaccepted", "revoked")
        print_json(
            {
                "ok": ok,
                "total": len(checks),
                **{status: [check.name for check in checks if check.status == status] for status in statuses},
                "signatures": {check.name: {"status": _signature(check)} for check in checks if check.name in entries},
                "plugins": [check.to_json() for check in checks],
            }
        )
    else:
        for check in checks:
            print_text("\n  ".join([f"{check.name}: {check.status}", *check.faults()]))
        if not checks:
            print_text("No plugin is installed.", err=True)
        if any(
            check.absent or check.changed or check.added or check.removed or check.modes or check.dependencies
            for check in checks
        ):
            print_text("To restore what the lock names, run `splox plugin sync`.", err=True)
        if any(_is_sealable(check) and not (check.absent or check.passes(strict=strict)) for check in checks):
            print_text("To accept what is meant, run `splox lock seal PLUGIN`.", err=True)
    if not ok:
        raise SystemExit(1)


def _is_sealable(check: SealCheck) -> bool:
    return check.status in ("missing", "mismatch") and not check.dependencies


def _signature(check: SealCheck) -> str:
    if check.status != "verified":
        return "revoked" if check.status == "revoked" else "unchecked"
    from .._access.plugin import standing_of

    return standing_of(current(), check.name).signature


@lock.command()
@_plugins
@yes_option
@json_option
def seal(plugins: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Accept deliberate edits to the named plugins, or to all, by sealing them as they are now.

    Naming a plugin whose folder is gone takes it out of the lock. New permissions are asked about separately. An
    edited plugin no longer counts as signed.
    """
    from .._access.plugin import standing_of
    from .._account.abilities import abilities_of
    from .._edit.editor import edit_lock
    from .._edit.grants import reseal
    from .._policy.prompt import has_terminal
    from ._grants import accept_changed

    machine, sealed = current(), []
    with edit_lock(machine) as editor:
        for check in (checks := verify_lock(plugins, machine)):
            if check.dependencies:
                warn(str(check))
            if not _is_sealable(check):
                continue
            if (machine.tree / "plugins" / check.name).is_dir():
                reseal(machine, editor, check)
            elif plugins:
                editor.remove(check.name)
            else:  # as in a fresh clone, whose lock must survive
                warn(f"plugins/{check.name} is gone. Run `splox plugin sync`, or name it here to drop its entry.")
                continue
            sealed.append(check)
            if not as_json:
                print_text("\n  ".join([f"{check.name}: sealed", *check.faults()]))
    if as_json:
        print_json({"sealed": [check.to_json() for check in sealed]})
    elif not sealed:
        print_text("Nothing to seal.", err=True)

    for name in (check.name for check in checks if check.status != "verified" and check.name in read_lock(machine)):
        plugin, can_ask = standing_of(machine, name), yes or has_terminal()
        if not plugin.package.path.is_dir() or not plugin.obstacle or (can_ask and accept_changed(plugin, yes=yes)):
            continue
        if can_ask and plugin.unaccepted and plugin.obstacle[1] == "consent":
            confirm_abilities(name, abilities_of(plugin), yes=yes)
            with edit_lock(machine) as editor:
                editor.accept(name, plugin.unaccepted)
        else:
            warn(plugin.obstacle[0])
