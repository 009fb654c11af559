"""Git LFS, which commits a short pointer in place of a file."""

import logging
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from splox.machine import Machine, SploxError

from ..._base.download import MAX_BYTES, file_digest
from ..._base.urls import is_chosen
from .checkout import git_in, settings_in

_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d+)\r?\n"
)
_POINTER_SIZES = range(120, 160)
_SETTINGS = ".lfsconfig"


class Pointer(NamedTuple):
    sha256: str
    size: int


def find_pointers(folder: Path) -> dict[Path, Pointer]:
    files = (path for path in sorted(folder.rglob("*")) if path.lstat().st_size in _POINTER_SIZES)
    matches = ((path, _POINTER.fullmatch(path.read_bytes())) for path in files if _is_plain(path))
    return {path: Pointer(match[1].decode(), int(match[2])) for path, match in matches if match}


def replace_pointers(
    pointers: Mapping[Path, Pointer], url: str, top: Path, subfolder: str, machine: Machine, *, chosen: str
) -> None:
    """Put all the files of a checkout's `subfolder` in place of their pointers, or raise `SploxError` and put none.

    An LFS server can send git-lfs on to any address, so only the host of the source `chosen` is asked.
    """
    failure = f"Cannot fetch the Git LFS files of {url}"
    if not shutil.which("git-lfs", path=machine.search_path):
        raise SploxError(f"{failure}: git-lfs is not installed.")
    if sum(pointer.size for pointer in pointers.values()) > MAX_BYTES:
        raise SploxError(f"{failure}: they have over {MAX_BYTES:,} bytes, which is the limit.")
    logging.getLogger(__name__).info("Fetching the Git LFS files of %s", url)
    git, store = git_in(top, machine, failure), top / ".git" / "lfs"
    if (top / _SETTINGS).is_symlink():  # if it leads nowhere, git-lfs reads the link's own text as the settings
        raise SploxError(f"{failure}: {_SETTINGS} is a link, which is not followed.")
    settings = settings_in(git, "--includes", f"--file={_SETTINGS}") if (top / _SETTINGS).exists() else []
    servers = [url, *(value for key, value in settings if key == "lfs.url" or key.endswith(".lfsurl"))]
    if not all(is_chosen(server, chosen) for server in servers):
        raise SploxError(f"{failure}: their server is on another host than {chosen}, and is not asked.")
    git("config", "remote.origin.url", url)
    pattern = re.sub(r"[^\w./-]", "?", subfolder)
    git("-c", "lfs.storage=lfs", "lfs", "fetch", f"--include={pattern}", "--exclude=", "origin", "HEAD")
    objects = {path: store / "objects" / sha256[:2] / sha256[2:4] / sha256 for path, (sha256, _) in pointers.items()}
    for path, found in objects.items():
        if not found.is_file() or file_digest(found) != f"sha256:{found.name}":
            raise SploxError(f"{failure}: its server did not give {path.relative_to(top)}.")
    for path, found in objects.items():
        shutil.copyfile(found, path)


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
