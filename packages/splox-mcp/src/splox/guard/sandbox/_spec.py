"""What a caller asks of the sandbox, and what it gets back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from splox.machine import SploxError

from .._network.hosts import Blocked
from ._gaps import Gap, Leak

if TYPE_CHECKING:
    from concurrent.futures import Future

Mechanism = Literal["bubblewrap", "landlock", "nono"]


class SandboxUnavailable(SploxError):
    """This machine has no sandbox that holds. The message names the cause and the fix.

    A fault of one run is a plain `SploxError`: a program could cause one, so it must never lead to running unconfined.
    """


@dataclass(frozen=True)
class Support:
    """What this machine enforces."""

    mechanism: Mechanism | None
    problems: tuple[str, ...] = ()
    """Why each better mechanism is not used."""
    gaps: tuple[Gap, ...] = ()
    """What the one in use cannot do on this machine."""
    fix: str | None = None
    """How to get the best mechanism."""
    landlock_abi: int = 0
    mediates: bool = False
    """Whether the supervisor can make a program's changes to files for it, and so refuse single names in a folder."""
    leaks: tuple[Leak, ...] = ()
    """What got through in the self-test. A confinement that relies on one of these is refused."""

    @property
    def holds(self) -> bool:
        """Whether there is a sandbox, and it passed the self-test."""
        return self.mechanism is not None and not self.leaks


@dataclass(frozen=True)
class CodeGuard:
    """Refuse writes to the files that make other programs run code. This needs `Support.mediates`."""

    folders: Sequence[Path]
    places: Sequence[str]
    """Paths that count besides the names in the table of such files."""
    inodes: Sequence[tuple[int, int]]
    """The device and inode of each such file that has another name too."""


@dataclass(frozen=True, kw_only=True)
class Confinement:
    """All that a program may do, besides running the system's programs and its own interpreter."""

    read: Sequence[Path] = ()
    write: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    """Neither read nor written, whatever `read` and `write` say."""
    frozen: Sequence[Path] = ()
    """Never changed, moved or created, whatever `write` says."""
    own_read: Sequence[Path] = ()
    """Readable even inside a hidden folder."""
    own_write: Sequence[Path] = ()
    """Writable even inside a hidden or frozen folder."""
    existing: Sequence[Path] = ()
    """Real paths whose absence would mislead a program. They seem to exist, and nothing of them can be read."""
    aliases: Sequence[Path] = ()
    """Other spellings of granted paths. The links on their way are shown, and open nothing."""
    trusted_path: str | None = None
    """Set it if the command is untrusted. Only programs that this `PATH` leads to are then made readable."""
    folders: Sequence[Path] = ()
    """Made if they are missing, and then removed again if they stay empty."""
    code_files: CodeGuard | None = None
    network: Sequence[str] = ()
    """Each is `host`, `host:port`, `*.domain`, `*` or `127.0.0.1:port`. No port means 80 and 443."""
    open_network: bool = False
    """Leave the machine's network and its sockets as they are."""
    memory: int | None = 4 << 30
    """Bytes, for all of its processes together."""
    processes: int | None = 512
    """Processes and threads together."""
    on_blocked: Callable[[Blocked], None] | None = None
    """Called once per destination, from another thread."""
    report_paths: bool = False
    """Have `Launch.denials` list the denied paths, besides the hosts. It slows each use of a path a little."""
    ask: Callable[[Blocked], "Future[bool]"] | None = None
    """Called from another thread for a destination that is not granted. The connection waits for the result."""
    services: Mapping[str, Path] = field(default_factory=dict)
    """Unix sockets of ours, by the `address:port` at which the program reaches each."""
    temporary: Path | None = None
    """A folder that outlasts the run, to be its `TMPDIR` in place of a new one."""
    listen: bool = False
    """Let it listen on loopback and connect to itself there, also where loopback is the machine's own."""
