"""Add, replace and remove plugins in the lock, and record what the person accepted."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from splox.machine import InputError, Machine, SploxError, current, remove_folder, warn_once

from .._audit.log import record
from .._base.digests import file_digests
from .._base.errors import require_person
from .._lock.consent import Consent, holding_lock, last_source, read_consents, write_consent
from .._lock.environments import drop_unused_seals, seal_environment
from .._lock.format import Environment, LockEntry, Trust, is_folder_name, load_entries
from .._lock.identity import PackageRecord
from .._lock.journal import commit, recover, transaction
from .._lock.provenance import Provenance
from .._lock.tool_pins import pins_folder
from .._permissions.actions import BUILTIN
from .._permissions.model import Permissions
from .._policy.store import forget_allowances
from ..credentials._store import login_address, login_key, read_credentials


class LockEditor:
    """Changes a tree's lock and plugins; get one from `edit_lock`. Each method is atomic, even under kill -9."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    @property
    def entries(self) -> Mapping[str, LockEntry]:
        return load_entries(self._machine)

    def put(
        self,
        entry: LockEntry,
        folder: Path | None = None,
        *,
        accepted: bool,
        verified: bool = False,
        keep_data: bool = False,
    ) -> LockEntry:
        """Seal `entry` and store it. With `folder`, move that to `plugins/<name>`, and seal its files.

        `accepted` says that the person agreed to this plugin, its permissions and its trust level just now. Without
        it, what they agreed to before is all that holds, and the plugin does not start if the entry grants more or is
        another plugin. `verified` says that the caller got the files from the entry's source, and checked their
        signature. `keep_data` gives an accepted plugin the data of the one that last had its name, whichever that was.
        """
        machine, name = self._machine, _checked(entry.name)
        entries = self.entries  # a lock that cannot be read must stop us before anything is moved
        consent = read_consents(machine).of(name)
        with transaction(machine) as new:
            staged = folder and Path(shutil.move(folder, new))
            entry = entry.sealed(file_digests(staged) if staged else None)
            if accepted:
                consent = self._adopted(name, Provenance.of(entry, checked=verified), keep_data=keep_data)
                consent = replace(consent, permissions=entry.permissions, trust=entry.trust)
            elif not folder and (known := consent.provenance) and consent.covers(entries.get(name)):
                # The person has edited the plugin that they accepted.
                checked = known.checked and known.files == entry.digest
                consent = replace(consent, provenance=Provenance.of(entry, checked=checked).after(known))
            if consent.provenance and consent.covers(entry):
                consent = replace(consent, permissions=consent.permissions & entry.permissions, locked=True)
            commit(machine, name, {**entries, name: entry}, consent)
        if name in entries and (taken := entries[name].permissions - entry.permissions):
            record("consent", machine, plugin=name, reason=f"may no longer {', '.join(taken.describe())}")
        reason = f"{entry.source} sealed" + (", and its permissions accepted" if accepted else "")
        may = entry.permissions.describe()
        record("lock", machine, plugin=name, reason=reason, digest=entry.digest, may=may, tree=machine.tree_id)
        return entry

    def remove(self, name: str) -> None:
        """Take a plugin out of the lock and of `plugins/`, and forget what it was allowed. Its data stays."""
        machine, name = self._machine, _checked(name)
        entries = {other: entry for other, entry in self.entries.items() if other != name}
        self.forget_tools(name)
        with transaction(machine):
            commit(machine, name, entries)
        record("lock", machine, plugin=name, reason="removed")

    def forget_logins(self, plugin: PackageRecord) -> None:
        """Sign a plugin out of its servers, including the logins that it has from before they were kept by plugin."""
        machine = self._machine
        for key, login in read_credentials(machine).logins.items():
            address = login_address(key)
            is_legacy = key == address and address.startswith(f"{plugin.package.name}/") and plugin.legacy
            if is_legacy or key == login_key(address, plugin.identity):
                import asyncio

                from ..credentials._oauth import Account

                try:
                    asyncio.run(Account.without_server(machine, key, login).sign_out(login))
                except SploxError as error:  # it is forgotten all the same
                    warn_once(f"{login.issuer} may not have revoked the tokens of {address}. {error}")

    def forget_tools(self, name: str) -> None:
        """Drop the pins and allowances of a plugin's tools, so that another of its name cannot inherit them."""
        remove_folder(pins_folder(self._machine, name))
        forget_allowances(self._machine, name)

    def place_environment(self, name: str, environment: Environment, built: Path, files: Mapping[str, str]) -> None:
        """Seal an environment by its `environment_files`, and move it to its place, which must be free."""
        seal_environment(self._machine, name, environment, files)
        (place := environment.path(self._machine, name)).parent.mkdir(parents=True, exist_ok=True)
        built.rename(place)

    def drop_unused_seals(self, name: str) -> None:
        """Delete the seals of the plugin's environments that are gone."""
        drop_unused_seals(self._machine, name)

    def vouch(self, name: str, *, verified: bool) -> None:
        """Record that the lock's plugin is the intended one, because it was fetched or the person said so.

        A new version of the accepted plugin keeps its consent and data. Another plugin gets neither.
        """
        provenance = Provenance.of(self.entries[name], checked=verified)
        write_consent(self._machine, name, replace(self._adopted(name, provenance), locked=True))
        record("consent", self._machine, plugin=name, reason=f"is the plugin from {provenance.source}")

    def _adopted(self, name: str, provenance: Provenance, *, keep_data: bool = False) -> Consent:
        machine, consents = self._machine, read_consents(self._machine)
        before, earlier = consents.of(name), predecessor(machine, name, provenance)
        if earlier is None and keep_data:
            earlier = next(iter(consents.history(name)), before).stripped()
        if earlier != before and before.provenance:
            self.forget_tools(name)
        if earlier is None:
            return Consent(provenance=provenance, generation=max(consents.next_generation(name), 1))
        return replace(earlier, provenance=provenance.after(earlier.provenance or provenance))

    def accept(self, name: str, permissions: Permissions) -> None:
        """Record that the person accepted the lock's plugin, and add `permissions` to their consent."""
        consent = read_consents(self._machine).of(name)
        if not (consent.provenance and consent.covers(self.entries[name])):
            self.vouch(name, verified=False)
            consent = read_consents(self._machine).of(name)
        # Accepting a plugin that came with a clone is choosing it, which makes it "verified" and no more.
        chosen: Trust = "unverified" if self.entries[name].trust == "unverified" else "verified"
        consent = replace(consent, permissions=consent.permissions | permissions, trust=consent.trust or chosen)
        write_consent(self._machine, name, consent)
        if permissions:
            record("consent", self._machine, plugin=name, reason=f"may {', '.join(permissions.describe())}")

    def allow_unconfined(self, name: str, allowed: bool) -> None:
        """Set whether a package may run without a sandbox if this machine has none."""
        consent = read_consents(self._machine).of(name)
        write_consent(self._machine, name, replace(consent, unconfined=allowed))
        record("consent", self._machine, plugin=name, reason=f"may {'' if allowed else 'not '}run unconfined")

    def trust_python(self, name: str, digest: str) -> None:
        """Let a plugin's Python be imported while its files have this digest. An empty digest revokes that."""
        consent = read_consents(self._machine).of(name)
        write_consent(self._machine, name, replace(consent, python=digest))
        record("consent", self._machine, plugin=name, reason=f"its Python may {'' if digest else 'not '}be imported")


def predecessor(machine: Machine, name: str, provenance: Provenance) -> Consent | None:
    """Return the consent of the earlier version of this plugin, or None if no plugin of that name here was one."""
    consents = read_consents(machine)
    history = consents.history(name)
    if found := next((each for each in history if each.provenance and provenance.continues(each.provenance)), None):
        return found
    if not machine.has_data_by_name(name) or any(each.generation == 0 for each in history):
        return None if history else consents.of(name)
    # Only the log can tell whose that data is. It has nothing on a plugin that came with a clone.
    source = last_source(machine, name)
    is_same = provenance.continues(Provenance(source, provenance.origin)) if source else not history
    return Consent(legacy=True) if is_same else None


@contextmanager
def edit_lock(machine: Machine | None = None) -> Iterator[LockEditor]:
    """Lock the tree's plugins for the block, and yield an editor. Raises `Refused` in a process that a turn started."""
    machine = machine or current()
    require_person(machine, "install, grant or seal")
    with holding_lock(machine):
        machine.remember_tree()
        recover(machine)
        yield LockEditor(machine)


def _checked(name: str) -> str:
    if not is_folder_name(name) or name.startswith("_") or name in (BUILTIN, "splox"):
        raise InputError(f"A plugin cannot be named {name!r}.")
    return name
