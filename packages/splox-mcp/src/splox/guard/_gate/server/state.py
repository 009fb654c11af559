"""What the parts of a server's gate share: where the server is, and its plugin's trust and permissions."""

from agent_plugins import StdioServer
from splox.machine import InputError, Machine, Package, stamp

from ..._access.plugin import standing
from ..._base.digests import fingerprint
from ..._lock.identity import record_files
from ..._policy.format import policy_path
from ...credentials._store import credentials_path

_NOT_CODE = frozenset({"__pycache__", "node_modules"})
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".jar")
_NOT_THE_ROOTS = frozenset({"packages", "plugins", "evals", "splox.lock"})


class Server:
    """`plugin` is None for a server of no package, and for a mock that takes a package's place."""

    def __init__(self, machine: Machine, address: str, package: Package | None, url: str | None) -> None:
        is_mock = address in machine.stand_ins
        self.machine, self.address, self.url = machine, address, url
        self.name = address.partition("/")[2]
        self.plugin_name = package.name if package else None
        self.is_ours = is_mock or address.startswith("system:")
        self.is_app = address.startswith("app:")
        self.signs_in = not (self.is_ours or self.is_app)  # the platform keeps an app's tokens
        self._package = None if is_mock else package
        self._files = [str(path) for path in (*record_files(machine), policy_path(machine))]
        if (url and self.signs_in) or (self._package and "secrets" in self._package.settings):
            self._files.append(str(credentials_path(machine)))
        self._read([stamp(file) for file in self._files])

    def _read(self, stamps: object) -> None:
        self.plugin = standing(self.machine, self._package) if self._package else None
        self.revision = stamps
        """Replaced when the lock, consent, policy or credentials change. The parts key their caches by it."""

    def require(self) -> None:
        """Read those files again if one has changed. Raises `Refused` if the server may not run."""
        if (stamps := [stamp(file) for file in self._files]) != self.revision:
            self._read(stamps)
        if self.plugin:
            self.plugin.require()

    def content(self) -> str:
        """Return a value that changes with the plugin's files. It is empty if they cannot be read."""
        if (plugin := self.plugin) is None:
            return ""
        try:
            if plugin.entry:
                return plugin.entry.seal
            outside = "".join(str(stamp(path)) for path in self._programs(plugin.package))
            return fingerprint(plugin.package.path, _is_not_code)[0] + outside
        except (OSError, InputError):
            return ""

    def _programs(self, package: Package) -> list[str]:
        """The owner's server often runs a script that lies outside its package."""
        server = package.plugin.servers.get(self.name)
        words = server.args if isinstance(server, StdioServer) else ()
        return [word for word in words if word.startswith("/") and word.endswith(_SCRIPTS)]


def _is_not_code(name: str) -> bool:
    last = name.rpartition("/")[2]
    return last.startswith(".") or last in _NOT_CODE or name in _NOT_THE_ROOTS
