"""`splox auth`."""

import sys
from dataclasses import replace
from typing import Any

import click

from agent_plugins.documents import did_you_mean
from splox.cli import json_option, print_json, print_result, print_table, print_text, warn
from splox.machine import InputError, current

from .._access.secret_uses import first_hosts, secret_uses
from .._audit.log import record
from .._base.errors import require_outside_shell, require_person
from .._base.redact import mask_text
from .._permissions.model import Permissions
from ..credentials._store import (
    MAX_SECRET_BYTES,
    check_name,
    editing,
    login_address,
    move_secrets,
    read_credentials,
    remove_secret,
    store_secret,
)
from ._login import describe_login, print_client_document, sign_out


@click.group(commands=[print_client_document])
def auth() -> None:
    """Store the secrets that servers need. They stay out of the tree, the logs and `ps`."""


@auth.command("set", context_settings={"allow_extra_args": True})
@click.argument("name")
@click.option("--host", "hosts", multiple=True, metavar="HOST", help="Bind it to HOST, in place of its other hosts.")
@json_option
@click.pass_context
def set_secret(context: click.Context, name: str, hosts: tuple[str, ...], as_json: bool) -> None:
    """Store the secret NAME. Type its value when asked, or pipe it in.

    Without --host, a new secret is bound to the hosts of the servers that name it now, and a new value keeps
    the old hosts.

    \b
    Examples:
      splox auth set CRM_TOKEN
      printenv CRM_TOKEN | splox auth set CRM_TOKEN --host api.example.com
    """
    machine = current()
    require_person(machine, "change credentials")
    if context.args or "=" in name:
        raise InputError(
            "A value on the command line shows in `ps` and in your shell's history, so nothing was stored. "
            "Give only the name, then type the value or pipe it in."
        )
    check_name(name)
    uses, known = secret_uses(machine), read_credentials(machine).secrets.get(name)
    hosts = Permissions(network=hosts or (known and known.hosts) or first_hosts(uses.get(name, []))).network
    store_secret(name, _read_value(name), machine, hosts=hosts)
    _report(name, hosts, as_json)
    if name not in uses and (hint := did_you_mean(name, uses)):
        warn(f"No server names {name}. {hint}")


def _read_value(name: str) -> str:
    if sys.stdin.isatty():
        return str(click.prompt(f"Value of {name}", hide_input=True, err=True)).strip()
    try:
        data = sys.stdin.buffer.read(2 * MAX_SECRET_BYTES)
        return data.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except UnicodeDecodeError:
        raise InputError(f"The value for {name} is not UTF-8 text, so nothing was stored.") from None


@auth.command()
@click.argument("name")
@click.argument("hosts", nargs=-1, required=True, metavar="HOST...")
@click.option("--revoke", is_flag=True, help="Take these hosts away.")
@json_option
def bind(name: str, hosts: tuple[str, ...], revoke: bool, as_json: bool) -> None:
    """Let the secret NAME go to more hosts, or with --revoke to fewer."""
    machine, named = current(), Permissions(network=hosts)
    with editing(machine) as stored:
        if name not in stored.secrets:
            raise _unknown("secret", name, list(stored.secrets))
        before = Permissions(network=stored.secrets[name].hosts)
        if revoke and (absent := named - before):
            raise InputError(f"{name} is not bound to {', '.join(absent.network)}. `splox auth status` shows where.")
        after = (before - named if revoke else before | named).network
        if not after:  # which would free it for every sandbox that it is granted to
            raise InputError(f"That is the last host of {name}. Bind another first, or run: splox auth remove {name}")
        record("credential", machine, decision="allow", reason=f"bound {name}", hosts=after)
        stored.secrets[name] = replace(stored.secrets[name], hosts=after)
    _report(name, after, as_json)


def _report(name: str, hosts: tuple[str, ...], as_json: bool) -> None:
    text = f"{name} is stored" + (f", and may go to {', '.join(hosts)}." if hosts else ".")
    print_result(as_json, {"name": name, "hosts": hosts}, text)


@auth.command()
@click.argument("target", metavar="NAME|ADDRESS")
@json_option
def remove(target: str, as_json: bool) -> None:
    """Forget a secret, or sign out of the server at ADDRESS."""
    machine = current()
    require_person(machine, "change credentials")
    if ended := sign_out(machine, target):
        kept = [login for login, revoked in ended if not revoked]
        note = f" {kept[0].issuer} did not revoke the tokens: do that in your account there." if kept else ""
        shown = mask_text(target)
        print_result(as_json, {"removed": shown, "revoked": not kept}, f"Signed out of {shown}.{note}")
    else:
        if target not in (stored := read_credentials(machine)).secrets:
            raise _unknown("secret or login", target, [*stored.secrets, *map(login_address, stored.logins)])
        remove_secret(target, machine)
        print_result(as_json, {"removed": target}, f"{target} is removed.")


def _unknown(kind: str, name: str, known: list[str]) -> InputError:
    return InputError(f"There is no {kind} {name!r}. {did_you_mean(name, known) or '`splox auth status` lists them.'}")


@auth.command()
@click.argument("place", type=click.Choice(["keychain", "file"]))
@json_option
def move(place: str, as_json: bool) -> None:
    """Keep all secrets in the system's keychain, or in a private file, from now on.

    Choose the file if Splox must also run where the keychain is locked, as over SSH or from cron. In the keychain,
    the items are named splox: and the home's path, and a copy of the home uses the same ones.
    """
    count = move_secrets(current(), to_keychain=place == "keychain")
    print_result(as_json, {"kept_in": place, "secrets": count}, f"Secrets are kept in the {place}: {count:,} so far.")


@auth.command()
@json_option
def status(as_json: bool) -> None:
    """List the stored secrets, those that servers still need, and the logins. No value is shown."""
    machine = current()
    require_outside_shell(machine, "The credentials")
    stored, uses = read_credentials(machine), secret_uses(machine)
    secrets: list[dict[str, Any]] = []
    for name in sorted({*stored.secrets, *uses}):
        secret, named = stored.secrets.get(name), uses.get(name, [])
        secrets.append(
            {
                "name": name,
                "state": "stored" if secret else "optional" if all(use.optional for use in named) else "missing",
                "kept_in": secret and ("keychain" if secret.is_in_keychain else "file"),
                "hosts": secret.hosts if secret else [],
                "used_by": [use.address for use in named if use.granted],
                "not_granted_to": [use.address for use in named if not use.granted],
            }
        )
    logins = [describe_login(machine, key, login) for key, login in sorted(stored.logins.items())]
    if as_json:
        print_json({"secrets": secrets, "logins": logins})
        return
    rows = []
    for row in secrets:
        users = [*row["used_by"], *(f"{address} (not granted)" for address in row["not_granted_to"])]
        state = f"{row['state']} in the {row['kept_in']}" if row["kept_in"] else row["state"]
        rows.append((row["name"], state, ", ".join(row["hosts"]) or "-", ", ".join(users) or "-"))
    print_table(["SECRET", "STATE", "HOSTS", "NAMED BY"], rows, empty="No secret is stored, and no server names one.")
    if logins:
        print_text("")
        rows = [(row["address"], row["state"], row["issuer"], " ".join(row["scopes"]) or "-") for row in logins]
        print_table(["LOGIN", "STATE", "PROVIDER", "SCOPES"], rows)
