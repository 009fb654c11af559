"""The supervisor's config. It comes by socket, so that `ps` shows no secret and no plugin's variable acts on it."""

from types import SimpleNamespace

SOCKET_NAME = "socket"
NONE, READ, WRITE, PRIVATE = range(4)
"""The levels of `Config.access`. A private folder has other content than the machine's of that name."""
LOOKUPS = dict.fromkeys(("stat", "lstat", "access", "readlink", "chdir", "execve"), 0)
LOOKUPS |= dict.fromkeys(("newfstatat", "statx", "faccessat", "faccessat2", "readlinkat"), 1)
"""The calls that use a path without opening it, each with the position of that path."""


class Config(SimpleNamespace):
    command: list[str]
    env: dict[str, str]
    cwd: str
    namespaces: bool
    """Whether the supervisor runs inside bubblewrap, as process 1."""
    proxy_port: int | None
    """Where the proxy is to listen: 0 for any free port, and None if the network is open."""
    memory: int | None
    processes: int | None
    kernel_counts_processes: bool
    guarded: list[str]
    """Mount points that must stay what they are."""
    writable: dict[str, bool]
    """Whether the program may write, at each path where that changes."""
    mediated: bool
    """Whether the supervisor makes the program's changes to files."""
    access: dict[str, int] | None
    """The program's access at each path where that changes, if denials are to be reported."""
    code_files: tuple[list[str], list[str]]
    """The arguments of `CodeFiles`."""
    code_inodes: list[tuple[int, int]]
    """The device and inode of each such file that has another name too."""
    serves_reads: bool
    """Whether a writable folder lacks a rule for reading, since it holds a hidden one."""
    landlock: tuple[int, int, dict[str, int]] | None
    notify_filter: bytes | None
    """The seccomp filter that hands some calls to the supervisor."""
    plain_filter: bytes | None
    """The filter to use if that one is not needed or cannot be installed."""
    calls: dict[str, int]
