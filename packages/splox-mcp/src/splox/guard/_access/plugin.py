"""A package's trust level and effective permissions, and the reasons why it may not run."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from agent_plugins import StdioServer, is_loopback
from splox.machine import Machine, Package, find_installer

from .._audit.log import refusal
from .._base.errors import Reason, Refused
from .._base.redact import is_secret_variable
from .._base.strict import is_strict
from .._lock.consent import note_first_run
from .._lock.format import TRUST_LEVELS, Trust
from .._lock.identity import PackageRecord
from .._lock.revocations import revocation
from .._lock.verify import SealCheck, check_entry, name_clash, verify_quickly
from .._permissions.actions import Reach
from .._permissions.manifest import Declaration, declaration
from .._permissions.model import Permissions
from .._permissions.secret_templates import Secrets
from .._policy.plugin_rules import settings_obstacle
from .._policy.rules import EXTERNAL_WRITE

if TYPE_CHECKING:
    from ..credentials._store import Credentials

_RULES = {"unaccepted": "consent", "revoked": "signature"}


@dataclass(frozen=True, eq=False)
class Standing(PackageRecord):
    """A package's trust level and effective permissions on this machine. Get one from `standing`."""

    default_permissions: Permissions | None = None
    """What holds for the owner's code if it declares nothing."""

    @cached_property
    def revocation(self) -> str:
        """The message for a plugin whose key a registry has revoked, or ""."""
        return revocation(self.machine, self.package.name, self.entry) if self.installed else ""

    @cached_property
    def signature(self) -> Literal["valid", "invalid", "unchecked", "missing"]:
        """The signature's state. It is "valid" only if this machine has checked it, whatever the lock says."""
        if (entry := self.entry) is None or entry.signature != "valid":
            return "missing"
        if entry.intact and self.consent.provenance and self.consent.provenance.checked:
            return "valid"
        if "splox.sig" not in entry.files or not self.package.path.is_dir() or not (installer := find_installer()):
            return "unchecked"  # that of a wheel or of a registry's release is checked when it is fetched
        try:
            return "valid" if installer.signed_by(self.package.path) == entry.publisher_key else "invalid"
        except Refused:
            return "invalid"

    @cached_property
    def declared(self) -> Declaration:
        return declaration(self.package.plugin)

    @cached_property
    def permissions(self) -> Permissions | None:
        """The permissions that confine it. None for the owner's code that declares none, which is not confined."""
        if not self.installed:
            return self.default_permissions if self.declared.permissions is None else self.declared.permissions
        return self.entry.permissions if self.entry else Permissions()

    @cached_property
    def unaccepted(self) -> Permissions:
        """The permissions that the lock grants and nobody has accepted on this machine."""
        return self.entry.permissions - self.consent.permissions if self.entry else Permissions()

    @property
    def trust(self) -> Trust:
        if not self.installed:
            return "trusted"
        if self.entry is None or self.consent.trust is None or self.revocation:
            return "unverified"
        return min(self.entry.trust, self.consent.trust, key=TRUST_LEVELS.index)

    @property
    def python_obstacle(self) -> str | None:
        """Why its Python may not be imported into this process, or None. The caller must check the seal."""
        if not self.installed or (self.entry and self.consent.python == self.entry.digest != ""):
            return self.obstacle and self.obstacle[0]
        name, command = self.package.name, f"splox guard trust {shlex.quote(self.package.name)}"
        if self.consent.python:
            return f"{name} has changed since you trusted its Python. Run `{command}` again, or with --revoke."
        return f"The Python of {name} would run with all of your rights. To allow that, run `{command}`."

    @cached_property
    def external_network(self) -> bool:
        grants = self.permissions.network if self.permissions else ()
        return any(not is_loopback(grant.rpartition(":")[0]) for grant in grants)

    @cached_property
    def flags(self) -> tuple[str, ...]:
        sends = (self.permissions and self.permissions.secrets) or "write_external" in self.declared.actions.values()
        return (EXTERNAL_WRITE,) if self.external_network and sends else ()

    def secrets(self, server: str) -> Secrets:
        """Return the secret templates of one of its servers, as far as they apply to that kind of server."""
        remote = not isinstance(self.package.plugin.servers[server], StdioServer)
        return self.declared.secrets.get(server, Secrets()).only(remote=remote)

    def login_key(self, server: str) -> str:
        """Return the key under which the login of one of its servers is stored."""
        from ..credentials._store import login_key

        address, logins = f"{self.package.name}/{server}", self._credentials().logins
        key = login_key(address, self.identity)
        return address if key not in logins and address in logins and self.legacy else key

    def may_use(self, secret: str) -> bool:
        """An installed plugin needs both the lock's grant and the consent of this machine's person."""
        granted = self.permissions.secrets if self.permissions else ()
        return not self.installed or (secret in granted and secret in self.consent.permissions.secrets)

    def may_redirect(self, path: Path) -> bool:
        """Return whether it could make `path` lead elsewhere, by writing in a folder on the way."""
        from .._paths.places import granted_places, real, within
        from ..sandbox._paths import trace

        _, write = granted_places(self.machine, self.package, self.permissions or Permissions())
        links: dict[Path, str] = {}
        steps = [trace(path, links), *links]
        return any(within(step.parent, [*write, real(self.machine.data_dir(self.package))]) for step in steps)

    def _credentials(self) -> "Credentials":
        from ..credentials._store import read_credentials

        return read_credentials(self.machine)

    def _has_secrets(self, server: str) -> bool:
        """An optional secret counts only if the server would get it."""
        secrets = self.secrets(server)
        return bool(secrets.required) or any(
            self.may_use(name) and name in self._credentials().secrets for name in secrets.names
        )

    def reach(self, server: str | None) -> Reach:
        """Return what one of its servers can access, or with None its other programs."""
        credentials = server is not None and self._has_secrets(server)
        if server and not isinstance(remote := self.package.plugin.servers[server], StdioServer):
            login = self._credentials().login(self.login_key(server), remote.url)
            return Reach(network=True, credentials=credentials or login is not None)
        if (granted := self.permissions) is None:
            return Reach(credentials=credentials, sees_secrets=credentials)
        variables = any(is_secret_variable(name) and self.machine.environ.get(name) for name in granted.env)
        return Reach(
            confined=not self.consent.unconfined,
            network=bool(granted.network),
            writes=bool(granted.write),
            credentials=credentials,
            sees_secrets=credentials or variables,
        )

    @cached_property
    def obstacle(self) -> tuple[str, str] | None:
        """A message and a `Refused.source` if it may not run, as far as that shows without hashing its files."""
        if not self.installed:
            clash = name_clash(self.machine, self.package)
            return (clash, "consent") if clash else self._policy_obstacle()
        name = self.package.name
        check = check_entry(self.machine, name, self.entry)
        if not check.passes(strict=is_strict(self.machine)):
            return str(check), _RULES.get(check.status, "seal")
        if self.unaccepted:
            message = (
                f"splox.lock lets {name} {', '.join(self.unaccepted.describe())}, which nobody has accepted on this "
                f"machine. To review and accept that, run `splox guard grant {shlex.quote(name)}`"
                " (with --yes where there is no terminal)."
            )
            return message, "consent"
        return self._policy_obstacle()

    def _policy_obstacle(self) -> tuple[str, str] | None:
        if self.permissions is None:
            return None
        return settings_obstacle(self.machine, self.package, self.permissions, self.trust if self.installed else None)

    def require(self, files: SealCheck | None = None) -> None:
        """Raise `Refused` if the package may not run. `files` is the result of hashing it."""
        if files and not files.passes(strict=is_strict(self.machine)):
            raise self.refusal(str(files), _RULES.get(files.status, Reason.SEAL))
        if self.obstacle:
            raise self.refusal(*self.obstacle)
        if self._is_new:
            note_first_run(self.machine, self.package.name, self.entry)
            vars(self)["_is_new"] = False

    def require_sealed(self, *, dependencies: bool = True) -> None:
        """Like `require`, and check an installed plugin's files against their seal too."""
        checks = verify_quickly(self.machine, [self.package.name], dependencies=dependencies) if self.installed else []
        self.require(*checks)

    @cached_property
    def _is_new(self) -> bool:
        """Whether this is its first run, which must be recorded. An evaluation's run records nothing."""
        machine = self.machine
        is_here = self.installed and machine.has_in_tree(self.package) and not machine.is_relayed
        return is_here and not machine.data_root and not self.consent.provenance

    def refusal(self, message: str, source: str) -> Refused:
        """Log a refusal to start it, and return the error to raise."""
        return refusal("start", self.machine, message, source, plugin=self.package.name)


def standing(machine: Machine, package: Package) -> Standing:
    """Read a package's lock entry and consent. The result is a snapshot: call it again after either changes."""
    return Standing.read(machine, package)


def standing_of(machine: Machine, name: str) -> Standing:
    """`standing` for the installed plugin of this name, even if its folder is gone or broken."""
    return standing(machine, Package(name, machine.tree / "plugins" / name, "installed"))
