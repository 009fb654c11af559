"""Unpack an untrusted zip or tar archive."""

import os
import re
import stat
import tarfile
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from ..._errors import AgentPluginError
from ..._limits import MAX_CONVERTED_BYTES, MAX_FILES, MAX_FOLDER_DEPTH
from ...documents import printable
from ...documents._files import creating_folder
from .tree import follow

_MAX_HEADER_BYTES = 2**16
_MAX_LINK_BYTES = 4096
_UTF_8_NAME = 0x800


class _Refused(Exception):
    pass


class _Member(NamedTuple):
    name: str
    kind: Literal["file", "folder", "symlink", "hardlink", "special"]
    size: int
    executable: bool
    link: str
    open: Callable[[], IO[bytes] | None]


def unpack(archive: str | os.PathLike[str], dest: str | os.PathLike[str]) -> Path:
    """Unpack a zip or tar archive into `dest`, which must be new or empty: all of it, or nothing.

    Returns the folder that holds the content: `dest`, or the one folder that wraps everything in the archive.
    A zip is stored or deflated, without a password. A tar is plain, gzip, bzip2 or xz. Raises `AgentPluginError` past
    the limits, and for a member that occurs twice, is a device, loops, or would land or point outside `dest`.
    """
    archive, dest = Path(archive), Path(dest).resolve()
    try:
        # The stage has a random name, so no link can leave it, come back by name, and point elsewhere once it moves.
        with creating_folder(dest) as stage, closing(_members(archive)) as members:
            _extract(members, stage)
    except AgentPluginError:
        raise
    except _Refused as error:
        raise AgentPluginError(printable(f"{archive}: {error}")) from None
    except Exception as error:  # each decompressor has errors of its own, and some are optional parts of Python
        raise AgentPluginError(printable(f"{archive}: cannot unpack the archive: {error}")) from error
    top = [path for path in dest.iterdir() if path.name != "__MACOSX"]
    is_wrapper = len(top) == 1 and top[0].is_dir() and not re.fullmatch(r"\..*|skills|commands|agents", top[0].name)
    return top[0] if is_wrapper else dest


def _extract(members: Iterator[_Member], root: Path) -> None:
    links: dict[Path, _Member] = {}
    total = 0
    for count, member in enumerate(members, 1):
        _check_size(count, 0)
        path = _member_path(root, member.name)
        if member.kind == "special":
            raise _Refused(f"the member {member.name!r} is a device or a pipe. Pack files and folders only.")
        if member.kind == "folder":
            path.mkdir(parents=True, exist_ok=True)
            continue
        if path in links or path.exists():
            raise _Refused(f"the member {member.name!r} occurs twice. Pack each file once.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if member.kind == "symlink":
            links[path] = member
            continue
        if member.kind == "hardlink":
            member = _as_copy(member, root)
        total += member.size
        _check_size(count, total)
        _write(member, path)
    _link(links, root)


def _check_size(count: int, total: int) -> None:
    if count > MAX_FILES:
        raise _Refused(f"the archive has more than {MAX_FILES:,} members, which is the limit. Pack less.")
    if total > MAX_CONVERTED_BYTES:
        raise _Refused(
            f"the archive unpacks to more than {MAX_CONVERTED_BYTES:,} bytes, which is the limit. Pack less."
        )


def _member_path(root: Path, name: str) -> Path:
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]  # Windows tools write backslashes
    if ".." in parts:
        raise _Refused(f"the member {name!r} has '..' in its path and could land outside the folder. Repack it.")
    if name.startswith(("/", "\\")) or any(re.match(r"[A-Za-z]:", part) for part in parts):
        raise _Refused(f"the member {name!r} has an absolute path. Pack it relative to the plugin's folder.")
    if len(parts) > MAX_FOLDER_DEPTH:
        raise _Refused(f"the member {name[:80]!r} lies more than {MAX_FOLDER_DEPTH} folders deep, which is the limit.")
    return root.joinpath(*parts)


def _as_copy(hardlink: _Member, root: Path) -> _Member:
    original = _member_path(root, hardlink.link)
    if not original.is_file():
        raise _Refused(f"the member {hardlink.name!r} is a hard link to {hardlink.link!r}, which is no earlier file.")
    return hardlink._replace(size=original.stat().st_size, open=lambda: original.open("rb"))


def _write(member: _Member, path: Path) -> None:
    source = member.open()
    assert source is not None
    with source, path.open("xb") as target:
        while chunk := source.read(2**20):  # both libraries stop at the declared size
            target.write(chunk)
    path.chmod(0o755 if member.executable else 0o644)


def _link(links: dict[Path, _Member], root: Path) -> None:
    """Links come last, when every folder is in place, so nothing is ever written through one."""
    for path, member in links.items():
        if path.is_dir():
            raise _Refused(f"the member {member.name!r} is a symlink, and other members lie below it. Repack it.")
    for path, member in links.items():
        path.symlink_to(member.link)
    for path, member in links.items():
        problem = follow(path, root)
        if isinstance(problem, str):
            raise _Refused(f"the member {member.name!r} is a symlink to {member.link!r} that {problem}. Remove it.")


def _members(archive: Path) -> Generator[_Member, None, None]:
    if not archive.is_file():
        raise _Refused("there is no such archive file.")
    # Tar goes first: a plain tar whose last member is a zip passes for a zip.
    try:
        tar = tarfile.open(archive, tarinfo=_BoundedTarInfo, encoding="utf-8")  # noqa: SIM115
    except tarfile.ReadError:
        if not zipfile.is_zipfile(archive):
            raise _Refused(
                "this is not a zip or tar archive, or it is cut short. Give a folder or one of those."
            ) from None
        with zipfile.ZipFile(archive) as zipped:
            infos = zipped.infolist()
            _check_size(len(infos), sum(info.file_size for info in infos))
            yield from (_zip_member(zipped, info) for info in infos)
    else:
        with tar:
            yield from (_tar_member(tar, info) for info in tar)


def _zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> _Member:
    if info.flag_bits & 1:
        raise _Refused(f"the member {info.filename!r} is encrypted. Pack it without a password.")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile inflates the others unbounded
        raise _Refused(f"the member {info.filename!r} has an unusual compression. Pack it with deflate.")
    mode = info.external_attr >> 16
    member = _Member(_zip_name(info), "file", info.file_size, bool(mode & 0o100), "", partial(archive.open, info))
    if info.filename.endswith(("/", "\\")):
        return member._replace(kind="folder")
    if stat.S_ISLNK(mode):
        with archive.open(info) as link:
            return member._replace(kind="symlink", link=link.read(_MAX_LINK_BYTES).decode())
    return member


def _zip_name(info: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without the flag that says so, and zipfile then reads them as code page 437."""
    with suppress(UnicodeError):
        if not info.flag_bits & _UTF_8_NAME:
            return info.filename.encode("cp437").decode()
    return info.filename


def _tar_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> _Member:
    executable = bool(info.mode & 0o100)
    member = _Member(info.name, "file", info.size, executable, info.linkname, partial(archive.extractfile, info))
    if info.isreg():
        return member
    if info.isdir():
        return member._replace(kind="folder")
    return member._replace(kind="symlink" if info.issym() else "hardlink" if info.islnk() else "special")


class _BoundedTarInfo(tarfile.TarInfo):
    """tarfile reads a long name or an extended header whole, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:  # the method that tarfile offers to subclasses
        if self.size < 0 or (self.size > _MAX_HEADER_BYTES and not self.isreg()):
            raise _Refused(f"a member's header is larger than {_MAX_HEADER_BYTES:,} bytes, which is the limit.")
        return super()._proc_member(archive)  # type: ignore[misc]
