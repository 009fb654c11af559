"""Fill a registry from a marketplace or a folder of packs. None of their code runs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal

from agent_plugins import AgentPluginError
from agent_plugins.convert import convert
from splox.guard import Trust, file_digests
from splox.machine import InputError, Machine, SploxError, temporary_folder

from .._base.types import Fetched, Request
from .._intake.candidate import fetched_plugin
from .._intake.fetch import as_typed, fetch
from .._packs.convert import find_packs
from .._packs.format import own_files
from .._protocol.api import RegistryError
from .._protocol.archive import open_archive
from .._protocol.release import Release, parse_name
from .._publish.publish import pack
from .._signing.keys import Key
from .store import Store


@dataclass(frozen=True)
class Imported:
    name: str
    status: Literal["imported", "unchanged", "skipped", "failed"]
    version: str = ""
    message: str = ""


def import_plugins(
    store: Store, source: str, publisher: str | None, trust: Trust | None, machine: Machine, *, follow: bool = False
) -> Iterator[Imported]:
    """Publish each plugin of a source, going on after a failure. `follow` fetches from other repositories too."""
    if parse_name(typed := as_typed(source, machine)):  # to an install, it would be a name in a registry
        raise InputError(f"There is no file or folder {source!r}. Give a folder, an archive or a git URL.")
    with temporary_folder(machine) as scratch:
        fetched = fetch(Request(typed, machine, scratch))
        if fetched.wheel:
            raise InputError(f"{source} is a wheel. Publish it with `splox plugin publish`.")
        packs, out = find_packs(fetched.folder), scratch / "converted"
        report = None if packs else convert(fetched.folder, out, default_name=fetched.name or None, keep_personal=True)
        owner = publisher or _publisher_for(fetched)
        key = _key_of(store, owner, trust)

        def publish(name: str, source: str, only: str | None = None) -> Imported:
            try:
                with fetched_plugin(source, machine, only) as candidate:
                    release = pack(candidate.folder, key, archive := scratch / "release.tar.gz")
                    if packs and _has_same_pack(store, release, candidate.files):
                        return Imported(release.name, "unchanged", release.version)
                name, version = release.name, release.version
                is_new = store.accept(owner, name, version, archive, key.public, release.signature)
            except (SploxError, AgentPluginError, OSError) as error:
                return Imported(name, "failed", message=str(error))
            return Imported(name, "imported" if is_new else "unchanged", version)

        for folder in packs or [plugin.path for plugin in (report.plugins if report else ())]:
            yield publish(folder.name, str(folder))
        for failure in report.failed if report else ():
            yield Imported(failure.name, "failed", message=failure.message)
        for entry in report.remote if report else ():
            if follow:
                yield publish(entry.name, fetched.source, entry.name)
            else:
                yield Imported(entry.name, "skipped", message=f"It lives at {entry.url or entry.kind}. Pass --follow.")


def _has_same_pack(store: Store, release: Release, files: Mapping[str, str]) -> bool:
    """Whether this version is there already, though another version of Splox may have converted it."""
    try:
        stored = store.releases.get(release.name, release.version)
    except RegistryError:
        return False
    if stored.publisher_key != release.publisher_key:
        return False
    with temporary_folder(store.machine) as scratch:
        folder = open_archive(store.archive(stored), Request(release.name, store.machine, scratch)).folder
        return own_files(file_digests(folder)) == own_files(files)


def _publisher_for(fetched: Fetched) -> str:
    """Name a publisher after the source, so that one marketplace cannot update another's plugins."""
    words = re.findall(r"[a-z0-9]+", (fetched.name or fetched.folder.name).lower())
    return "-".join(["from", *words])[:64]


def _key_of(store: Store, publisher: str, trust: Trust | None) -> Key:
    """Return the key that the registry keeps for an imported publisher, adding both if they are new."""
    with store.database.transaction(write=True):
        if publisher not in store.publishers.names():
            store.publishers.add(publisher, trust or "verified")
        elif trust:
            store.publishers.set_trust(publisher, trust)
        generation = len(store.publishers.get(publisher).revoked_keys)
        key = store.key(f"import-{sha256(publisher.encode()).hexdigest()[:12]}-{generation}")
        store.publishers.add_key(publisher, key.public)
    return key
