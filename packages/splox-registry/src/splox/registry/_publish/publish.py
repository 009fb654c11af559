"""Make a signed release of a plugin, and send it or an eval result to a registry."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from splox.guard import require_person
from splox.machine import InputError, Machine, remove_folder, temporary_folder, warn_once

from .._base.download import file_digest
from .._base.types import Request
from .._intake.candidate import fetched_plugin
from .._intake.fetch import as_typed
from .._intake.personal import personal_files
from .._protocol.address import URL, configured_url
from .._protocol.archive import content_of, write_archive
from .._protocol.describe import describe
from .._protocol.eval_evidence import sign_result
from .._protocol.release import RELEASE, VERSION, Release
from .._signing.keys import Key
from .._signing.signature import SIGNATURE

if TYPE_CHECKING:
    from .._client.http import HttpRegistry

MAX_ARCHIVE_BYTES = 100 * 2**20


def publish(source: str, key: Key, machine: Machine, *, only: str | None = None, result: Path | None = None) -> Release:
    registry = publishing_registry(machine)
    with fetched_plugin(as_typed(source, machine), machine, only) as candidate, temporary_folder(machine) as scratch:
        wheel = candidate.fetched.wheel
        if wheel and wheel.extras:
            raise InputError(f"A release cannot ask for the extras of a wheel. Publish {wheel.path.name} without them.")
        if not candidate.plugin.manifest.version:
            raise InputError(f'{candidate.name} has no version. Add one to its plugin.json: "version": "1.0.0".')
        for warning in candidate.warnings:
            warn_once(warning)
        archive = scratch / "release.tar.gz"
        if wheel:
            release, measured = pack(candidate.fetched.folder, key, archive, wheel.path), [wheel.path]
        else:
            release, measured = pack(candidate.folder, key, archive), [candidate.fetched.folder, candidate.folder]
        evidence = result and sign_result(result, release, measured, key)
        release = registry.upload(release, archive)
        return registry.attach(release.name, release.version, evidence) if evidence else release


def attest(name: str, version: str, result: Path, key: Key, machine: Machine) -> Release:
    """Add a result to a version that is published already."""
    registry = publishing_registry(machine)
    release = registry.release(name, version)
    with temporary_folder(machine) as scratch:
        published = content_of(registry.download(release, Request(name, machine, scratch)))
        return registry.attach(name, version, sign_result(result, release, [published], key))


def publishing_registry(machine: Machine) -> "HttpRegistry":
    from .._client.http import HttpRegistry

    require_person(machine, "change a registry")
    if not (url := configured_url(machine)):
        raise InputError(f"Set {URL} to the registry's address. To host one, run `splox registry serve`.")
    return HttpRegistry(url, machine, timeout=120)


def pack(folder: Path, key: Key, archive: Path, wheel: Path | None = None) -> Release:
    """Write the archive of a converted copy of a plugin, or of the wheel that the copy came out of."""
    results = [folder / "evals/results", *folder.glob("skills/*/evals/results")]  # they hold whole transcripts
    for private in (*results, *(folder / name for name in personal_files(folder))):
        if private.exists() and private.parent.resolve().is_relative_to(folder.resolve()):
            remove_folder(private)
            (folder / SIGNATURE).unlink(missing_ok=True)
    release, _ = describe(folder, wheel)
    if not VERSION.fullmatch(version := release.version):
        raise InputError(f"{release.name} has the version {version!r}. Use up to 64 letters, digits and . + _ -")
    key.require_outside(wheel or folder, release.name)
    write_archive(wheel or folder, archive)
    if archive.stat().st_size > MAX_ARCHIVE_BYTES:
        raise InputError(f"{release.name} packs to over {MAX_ARCHIVE_BYTES >> 20} MiB, which is the limit.")
    release = replace(release, archive_digest=file_digest(archive), publisher_key=key.public)
    return replace(release, signature=key.sign(RELEASE, release.claim))
