"""`splox registry`."""

import shlex
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict
from functools import wraps
from pathlib import Path
from typing import Any

import click

from splox.cli import json_option, print_json, print_result, print_table, print_text
from splox.guard import TRUST_LEVELS, Trust, require_person
from splox.machine import InputError, SploxError, current, http_server, listener_url, open_listener, require_extra

from .._client import key_pins as _pins
from .._protocol.address import URL, base_url, configured_url
from .._protocol.release import parse_exact
from .._server.importing import import_plugins
from .._server.store import DATABASE, Store
from .._signing.keys import public_key

_LEVEL = click.Choice(TRUST_LEVELS, case_sensitive=False)


def _with_store(*, create: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add `--dir` and `--json` to a command, and pass it the opened registry as its first argument."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(folder: Path | None, **arguments: Any) -> None:
            folder = current().path(folder or current().home / "registry")
            if not (create or (folder / DATABASE).exists()):
                raise InputError(f"There is no registry in {folder}. Give its folder with --dir.")
            with closing(Store(folder, current())) as store:
                command(store, **arguments)

        kind = click.Path(file_okay=False, path_type=Path)
        about = "The registry's folder.  [default: SPLOX_HOME/registry]"
        return click.option("--dir", "folder", metavar="DIR", type=kind, help=about)(json_option(run))

    return decorate


@click.group()
def registry() -> None:
    """Host a registry. Its folder may be changed by these commands while it is served."""


@registry.command()
@click.option("--host", metavar="HOST", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", metavar="PORT", type=click.IntRange(0, 65535), default=8740, show_default=True, help="0 takes a free one."
)
@click.option("--public-url", metavar="URL", default="", help="Where its users reach it, behind a proxy.")
@_with_store(create=True)
def serve(store: Store, host: str, port: int, public_url: str, as_json: bool) -> None:
    """Serve the registry and its pages, and print the two settings that its users need."""
    require_extra("Serving", "splox-registry[server]", "jinja2")
    from .._server.app import create_app

    public_url = public_url and base_url(public_url)
    with open_listener(host, port) as listener, suppress(KeyboardInterrupt):
        app, url, key = create_app(store, public_url), public_url or listener_url(listener, host), store.key().public
        print_result(as_json, {"url": url, "key": key}, f"export {URL}={shlex.quote(url)}\nexport {_pins.KEY}={key}")
        print_text(f"Serving {store.folder}. Browse it at {url}", err=True)
        http_server(app).run([listener])


@registry.command("import")
@click.argument("source")
@click.option(
    "--publisher", "name", metavar="NAME", help="Who will own the names.  [default: from- and the source's name]"
)
@click.option("--trust", type=_LEVEL, help="That publisher's trust level.  [default for a new one: verified]")
@click.option("--follow", is_flag=True, help="Also fetch a marketplace's entries that live in other repositories.")
@_with_store(create=True)
def import_(store: Store, source: str, name: str | None, trust: Trust | None, follow: bool, as_json: bool) -> None:
    """Fill the registry from a marketplace or a folder of packs: a folder, an archive or a git URL.

    Each plugin is converted, and signed with a key that the registry keeps. None of its code runs. One without a
    version gets 0+ and the end of its digest. If one fails, the others go on, and the exit code is 1.
    """
    outcomes = []
    for each in import_plugins(store, source, name, trust, current(), follow=follow):
        outcomes.append(each)
        if not as_json:
            print_text(f"{each.name} {each.version}".strip() + f": {each.status}. {each.message}".rstrip(". "))
    if as_json:
        print_json([asdict(each) for each in outcomes])
    counts = Counter(each.status for each in outcomes)
    summary = ", ".join(f"{count} {status}" for status, count in counts.items())
    if counts["failed"]:
        raise SploxError(f"{summary}.")
    print_text(f"{summary}.", err=True)


@registry.command()
@click.argument("name", metavar="PLUGIN")
@click.argument("level", type=click.Choice([*TRUST_LEVELS, "publisher"], case_sensitive=False))
@_with_store()
def trust(store: Store, name: str, level: Trust, as_json: bool) -> None:
    """Give one plugin a trust level of its own or, with `publisher`, that of its publisher again."""
    store.releases.set_trust(name, level if level in TRUST_LEVELS else None)
    level = store.releases.get(name).trust
    print_result(as_json, {"name": name, "trust": level}, f"{name}: {level}")


@registry.command()
@click.argument("exact", metavar="NAME@VERSION")
@click.option("--reason", default="withdrawn by the registry's owner", help="Shown to those who still install it.")
@click.option("--undo", is_flag=True, help="Offer the version again.")
@_with_store()
def yank(store: Store, exact: str, reason: str, undo: bool, as_json: bool) -> None:
    """Withdraw a version of any publisher."""
    name, version = parse_exact(exact)
    reason = "" if undo else reason.strip() or "no reason was given"
    store.releases.yank(name, version, reason)
    done = "offered again" if undo else "yanked"
    print_result(as_json, {"name": name, "version": version, "yanked": reason}, f"{name} {version}: {done}")


@registry.command()
@click.argument("key")
@_with_store()
def revoke(store: Store, key: str, as_json: bool) -> None:
    """Revoke a publisher's key for good. What it signed can no longer be installed, nor count as evidence."""
    name = store.publishers.revoke(key := public_key(key, shown_by="splox registry publisher list"))
    advice = f"To let them publish again, add a new one: splox registry publisher key {name} KEY"
    print_result(as_json, {"name": name, "key": key}, f"Revoked this key of {name}. {advice}")


@registry.command()
@click.argument("key")
@click.option("--url", metavar="URL", help=f"The registry's address.  [default: {URL}]")
@json_option
def pin(key: str, url: str | None, as_json: bool) -> None:
    """As a user of a registry, take its answers only under this key."""
    require_person(machine := current(), "pin a key")
    if not (url := configured_url(machine.replace(environ={URL: url}) if url else machine)):
        raise InputError(f"Set {URL} to the registry's address, or pass --url.")
    _pins.pin(machine, url, key)
    print_result(as_json, {"url": url, "key": public_key(key)}, f"Pinned for {url}.")


@registry.group()
def publisher() -> None:
    """Add publishers, and set their tokens, keys and trust levels."""


@publisher.command()
@click.argument("name")
@click.option("--key", metavar="KEY", help="Their public key.  [default: the first that they publish with]")
@click.option("--trust", type=_LEVEL, default="verified", show_default=True)
@_with_store(create=True)
def add(store: Store, name: str, key: str | None, trust: Trust, as_json: bool) -> None:
    """Add a publisher, and print their token."""
    with store.database.transaction(write=True):
        store.publishers.add(name, trust)
        if key:
            store.publishers.add_key(name, public_key(key))
        token = store.publishers.new_token(name)
    _print_token(name, token, as_json)


@publisher.command()
@click.argument("name")
@_with_store()
def token(store: Store, name: str, as_json: bool) -> None:
    """Print a new token for a publisher. The old one stops working."""
    _print_token(name, store.publishers.new_token(name), as_json)


@publisher.command("key")
@click.argument("name")
@click.argument("key")
@_with_store()
def add_key(store: Store, name: str, key: str, as_json: bool) -> None:
    """Let a publisher sign with one more key."""
    store.publishers.add_key(name, public_key(key))
    print_result(as_json, {"name": name, "key": public_key(key)}, f"{name} can sign with this key.")


@publisher.command("trust")
@click.argument("name")
@click.argument("level", type=_LEVEL)
@_with_store()
def set_trust(store: Store, name: str, level: Trust, as_json: bool) -> None:
    """Set the trust level of a publisher, and so of their plugins."""
    store.publishers.set_trust(name, level)
    print_result(as_json, {"name": name, "trust": level}, f"{name}: {level}")


@publisher.command("list")
@_with_store()
def list_publishers(store: Store, as_json: bool) -> None:
    """List the publishers and their keys."""
    publishers = [store.publishers.get(name) for name in store.publishers.names()]
    if as_json:
        print_json([asdict(each) for each in publishers])
        return
    rows = (
        [each.name, each.trust, key]
        for each in publishers
        for key in [*each.keys, *(f"{key} (revoked)" for key in each.revoked_keys)] or ["-"]
    )
    print_table(["NAME", "TRUST", "KEY"], rows, empty="There is no publisher. See `splox registry publisher add -h`.")


def _print_token(name: str, token: str, as_json: bool) -> None:
    print_result(as_json, {"name": name, "token": token}, token)
    print_text(f"Give this token to {name}, for SPLOX_REGISTRY_TOKEN. It cannot be shown again.", err=True)
