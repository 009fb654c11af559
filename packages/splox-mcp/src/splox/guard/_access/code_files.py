"""Keep a package's programs from writing the files that make other programs run code.

The sandbox refuses such a write where it can. On other machines it is undone when the call ends.
"""

import os
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from splox.machine import in_thread, warn_once

from .._audit.log import record
from .._paths.code_scan import find_code_files, scan, version
from .._paths.code_watch import Watch, finish_abandoned, watching
from .._paths.places import granted_places
from ..sandbox import CodeGuard, Confinement, Gap, support
from .plugin import Standing


@contextmanager
def protecting_code_files(now: Standing, confinement: Confinement, *, warm: bool) -> Iterator[Confinement]:
    """Yield the confinement for one run of a program, which ends inside the block. A `warm` one outlasts its calls."""
    machine, folders = now.machine, confinement.write
    finish_abandoned(machine)
    if now.permissions is None or not folders or support().mechanism is None:
        yield confinement
        return
    places, found = find_code_files(machine, folders)
    if support().mediates:
        yield replace(confinement, code_files=CodeGuard(folders, places, _linked(found)))
        return
    if Gap.BESIDE_PROTECTED not in support().gaps:  # then it can protect those that exist
        files = [path for path in map(Path, found) if not path.is_symlink()]
        confinement = replace(confinement, frozen=[*confinement.frozen, *files])
    if not warm:
        with _undoing(now, folders):
            yield confinement
        return
    before = {path: version(path) for path in found}
    try:
        yield confinement
    finally:
        # Between calls, nothing tells the server's write from the user's, and theirs must stay.
        for path in scan(machine, [folder.as_posix() for folder in folders], places):
            if version(path) != before.get(path):
                reason = f"{path} makes other programs run code, and changed between calls of {now.package.name}."
                record("file", machine, plugin=now.package.name, source="sandbox", reason=reason)
                warn_once(f"{reason} If that was not you, check it before you go on.")


async def watched_call(now: Standing, call: Awaitable[dict[str, Any]]) -> dict[str, Any]:
    """Return the MCP result of a call to a warm server, with a notice of what was undone."""
    assert now.permissions is not None
    folders = granted_places(now.machine, now.package, now.permissions)[1]
    async with in_thread(_undoing(now, folders)) as watch:
        result = await call
    if not watch.changes:
        return result
    return {**result, "content": [*result.get("content", ()), {"type": "text", "text": watch.notice()}]}


@contextmanager
def _undoing(now: Standing, folders: Sequence[Path]) -> Iterator[Watch]:
    watch = None
    try:
        with watching(now.machine, folders, now.package.name, plugin=now.package.name) as watch:
            yield watch
    finally:
        if watch:
            watch.warn()


def _linked(paths: Sequence[str]) -> list[tuple[int, int]]:
    inodes = []
    for path in paths:
        with suppress(OSError):
            if (status := os.lstat(path)).st_nlink > 1:
                inodes.append((status.st_dev, status.st_ino))
    return inodes
