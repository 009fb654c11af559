"""The versions that a registry holds, and their place in its search."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from packaging.version import InvalidVersion, Version

from agent_plugins.documents import first_few
from splox.guard import TRUST_LEVELS, Abilities, Component, Permissions, Trust

from .._protocol.api import Query, RegistryError, Results
from .._protocol.release import Evidence, Release
from .._protocol.search_index import Index, dump_release, load_release
from .database import Database

_MAX_REASON = 500
_SEMVER_PRERELEASE = re.compile(r"(v?\d+\.\d+\.\d+)-")


class Releases:
    def __init__(self, database: Database) -> None:
        self._db, self._index = database, Index(database.connection)

    def search(self, query: Query) -> Results:
        with self._db.transaction():
            return self._index.search(query)

    def get(self, name: str, version: str | None = None) -> Release:
        """Return a version: by default the newest that was not withdrawn or, if all were, the newest."""
        with self._db.transaction():
            versions = self.versions(name)
            version = version or next((each for each, state in versions.items() if not state), next(iter(versions)))
            select = """SELECT id, release, yanked, revoked, coalesce(names.trust, publishers.trust), downloads
                FROM versions JOIN keys USING (key) JOIN names USING (name)
                JOIN publishers ON publishers.name = names.publisher WHERE versions.name = ? AND version = ?"""
            if not (row := self._db.row(select, name, version)):
                raise RegistryError(f"{name} has no version {version}. It has: {first_few([*versions])}.", 404)
            number, text, yanked, revoked, trust, downloads = row
            release = replace(
                load_release(text), yanked=yanked, revoked=bool(revoked), trust=trust, downloads=downloads
            )
            return replace(release, evidence=self._evidence(number, release.publisher))

    def versions(self, name: str) -> dict[str, str]:
        """Map each version, the preferred one first, to "revoked", "yanked" or ""."""
        select = "SELECT version, id, yanked, revoked FROM versions JOIN keys USING (key) WHERE name = ?"
        if not (rows := self._db.rows(select, name)):
            hint = f"Did you mean {like[0]!r}?" if (like := self._lookalike(name)) else "Try `splox plugin search`."
            raise RegistryError(f"The registry has no plugin named {name!r}. {hint}", 404)
        rows.sort(key=lambda row: (_order(row[0]), row[1]), reverse=True)
        return {version: "revoked" if revoked else "yanked" if yanked else "" for version, _, yanked, revoked in rows}

    def require_free_or_own(self, name: str, publisher: str) -> None:
        if (row := self._lookalike(name)) and row[1] != publisher:
            raise RegistryError(f"The name {row[0]} belongs to the publisher {row[1]}, and not to {publisher}.", 403)
        if row and row[0] != name:
            raise RegistryError(f"The name {name} is too like {row[0]}, which exists. Use that one, or another.", 409)

    def add(self, release: Release, prose: str, abilities: Abilities) -> bool:
        """Record a checked release, in the caller's transaction. Returns False if the same one is there already."""
        name, version = release.name, release.version
        if row := self._column("release", release):
            there = load_release(row[0])
            if (there.digest, there.publisher_key) == (release.digest, release.publisher_key):
                return False
            raise RegistryError(f"{name} {version} is published already, and cannot change. Raise the version.", 409)
        owner = name, _likeness(name), release.publisher
        self._db.change("INSERT OR IGNORE INTO names (name, likeness, publisher) VALUES (?, ?, ?)", *owner)
        row = name, version, release.publisher_key, dump_release(release), prose
        self._db.change("INSERT INTO versions (name, version, key, release, prose) VALUES (?, ?, ?, ?, ?)", *row)
        self.set_abilities(release, abilities)
        return True

    def abilities(self, release: Release) -> Abilities | None:
        """Return what a version can do, or None if its archive has not been read."""
        if (text := self._column("components", release)[0]) is None:
            return None
        components = tuple(Component(**each) for each in json.loads(text))
        return Abilities(components, Permissions(**release.permissions), on_this_machine=False)

    def set_abilities(self, release: Release, abilities: Abilities) -> None:
        """Record what a version can do. `release` must be the stored one, without evidence or trust filled in."""
        permissions = (abilities.permissions or Permissions()).to_json()
        release = replace(release, permissions=permissions, contents=abilities.counts())
        row = dump_release(release), json.dumps(abilities.components, default=vars), release.name, release.version
        self._change(
            release.name, "UPDATE versions SET release = ?, components = ? WHERE name = ? AND version = ?", *row
        )

    def without_abilities(self) -> list[Release]:
        return [
            load_release(text) for (text,) in self._db.rows("SELECT release FROM versions WHERE components IS NULL")
        ]

    def add_evidence(self, name: str, version: str, evidence: Evidence) -> None:
        put = """REPLACE INTO evidence (version, key, evidence)
            SELECT id, ?, ? FROM versions WHERE name = ? AND version = ?"""
        self._change(name, put, evidence.key, json.dumps(evidence, default=vars), name, version)

    def yank(self, name: str, version: str, reason: str) -> None:
        """Withdraw a version or, with no reason, offer it again."""
        if len(reason) > _MAX_REASON:
            raise RegistryError(f"The reason is over {_MAX_REASON} characters, which is the limit.", 400)
        self.get(name, version)
        self._change(name, "UPDATE versions SET yanked = ? WHERE name = ? AND version = ?", reason, name, version)

    def set_trust(self, name: str, trust: Trust | None) -> None:
        self._change(name, "UPDATE names SET trust = ? WHERE name = ?", trust, name)

    def count_download(self, name: str) -> None:
        with self._db.transaction(write=True):
            self._db.change("UPDATE names SET downloads = downloads + 1 WHERE name = ?", name)
            self._index.set_downloads(name, self._db.row("SELECT downloads FROM names WHERE name = ?", name)[0])

    def relist(self, name: str) -> None:
        """Update a plugin's entry in the search index, in the caller's transaction."""
        if (release := self.get(name)).withdrawal:
            self._index.drop(name)
        else:
            self._index.put(release, self._column("prose", release)[0])

    def rank_anew(self) -> None:
        with self._db.transaction(write=True):
            for name in self._index.misplaced():
                self.relist(name)

    def _change(self, name: str, statement: str, *values: object) -> None:
        with self._db.transaction(write=True):
            self._db.change(statement, *values)
            self.relist(name)

    def _column(self, column: str, release: Release) -> Any:
        return self._db.row(
            f"SELECT {column} FROM versions WHERE name = ? AND version = ?", release.name, release.version
        )

    def _lookalike(self, name: str) -> Any:
        return self._db.row("SELECT name, publisher FROM names WHERE likeness = ?", _likeness(name))

    def _evidence(self, version: int, owner: str) -> Evidence | None:
        """Pick the eval result to show: a third party's first, then the most trusted, then the latest."""
        select = """SELECT evidence, name, trust FROM evidence JOIN keys USING (key)
            JOIN publishers ON name = keys.publisher WHERE version = ? AND NOT revoked ORDER BY id DESC"""
        found = [
            Evidence.from_json(json.loads(text) | {"measured_by": name, "trust": trust})
            for text, name, trust in self._db.rows(select, version)
            if may_measure(name, trust, owner)
        ]
        return max(found, key=lambda each: (each.measured_by != owner, TRUST_LEVELS.index(each.trust)), default=None)


def may_measure(publisher: str, trust: Trust, owner: str) -> bool:
    """Whether a publisher may add an eval result. If anybody could, a rival could submit a made-up one."""
    return publisher == owner or trust in ("trusted", "curated")


def _order(version: str) -> tuple[bool, Version]:
    """Sort key: final versions above pre-releases, and unreadable ones last."""
    public = version.partition("+")[0]
    early = _SEMVER_PRERELEASE.match(public)  # Python's rules take 1.0.0-1 for a later one, and cannot read 2.0.0-next
    for spelling in (public, f"{early[1]}.dev0" if early else ""):
        with suppress(InvalidVersion):
            parsed = Version(spelling)
            return not (parsed.is_prerelease or early), parsed
    return False, Version("0")


def _likeness(name: str) -> str:
    return re.sub(r"[._-]", "", name)
