"""The preferred mechanism: namespaces with only the granted paths, and no network."""

import os
from collections.abc import Iterator
from pathlib import Path

from splox.machine import SploxError

from .._paths import Access, View, with_parents
from .._placeholders import hold
from .._supervisor.linux.config import PRIVATE

SOCKET_FOLDER = "/dev/.splox"
_TMP = Path("/tmp")
_SHM = "/dev/shm"
_BIND = {Access.READ: "--ro-bind", Access.WRITE: "--bind"}


def reserve(view: View, run: Path) -> None:
    """Make placeholders for the protected paths that are missing: only what exists can be mounted over."""
    modes = {path: 0o700 if path in view.hidden else None if path.suffix else 0o777 for path in guarded(view)}
    for path, error in hold(run, modes).items():
        raise SploxError(f"{path} must exist to be protected: {error.strerror}. Create it.") from error


def guarded(view: View) -> list[Path]:
    """The paths whose protection is a mount of their own."""
    return [path for path in view.paths if view.access(path) < view.inherited(path)]


def private_folders(view: View) -> list[str]:
    """Where the run may write besides what `view` says. The last is its temporary folder."""
    return [_SHM, *([str(_TMP)] if view.access(_TMP) is Access.NONE else [])]


def private_access(view: View, cwd: Path) -> dict[str, int]:
    """The access to the folders that the sandbox has of its own, and to those in /tmp that lead to a grant."""
    tops = {
        Path(*path.parts[:3])
        for path in (*view.paths, cwd)
        if _TMP in path.parents and (path == cwd or view.access(path))
    }
    return {str(top): int(view.access(top)) for top in tops} | dict.fromkeys(["/dev", *private_folders(view)], PRIVATE)


def arguments(view: View, *, cwd: Path, tmp: Path, shm: Path, socket: Path, open_network: bool) -> list[str]:
    """Bubblewrap's options. It mounts in the order given, so parents come first and become read-only last."""
    mounts = dict(_mounts(view))
    links = {path: ["--symlink", target] for path, target in view.links.items()}
    for path, option in ({path: ["--dir"] for path in view.existing} | links).items():
        if view.inherited(path) is Access.NONE and path.parts[1] not in ("dev", "proc"):
            mounts.setdefault(path, [*option, str(path)])
    if view.access(_TMP) is Access.NONE:
        mounts[_TMP] = ["--bind", str(tmp), str(_TMP)]
        # Folders on the way to a grant would lie in the private /tmp, where a stray write seems to succeed.
        for path in [*mounts, cwd]:
            if _TMP in path.parents:
                top = Path(*path.parts[:3])
                mounts.setdefault(top, ["--tmpfs", str(top)])
                if (left := tmp / top.name).is_symlink():  # by an earlier run, to lead the mount elsewhere
                    left.unlink()
    mounts[Path("/proc")] = ["--proc", "/proc"]
    mounts[Path("/dev")] = ["--dev", "/dev", "--bind", str(shm), _SHM]
    sealed = ["/dev", *(str(path) for path, mount in mounts.items() if mount[0] == "--tmpfs")]
    if Path("/") not in mounts:
        sealed.append("/")
    if view.access(cwd) is Access.NONE:
        mounts.setdefault(cwd, ["--dir", str(cwd)])
    return [
        *("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"),
        *(["--share-net"] if open_network else []),
        *(word for path in sorted(mounts) for word in mounts[path]),
        *("--ro-bind", str(socket), f"{SOCKET_FOLDER}/{socket.name}"),
        *(word for path in sealed for word in ("--remount-ro", path)),
        *("--chdir", "/"),
    ]


def _mounts(view: View) -> Iterator[tuple[Path, list[str]]]:
    # A mount point cannot be renamed, so making one of each writable parent keeps a protected path in its place.
    pinned = {
        parent for path in view.protected for parent in with_parents(path) if view.inherited(parent) is Access.WRITE
    }
    for path in {*view.paths, *pinned}:
        access = view.access(path)
        if access is view.inherited(path) and path not in pinned:
            continue
        if access is not Access.NONE:
            yield path, [_BIND[access], str(path), str(path)]
        elif path.is_dir():
            yield path, ["--tmpfs", str(path)]
        else:
            yield path, ["--ro-bind", os.devnull, str(path)]
