"""The client's methods that tell from an error which package is missing, and install it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from splox import guard
from splox.machine import InputError, current

from . import _config
from ._errors import as_agentnode_errors
from ._planner.capabilities import detect_gap
from ._run.tool import milliseconds_since
from .exceptions import AgentNodeError
from .models import DetectAndInstallResult, InstallResult, SmartRunResult


class GapFiller(ABC):
    @abstractmethod
    def resolve_and_install(
        self, capabilities: Sequence[str], *, require_trusted: bool, require_verified: bool
    ) -> InstallResult: ...

    def detect_and_install(
        self,
        error: BaseException,
        *,
        auto_upgrade_policy: str | None = None,
        context: Mapping[str, Any] | None = None,
        auto_install: bool = True,
        require_verified: bool = True,
        require_trusted: bool = False,
        allow_low_confidence: bool = False,
        on_detect: Callable[[str, str, str], object] | None = None,
        on_install: Callable[[str], object] | None = None,
    ) -> DetectAndInstallResult:
        """Tell from an error which capability is missing, and install a package that has it.

        The policy "off" only detects, "safe" installs verified packages and "strict" trusted ones. `context` may hold
        the `file` or `url` that was being worked on.
        """
        with as_agentnode_errors():
            policy = auto_upgrade_policy or _config.settings(current())["auto_upgrade_policy"]
            if policy not in guard.SETTINGS["auto_upgrade_policy"]:
                raise InputError(f"auto_upgrade_policy cannot be {policy!r}. Use off, safe or strict.")
        if (gap := detect_gap(error, context or {})) is None:
            return DetectAndInstallResult(False, auto_upgrade_policy=policy, error="The error shows no gap.")
        found = DetectAndInstallResult(True, *gap, auto_upgrade_policy=policy)
        if on_detect:
            on_detect(*gap, str(error))
        if policy == "off" or not auto_install:
            return found
        if gap[1] == "low" and (auto_upgrade_policy or not allow_low_confidence):
            return replace(found, error="The confidence is low, so nothing was installed.")
        try:
            verified, trusted = require_verified or bool(auto_upgrade_policy), require_trusted or policy == "strict"
            result = self.resolve_and_install([gap[0]], require_trusted=trusted, require_verified=verified)
        except AgentNodeError as failure:
            return replace(found, error=failure.message)
        if result.installed and on_install:
            on_install(result.slug)
        failed = None if result.installed else result.message
        return replace(found, installed=result.installed, install_result=result, error=failed)

    def smart_run(self, fn: Callable[[], Any], **options: Any) -> SmartRunResult:
        """Call `fn`. If it fails for lack of a capability, install one and call it once more.

        `options` are those of `detect_and_install`. A failed `import` still fails, since a pack has its own libraries.
        """
        started = time.perf_counter()
        outcome = SmartRunResult(True, auto_upgrade_policy=options.get("auto_upgrade_policy"))
        try:
            outcome = replace(outcome, result=fn())
        except Exception as error:
            outcome = _retried(fn, error, self.detect_and_install(error, **options))
        return replace(outcome, duration_ms=milliseconds_since(started))


def _retried(fn: Callable[[], Any], error: Exception, gap: DetectAndInstallResult) -> SmartRunResult:
    outcome = SmartRunResult(
        False,
        error=gap.error if gap.detected and gap.error else str(error),
        detected_capability=gap.capability,
        detection_confidence=gap.confidence,
        auto_upgrade_policy=gap.auto_upgrade_policy,
        original_error=str(error),
    )
    if not (gap.installed and (package := gap.install_result)):
        return outcome
    outcome = replace(outcome, upgraded=True, installed_slug=package.slug, installed_version=package.version)
    try:
        return replace(outcome, success=True, result=fn(), error=None)
    except Exception as again:
        return replace(outcome, error=str(again))
