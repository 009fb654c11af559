"""`splox audit`."""

import json
import sys
from collections import deque
from collections.abc import Iterable
from typing import Any

import click

from splox.cli import complete_plugin, json_option, print_table, print_text
from splox.machine import current

from .._audit.log import audit_entries

_SHOWN_CHARACTERS = 100


@click.command()
@click.option("--plugin", metavar="NAME", shell_complete=complete_plugin, help="Only this plugin's entries.")
@click.option("--client", metavar="NAME", help="Only what this client asked for, such as codex.")
@click.option("--denied", is_flag=True, help="Only what was refused or blocked.")
@click.option("--last", "-n", type=click.IntRange(0), metavar="COUNT", help="Only the newest entries.")
@json_option
def audit(plugin: str | None, client: str | None, denied: bool, last: int | None, as_json: bool) -> None:
    """Show the gate's decisions, oldest first. Exits 1 when the log was edited.

    At 32 MiB, audit.jsonl in SPLOX_HOME becomes audit-<time>.jsonl. Splox deletes none of those, since an agent could
    then flush out what it did. You can remove them oldest first, or move all of audit* away to start anew.
    """

    def wanted(entry: dict[str, Any]) -> bool:
        owner = entry.get("plugin") or str(entry.get("tool", "")).partition("/")[0]
        is_named = plugin in (None, owner) and client in (None, entry.get("client"))
        return is_named and (not denied or entry.get("decision") == "deny")

    problems: list[str] = []
    found = filter(wanted, audit_entries(current(), problems))
    entries = found if last is None else deque(found, last)
    if as_json:
        _print_json(entries, problems)
    else:
        print_table(["TIME", "EVENT", "WHAT", "DECISION", "WHY"], map(_row, entries), empty="No entries.")
    if problems:
        print_text("\n  ".join(["error: The audit log is not as it was written:", *problems]), err=True)
        raise SystemExit(1)


def _print_json(entries: Iterable[dict[str, Any]], problems: list[str]) -> None:
    """Print each entry as it is read, on a line of its own. Whether the log is intact is known only after the last."""
    lines = map(json.dumps, entries)
    first = next(lines, "")  # if the log cannot be read, nothing is printed yet
    sys.stdout.write(f'{{"entries": [\n{first}')
    sys.stdout.writelines(f",\n{line}" for line in lines)
    click.echo(f'\n], "intact": {json.dumps(not problems)}, "problems": {json.dumps(problems)}}}')


def _row(entry: dict[str, Any]) -> list[str]:
    why = str(entry.get("reason", ""))
    for key, form in (("client", "; client: {}"), ("answer", "; answer: {}")):
        why += form.format(entry[key]) if key in entry else ""
    if entry.get("arguments"):
        text = json.dumps(entry["arguments"], ensure_ascii=False)
        why += f"; arguments: {text[:_SHOWN_CHARACTERS]}" + "..." * (len(text) > _SHOWN_CHARACTERS)
    why += f" To allow it: {entry['fix']}" if "fix" in entry else ""  # last, so that no model's text is copied with it
    what = entry.get("tool") or entry.get("plugin") or entry.get("server", "")
    return [f"{str(entry.get('time', ''))[:19]}Z", entry.get("event", ""), what, entry.get("decision", "-"), why]
