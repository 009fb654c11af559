"""Apply the policy's settings that forbid running or installing a plugin."""

from splox.machine import Machine, Package

from .._base.errors import Refused
from .._lock.format import Trust
from .._permissions.manifest import declaration
from .._permissions.model import Permissions
from .._permissions.packs import pack_facts
from .settings import CODE_EXECUTION, FILESYSTEM, NETWORK, denial
from .store import read_settings


def settings_obstacle(
    machine: Machine, package: Package, permissions: Permissions, trust: Trust | None
) -> tuple[str, str] | None:
    """Return a message and the setting that keeps a package from running, if one does. `trust` is None if it is own."""
    if machine.is_relayed or not (settings := read_settings(machine)):
        return None
    needs = _needs(permissions)
    if settings.get(CODE_EXECUTION) == "deny" and _runs_programs(package):
        needs.append(CODE_EXECUTION)
    if found := denial(settings, needs, trust):
        key, cause, fix = found
        return f"{package.name} may not run: {cause}. A person can allow it with: {fix}", key
    return None


def require_installable(name: str, permissions: Permissions, trust: Trust, machine: Machine) -> None:
    """Raise `Refused` if the settings would not let a plugin with these permissions and this trust run."""
    if found := denial(read_settings(machine), _needs(permissions), trust):
        key, cause, fix = found
        raise Refused(f"{name} cannot be installed: {cause}. A person can allow it with: {fix}", key)


def _needs(granted: Permissions) -> list[str]:
    files = granted.read or granted.write or granted.files
    return [
        key
        for key, has in {NETWORK: granted.network, FILESYSTEM: files, CODE_EXECUTION: granted.programs}.items()
        if has
    ]


def _runs_programs(package: Package) -> bool:
    """Whether it declares that it executes code: a pack in its levels, any other plugin by a tool's action type."""
    if pack := pack_facts(package):
        return pack.code_execution != "none"
    return "execute" in declaration(package.plugin).actions.values()
