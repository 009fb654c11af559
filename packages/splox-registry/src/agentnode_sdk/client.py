"""`AgentNodeClient`: search, install and run from a program."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from splox import guard, registry
from splox.machine import InputError, Machine

from ._errors import as_agentnode_errors
from ._gaps import GapFiller
from ._install import catalogue as _catalogue
from ._install.consent import Chooser, InstallRules
from ._install.preview import preview
from ._installed import spellings
from ._run.tool import load_tool, run_tool
from .exceptions import ValidationError
from .models import (
    CanInstallResult,
    InstallMetadata,
    InstallResult,
    PackageDetail,
    ResolveResult,
    SearchHit,
    SearchResult,
)

__all__ = ["AgentNodeClient"]

_KINDS = ("network", "filesystem", "code_execution")
_NOT_FAULTS = (guard.Reason.TRUST, guard.Reason.CONSENT, "permissions.")
_ORDERS: Mapping[str, Callable[[SearchHit], Any]] = {
    "download_count:desc": lambda hit: -hit.download_count,
    "download_count:asc": lambda hit: hit.download_count,
    "name:asc": lambda hit: hit.name.casefold(),
}


class AgentNodeClient(GapFiller):
    """A client of the registry at `base_url`, `SPLOX_REGISTRY_URL` or `AGENTNODE_API_URL`, else the starter set.

    Its methods raise `NotFoundError`, `AuthError`, `ValidationError`, `RateLimitError` or their base, `AgentNodeError`.
    """

    run_tool = staticmethod(run_tool)
    load_tool = staticmethod(load_tool)

    def __init__(
        self, base_url: str | None = None, api_key: str | None = None, token: str | None = None, timeout: float = 30.0
    ) -> None:
        self.base_url = base_url
        self._key = api_key or token
        self._timeout = timeout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """There is nothing to release: each request has its own connection, and workers are shared."""

    @property
    def _machine(self) -> Machine:
        return _catalogue.connected(self.base_url, self._key)

    @property
    def _registry(self) -> registry.Registry:
        return registry.open_registry(self._machine, timeout=self._timeout)

    def search(
        self,
        query: str = "",
        package_type: str | None = None,
        capability_id: str | None = None,
        framework: str | None = None,
        sort_by: str | None = None,
        page: int = 1,
        per_page: int = 20,
    ) -> SearchResult:
        """Return one page of matching packages, best first. `sort_by` reorders only that page."""
        with as_agentnode_errors():
            if page < 1 or per_page < 1 or sort_by not in (None, "relevance", *_ORDERS):
                raise InputError(f"page and per_page start at 1, and sort_by is one of: {', '.join(_ORDERS)}.")
            found = self._registry.search(
                query,
                capability=capability_id or "",
                package_type=package_type or "",
                framework=framework or "",
                limit=per_page,
                offset=(page - 1) * per_page,
            )
        hits = [_catalogue.hit(release) for release in found.releases]
        order = _ORDERS.get(sort_by or "")
        return SearchResult(query, found.total, sorted(hits, key=order) if order else hits)

    def get_package(self, slug: str) -> PackageDetail:
        """Return the newest version of a package."""
        with as_agentnode_errors():
            release = self._registry.release(slug)
        is_withdrawn = bool(release.yanked or release.revoked)
        return PackageDetail(**vars(_catalogue.hit(release)), description=release.summary, is_deprecated=is_withdrawn)

    def get_install_metadata(self, slug: str, version: str | None = None) -> InstallMetadata:
        """Return what a package holds and asks for, read from its files. Nothing is installed or run."""
        with as_agentnode_errors():
            return preview(self._registry, self._registry.release(slug, version), self._machine)[0]

    def download(self, slug: str, version: str | None = None) -> str | None:
        """Return the URL of a package's archive, or None for a starter, which comes with Splox."""
        with as_agentnode_errors():
            return self._registry.archive_url(self._registry.release(slug, version))

    def can_install(
        self,
        slug: str,
        version: str | None = None,
        require_verified: bool = False,
        require_trusted: bool = False,
        allowed_permissions: Collection[str] | None = None,
        denied_permissions: Collection[str] | None = None,
    ) -> CanInstallResult:
        """Whether the policy lets a package be installed, and it needs no permission that is ruled out here.

        The permissions are "network", "filesystem" and "code_execution".
        """
        rules, allowed = self._rules("program", require_trusted, require_verified), allowed_permissions
        if unknown := sorted({*(allowed or ()), *(denied_permissions or ())} - {*_KINDS}):
            raise ValidationError("VALIDATION_ERROR", f"{unknown[0]!r} is not one of: {', '.join(_KINDS)}.")
        ruled_out = {*(denied_permissions or ()), *(() if allowed is None else {*_KINDS} - {*allowed})}
        with as_agentnode_errors():
            release = self._registry.release(slug, version)
            verdict = CanInstallResult(False, release.name, release.version, release.trust, "")
            try:
                rules.require_trust(release.name, release.trust)
                metadata, asked = preview(self._registry, release, rules.machine)
                verdict = replace(verdict, permissions=metadata.permissions)
                guard.require_installable(release.name, asked, release.trust, rules.machine)
            except guard.Refused as refusal:
                return replace(verdict, reason=str(refusal))
        if needed := sorted(kind for kind in ruled_out if getattr(metadata.permissions, f"{kind}_level") != "none"):
            return replace(verdict, reason=f"{release.name} needs what is ruled out: {', '.join(needed)}.")
        return replace(verdict, allowed=True, reason=f"{release.name} {release.version} can be installed.")

    def resolve(
        self,
        capabilities: Sequence[str],
        framework: str | None = None,
        runtime: str | None = None,
        package_type: str | None = None,
        limit: int = 10,
    ) -> ResolveResult:
        """Return the packages with any of these capabilities, those with the most first."""
        wanted = _listed(capabilities)
        with as_agentnode_errors():
            releases = self._registry.resolve(
                spellings(wanted), package_type=package_type or "", framework=framework or "", limit=limit
            )
        results = [_catalogue.resolved(each, wanted, framework) for each in releases if runtime in (None, each.runtime)]
        return ResolveResult(len(results), results)

    def install(
        self,
        slug: str | os.PathLike[str],
        version: str | None = None,
        require_trusted: bool = False,
        require_verified: bool = False,
        verbose: bool = False,
        *,
        yes: bool = False,
    ) -> InstallResult:
        """Install a package of the registry, or a pack's folder. `yes` accepts whatever it asks for, unasked.

        What is forbidden or not accepted is a result with `installed` false. A bad signature or digest raises.
        """
        name, rules = os.fspath(slug), replace(self._rules("program", require_trusted, require_verified), confirmed=yes)
        return _attempt(name, lambda: _catalogue.install_typed(name, version, rules))

    def resolve_and_install(
        self,
        capabilities: Sequence[str],
        framework: str | None = None,
        require_trusted: bool = False,
        require_verified: bool = True,
        verbose: bool = False,
    ) -> InstallResult:
        """Install the first package of `resolve` that is trusted enough. The result is as for `install`."""
        wanted, rules = _listed(capabilities), self._rules("rule", require_trusted, require_verified)

        def install_best() -> InstallResult:
            if not (releases := _catalogue.providers(rules.machine, wanted, framework)):
                return InstallResult("", "", False, False, f"No package has {', '.join(wanted)}.")
            return _catalogue.install_named(_catalogue.first_trusted(releases, rules).name, None, rules)

        return _attempt("", install_best)

    def _rules(self, chooser: Chooser, trusted: bool, verified: bool) -> InstallRules:
        return InstallRules(self._machine, chooser, "trusted" if trusted else "verified" if verified else "unverified")


def _listed(capabilities: Sequence[str]) -> list[str]:
    if not capabilities:
        raise ValidationError("VALIDATION_ERROR", "Name at least one capability.")
    return [capabilities] if isinstance(capabilities, str) else list(capabilities)


def _attempt(slug: str, install: Callable[[], InstallResult]) -> InstallResult:
    with as_agentnode_errors():
        try:
            return install()
        except guard.Refused as refusal:
            if not refusal.source.startswith(_NOT_FAULTS):
                raise
            return InstallResult(slug, "", False, False, str(refusal))
