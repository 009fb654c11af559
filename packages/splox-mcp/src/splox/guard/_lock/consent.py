"""`consent.json`: which plugin the person accepted under each name, and what they allowed it. It is not in git."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agent_plugins import AgentPluginError
from agent_plugins.documents import Document
from splox.machine import Machine, Package

from .._audit.log import read_audit
from .._base import json_files
from .._base.json_files import Location, expect, expect_choice, expect_fields, expect_items
from .._base.locks import section
from .._permissions.components import KINDS, Component, read_components
from .._permissions.model import Permissions, parse_permissions
from .format import TRUST_LEVELS, LockEntry, Trust, load_entries
from .provenance import Provenance
from .tool_pins import pins_folder

VERSION = 2

_COMPONENT_TEXTS = ("name", "scope", "digest")


@dataclass(frozen=True)
class Consent:
    permissions: Permissions = field(default_factory=Permissions)
    trust: Trust | None = None
    """The highest trust level that the lock may claim for it. None until something was accepted."""
    locked: bool = False
    """It had a lock entry, so deleting that entry cannot make it look like a folder copied in by hand."""
    unconfined: bool = False
    """It may run without a sandbox if this machine has none."""
    python: str = ""
    """The digest of its files when its Python was trusted."""
    provenance: Provenance | None = None
    """The plugin that this consent is for. None until one was accepted, or has run, under this name."""
    generation: int = 0
    """Counts the different plugins that have had this name in this tree."""
    legacy: bool = False
    """It was installed under version 1, so it owns the logins and allowances stored under its name alone."""
    components: tuple[Component, ...] = ()
    """The parts of the accepted version. An update that adds or changes one needs new consent."""

    def covers(self, entry: LockEntry | None) -> bool:
        return self.provenance is None or self.provenance.content == (entry.content if entry else "")

    def stripped(self) -> "Consent":
        """Return only which plugin it is, without what it was allowed."""
        return Consent(provenance=self.provenance, generation=self.generation, legacy=self.legacy)

    def to_json(self) -> dict[str, object]:
        provenance = self.provenance and vars(self.provenance)
        components = [{key: getattr(each, key) for key in ("kind", *_COMPONENT_TEXTS)} for each in self.components]
        return vars(self) | {
            "permissions": self.permissions.to_json(),
            "provenance": provenance,
            "components": components,
        }


@dataclass(frozen=True)
class Consents:
    plugins: Mapping[str, Consent] = field(default_factory=dict)
    former: Mapping[str, tuple[Consent, ...]] = field(default_factory=dict)
    """The plugins that were removed or replaced, oldest first, so that one that returns gets its data back."""
    version: int = VERSION

    def of(self, name: str) -> Consent:
        return self.plugins.get(name) or Consent(generation=self.next_generation(name))

    def history(self, name: str) -> list[Consent]:
        """Return the consent of each plugin that has had this name, the latest first."""
        return [each for each in (self.of(name), *reversed(self.former.get(name, ()))) if each.provenance]

    def next_generation(self, name: str) -> int:
        known = [*self.former.get(name, ()), *filter(None, [self.plugins.get(name)])]
        return max((each.generation + 1 for each in known if each.provenance), default=0)

    def with_consent(self, name: str, consent: Consent | None) -> "Consents":
        """Return a copy with `consent` for `name`. Pass None for a plugin that was removed."""
        kept = [each.stripped() for each in reversed(self.history(name))]
        former = tuple(each for each in kept if consent is None or each.generation != consent.generation)
        plugins = {other: each for other, each in {**self.plugins, name: consent}.items() if each}
        return Consents(plugins, {**self.former, name: former})


def consent_path(machine: Machine) -> Path:
    return json_files.tree_state(machine) / "consent.json"


def holding_lock(machine: Machine) -> AbstractContextManager[None]:
    """Keep other threads and processes from changing this tree's lock, plugins and consent."""
    return section(machine, f"tree-{machine.tree_id}")


def read_consents(machine: Machine) -> Consents:
    if machine.is_relayed:
        return Consents()  # out of sight from the agent's shell
    consents = _load(machine)
    if consents.version < VERSION:
        with suppress(AgentPluginError, OSError):  # a damaged lock stops its plugins, and a read-only home stays as is
            consents = _migrated(machine, consents)
            with holding_lock(machine):
                if (consents := _load(machine)).version < VERSION:
                    _write(machine, consents := _migrated(machine, consents))
    return consents


def write_consent(machine: Machine, name: str, consent: Consent | None) -> None:
    """The caller holds the tree's lock. If killed, it is safe to run again."""
    consents = read_consents(machine).with_consent(name, consent and _with_components(machine, name, consent))
    if consent is None or consent.provenance:
        machine.set_generation(name, consents.of(name).generation)
    _write(machine, consents)


def _with_components(machine: Machine, name: str, consent: Consent) -> Consent:
    with suppress(AgentPluginError):  # its folder is not there
        if consent.provenance and consent.covers(load_entries(machine).get(name)):
            plugin = Package(name, machine.tree / "plugins" / name, "installed").plugin
            return replace(consent, components=read_components(plugin))
    return consent


def note_first_run(machine: Machine, name: str, entry: LockEntry | None) -> None:
    """Record which plugin has the name when one runs that needed no consent, so that its data stays its own."""
    with holding_lock(machine):
        consents = read_consents(machine)
        if (consent := consents.of(name)).provenance:
            return
        same = (each for each in consents.history(name) if entry and each.covers(entry))
        new = replace(consent, legacy=consent.generation == 0 and pins_folder(machine, name).exists())
        write_consent(
            machine, name, replace(next(same, new), provenance=Provenance.of(entry), locked=entry is not None)
        )


def last_source(machine: Machine, name: str) -> str:
    """Return the source that the audit log of version 1 last recorded for this name."""

    def sealed(entry: dict[str, Any]) -> bool:
        return (entry.get("event"), entry.get("plugin")) == ("lock", name) and "digest" in entry and "tree" not in entry

    entries = read_audit(machine, last=1, where=sealed).entries
    return str(entries[0].get("reason")).rpartition(" sealed")[0] if entries else ""


def _migrated(machine: Machine, old: Consents) -> Consents:
    """Version 1 kept consent by name. Bind each to the plugin that the lock has under that name now."""
    entries, plugins = load_entries(machine), {}
    for name, consent in old.plugins.items():
        if entry := entries.get(name):
            consent = _with_components(machine, name, replace(consent, provenance=Provenance.of(entry)))
        elif consent.locked:
            consent = replace(consent, provenance=Provenance(last_source(machine, name)))
        is_own = (machine.tree / "packages" / name).is_dir()
        plugins[name] = replace(consent, locked=consent.locked and not is_own, legacy=True)
    return Consents(plugins)


def _load(machine: Machine) -> Consents:
    return json_files.load(consent_path(machine), _parse, version=VERSION)


def _write(machine: Machine, consents: Consents) -> None:
    machine.remember_tree()
    plugins = {name: each.to_json() for name, each in sorted(consents.plugins.items())}
    former = {name: [each.to_json() for each in known] for name, known in sorted(consents.former.items()) if known}
    content = {"tree": str(machine.tree), "plugins": plugins, "former": former}
    json_files.write(consent_path(machine), content, version=VERSION)


def _parse(document: Document) -> Consents:
    return Consents(
        {name: parse_consent(document, ("plugins", name)) for name in expect(document, ("plugins",), dict)},
        {name: expect_items(document, ("former", name), parse_consent) for name in expect(document, ("former",), dict)},
        document.data["version"],
    )


def parse_consent(document: Document, place: Location) -> Consent:
    given, origin = expect(document, place, dict), (*place, "provenance")
    return Consent(
        permissions=parse_permissions(document, (*place, "permissions")),
        trust=expect_choice(document, (*place, "trust"), TRUST_LEVELS) if given.get("trust") else None,
        provenance=Provenance(**expect_fields(document, origin, Provenance)) if given.get("provenance") else None,
        components=expect_items(document, (*place, "components"), _parse_component),
        **expect_fields(document, place, Consent),
    )


def _parse_component(document: Document, place: Location) -> Component:
    expect(document, place, dict)
    texts = {key: expect(document, (*place, key), str) for key in _COMPONENT_TEXTS}
    return Component(expect_choice(document, (*place, "kind"), KINDS), **texts)
