"""Secrets and the list of logins, in one private file of `SPLOX_HOME`. Values go to the keychain, if there is one."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from agent_plugins import AgentPluginError, is_loopback
from agent_plugins.documents import Document
from splox.machine import InputError, Machine, SploxError, current, warn_once

from .._audit.log import record
from .._base import json_files
from .._base.errors import Reason, Refused, require_person
from .._base.json_files import expect, expect_fields, expect_strings
from .._base.locks import section
from .._base.redact import remember_secret
from .._network.hosts import allows, destination, normalize_host
from .._permissions.manifest import host_grant
from .._permissions.model import Permissions
from . import _keychain
from ._keychain import Item, KeychainError, Missing

MAX_SECRET_BYTES = 64 * 1024

_VERSION = 2  # a file without a keychain or a port stays at 1, which the first release reads

_unreadable: set[Item] = set()


@dataclass(frozen=True)
class Secret:
    kept: str | Item = field(repr=False)
    """The value, or its place in the keychain."""
    hosts: tuple[str, ...] = ()
    """Where it may be sent, spelled as network grants are."""

    @property
    def is_in_keychain(self) -> bool:
        return isinstance(self.kept, Item)

    @property
    def value(self) -> str:
        """This may open the keychain, so ask only for a value that is needed. Raises `SploxError`."""
        if isinstance(item := self.kept, str):
            return item
        try:
            value = _keychain.read(item)
        except KeychainError as error:
            raise SploxError(
                f"The secret {item.account} cannot be read from the system's keychain: {error}. "
                f"Run this where the keychain is unlocked, or store it anew: splox auth set {item.account}"
            ) from error
        remember_secret(value, item.account)
        return value


@dataclass(frozen=True)
class Login:
    """The record of a sign-in to a server. The `mcp` package keeps the tokens."""

    url: str
    issuer: str
    time: str
    client_id: str = ""
    """An app's, or the URL of a client ID metadata document. Empty when Splox registered itself."""
    client_secret_name: str = ""
    scopes: tuple[str, ...] = ()
    port: int = 0
    """That of the client's redirect URI, if the person named one."""

    @property
    def options(self) -> list[str]:
        """The arguments with which `splox mcp login` signs in as the same client again."""
        client = "--client-document" if self.client_id.startswith("https://") else "--client-id"
        given = {client: self.client_id, "--client-secret-name": self.client_secret_name, "--port": self.port}
        return [word for flag, value in given.items() if value for word in (flag, str(value))]


@dataclass
class Credentials:
    secrets: dict[str, Secret] = field(default_factory=dict)
    logins: dict[str, Login] = field(default_factory=dict)
    """By `login_key` for a package's server, else by the server's address."""
    use_keychain: bool = True
    """False once the person has moved the secrets to the file."""

    def login(self, key: str, url: str | None) -> Login | None:
        """Return the login, unless its server has moved to another URL."""
        login = self.logins.get(key)
        return login if login and login.url == url else None


def login_key(address: str, identity: str) -> str:
    """The key includes the plugin's identity, since another plugin of that name has the same address."""
    return f"{address}\t{identity}"


def login_address(key: str) -> str:
    return key.partition("\t")[0]


def credentials_path(machine: Machine) -> Path:
    return machine.home / "credentials.json"


def read_credentials(machine: Machine) -> Credentials:
    """Read the file, and mask each value in it from now on. This leaves the keychain alone."""
    if machine.is_relayed:
        return Credentials()  # out of sight from the agent's shell
    return json_files.load(credentials_path(machine), _parse, version=_VERSION)


def remember_stored(machine: Machine) -> None:
    """Mask the stored secrets from now on. A damaged file or a locked keychain fails only what needs a secret."""
    with suppress(AgentPluginError):
        items = _items(read_credentials(machine))
        for item in (item for item in items if item not in _unreadable):
            try:
                remember_secret(_keychain.read(item), item.account)
            except Missing:
                _unreadable.add(item)
            except KeychainError as error:
                _unreadable.update(items)  # each further attempt could show another dialog
                warn_once(f"The secrets in the keychain are not masked, since it cannot be read: {error}.")


@contextmanager
def editing(machine: Machine) -> Iterator[Credentials]:
    """Yield a copy to change, and store it unless the block raises."""
    require_person(machine, "change credentials")
    with section(machine, "credentials"):
        draft = _parse(json_files.read(credentials_path(machine), version=_VERSION))
        before = _items(draft)
        yield draft
        _move_to_keychain(machine, draft)
        _write(machine, draft)
        in_use = {(item.service, item.account) for item in _items(draft)}
        for item in before:  # last, so that a crash leaves a value too many and not one too few
            if (item.service, item.account) not in in_use and item.belongs_to(machine):
                try:
                    _keychain.delete(item)
                except KeychainError as error:
                    warn_once(f"The keychain still has {item.account} of {item.service}: {error}. Delete it there.")


def move_secrets(machine: Machine, *, to_keychain: bool) -> int:
    """Keep all secrets in the keychain, or all in the file, from now on. Returns how many there are."""
    with editing(machine) as stored:
        if to_keychain and (reason := _keychain.why_none(machine)):
            raise SploxError(f"There is no keychain to move the secrets to: {reason}.")
        record("credential", machine, decision="allow", reason=f"moved to the {'keychain' if to_keychain else 'file'}")
        stored.use_keychain = to_keychain
        if not to_keychain:
            stored.secrets = {name: replace(secret, kept=secret.value) for name, secret in stored.secrets.items()}
    if to_keychain and (left := [name for name, secret in stored.secrets.items() if not secret.is_in_keychain]):
        raise SploxError(f"The keychain did not take {', '.join(left)}. Unlock it, and run this again.")
    return len(stored.secrets)


def _items(stored: Credentials) -> list[Item]:
    return [secret.kept for secret in stored.secrets.values() if isinstance(secret.kept, Item)]


def _move_to_keychain(machine: Machine, stored: Credentials) -> None:
    in_file = {name: secret for name, secret in stored.secrets.items() if not secret.is_in_keychain}
    if not in_file or not stored.use_keychain or _keychain.why_none(machine):
        return
    try:
        for name, secret in in_file.items():
            stored.secrets[name] = replace(secret, kept=_keychain.store(machine, name, secret.value))
    except KeychainError as error:
        warn_once(f"The keychain cannot be used ({error}), so secrets stay in {credentials_path(machine)}.")


def _write(machine: Machine, stored: Credentials) -> None:
    secrets = {}
    for name, secret in stored.secrets.items():
        kept = {"keychain": asdict(secret.kept)} if isinstance(secret.kept, Item) else {"value": secret.kept}
        secrets[name] = {**kept, "hosts": secret.hosts}
    logins = {key: {k: v for k, v in asdict(login).items() if v != 0} for key, login in stored.logins.items()}
    content = {"secrets": secrets, "logins": logins}
    if _items(stored) or not stored.use_keychain or any(login.port for login in stored.logins.values()):
        json_files.write(credentials_path(machine), {**content, "use_keychain": stored.use_keychain}, version=_VERSION)
    else:
        json_files.write(credentials_path(machine), content)


def read_secret(name: str, machine: Machine | None = None, *, url: str | None = None) -> str | None:
    """Return a stored secret, or None. With `url`, raise `Refused` unless the secret is bound to that host."""
    secret = read_credentials(machine or current()).secrets.get(name)
    if secret and url and (reason := kept_from(name, secret, url)):
        raise Refused(reason, Reason.CONSENT)
    return secret.value if secret else None


def store_secret(name: str, value: str, machine: Machine | None = None, *, hosts: Iterable[str] = ()) -> None:
    """Store or replace a secret, bound to `hosts` or else to the hosts that it had.

    Raises `InputError` for a bad name or value, and `Refused` in a process that a turn started.
    """
    machine = machine or current()
    check_name(name)
    if not value or "\0" in value:
        raise InputError(f"The value for {name} {'is not text' if value else 'is empty'}, so nothing was stored.")
    if len(value.encode()) > MAX_SECRET_BYTES:
        raise InputError(f"The value for {name} is over {MAX_SECRET_BYTES >> 10} KiB, which is the limit.")
    bound = Permissions(network=hosts).network
    with editing(machine) as stored:
        bound = bound or stored.secrets.get(name, Secret(value)).hosts
        record("credential", machine, decision="allow", reason=f"stored {name}", hosts=bound)
        stored.secrets[name] = Secret(value, bound)


def remove_secret(name: str, machine: Machine | None = None) -> None:
    """Forget a secret, if it is stored. Raises `Refused` in a process that a turn started."""
    machine = machine or current()
    with editing(machine) as stored:
        if stored.secrets.pop(name, None):
            record("credential", machine, decision="allow", reason=f"removed {name}")


def check_name(name: str) -> None:
    Permissions(secrets=[name])


def kept_from(name: str, secret: Secret, url: str) -> str | None:
    """Return why the secret may not be sent to `url`, or None if it may."""
    if urlsplit(url).scheme != "https" and not is_loopback(destination(url)[0]):
        return f"The secret {name} is not sent to {host_grant(url)}, since that is not HTTPS."
    return None if allows(secret.hosts, *destination(url)) else not_bound(name, secret, [host_grant(url)])


def not_bound(name: str, secret: Secret, wanted: list[str]) -> str:
    return (
        f"The secret {name} is bound to {', '.join(secret.hosts) or 'no host'}, and may not go to {', '.join(wanted)}. "
        f"To allow it: {shlex.join(['splox', 'auth', 'bind', name, *wanted])}"
    )


def _parse(document: Document) -> Credentials:
    stored = Credentials()
    expect(document, (), dict, keys=("version", "secrets", "logins", "use_keychain"))  # another would be lost
    stored.use_keychain = "use_keychain" not in document.data or expect(document, ("use_keychain",), bool)
    for name in expect(document, ("secrets",), dict):
        place = ("secrets", name)
        entry = expect(document, place, dict, keys=("value", "keychain", "hosts"))
        kept: str | Item
        if kept := expect(document, (*place, "value"), str):
            remember_secret(kept, name)
        elif "keychain" in entry:
            kept = Item(**expect_fields(document, (*place, "keychain"), Item))
        else:
            raise document.error(place, f"the secret {name} has no value", "Write one, or delete the entry.")
        try:
            hosts = tuple(map(normalize_host, expect_strings(document, (*place, "hosts"))))
        except InputError as error:
            raise document.error((*place, "hosts"), str(error)) from None
        stored.secrets[name] = Secret(kept, hosts)
    for address in expect(document, ("logins",), dict):
        place = ("logins", address)
        expect(document, place, dict, keys=Login.__annotations__)
        scopes = expect_strings(document, (*place, "scopes"))
        stored.logins[address] = Login(**expect_fields(document, place, Login), scopes=scopes)
    return stored
