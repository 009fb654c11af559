"""Sign a plugin's folder or a wheel."""

import base64
import hashlib
import os
import shutil
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_plugins import load
from agent_plugins.convert import convert
from agent_plugins.documents import first_few, replacing, write_atomic
from splox.guard import file_digests
from splox.machine import InputError, Machine, current, warn_once

from .._base.diff import differences, summarize
from .._base.download import file_digest
from .._signing.keys import Key, load_key
from .._signing.signature import SIGNATURE, signature_text
from .._sources.git.ignored import ignored_by_git
from .._sources.wheel import unpack_whole


def sign(path: str | os.PathLike[str], key: str | None = None, *, machine: Machine | None = None) -> str:
    """Sign a plugin's folder or a wheel in place, and return the public key. Raises `InputError` if it cannot.

    `key` is a name from `splox key list`, or the path of a PEM file.
    """
    machine = machine or current()
    path, private = machine.path(path), load_key(key, machine)
    with TemporaryDirectory(prefix="splox-sign-") as scratch:
        if path.is_dir():
            _sign_folder(path, private, Path(scratch), machine)
        elif path.is_file() and path.suffix == ".whl":
            _sign_wheel(path, private, Path(scratch))
        else:
            raise InputError(f"{path} is no folder or wheel. For an archive, sign the folder and then pack it.")
    return private.public


def _sign_folder(folder: Path, key: Key, scratch: Path, machine: Machine) -> None:
    """Sign the files that an install takes. Conversion must not change them, or the signature would break."""
    report = convert(folder, scratch, only=load(folder).name)
    if not report.plugins:
        raise InputError(f"{folder} cannot be signed: {report.failed[0].message}")
    copy = report.plugins[0].path
    files = file_digests(copy)
    own = {name: file_digest(folder / name) for name in files if (folder / name).is_file()}
    if changes := differences(own, files):
        raise InputError(
            f"{folder} is not installed as it is: in converting it, {summarize(changes)}. Fix what `agent-plugins "
            "validate` reports, or sign what `agent-plugins convert` makes of it."
        )
    key.require_outside(copy, str(folder))
    write_atomic(folder / SIGNATURE, signature_text(copy, SIGNATURE, key))
    if ignored := sorted(ignored_by_git(folder, machine) & {*files, SIGNATURE}):
        warn_once(
            f"Git ignores {first_few(ignored, 1)}, so a clone will not match the signature. Sign a clean checkout."
        )


def _sign_wheel(wheel: Path, key: Key, scratch: Path) -> None:
    info = unpack_whole(wheel, scratch)
    key.require_outside(wheel, wheel.name)
    place, record = f"{info}/{SIGNATURE}", f"{info}/RECORD"
    signature = signature_text(scratch, place, key).encode()
    digest = base64.urlsafe_b64encode(hashlib.sha256(signature).digest()).rstrip(b"=").decode()
    with zipfile.ZipFile(wheel) as old, replacing(wheel) as file, zipfile.ZipFile(file, "w") as new:
        lines = [line for line in old.read(record).splitlines() if line and not line.startswith(f"{place},".encode())]
        lines.append(f"{place},sha256={digest},{len(signature)}".encode())
        for member in old.infolist():
            if member.filename not in (place, record):
                with old.open(member) as source, new.open(member, "w") as target:
                    shutil.copyfileobj(source, target)
        for name, content in ((place, signature), (record, b"\n".join([*lines, b""]))):
            member = zipfile.ZipInfo(name)  # with a fixed date, so that signing is reproducible
            member.external_attr = 0o100644 << 16
            new.writestr(member, content, zipfile.ZIP_DEFLATED)
